"""Envoy up to its first contact with Consul. It carries no traffic.

It refuses unknown flags and a bootstrap that lacks what Envoy needs. Its admin address and each static listener answer
/ready with LIVE only while the xDS address speaks HTTP/2, with or without TLS as the bootstrap says.
"""

import argparse
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
SETTINGS_FRAME = 4


def place(address):
    return address["socket_address"]["address"], address["socket_address"]["port_value"]


def xds_cluster(bootstrap):
    services = bootstrap["dynamic_resources"]["ads_config"]["grpc_services"]
    name = (services[0] if isinstance(services, list) else services)["envoy_grpc"]["cluster_name"]
    (cluster,) = (cluster for cluster in bootstrap["static_resources"]["clusters"] if cluster["name"] == name)
    return cluster


def xds_address(bootstrap):
    if "hosts" in (cluster := xds_cluster(bootstrap)):
        return place(cluster["hosts"][0])
    assignment = cluster.get("loadAssignment") or cluster["load_assignment"]
    endpoints = assignment["endpoints"][0]
    return place((endpoints.get("lbEndpoints") or endpoints["lb_endpoints"])[0]["endpoint"]["address"])


def xds_tls(bootstrap):
    """How to dial the xDS address: a TLS context, or None."""
    cluster = xds_cluster(bootstrap)
    if not (given := cluster.get("tls_context") or cluster.get("transport_socket", {}).get("typed_config")):
        return None
    authority = given["common_tls_context"]["validation_context"]["trusted_ca"]["inline_string"]
    context = ssl.create_default_context(cadata=authority)
    context.check_hostname = False
    context.set_alpn_protocols(["h2"])
    return context


def speaks_http2(address, tls):
    try:
        with socket.create_connection(address, 5) as plain, tls.wrap_socket(plain) if tls else plain as connection:
            connection.sendall(PREFACE)
            return connection.recv(9)[3:4] == bytes([SETTINGS_FRAME])
    except OSError:
        return False


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-c", "--config-path", required=True, type=Path)
    parser.add_argument("-l", choices=("trace", "debug", "info", "warn", "warning", "error", "critical", "off"))
    parser.add_argument("--concurrency", type=int)
    parser.add_argument("--disable-hot-restart", action="store_true")
    bootstrap = json.loads(parser.parse_args().config_path.read_text())
    if not (bootstrap["node"]["id"] and bootstrap["node"]["cluster"]):
        parser.error("node id and cluster are required")
    xds = xds_address(bootstrap), xds_tls(bootstrap)

    class Admin(BaseHTTPRequestHandler):
        def do_GET(self):
            live = self.path == "/ready" and speaks_http2(*xds)
            self.send_response(200 if live else 503)
            self.end_headers()
            self.wfile.write(b"LIVE\n" if live else b"PRE_INITIALIZING\n")

    class Server(HTTPServer):
        def server_bind(self):
            # HTTPServer's own would look the address up in DNS.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(self.server_address)

    for listener in bootstrap["static_resources"].get("listeners", ()):
        threading.Thread(target=Server(place(listener["address"]), Admin).serve_forever, daemon=True).start()
    Server(place(bootstrap["admin"]["address"]), Admin).serve_forever()


if __name__ == "__main__":
    main()
