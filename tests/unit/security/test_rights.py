import pytest

from serai.security.capabilities import NAMESPACE, VARIABLES
from serai.security.grants import Grants, matches
from serai.security.rights import MANAGEMENT, NO_RIGHTS, READ_ONLY, Caller, Rights, variable_label


def namespaces(policies):
    return Rights(namespaces=Grants.of((label, NAMESPACE.granted(policy=policy)) for label, policy in policies.items()))


@pytest.mark.parametrize(
    ("winner", "loser"),
    [("abc", "abc*"), ("*bc", "a*"), ("a*b*c*", "ab*"), ("a*", "*c"), ("ab*", "a*c"), ("abc*", "*abc*")],
)
def test_the_exact_name_wins_and_then_the_glob_that_nomad_picks(winner, loser):
    assert namespaces({winner: "read", loser: "deny"}).in_namespace("abc", "read-job")
    assert not namespaces({loser: "read", winner: "deny"}).in_namespace("abc")


def test_a_glob_has_no_special_character_but_the_star():
    assert matches("a*", "a") and matches("*", "") and matches("a*b*b", "abb")
    assert not any(matches(glob, "aba") for glob in ("ab*ba", "a?a", "[a]ba", "a*c*a", "ab"))


def test_policies_add_up_unless_one_denies_the_same_label():
    reader, scaler = namespaces({"a": "read", "b": "read"}), namespaces({"a": "scale", "b": "deny"})
    both = Rights.merged([reader, scaler])
    assert both.in_namespace("a", "list-jobs") and both.in_namespace("a", "submit-job", "scale-job")
    assert not both.in_namespace("a", "submit-job") and not both.in_namespace("b") and not both.in_namespace("c")
    assert both.in_any_namespace("scale-job") and not namespaces({"a": "deny"}).in_any_namespace()


def test_a_variable_s_rule_is_chosen_over_its_namespace_and_path_together():
    rules = (("*", "a/b", "write"), ("default", "*", "deny"))
    rights = Rights(variables=Grants.of((variable_label(n, path), VARIABLES.granted(c)) for n, path, c in rules))
    assert rights.on_variable("web", "a/b", "write") and not rights.on_variable("web", "a/b", "list")
    assert not rights.on_variable("default", "a/b", "write")


def test_the_read_token_plans_and_reads_logs_but_changes_nothing():
    assert all(READ_ONLY.in_namespace("any", each) for each in ("plan-job", "read-logs", "parse-job", "list-jobs"))
    assert not READ_ONLY.in_any_namespace("submit-job", "register-job", "scale-job", "dispatch-job", "alloc-lifecycle")
    assert not READ_ONLY.in_any_namespace("read-fs", "alloc-exec")
    assert READ_ONLY.may("node", "read") and not READ_ONLY.may("node", "write")
    assert not READ_ONLY.on_variable("default", "a", "list") and not READ_ONLY.on_any_node_pool("write", "delete")


def test_callers_share_a_key_only_with_the_same_token_and_rights():
    rights = (MANAGEMENT, NO_RIGHTS, READ_ONLY, namespaces({"a": "read"}), namespaces({"a": "write"}))
    assert len({Caller("x", accessor, each).key for accessor in "12" for each in rights}) == 10
    assert Caller(rights=namespaces({"a": "read"})).key == Caller(rights=namespaces({"a": "read"})).key
