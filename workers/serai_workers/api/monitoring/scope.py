"""Which of the metrics a scrape asks for."""

import re
import zlib
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from serai.model.node import Node
from serai.security.rights import Rights
from serai.security.rules import READ_JOBS, READ_NODES, READ_OPERATOR, Rule, in_namespace
from serai_workers.api.http.queries import Namespace

Part = Literal["cluster", "nodes", "tasks"]


class MetricsScope(BaseModel):
    model_config = ConfigDict(frozen=True)

    only: Part | None = Field(None, description="One kind of series. A token that may not read it is refused.")
    namespace: Namespace = Field("*", description="Only the tasks of this namespace.")
    job: str = Field("", description="Only the tasks of this job, and of its periodic or dispatched runs.")
    pool: str = Field("", description="Only the nodes of this node pool, and their tasks.")
    shard: str = Field("1/1", description="`2/8` is the second eighth of the nodes, with their tasks.")

    @field_validator("shard")
    @classmethod
    def _check_shard(cls, text: str) -> str:
        found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise ValueError("write it like 2/8, for the second of eight")
        return text

    def shows(self, part: Part, rights: Rights) -> bool:
        """Raises PermissionDeniedError if the scrape names what it may not read. What it does not name is left out."""
        one_namespace = self.namespace not in ("", "*")
        rules: dict[Part, Rule] = {
            "cluster": READ_OPERATOR,
            "nodes": READ_NODES,
            "tasks": in_namespace(self.namespace, "read-job") if one_namespace else READ_JOBS,
        }
        if self.pool:
            READ_NODES.check(rights)
        if only := self.only or ("tasks" if one_namespace or self.job else None):
            rules[only].check(rights)
            return part == only
        # Shards and pools add up to the whole, so the figures of the cluster must be in one of them at most.
        if part == "cluster" and (self.pool or self._shard[0] != 1):
            return False
        return rules[part].allows(rights)

    def nodes_among(self, nodes: list[Node]) -> list[Node]:
        number, count = self._shard
        in_pool = (node for node in nodes if self.pool in ("", node.node_pool))
        return [node for node in in_pool if zlib.crc32(node.id.encode()) % count == number - 1]

    def has_job(self, namespace: str, job_id: str) -> bool:
        return self.namespace in ("", "*", namespace) and (self.job in ("", job_id) or job_id.startswith(self._runs))

    @property
    def _runs(self) -> tuple[str, str]:
        return f"{self.job}/periodic-", f"{self.job}/dispatch-"

    @property
    def _shard(self) -> tuple[int, int]:
        number, count = self.shard.split("/")
        return int(number), int(count)


EVERYTHING = MetricsScope()
