"""Dry runs, rehearsals, and exporting the fleet to plan on it offline."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from serai.client.base import ClientBase
from serai.client.pools import read_pool_file
from serai.client.submitting import JobSource, read_job, registration
from serai.model.rehearsal import DEFAULT_DRAIN_DEADLINE_S, Rehearsal, Scenario, SingleFailures
from serai.model.saved_fleet import SavedFleet

if TYPE_CHECKING:
    from serai.preview.dry_run import DryRun


class PlanCalls(ClientBase):
    def plan(self, job: JobSource, *, variables: Mapping[str, Any] | None = None, strict: bool = False) -> "DryRun":
        """What `submit` would do now. It changes nothing, and needs no worker. Raises JobError for a bad job."""
        return self._cluster.plan(registration(read_job(job, variables, strict=strict), self.namespace))

    def rehearse(
        self,
        lose: str | Iterable[str] = (),
        *,
        drain: str | Iterable[str] = (),
        deadline_s: float | None = DEFAULT_DRAIN_DEADLINE_S,
        ignore_system_jobs: bool = False,
        add: str | Iterable[str] = (),
        set: str | Iterable[str] = (),
        unset: str | Iterable[str] = (),
        pools: str | Path | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> Rehearsal:
        """What losing, draining or changing nodes would do to every namespace's jobs. It changes nothing.

        Nodes are given by name, ID or `meta.rack=r1`. `add`, `set` and `unset` are written as the flags of
        `serai rehearse`, and `pools` is a pool file, with its `variables`. Raises NotFoundError if no node matches.
        """
        given = {"lose": lose, "drain": drain, "add": add, "set": set, "unset": unset}
        scenario = Scenario.checked(
            **{name: (value,) if isinstance(value, str) else value for name, value in given.items()},
            deadline_s=deadline_s,
            ignore_system_jobs=ignore_system_jobs,
            pools=() if pools is None else read_pool_file(pools, variables).covered,
        )
        return self._cluster.rehearse(scenario)

    def rehearse_each(self, key: str) -> SingleFailures:
        """Rehearses the loss of the nodes with each value of a key such as `meta.rack` or, for `node`, of each node."""
        return self._cluster.rehearse_each(key, Scenario())

    def export_fleet(self) -> SavedFleet:
        """Every node, with what all namespaces have placed on it, for `serai job plan -fleet`."""
        return self._cluster.export_fleet()
