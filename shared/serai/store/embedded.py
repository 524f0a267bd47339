"""An in-memory stand-in for Redis, for `serai dev` where none is installed: `python -m serai.store.embedded PORT`."""

import socket
import sys

from fakeredis import TcpFakeServer


def serve(host: str, port: int) -> None:
    server = TcpFakeServer((host, port), bind_and_activate=False)
    # Every worker connects at once, and the default queue of five would leave some to retry a second later.
    server.request_queue_size = 128
    # Each reply of a pipeline is a write of its own, which Nagle's algorithm would hold for 40 ms.
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.server_bind()
    server.server_activate()
    server.serve_forever()


if __name__ == "__main__":
    serve("127.0.0.1", int(sys.argv[1]))
