"""A proxy in front of every Redis and the Sentinel, which can catch one client's request on its way."""

import queue
import re
import socket
import struct
import threading
from contextlib import suppress

_NAME = re.compile(rb"SETNAME\r\n\$\d+\r\n([\w-]+)\r\n")
_RESET = struct.pack("ii", 1, 0)


class Catch:
    """A request that is held until one of these methods says what becomes of it."""

    def __init__(self, client, request):
        self.client, self.request = client, request
        self.fate, self.replies = queue.SimpleQueue(), queue.SimpleQueue()

    def deliver(self):
        """Returns the start of the reply, which is empty if none came."""
        self.fate.put("deliver")
        return self.replies.get()

    def cut_reply(self):
        """Redis carries it out, and the client gets half of the reply and a reset."""
        self.fate.put("cut")
        return self.replies.get()

    def drop(self):
        self.fate.put("drop")


class Proxy:
    def __init__(self, ports):
        self._listeners = {port: socket.create_server(("127.0.0.1", 0)) for port in ports}
        self.front = {port: listener.getsockname()[1] for port, listener in self._listeners.items()}
        self.heard = {}
        """How many requests each client, by its name, has sent."""
        self.probes_pass = threading.Event()
        self.probes_pass.set()
        self._traps, self._lock = [], threading.Lock()
        for port, listener in self._listeners.items():
            threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def catch(self, clients, pattern, keep_waiting):
        """The next request of one of the clients that holds the pattern, or None once `keep_waiting` is false."""
        trap = (clients, pattern, queue.SimpleQueue())
        with self._lock:
            self._traps.append(trap)
        while keep_waiting():
            with suppress(queue.Empty):
                return trap[2].get(timeout=0.1)
        with self._lock:
            if trap in self._traps:
                return self._traps.remove(trap)
        return trap[2].get()

    def spring(self, client, request):
        if client.startswith("probe-"):
            self.probes_pass.wait()
        with self._lock:
            self.heard[client] = self.heard.get(client, 0) + 1
            for trap in self._traps:
                if client in trap[0] and trap[1] in request:
                    self._traps.remove(trap)
                    trap[2].put(caught := Catch(client, request))
                    return caught
        return None

    def readdress(self, reply):
        """Has Sentinel's answer name the proxy's ports, so that clients stay behind it."""
        for port, front in self.front.items():
            reply = reply.replace(_bulk(port), _bulk(front))
        return reply

    def _accept(self, listener, port):
        with suppress(OSError):
            while True:
                threading.Thread(target=_Link(self, listener.accept()[0]).serve, args=(port,), daemon=True).start()

    def close(self):
        for listener in self._listeners.values():
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()


def _bulk(port):
    return b"\r\nport\r\n$%d\r\n%d\r\n" % (len(str(port)), port)


class _Link:
    def __init__(self, proxy, client):
        self._proxy, self._client, self._server = proxy, client, socket.socket()
        self._name, self._awaited, self._to_sentinel = "", None, False
        for end in (self._client, self._server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)

    def serve(self, port):
        with self._client, self._server, suppress(OSError):
            self._server.connect(("127.0.0.1", port))
            replies = threading.Thread(target=self._pass_replies, daemon=True)
            replies.start()
            with suppress(OSError):
                self._pass_requests()
            self._end()
            replies.join()
        if self._awaited:
            self._awaited[0].replies.put(b"")

    def _pass_requests(self):
        while request := self._client.recv(1 << 16):
            if not self._name and (named := _NAME.search(request)):
                self._name = named[1].decode()
            self._to_sentinel |= b"\r\nSENTINEL\r\n" in request
            if caught := self._proxy.spring(self._name, request):
                if (fate := caught.fate.get()) == "drop":
                    return
                self._awaited = (caught, fate)
            self._server.sendall(request)

    def _pass_replies(self):
        with suppress(OSError):
            while reply := self._server.recv(1 << 16):
                if self._awaited:
                    (caught, fate), self._awaited = self._awaited, None
                    caught.replies.put(reply)
                    if fate == "cut":
                        self._client.sendall(reply[: len(reply) // 2])
                        break
                self._client.sendall(self._proxy.readdress(reply) if self._to_sentinel else reply)
        self._end()

    def _end(self):
        for end in (self._client, self._server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
