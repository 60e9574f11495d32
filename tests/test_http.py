"""HTTP as senders really speak it: in any pieces, pipelined, chunked, offering HTTP/2, or wrongly."""

import random
import re
import secrets
import socket
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ripstop.server.http.parser import RequestParser
from support.server import TOKEN, eventually, response_on
from testkit.messages import T0, log_request

POST = b"POST /v1/lines?service=%b HTTP/1.1\r\nHost: localhost\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"


def sized(body, headers=b"", service=b"a"):
    return POST % service + headers + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def chunked(body, headers=b"", service=b"a"):
    chunks = (body[start : start + 7] for start in range(0, len(body), 7))
    framed = b"".join(b"%x;note=1\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
    return POST % service + headers + b"Transfer-Encoding: chunked\r\n\r\n" + framed + b"0\r\nAuthorization: x\r\n\r\n"


@pytest.fixture
def word():
    return secrets.token_hex(8)


def connect(server):
    return socket.create_connection(server.address.split(":"), timeout=30)


def all_that_comes(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


@given(
    st.lists(st.tuples(st.sampled_from([sized, chunked]), st.binary(max_size=6000), st.sampled_from([b"", H2C]))),
    st.integers(1, 9000),
)
def test_requests_are_the_same_however_their_bytes_arrive(sent, piece_bytes):
    stream = b"".join(write(body, headers) for write, body, headers in sent)
    parser = RequestParser(None)
    taken = []
    for start in range(0, len(stream), piece_bytes):
        left = memoryview(stream[start : start + piece_bytes])
        while left:
            left = parser.parse(left)
            while parser.is_ahead():
                taken.append(parser.requests.popleft())
    assert [b"".join(request.body_parts) for request in taken] == [body for _, body, _ in sent]
    for request in taken:
        assert (request.path, request.query(), request.fault) == ("/v1/lines", {"service": "a"}, None)
        assert request.keep_alive and "authorization" not in request.headers


def test_a_repeated_head_is_not_taken_for_one_that_differs():
    heads = [
        b"",
        b"",
        b"Authorization: Bearer a\r\n",
        b"Authorization: Bearer b\r\n",
        b"Authorization: Bearer b\r\n",
        b"",
    ]
    parser = RequestParser(None)
    found = []
    for size, headers in enumerate(heads, 8):
        assert not parser.parse(memoryview(sized(b"x" * size, headers)))
        request = parser.requests.popleft()
        found.append((request.headers.pop("authorization", None), request.headers["content-length"], request.body_size))
    tokens = [None, None, "Bearer a", "Bearer b", "Bearer b", None]
    assert found == [(token, str(size), size) for size, token in enumerate(tokens, 8)]
    parser.parse(memoryview(sized(b"x").replace(b": 1\r", b": 1\r\nContent-Length: 2\r")))
    assert "malformed" in str(parser.requests.popleft().fault)


def test_a_flood_of_pipelined_requests_is_parsed_only_as_it_is_served():
    parser = RequestParser(None)
    left = parser.parse(memoryview(b"GET / HTTP/1.1\r\n\r\n" * 10_000))
    assert len(parser.requests) < 300 and len(left) > 170_000


def test_pipelined_requests_are_answered_in_order_even_past_a_refused_one(start_server):
    server = start_server()
    refused = sized(b"x" * 300_000).replace(b"/v1/lines", b"/nowhere")
    lines = [b"line %d" % number for number in range(200)]
    connection = connect(server)
    connection.sendall(refused + b"".join(map(sized, lines)) + sized(b"a\nb\n", b"Connection: close\r\n"))
    responses = all_that_comes(connection).split(b"HTTP/1.1 ")[1:]
    assert [response[:3] for response in responses] == [b"404", *[b"200"] * 201]
    assert responses[-1].endswith(b'{"rows":2}\n')
    assert [row["body"].encode() for row in server.rows()] == [*lines, b"a", b"b"]


def pushed(body, headers=b""):
    return sized(body, b"Content-Type: application/x-protobuf\r\n" + headers).replace(b"/v1/lines", b"/v1/logs")


def test_pushes_on_one_connection_are_each_stored_once_however_they_are_paced(start_server):
    server = start_server()
    lines = [f"line {number}" for number in range(300)]
    stream = b"".join(pushed(log_request(line, time=T0 + number)) for number, line in enumerate(lines))
    stream += pushed(b"\xff") + pushed(log_request("last", time=T0 + 300), b"Connection: close\r\n")
    rng = random.Random(1)
    connection = connect(server)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for piece in re.split(rb"(?=POST )|(?<=\r\n\r\n)|(?=Host)", stream):
        connection.sendall(piece)
        time.sleep(rng.choice([0, 0, 0.0005, 0.003]))
    responses = all_that_comes(connection).split(b"HTTP/1.1 ")[1:]
    assert [response[:3] for response in responses] == [*[b"200"] * 300, b"400", b"200"]
    assert [row["body"] for row in server.rows()] == [*lines, "last"]
    assert server.call("query")["evidence"]["snapshot"] == 301 and server.held_mib("intake") == 0


def test_a_push_that_its_commit_refuses_is_answered_and_its_connection_goes_on(start_server):
    server = start_server(limits={"JOURNAL_BACKLOG_BYTES_MAX": 1000})
    with connect(server) as connection:

        def push(line):
            connection.sendall(pushed(log_request(line)))
            return response_on(connection)

        assert push("x" * 1000).status == 200
        refused = push("refused")
        assert (refused.status, refused.getheader("Retry-After")) == (503, "2")
        server.call("seal")
        assert push("taken").status == 200
    assert [row["body"][:5] for row in server.rows()] == ["xxxxx", "taken"] and server.held_mib("intake") == 0


def test_a_repeated_head_is_refused_once_its_token_is_revoked(start_server):
    server = start_server()
    token = server.call("tokens/create", name="sender", role="write")["token"]
    request = pushed(log_request("line"), b"Authorization: Bearer %b\r\nVia: proxy\r\n" % token.encode())
    with connect(server) as connection:
        statuses = []
        for turn in range(3):
            if turn == 2:
                server.call("tokens/revoke", name="sender")
            connection.sendall(request)
            statuses.append(response_on(connection).status)
    assert statuses == [200, 200, 401]


@pytest.mark.parametrize("flags", [["--http2"], ["--http1.0"], ["--http2", "-H", "Transfer-Encoding: chunked"]])
def test_curl_is_heard_in_each_version(server, word, flags):
    command = ["curl", "-sf", *flags, "--data-binary", "@-", f"{server.url}/v1/lines"]
    assert subprocess.check_output(command, input=f"{word} 1\n{word} 2\n".encode()) == b'{"rows":2}\n'
    assert len(server.rows(word)) == 2


@pytest.mark.parametrize(
    "request_",
    [
        b"\x16\x03\x01\x02\x00\x01\x00",
        sized(b"WORD", b"Transfer-Encoding: chunked\r\n"),
        sized(b"WORD", b"Content-Length: 2\r\n"),
        sized(b"WORD", b"".join(b"H%d: 1\r\n" % number for number in range(200))),
        chunked(b"WORD").replace(b"0\r\nAuth", b"z\r\nAuth"),
    ],
    ids=["TLS", "two framings", "two lengths", "many headers", "a broken chunk"],
)
def test_a_malformed_request_is_refused_and_ends_its_connection(server, request_):
    connection = connect(server)
    connection.sendall(request_)
    answer = all_that_comes(connection)
    assert answer.startswith(b"HTTP/1.1 400 ") and answer.count(b"HTTP/1.1 ") == 1
    assert server.rows("WORD") == []


def test_a_body_that_its_sender_cuts_short_is_not_stored(server, word):
    with connect(server) as connection:
        connection.sendall(sized(f"{word} 1\n{word} 2\n".encode())[:-3])
        time.sleep(1.2)  # after which it is being served
    eventually(lambda: server.held_mib("intake") == 0)
    assert server.rows(word) == []


def test_a_target_may_name_its_host(server, word):
    with connect(server) as connection:
        connection.sendall(sized(word.encode(), service=b"caf%C3%A9").replace(b"/v1", b"http://localhost/v1"))
        assert response_on(connection).status == 200
    assert [row["service"] for row in server.rows(word)] == ["café"]


def test_a_token_that_comes_twice_is_refused(server):
    with connect(server) as connection:
        connection.sendall(b"GET /api/status HTTP/1.1\r\n" + b"Authorization: Bearer %b\r\n" % TOKEN.encode() * 2)
        connection.sendall(b"\r\n")
        assert response_on(connection).status == 401


def test_a_sender_that_asks_first_and_is_refused_need_not_send_its_body(server):
    connection = connect(server)
    connection.sendall(POST % b"a" + b"Expect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n")
    with connection:
        response = response_on(connection)
    assert (response.status, response.getheader("Connection")) == (413, "close")


def test_a_stop_does_not_wait_for_idle_connections(start_server):
    server = start_server()
    connection = connect(server)
    connection.sendall(sized(b"line"))
    assert response_on(connection).status == 200
    server.process.terminate()
    connection.settimeout(4)  # which is less than a request would be given
    assert all_that_comes(connection) == b""
    assert server.process.wait(30) == 0 and "Traceback" not in server.log.read_text()
