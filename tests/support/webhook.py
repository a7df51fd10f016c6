"""A webhook's receiver on 127.0.0.1."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = "T0ken"


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append((self.headers["Content-Type"], body))
        status, headers = self.server.answers.pop(0)
        self.send_response(status, SECRET)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver():
    """Keeps each post in `received`, and answers with the next status and headers in `answers`."""
    with HTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.received, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
