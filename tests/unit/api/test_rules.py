"""Deny by default: every route and every operation has a rule, and a caller with no rights gets past few of them."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from serai.cluster.cached import CachedOperations
from serai.cluster.operations import ClusterOperations
from serai.cluster.remote import DECLARATIONS, signature_of
from serai.security.rights import NO_RIGHTS
from serai_workers.api.app import ROUTERS
from serai_workers.api.http.rules import RuleCheck

# What needs no right: it is public, or lists only what the caller may see, or checks a credential of its own.
OPEN_ROUTES = re.compile(
    r"/|/ui(/.*)?|/healthz|/v1/(regions|namespaces|namespace/\{name\}|node/pools|vars)|/serai/v1/(ca|cluster/\{name\})"
    r"|/v1/(agent/health|status/(leader|peers))"
    r"|/v1/acl/(bootstrap|policies|roles|(policy|role|token)/.*)|/\.well-known/(jwks\.json|openid-configuration)"
)
OPEN_OPERATIONS = {
    *("index", "namespaces", "namespace", "variables", "keyring_public_keys", "acl_bootstrap", "acl_own_policies"),
    *("acl_policies", "acl_policy", "acl_roles", "acl_role", "acl_token", "acl_own_token"),
}


def every_route():
    return [route for router in ROUTERS for route in iter_route_contexts(router.routes)]


def rules_of(route):
    return [each.dependency.rule for each in route.dependencies if isinstance(each.dependency, RuleCheck)]


def test_every_route_has_a_rule():
    routes = every_route()
    assert len(routes) > 80
    assert [route.path for route in routes if not rules_of(route)] == []


def test_only_the_open_routes_let_in_a_caller_with_no_rights():
    let_in = [route for route in every_route() if all(rule.allows(NO_RIGHTS) for rule in rules_of(route))]
    assert [route.path for route in let_in if not OPEN_ROUTES.fullmatch(route.path)] == []
    changing = {route.path for route in let_in if route.path.startswith("/v1/") and route.methods != {"GET"}}
    assert changing == {"/v1/acl/bootstrap"}


@pytest.mark.parametrize("kind", [ClusterOperations, CachedOperations])
def test_every_operation_has_a_rule(kind):
    methods = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
    assert {name for name, each in methods.items() if not hasattr(each, "declaration")} == {
        "as_caller",
        "close",
        "rights",
    }


def test_only_the_open_operations_let_in_a_caller_with_no_rights():
    assert {name for name, each in DECLARATIONS.items() if each.rule.allows(NO_RIGHTS)} == OPEN_OPERATIONS


def test_the_arguments_and_the_result_of_every_operation_can_travel_as_json():
    assert [signature_of(name).name for name in DECLARATIONS] == list(DECLARATIONS)
