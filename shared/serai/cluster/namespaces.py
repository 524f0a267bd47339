"""Namespaces. A caller is shown those in which they have any capability."""

from serai.cluster.base import OperationsBase, operation, query
from serai.model.namespace import DEFAULT_NAMESPACE, Namespace
from serai.model.problem import SeraiError, not_found
from serai.security import checks
from serai.security.rules import ANYONE, MANAGER, Rule
from serai.store.access import namespaces


class NamespaceOperations(OperationsBase):
    @query(ANYONE)
    def namespaces(self) -> list[Namespace]:
        """By name."""
        found = namespaces.load(self._store)
        return [found[name] for name in sorted(found) if self.rights.in_namespace(name)]

    @query(ANYONE)
    def namespace(self, name: str) -> Namespace:
        Rule(f'a capability in namespace "{name}"', lambda rights: rights.in_namespace(name)).check(self.rights)
        if (found := namespaces.get(self._store, name)) is None:
            raise not_found("namespace", name)
        return found

    @operation(MANAGER, repeatable=True)
    def apply_namespace(self, namespace: Namespace) -> None:
        checks.check_namespace(namespace)
        namespaces.put(self._store, namespace)

    @operation(MANAGER)
    def delete_namespace(self, name: str) -> None:
        """Refused while it has a job that is not dead, a variable or a volume."""
        from serai.store.variables import variables  # Slow to import.

        if name != DEFAULT_NAMESPACE and "/" not in name and (held := variables.paths(self._store, name)):
            listed = ", ".join(held[:5]) + f" and {len(held) - 5} more" * (len(held) > 5)
            raise SeraiError(f'Namespace "{name}" has variables: purge {listed} first.')
        namespaces.delete(self._store, name)
