"""Targets to scrape, on loopback."""

import gzip
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Target(ThreadingHTTPServer):
    """Exposes `text`, compressed if it is asked to. While that is None, it hangs."""

    def __init__(self, text, tls=None, token=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.text = text
        self.token = token
        self.paths = set()
        self.closing = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        target = self.server
        target.paths.add(self.path)
        if target.text is None:
            target.closing.wait()
            return
        with suppress(OSError):
            if target.token and self.headers["Authorization"] != f"Bearer {target.token}":
                self.send_error(401)
                return
            assert self.headers["Accept-Encoding"] == "gzip"
            body = gzip.compress(target.text.encode())
            self.send_response(200)
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
