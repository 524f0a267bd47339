"""Consul Connect gateways."""

from typing import Any

from serai.model.job.fields import SECOND, Block, field, label

_UINT32 = (0, 2**32 - 1)


class BindAddress(Block):
    """An address that a gateway's Envoy listens on."""

    name: str = label("The listener's name.")
    address: str = field("", "The IP address.")
    port: int = field(0, "The port.")


class GatewayProxy(Block):
    """Settings of a gateway's Envoy."""

    connect_timeout_ns: int = field(5 * SECOND, "The timeout for upstream connections.")
    envoy_gateway_bind_tagged_addresses: bool = field(False, "Also listen on the service's tagged addresses.")
    envoy_gateway_bind_addresses: list[BindAddress] = field(list, "Further addresses; filled in for bridge mode.")
    envoy_gateway_no_default_bind: bool = field(False, "Do not listen on the service's own address.")
    envoy_dns_discovery_type: str = field("", "`STRICT_DNS` or `LOGICAL_DNS`.", api="EnvoyDNSDiscoveryType")
    config: dict[str, Any] = field(dict, "Passed to Consul as it is.")


class Sds(Block):
    """A certificate from a secret discovery service."""

    cluster_name: str = field("", "The SDS cluster.")
    cert_resource: str = field("", "The certificate's name there.")


class GatewayTls(Block):
    """TLS on an ingress gateway."""

    enabled: bool = field(False, "Serve TLS on every listener.")
    tls_min_version: str = field("", "Such as `TLSv1_2`.", api="TLSMinVersion")
    tls_max_version: str = field("", "Such as `TLSv1_3`.", api="TLSMaxVersion")
    cipher_suites: list[str] = field(list, "For TLS 1.2 and older.")
    sds: Sds | None = field(None, "Where the certificate comes from.", api="SDS")


class HeaderChanges(Block):
    """Changes to HTTP headers that pass through."""

    add: dict[str, str] = field(dict, "Headers to append.")
    set: dict[str, str] = field(dict, "Headers to replace.")
    remove: list[str] = field(list, "Headers to drop.")


class IngressService(Block):
    """A service behind a listener."""

    name: str = field("", "The service, or `*` for all that speak the listener's protocol.")
    hosts: list[str] = field(list, "The HTTP hosts that route to it.")
    tls: GatewayTls | None = field(None, "Its own certificate.", api="TLS")
    request_headers: HeaderChanges | None = field(None, "Changes to requests.")
    response_headers: HeaderChanges | None = field(None, "Changes to responses.")
    max_connections: int | None = field(None, "The most connections to it.", bounds=_UINT32)
    max_pending_requests: int | None = field(None, "The most requests waiting for one.", bounds=_UINT32)
    max_concurrent_requests: int | None = field(None, "The most requests in flight.", bounds=_UINT32)


class Listener(Block):
    """A port of an ingress gateway."""

    port: int = field(0, "The port.")
    protocol: str = field("tcp", "`tcp`, `http`, `http2` or `grpc`.")
    services: list[IngressService] = field(list, "Where it routes.", hcl="service")


class Ingress(Block):
    """A gateway from outside into the mesh."""

    tls: GatewayTls | None = field(None, "TLS.", api="TLS")
    listeners: list[Listener] = field(list, "Its ports.", hcl="listener")


class LinkedService(Block):
    """A service outside the mesh."""

    name: str = field("", "The service, or `*`.")
    ca_file: str = field("", "The authority to verify it with.", api="CAFile")
    cert_file: str = field("", "The certificate to show it.")
    key_file: str = field("", "That certificate's key.")
    sni: str = field("", "The TLS server name.", api="SNI")


class Terminating(Block):
    """A gateway from the mesh to services outside it."""

    services: list[LinkedService] = field(list, "The services.", hcl="service")


class Mesh(Block):
    """A gateway between datacenters. It has no settings."""


class Gateway(Block):
    """Makes a service a gateway of exactly one kind."""

    proxy: GatewayProxy = field(GatewayProxy, "Settings of its Envoy.")
    ingress: Ingress | None = field(None, "Into the mesh.")
    terminating: Terminating | None = field(None, "Out of the mesh.")
    mesh: Mesh | None = field(None, "Between datacenters.")

    @property
    def kind(self) -> str:
        """`ingress`, `terminating` or `mesh`."""
        return "ingress" if self.ingress else "terminating" if self.terminating else "mesh"
