"""The cgroups that limit the CPU and memory of a task that no container engine runs."""

from contextlib import suppress
from pathlib import Path

from serai.host import cgroups
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.supervisor.spec import CgroupSpec
from serai_workers.runner.task.environment import cpuset

_MAX_SHARES = 262_144


class Limits:
    def __init__(self, root: Path = Path("/")) -> None:
        self._unified: Path | None = None
        self._parents: dict[str, Path] = {}
        with suppress(OSError):
            parents = cgroups.writable(root)
            if top := cgroups.unified(root):
                self._unified = _unified_parent(top, {"cpu", "memory", *parents})
            self._parents = parents

    @property
    def enforced(self) -> bool:
        return "memory" in self._parents

    def of(self, run: Run, task_config: TaskConfig) -> list[CgroupSpec]:
        name, memory_mb = f"{run.allocation_id}.{run.task.name}.{run.number}", task_config.task.resources.memory_mb
        return self.cgroups(name, task_config.cpu_mhz, memory_mb, task_config.memory_limit_mb, task_config.cores)

    def cgroups(
        self, name: str, cpu_mhz: int, memory_mb: int, limit_mb: int | None, cores: tuple[int, ...] = ()
    ) -> list[CgroupSpec]:
        """Returns the cgroups to make for a task. CPU is a share, so a task may use what others leave idle."""
        shares = min(max(cpu_mhz, 2), _MAX_SHARES)
        soft = str(memory_mb << 20 if limit_mb != memory_mb else 0)
        pinned = {"cpuset.cpus": cpuset(cores)} if cores else {}
        if self._unified:
            limits = {
                "memory.max": str(limit_mb << 20) if limit_mb else "max",
                "memory.low": soft,
                "memory.swap.max": "0",
                "cpu.weight": str(1 + (shares - 2) * 9999 // (_MAX_SHARES - 2)),
            }
            return [CgroupSpec(folder=str(self._unified / name), limits=limits | pinned, join="cgroup.procs")]
        by_controller = {
            "memory": {
                "memory.limit_in_bytes": str(limit_mb << 20 if limit_mb else -1),
                "memory.soft_limit_in_bytes": str(memory_mb << 20),
                "memory.swappiness": "0",
            },
            "cpu": {"cpu.shares": str(shares)},
        }
        if pinned and (parent := self._parents.get("cpuset")):
            by_controller["cpuset"] = pinned | {"cpuset.mems": (parent / "cpuset.effective_mems").read_text()}
        # Under a common parent, tasks weigh their shares against each other, and not against the host's 1024 a process.
        names = {"memory": f"serai-{name}", "cpuset": f"serai-{name}", "cpu": f"serai/{name}"}
        # Moving one thread through `tasks` spares the kernel-wide lock of `cgroup.procs`, and its 10 ms or more.
        return [
            CgroupSpec(folder=str(self._parents[controller] / names[controller]), limits=limits, join="tasks")
            for controller, limits in by_controller.items()
            if controller in self._parents
        ]


def _unified_parent(top: Path, controllers: set[str]) -> Path:
    """Makes the tasks' parent cgroup. It cannot be the runner's: one with processes cannot delegate controllers."""
    parent, enable = top / "serai.slice", " ".join(f"+{name}" for name in sorted(controllers))
    (top / "cgroup.subtree_control").write_text(enable)
    parent.mkdir(exist_ok=True)
    (parent / "cgroup.subtree_control").write_text(enable)
    return parent
