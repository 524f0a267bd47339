"""A task's `identity` blocks: signed when it starts, handed over in files and its environment, and renewed."""

import random
import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from serai.model.drivers.kinds import has_own_root, is_container
from serai.model.job import SECOND
from serai.model.need import Need
from serai.model.problem import SeraiError
from serai.model.record import Value
from serai.model.workload import DEFAULT, IdentityRequest
from serai.node_api.protocol import NodeApi
from serai_workers.runner.drivers.accounts import user_of
from serai_workers.runner.inputs.protocol import Change, TaskScope, UnmetNeedError
from serai_workers.runner.inputs.task_api import unix_address
from serai_workers.runner.state import local_state
from serai_workers.runner.task.environment import folder_variables

if TYPE_CHECKING:
    from serai.model.job import Identity, Task

RENEW_AT = (0.45, 0.5)
"""The share of a token's life after which it is replaced. It varies, so that tasks which start together drift apart."""
MIN_RENEWAL_S = 1.0
_FILE = "identities.json"


class _Held(Value):
    token: str = Field(repr=False)
    audience: tuple[str, ...] = ()
    ttl_ns: int = 0
    renew_at: float | None = None
    """On this machine's clock, which need not agree with the signer's."""

    def serves(self, block: "Identity") -> bool:
        is_due = self.renew_at is not None and self.renew_at <= time.time()
        return not is_due and (self.audience, self.ttl_ns) == (tuple(block.audience), block.ttl_ns)


class _Saved(Value):
    identities: dict[str, _Held] = Field(default_factory=dict)


def sign(api: NodeApi, allocation_id: str, request: IdentityRequest) -> str:
    """A fresh token. Raises `UnmetNeedError`."""
    try:
        return api.sign_identity(allocation_id, request).token
    except SeraiError as error:
        name, detail = request.service or request.name, str(error).rstrip(".")
        need = Need(system="serai", subject="identity", name=name, cause="unreachable", detail=detail)
        raise UnmetNeedError(need) from None


def wanted(task: "Task") -> list["Identity"]:
    """The blocks that the task would notice. Those for Vault and Consul alone are signed when it logs in there."""
    return [
        block
        for block in task.identities
        if block.env or block.file or (block.ttl_ns and block.change_mode in ("restart", "signal"))
    ]


class TaskIdentities:
    """A `Credential`."""

    def __init__(self, scope: TaskScope, api: NodeApi) -> None:
        self._scope, self._api = scope, api
        self._blocks = {block.name or DEFAULT: block for block in wanted(scope.task)}
        self._in_place: set[str] = set()
        """The identities whose files this runner has written."""

    @cached_property
    def _held(self) -> dict[str, _Held]:
        saved = local_state.load(self._scope.private_dir / _FILE, _Saved) if self._blocks else None
        return dict(saved.identities) if saved else {}

    def refresh(self) -> float | None:
        unmet: list[UnmetNeedError] = []
        for name, block in self._blocks.items():
            held = self._held.get(name)
            if held and name not in self._in_place:
                self._write(name, block, held)
            if not (held and held.serves(block)):
                try:
                    self._renew(name, block)
                except UnmetNeedError as error:
                    unmet.append(error)
        if unmet:
            raise unmet[0]
        times = [at for name in self._blocks if (at := self._held[name].renew_at) is not None]
        return max(0, min(times) - time.time()) if times else None

    def env(self) -> Mapping[str, str]:
        tokens = {
            "NOMAD_TOKEN" if name == DEFAULT else f"NOMAD_TOKEN_{name}": held.token
            for name, block in self._blocks.items()
            if block.env and (held := self._held.get(name))
        }
        if not tokens:
            return {}
        task = self._scope.task
        folders = folder_variables(self._scope.context, task, isolated=has_own_root(task.driver))
        return tokens | {"NOMAD_UNIX_ADDR": unix_address(folders["NOMAD_SECRETS_DIR"])}

    def release(self) -> None:
        """Forgets the tokens. The cluster itself refuses them once the allocation has ended."""
        self._held.clear()
        self._in_place.clear()
        (self._scope.private_dir / _FILE).unlink(missing_ok=True)

    def _renew(self, name: str, block: "Identity") -> None:
        scope, asked_at = self._scope, time.time()
        token = sign(self._api, scope.context.allocation.id, IdentityRequest(task=scope.task.name, name=name))
        after_s = max(MIN_RENEWAL_S, block.ttl_ns / SECOND * random.uniform(*RENEW_AT))
        renew_at = asked_at + after_s if block.ttl_ns else None
        new = _Held(token=token, audience=tuple(block.audience), ttl_ns=block.ttl_ns, renew_at=renew_at)
        self._write(name, block, new)
        old, self._held[name] = self._held.get(name), new
        local_state.try_to_save(scope.private_dir / _FILE, _Saved(identities=self._held))
        if old and block.change_mode in ("restart", "signal"):
            scope.changed(Change(block.change_mode, block.change_signal, f'The identity "{name}" was renewed'))

    def _write(self, name: str, block: "Identity", held: _Held) -> None:
        if block.file:
            path = block.filepath or ("secrets/nomad_token" if name == DEFAULT else f"secrets/nomad_{name}.jwt")
            # The task's user owns the file, unless it is one that only an image knows by name.
            task = self._scope.task
            user = user_of(task.driver, task.user, self._scope.context.allocation, task.name)
            is_owned = bool(user) and (not is_container(task.driver) or user.partition(":")[0].isdecimal())
            self._scope.write(path, held.token.encode(), 0o600 if is_owned else 0o644)
        self._in_place.add(name)
