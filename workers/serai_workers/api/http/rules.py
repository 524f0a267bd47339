"""Gives a route its rule: what a caller must be allowed before the route runs. A test finds any route without one."""

from dataclasses import dataclass
from typing import Any

from fastapi import Depends
from starlette.requests import HTTPConnection

from serai.security.rules import Rule


@dataclass(frozen=True)
class RuleCheck:
    rule: Rule

    async def __call__(self, request: HTTPConnection) -> None:
        self.rule.check(request.state.caller.rights)


def needs(rule: Rule) -> list[Any]:
    """A route's `dependencies`. The operations that the route calls check the namespace or the pool of each record."""
    return [Depends(RuleCheck(rule))]
