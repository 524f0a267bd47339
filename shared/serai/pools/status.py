"""How far a pool's nodes match its sysctls."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from serai.model.node import Node
from serai.model.pool import SYSCTL_PREFIX, Pool, SysctlReport, SysctlRollout
from serai.model.record import Value
from serai.model.sysctl import ALLOWED, consented, why_refused

CORRECTION_SHOWN_S = 3600.0
"""How long a value that was put back is listed as drift. The drift itself lasts under a second."""


class SysctlDrift(Value):
    """One key of one node that is not, or lately was not, what its pool says."""

    pool: str
    node: str
    key: str
    wanted: str | None
    """None for a dropped key whose original could not be restored."""
    found: str | None
    state: Literal["differs", "waiting", "failed", "put back"]
    detail: str = ""
    node_id: str = ""


class NodeStatus(Value):
    node: str
    node_id: str
    status: str
    applies: bool
    matches: bool
    findings: list[SysctlDrift]


class PoolStatus(Value):
    pool: Pool
    rollout: SysctlRollout | None
    nodes: list[NodeStatus]


def why_not_applied(key: str, wanted: str, live: str | None, report: SysctlReport | None) -> str:
    """What is known to keep the value off the node, or ""."""
    if report is None:
        return "the node does not report this key" if live is None else ""
    if key in report.errors and report.held.get(key) == wanted:
        return report.errors[key]
    if live is None and (key in ALLOWED or (consented(key, report.consent) and key in report.held)):
        return "this kernel, or this network namespace, lacks the key"
    return why_refused(key, wanted, report.consent)


def pool_status(
    pool: Pool, rollout: SysctlRollout | None, nodes: Iterable[Node], reports: Mapping[str, SysctlReport], now: float
) -> PoolStatus:
    statuses, sysctls = [], pool.sysctls
    for node in sorted((node for node in nodes if node.node_pool == pool.name), key=lambda node: node.name):
        report = reports.get(node.id)
        findings = list(_findings(sysctls, rollout, node, report, now))
        statuses.append(
            NodeStatus(
                node=node.name,
                node_id=node.id,
                status=node.status,
                applies=bool(report and report.applies),
                matches=all(finding.state == "put back" for finding in findings),
                findings=findings,
            )
        )
    return PoolStatus(pool=pool, rollout=rollout, nodes=statuses)


def sysctl_drift(statuses: Iterable[PoolStatus]) -> list[SysctlDrift]:
    """Each sysctl that has drifted, on the nodes that are up."""
    return [each for pool in statuses for node in pool.nodes if node.status == "ready" for each in node.findings]


def _findings(
    sysctls: Mapping[str, str], rollout: SysctlRollout | None, node: Node, report: SysctlReport | None, now: float
) -> Iterator[SysctlDrift]:
    errors, corrections = (report.errors, report.corrections) if report else ({}, {})
    for key in sorted(sysctls.keys() | errors.keys()):
        wanted, live = sysctls.get(key), node.attributes.get(SYSCTL_PREFIX + key)
        state: Literal["differs", "waiting", "failed", "put back"]
        if report and key in errors and report.held.get(key) == wanted:
            state, detail = "failed", errors[key]
        elif wanted is None:
            continue
        elif live == wanted:
            if key not in corrections or now - corrections[key].at > CORRECTION_SHOWN_S:
                continue
            correction = corrections[key]
            live, state, detail = correction.found, "put back", f"{max(now - correction.at, 0):.0f} s ago"
            detail += f", {correction.count} times in all" if correction.count > 1 else ""
        elif not (report and report.applies):
            state = "differs"
            detail = why_not_applied(key, wanted, live, report) if live is None else "the node only reports"
        elif report.held.get(key) != wanted:
            halted = rollout is not None and rollout.status == "halted"
            state, detail = "waiting", "the rollout is halted" if halted else "for its turn in the rollout"
        else:
            state, detail = "differs", ""
        yield SysctlDrift(
            pool=node.node_pool,
            node=node.name,
            key=key,
            wanted=wanted,
            found=live,
            state=state,
            detail=detail,
            node_id=node.id,
        )
