"""The configuration entry that a gateway block stands for."""

import json
from typing import Any

from serai.model.job import GatewayTls, HeaderChanges, IngressService, Service
from serai_workers.runner.mesh.definitions import Json, filled


def entry_of(service: Service) -> Json | None:
    """A mesh gateway has none."""
    gateway = service.gateway
    if gateway and gateway.ingress:
        listeners = [
            {
                "Port": listener.port,
                "Protocol": listener.protocol.lower() or "tcp",
                "Services": [_routed(routed) for routed in listener.services],
            }
            for listener in gateway.ingress.listeners
        ]
        tls = _tls(gateway.ingress.tls or GatewayTls())
        return {"Kind": "ingress-gateway", "Name": service.name, "TLS": tls, "Listeners": listeners}
    if gateway and gateway.terminating:
        linked = [
            filled(Name=one.name, CAFile=one.ca_file, CertFile=one.cert_file, KeyFile=one.key_file, SNI=one.sni)
            for one in gateway.terminating.services
        ]
        return {"Kind": "terminating-gateway", "Name": service.name, "Services": linked}
    return None


def same(stored: Any, written: Any) -> bool:
    """Whether an entry that Consul returns says what was written. Consul adds indexes, a scope and empty fields."""
    return bool(_essence(stored) == _essence(written))


def writable(stored: Json) -> Json:
    return {key: value for key, value in stored.items() if key not in ("CreateIndex", "ModifyIndex", "Hash")}


def advice(service_name: str, protocol: str) -> str:
    entry = json.dumps({"Kind": "service-defaults", "Name": service_name, "Protocol": protocol})
    return f"write this entry with `consul config write`: {entry}"


def _essence(value: Any) -> Any:
    if isinstance(value, list):
        return [_essence(item) for item in value]
    if isinstance(value, dict):
        kept = {key: _essence(item) for key, item in writable(value).items() if key not in ("Namespace", "Partition")}
        return {key: item for key, item in kept.items() if item}
    return value


def _tls(tls: GatewayTls) -> Json:
    versions = filled(TLSMinVersion=tls.tls_min_version, TLSMaxVersion=tls.tls_max_version)
    return {"Enabled": tls.enabled} | versions | filled(CipherSuites=tls.cipher_suites) | _sds(tls)


def _sds(tls: GatewayTls | None) -> Json:
    sds = tls and tls.sds
    return filled(SDS=sds and filled(ClusterName=sds.cluster_name, CertResource=sds.cert_resource))


def _headers(changes: HeaderChanges | None) -> Json:
    return filled(Add=changes.add, Set=changes.set, Remove=changes.remove) if changes else {}


def _routed(service: IngressService) -> Json:
    return filled(
        Name=service.name,
        Hosts=service.hosts,
        TLS=_sds(service.tls),
        RequestHeaders=_headers(service.request_headers),
        ResponseHeaders=_headers(service.response_headers),
        MaxConnections=service.max_connections,
        MaxPendingRequests=service.max_pending_requests,
        MaxConcurrentRequests=service.max_concurrent_requests,
    )
