"""Query parameters. Each route declares those that it carries out, and any other is refused."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from serai.model.job.durations import parse_duration
from serai_workers.api.filters.matching import Filter

DEFAULT_WAIT_S = 300
MAX_WAIT_S = 600
FLAGS = ("pretty", "stale")
"""The parameters that are true when they are given with no value."""


def _check_unset(value: str) -> str:
    if value not in ("", "0", "false"):
        raise ValueError("serai does not carry it out, so it can only be 0 or false")
    return value


def _check_wait(text: str) -> str:
    with suppress(ValueError):
        if parse_duration(text) >= 0:
            return text
    raise ValueError("write it like 30s or 5m")


Unset = Annotated[str, AfterValidator(_check_unset), Field(description="Only 0 or false, as the nomad CLI sends it.")]
Index = Annotated[int, Field(ge=0, lt=2**63)]
Namespace = Annotated[str, Field(pattern=r"^[^/]*$", max_length=128)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    namespace: Namespace = Field("", description="`default` if left out. Lists take `*` for all.")
    region: str = Field("", description="A cluster is one region, and answers to any name.")
    pretty: bool = Field(False, description="Indent the reply.")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Leaves out empty parameters, which Nomad's clients send for whatever is unset."""
        flags = {name: True for name in FLAGS if given.get(name) == ""}
        return {name: value for name, value in given.items() if value != ""} | flags


class ReadQuery(Query):
    index: Index = Field(0, description="Wait until the result may differ from the one with this `X-Nomad-Index`.")
    wait: Annotated[str, AfterValidator(_check_wait)] = Field("5m", max_length=32, description="How long, up to 10m.")
    stale: bool = Field(False, description="Allow an old result. serai's is always current.")

    @property
    def wait_s(self) -> float:
        return min(parse_duration(self.wait) / 1e9 or DEFAULT_WAIT_S, MAX_WAIT_S)


class FilterQuery(ReadQuery):
    """What every list takes. `Routes.read` applies the filter to a plain list, and `paging.page` to a paged one."""

    filter: str = Field("", description='Only those that match an expression, such as `Status == "running"`.')

    def new_filter(self) -> Filter | None:
        """The filter, if there is one, with its full budget of steps. Raises FilterError."""
        return Filter(self.filter) if self.filter else None


class PagedQuery(FilterQuery):
    per_page: Index = Field(0, description="The most to list; 0 for all.")
    next_token: str = Field("", description="The `X-Nomad-NextToken` of the page before.")
    reverse: bool = Field(False, description="List in the opposite order.")


class PrefixQuery(FilterQuery):
    prefix: str = Field("", description="Only those whose ID starts with this.")


class ListQuery(PagedQuery, PrefixQuery):
    pass
