"""An HTTP server on loopback that answers from a dictionary of paths."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(files, tls=None):
    """Yields the server, with its `url` and the `requests` that it got. Text in place of bytes is a redirect."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self)
            body = files.get(self.path.partition("?")[0])
            if isinstance(body, str):
                self.send_response(302)
                self.send_header("Location", body)
                body = b""
            else:
                self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *arguments):
            pass

    with running(Handler, tls) as server:
        yield server


@contextmanager
def running(handler, tls=None):
    """Yields a server with its `url`, and an empty list of `requests`. `tls` is a set of `Certificates`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.certificate, tls.key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.requests = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
