"""An image registry on loopback that holds one image, and wants a password for it."""

import base64
import gzip
import json
import platform
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OCI = "application/vnd.oci.image"


def digest(data):
    return f"sha256:{sha256(data).hexdigest()}"


@contextmanager
def registry(root_file_system, port, login):
    """Serves the tar file's contents as `private:1`, to anyone if there is no login."""
    layer, architecture = gzip.compress(root_file_system, 1), {"x86_64": "amd64"}.get(platform.machine(), "arm64")
    layers = {"type": "layers", "diff_ids": [digest(root_file_system)]}
    config = json.dumps({"architecture": architecture, "os": "linux", "rootfs": layers}).encode()
    manifest = {
        "schemaVersion": 2,
        "config": {"mediaType": f"{OCI}.config.v1+json", "digest": digest(config), "size": len(config)},
        "layers": [{"mediaType": f"{OCI}.layer.v1.tar+gzip", "digest": digest(layer), "size": len(layer)}],
    }
    text = json.dumps(manifest).encode()
    files = {"/v2/": b"{}", "/v2/private/manifests/1": text, f"/v2/private/manifests/{digest(text)}": text}
    files |= {f"/v2/private/blobs/{digest(blob)}": blob for blob in (config, layer)}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = not login or self.headers["Authorization"] == f"Basic {base64.b64encode(login.encode()).decode()}"
            body = files.get(self.path, b"") if known else b""
            self.send_response(200 if body else 404 if known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
