"""Node pools and their kernel settings."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from serai.client.base import ClientBase
from serai.cluster.pools import check_max_parallel
from serai.model.pool import SysctlRollout

if TYPE_CHECKING:
    from serai.poolfile import PoolFile
    from serai.pools.plan import PoolPlan
    from serai.pools.status import PoolStatus, SysctlDrift

_POLL_S = 0.1


# Every command imports this module, so the code for pools is imported on first use.
class PoolCalls(ClientBase):
    def render_pools(
        self, source: str | Path, *, variables: Mapping[str, object] | None = None
    ) -> dict[str, dict[str, object]]:
        """The effective settings of each pool in a file, as `serai pool render -json` prints them. Needs no Redis."""
        from serai.poolfile.render import as_data

        return as_data(read_pool_file(source, variables).pools)

    def plan_pools(self, source: str | Path, *, variables: Mapping[str, object] | None = None) -> "PoolPlan":
        """What a pool file, as text or a path, would change for each pool and node. Raises InputError."""
        file = read_pool_file(source, variables)
        plan = self._cluster.plan_pools(list(file.covered))
        return plan.changed(warnings=file.warnings + plan.warnings)

    def apply_pools(
        self, source: str | Path, *, variables: Mapping[str, object] | None = None, max_parallel: int | None = None
    ) -> "PoolPlan":
        """Stores the whole file, or raises InputError and stores nothing. Its sysctls roll out afterwards."""
        check_max_parallel(max_parallel)
        file = read_pool_file(source, variables)
        plan = self._cluster.apply_pools(list(file.covered), max_parallel)
        return plan.changed(warnings=file.warnings + plan.warnings)

    def follow_rollouts(self, pools: Iterable[str] | None = None) -> Iterator[SysctlRollout]:
        """Yields the rollout of each pool, and again whenever it moves, until all are complete or halted."""
        from serai.store.nodes.rollouts import TIMER_S

        names = None if pools is None else list(pools)
        seen: dict[str, int] = {}
        moved_at, stalled = time.monotonic(), False
        # Without advancing a stalled rollout, a cluster that has no keeper would keep the caller here for ever.
        while current := self._cluster.rollouts(names, advance=stalled):
            for name, rollout in sorted(current.items()):
                if seen.get(name) != rollout.revision:
                    seen[name], moved_at = rollout.revision, time.monotonic()
                    yield rollout
            names = [name for name, rollout in current.items() if rollout.status == "running"]
            if stalled := time.monotonic() > moved_at + TIMER_S:
                moved_at = time.monotonic()
            time.sleep(_POLL_S if names else 0)

    def pools(self) -> "list[PoolStatus]":
        """The stored pools, `default`, and any other that a node names; sorted by name."""
        return self._cluster.pool_statuses()

    def pool(self, name: str) -> "PoolStatus":
        """The pool's settings with their sources, its rollout, and how far each of its nodes matches."""
        return self._cluster.pool_status(name)

    def sysctl_drift(self) -> "list[SysctlDrift]":
        """Each sysctl of a ready node that is not what its pool says, or was put back within the last hour."""
        from serai.pools.status import sysctl_drift

        return sysctl_drift(self.pools())

    def delete_pool(self, name: str, *, force: bool = False) -> None:
        """Deletes a pool. One with nodes needs `force`: they lose its meta and taints, and restore their sysctls."""
        self._cluster.delete_pool(name, force)


def read_pool_file(source: str | Path, variables: Mapping[str, object] | None) -> "PoolFile":
    from serai.poolfile import parse_pools

    # The text of a pool file holds one of these characters, so a string with none is a path.
    if isinstance(source, str) and source and not any(sign in source for sign in "={\n"):
        source = Path(source)
    return parse_pools(source, variables=variables)
