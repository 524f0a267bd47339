"""What every operation shares: its store, its caller, and the decorator that gives it a rule."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Self, TypeVar, cast

from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.problem import SeraiError, not_found
from serai.model.record import split_job_key
from serai.security.rights import DIRECT, Caller, Capability, Rights
from serai.security.rules import Rule, in_namespace
from serai.store.redis import keys
from serai.store.redis.connection import Store

F = TypeVar("F", bound=Callable[..., Any])
InNamespace = Allocation | Deployment | Evaluation
Cost = Literal["quick", "waits", "interacts", "computes"]
"""`waits` blocks on a worker or a runner, `interacts` does so while a person types, and `computes` can take seconds.

The api has threads for each kind.
"""

ID_LENGTH = 36
SMALL_BYTES, LARGE_BYTES = 5 * 2**20, 64 * 2**20


class Declaration(NamedTuple):
    rule: Rule
    repeatable: bool
    cost: Cost
    max_bytes: int
    """The limit on its arguments, as JSON."""


def operation(
    rule: Rule, *, repeatable: bool = False, cost: Cost = "quick", max_bytes: int = SMALL_BYTES
) -> Callable[[F], F]:
    """Marks a method that takes and returns only data. Those of `ClusterOperations` are also served over HTTP.

    `rule` is checked first. Where the right depends on the arguments, the method checks that too.
    `repeatable` says that it may be sent again when its answer was lost.
    """

    def decorate(method: F) -> F:
        @functools.wraps(method)
        def checked(self: "OperationsBase", *args: Any, **kwargs: Any) -> Any:
            rule.check(self.rights)
            return method(self, *args, **kwargs)

        vars(checked)["declaration"] = Declaration(rule, repeatable, cost, max_bytes)
        return cast(F, checked)

    return decorate


def query(rule: Rule, *, cost: Cost = "quick", max_bytes: int = SMALL_BYTES) -> Callable[[F], F]:
    """An operation that changes nothing."""
    return operation(rule, repeatable=True, cost=cost, max_bytes=max_bytes)


class OperationsBase:
    """A `job` is a key such as `default/web`, and a `namespace` may be `*`. Safe to share between threads."""

    def __init__(self, store: Store) -> None:
        self._store, self._caller = store, DIRECT
        self.address = store.address
        """Where the cluster is, without any credential."""

    def as_caller(self, caller: Caller) -> Self:
        """The same operations, on the same connections and caches, with that caller's rights."""
        other = copy.copy(self)
        other._caller = caller
        return other

    def close(self) -> None:
        self._store.close()

    @property
    def rights(self) -> Rights:
        return self._caller.rights

    def _require(self, namespace: str, *any_of: Capability) -> None:
        in_namespace(namespace, *any_of).check(self.rights)

    def _require_on_job(self, job: str, *any_of: Capability) -> None:
        self._require(split_job_key(job)[0], *any_of)

    def _namespace_filter(self, namespace: str, *any_of: Capability) -> Callable[[str], bool]:
        """Says which namespaces a list shows: this one, or for `*`, all in which the caller has the right."""
        if namespace == "*":
            return functools.cache(lambda name: self.rights.in_namespace(name, *any_of))
        self._require(namespace, *any_of)
        return namespace.__eq__

    def _job_keys(self, namespace: str, *any_of: Capability) -> list[str]:
        shown = self._namespace_filter(namespace, *any_of)
        return [key for key in self._store.names(keys.JOBS, "") if shown(split_job_key(key)[0])]

    def _require_on_record(self, kind: str, namespace: str, *any_of: Capability) -> None:
        """For a record found by its ID. A caller with no right in its namespace is not told which that is."""
        rule = in_namespace(namespace, *any_of)
        if not self.rights.in_namespace(namespace):
            rule = rule._replace(needs=f"{' or '.join(any_of)} in the {kind}'s namespace")
        rule.check(self.rights)

    def _full_id(self, table: str, kind: str, prefix: str, model: type[InNamespace] | None = None) -> str:
        """The one ID in the table that starts with the prefix. `kind` names the record in an error.

        Given the records' `model`, a prefix matches only in the namespaces in which the caller has some right.
        """
        found = [prefix] if len(prefix) == ID_LENGTH else self._store.names(table, prefix)
        if model and 0 < len(prefix) < ID_LENGTH and not self.rights.management:
            records: Mapping[str, InNamespace] = self._store.records(model, table, found)
            found = [name for name, each in records.items() if self.rights.in_namespace(each.namespace)]
        if not prefix or not found:
            raise not_found(kind, prefix)
        if len(found) > 1 and prefix not in found:
            raise SeraiError(f'{len(found)} {kind}s have an ID that starts with "{prefix}": give more of it.')
        return found[0]


def store_of(operations: OperationsBase) -> Store:
    """For an api worker to serve machines from."""
    return operations._store
