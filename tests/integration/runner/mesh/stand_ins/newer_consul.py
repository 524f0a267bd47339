"""A front for a Consul that predates transparent proxies.

It holds their registration fields to Consul's documented rules, and passes the rest on.
"""

import http.client
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

VERSION = "1.11.2"


class Refusal(Exception):
    pass


def need(condition, message):
    if not condition:
        raise Refusal(message)


def only(block, **types):
    for key, value in block.items():
        need(key in types, f'invalid config key "{key}"')
        need(isinstance(value, types[key]), f"{key} has the wrong type")


def for_the_older_agent(service):
    proxy = service.get("Connect", {}).get("SidecarService", {}).get("Proxy", {})
    need(proxy.pop("Mode", "") in ("", "direct", "transparent"), "unknown proxy mode")
    only(proxy.pop("TransparentProxy", {}), OutboundListenerPort=int, DialedDirectly=bool)
    return service


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, headers, reply = self.route(unquote(urlsplit(self.path).path), body)
        except Refusal as refusal:
            status, headers, reply = 400, {}, str(refusal).encode()
        except (OSError, http.client.HTTPException):
            return
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                if name.lower().startswith(("x-consul", "content-type")):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def route(self, path, body):
        if path == "/v1/agent/service/register":
            body = json.dumps(for_the_older_agent(json.loads(body))).encode()
        status, headers, reply = self.forward(self.command, self.path, body)
        if path == "/v1/agent/self" and status == 200:
            agent = json.loads(reply)
            agent["Config"]["Version"] = VERSION
            reply = json.dumps(agent).encode()
        return status, headers, reply

    def forward(self, method, path, body=None):
        agent = http.client.HTTPConnection("127.0.0.1", self.server.agent_port)
        try:
            agent.request(method, path, body, {"X-Consul-Token": self.headers.get("X-Consul-Token", "")})
            response = agent.getresponse()
            return response.status, dict(response.getheaders()), response.read()
        finally:
            agent.close()

    def log_message(self, *args):
        pass


@contextmanager
def newer_consul(host, port, agent_port, tls=None):
    """With a TLS context, the front speaks HTTPS."""
    with host.call(ThreadingHTTPServer, ("127.0.0.1", port), Handler) as server:
        server.agent_port = agent_port
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        host.call(threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start)
        try:
            yield
        finally:
            server.shutdown()
