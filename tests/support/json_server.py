"""An HTTP server on a Unix socket that gives set answers, for what the real Consul and Docker cannot be made to say."""

import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace


@contextmanager
def json_server(answers):
    """`answers` maps a path to (status, body), and may be changed meanwhile."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self)
            status, body = answers.get(self.path.partition("?")[0], (404, ""))
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    # pytest's own folders can be too long for a socket's path.
    with TemporaryDirectory() as folder:
        path = Path(folder, "http.sock")
        with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield SimpleNamespace(address=f"unix://{path}", answers=answers, requests=requests)
            finally:
                server.shutdown()
