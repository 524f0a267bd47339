"""An in-memory stand-in for Redis, for `serai dev` where none is installed: `python -m serai.store.embedded PORT`."""

import socket
import sys
from typing import Any

from fakeredis import TcpFakeServer


class _Connection(socket.socket):
    def sendall(self, data: Any, flags: int = 0, /) -> None:
        # fakeredis makes the socket non-blocking, and so drops a client whose reply does not fit in its buffer.
        self.setblocking(True)
        try:
            super().sendall(data, flags)
        finally:
            self.setblocking(False)


class _Server(TcpFakeServer):
    # Every worker connects at once, and the default queue of five would leave some to retry a second later.
    request_queue_size = 128

    def get_request(self) -> tuple[socket.socket, Any]:
        accepted, address = super().get_request()
        # Each reply of a pipeline is a write of its own, which Nagle's algorithm would hold for 40 ms.
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _Connection(fileno=accepted.detach()), address


if __name__ == "__main__":
    _Server(("127.0.0.1", int(sys.argv[1]))).serve_forever()
