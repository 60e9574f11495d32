"""Runs the real command in a process of its own."""

import json
import os
import re
import selectors
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from pathlib import Path

TOKEN = "token-for-tests"
COMMAND = [sys.executable, "-m", "ripstop"]
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def clean_environment(**more):
    return {name: value for name, value in os.environ.items() if not name.startswith("RIPSTOP_")} | more


def command_with(limits):
    if not limits:
        return COMMAND
    program = f"from ripstop import limits; vars(limits).update({limits!r}); from ripstop.cli import main; main()"
    return [sys.executable, "-c", program]


def run(*arguments, input=None, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=input, capture_output=True, env=clean_environment(**environment), timeout=120)


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, data, *flags, token=TOKEN, environment=None, tls=None, limits=None):
        """`limits` replaces constants of ripstop.limits, by name."""
        self.tls = tls  # a client's context
        self.data, self.log, self.token = data, data.with_suffix(".log"), token
        listeners = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
        with self.log.open("wb") as log:
            command = [*command_with(limits), "serve", "--data", data, *listeners, *flags]
            environment = clean_environment(RIPSTOP_TOKEN=token, **environment or {})
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        found = eventually(self._announcement)
        self.url, self.address, self.grpc_address = found[1], found[2], found[3]

    def _announcement(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"on (https?://(\S+)), and OTLP over gRPC on (\S+)", self.log.read_text())

    def request(self, method, path, body=None, headers=None):
        connection = (
            HTTPSConnection(self.address, timeout=60, context=self.tls)
            if self.tls
            else HTTPConnection(self.address, timeout=60)
        )
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.content = response.read()
            return response
        finally:
            connection.close()

    def send(self, payload, path="/v1/logs", **headers):
        named = {name.replace("_", "-").title(): value for name, value in headers.items()}
        return self.request("POST", path, payload, PROTOBUF | named)

    def call(self, name, method="POST", /, **request):
        body = json.dumps(request) if method == "POST" else None
        response = self.request(method, f"/api/{name}", body, {"Authorization": f"Bearer {self.token}"})
        assert response.status == 200, response.content
        return json.loads(response.content)

    def get(self, path, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.request("GET", path, None, {"Authorization": f"Bearer {self.token}"} | named)

    def rows(self, filter="", **request):
        return self.call("query", filter=filter, **{"order": "oldest", "limit": 10_000} | request)["rows"]

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def held_mib(self, holder):
        return self.call("status", "GET")["memory"]["held_bytes"].get(holder, 0) / 2**20

    def begin(self, method, path, body=b"", receive_bytes=8192, **headers):
        """Send a request from a socket that holds little, and leave its response unread."""
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
        connection.settimeout(60)
        host, port = self.address.split(":")
        connection.connect((host, int(port)))
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_hostname=host)
        headers = {"host": host, "authorization": f"Bearer {self.token}", "content_length": len(body)} | headers
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        connection.sendall(f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        return connection


def response_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    response.content = response.read()
    return response


def has_answered(connection):
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))
