"""Fetches each kind of record from a Nomad, and keeps account of what could not be had."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from typing import Any, TypeVar

from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.record import job_key, new_id
from serai.model.wording import counted, listed
from serai.nomad.api import FailedRequestError, Json, NomadApi, concurrently, segment

T = TypeVar("T")

MAX_FAILED_RECORDS = 10
_MALFORMED = (AttributeError, IndexError, KeyError, TypeError, ValueError)
_DENIED = "the token may not read"


class NomadReader:
    def __init__(self, api: NomadApi) -> None:
        self.api = api
        self.doubts: list[str] = []
        """What Nomad may have kept back without a word."""
        self._missing: dict[tuple[str, str], list[str]] = defaultdict(list)

    @property
    def left_out(self) -> list[str]:
        """What is known to be missing, each with the cause."""
        return [
            f"{what.format(listed(sorted(set(names)), most=5))}: {cause}"
            for (what, cause), names in self._missing.items()
        ]

    def leave_out(self, what: str, name: str, cause: str) -> None:
        """`what` has {} where the names go that are left out for the same cause."""
        self._missing[what, cause].append(name)

    def converted(self, kind: str, convert: Callable[[Json], T], documents: Iterable[Json]) -> list[T]:
        """Each of the documents that can be converted."""
        found = []
        for document in documents:
            name = str(document.get("Name") or document.get("ID") or "?")
            try:
                found.append(convert(document))
            except SeraiError as error:
                self.leave_out(f"{kind} {{}}", name, str(error).partition("\n")[0])
            except _MALFORMED:
                self.leave_out(f"{kind} {{}}", name, "Nomad's answer has a shape that serai does not know")
        return found

    @contextmanager
    def expecting_nomad(self) -> Iterator[None]:
        """Turns the failure to make sense of an answer into an error for the user."""
        try:
            yield
        except SeraiError:
            raise
        except _MALFORMED as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "a value is of another type"
            raise SeraiError(f"The server at {self.api.address} does not answer as Nomad does: {cause}.") from error

    @cached_property
    def sees_everything(self) -> bool:
        """Whether ACLs are off, or the token is a management token. Raises if Nomad does not know the token."""
        try:
            token = self.api.get("acl/token/self")
        except PermissionDeniedError as error:
            if self.api.settings.token:
                raise PermissionDeniedError(f"Nomad at {self.api.address} refuses NOMAD_TOKEN: {error}.") from None
            return False
        except SeraiError as error:
            if "ACL support disabled" in str(error):
                return True
            if isinstance(error, NotFoundError):
                return False
            raise
        return bool(token["Type"] == "management" or token["AccessorID"] == "acls-disabled")

    @cached_property
    def namespaces(self) -> list[Json]:
        """Those that the token is shown. Raises if that is none."""
        restricted, found = not self.sees_everything, []
        try:
            found = self.api.get_list("namespaces")
        except NotFoundError:
            raise SeraiError(f"The server at {self.api.address} is not Nomad: it has no /v1/namespaces.") from None
        except PermissionDeniedError:
            pass
        if not found:
            raise self.denial("any namespace", 'namespace "*" { policy = "read" }')
        if restricted and not self._reads_any_namespace():
            names = listed([each["Name"] for each in found], most=5)
            self.doubts.append(
                f"the token is shown only {counted(len(found), 'namespace')} ({names}), and Nomad does not say whether "
                "it has others: their jobs would be missing, and the room that they take would count as free"
            )
        return found

    def denial(self, what: str, rule: str) -> PermissionDeniedError:
        settings = self.api.settings
        if settings.token:
            return PermissionDeniedError(f"NOMAD_TOKEN may not read {what} at {self.api.address}: it needs {rule}.")
        fix = f"set NOMAD_TOKEN to one that has {rule}"
        if settings.withheld:
            fix = (
                "NOMAD_TOKEN was not sent, since NOMAD_ADDR names another server. If it is this one's, unset NOMAD_ADDR"
            )
        return PermissionDeniedError(f"Nomad at {self.api.address} wants a token: {fix}.")

    def _reads_any_namespace(self) -> bool:
        """Whether it may read even a namespace that does not exist, and none of its policies makes an exception."""
        try:
            self.api.get("allocations", namespace=new_id())
            policies = [self.api.get(f"acl/policy/{segment(each['Name'])}") for each in self.api.get("acl/policies")]
        except (PermissionDeniedError, NotFoundError):
            return False
        return not any('"deny"' in policy["Rules"] for policy in policies)

    def in_namespaces(self, what: str, path: str, only: Collection[str] = (), **parameters: str) -> list[Json]:
        """A list from each namespace. Asked for `*`, Nomad would leave out what the token may not read in silence."""

        def from_one(name: str) -> list[Json]:
            try:
                return self.api.get_list(path, namespace=name, **parameters)
            except PermissionDeniedError:
                self.leave_out(f"the {what} of namespace {{}}", name, f"{_DENIED} them")
            except NotFoundError:
                pass  # An older Nomad has no such records.
            return []

        names = [each["Name"] for each in self.namespaces if not only or each["Name"] in only]
        return [entry for entries in concurrently(from_one, names) for entry in entries]

    def details(self, kind: str, wanted: Sequence[tuple[str, str, str]]) -> list[Any]:
        """One answer for each name, path and namespace. A record that has gone since it was listed is left out."""

        failures = count(1)

        def fetch(entry: tuple[str, str, str]) -> Any:
            name, path, namespace = entry
            try:
                return self.api.get(path, **({"namespace": namespace} if namespace else {}))
            except PermissionDeniedError:
                self.leave_out(f"{kind} {{}}", name, f"{_DENIED} it")
            except FailedRequestError:
                # A few records are not worth the whole answer. More mean that Nomad itself is in trouble.
                if next(failures) > MAX_FAILED_RECORDS:
                    raise
                self.leave_out(f"{kind} {{}}", name, "Nomad fails when it is asked for it")
            except NotFoundError:
                pass
            return None

        return [answer for answer in concurrently(fetch, wanted) if answer is not None]

    def jobs(self, stubs: Iterable[Json], suffix: str = "") -> list[Json]:
        """The answer to `/v1/job/ID`, with the suffix, for each."""
        names = ((stub["Namespace"], stub["ID"]) for stub in stubs)
        return self.details("job", [(job_key(*name), f"job/{segment(name[1])}{suffix}", name[0]) for name in names])

    @cached_property
    def node_stubs(self) -> list[Json] | None:
        """None if the token may not read nodes."""
        try:
            return self.api.get_list("nodes")
        except PermissionDeniedError:
            return None

    def nodes(self) -> list[Json]:
        """Each takes a request, since the list has no attributes."""
        return self.details(
            "node", [(stub["Name"], f"node/{segment(stub['ID'])}", "") for stub in self.node_stubs or ()]
        )

    def pools(self, in_use: Iterable[str]) -> list[Json]:
        """Nomad filters this list in silence, so `in_use`, the pools that jobs and nodes name, shows what it lacks."""
        found = []
        try:
            with suppress(PermissionDeniedError):
                found = self.api.get_list("node/pools")
        except NotFoundError:
            return []
        for name in set(in_use) - {each["Name"] for each in found} - {"all", "default", ""}:
            if not self.sees_everything:
                self.leave_out("the settings of pool {}", name, f"{_DENIED} them")
        return found

    def scheduler(self) -> Json:
        try:
            return dict(self.api.get("operator/scheduler/configuration")["SchedulerConfig"])
        except PermissionDeniedError:
            cause = 'the token lacks operator { policy = "read" }, so Nomad\'s defaults are assumed'
            self.leave_out("the scheduler's {}", "configuration", cause)
            return {}
