"""The catalogue lists exactly what the code sends, in the form that every release stores."""

import ast
import re

import pytest

from serai.events import catalogue
from serai.events.catalogue import MESSAGE_TYPES, EventType, parse_message
from serai.model.event import Event
from serai.store.redis.transaction import Transaction
from serai_workers.keeper.worker import HANDLERS
from tests.support.samples import node
from tests.support.source import calls, is_text, lua_scripts, name_of, syntax_nodes, texts

# What the first release queues. A line may be added, and never changed.
STORED = [
    ("validator", "job:default/web", catalogue.ValidateSubmission(job="default/web")),
    ("validator", "release:default/web", catalogue.ReleaseJob(job="default/web")),
    ("placement", "job:default/web", catalogue.EvaluateJob(job="default/web")),
    ("placement", "job:default/a:b/c d", catalogue.EvaluateJob(job="default/a:b/c d")),
    ("placement", "node:n1", catalogue.NodeChanged(node_id="n1")),
    ("placement", "recheck:default/web", catalogue.RecheckJob(job="default/web")),
    ("placement", "reconsider:", catalogue.RecheckBlockedJobs()),
    ("placement", "audit:", catalogue.AuditBlockedJobs()),
    ("keeper", "drain:n1", catalogue.FollowDrain(node_id="n1")),
    ("keeper", "forget:n1", catalogue.PurgeDownNode(node_id="n1")),
    ("keeper", "tombstone:n1", catalogue.DeleteTombstone(node_id="n1")),
    ("keeper", "pools:", catalogue.UpdatePoolNodes()),
    ("keeper", "rollout:gpu", catalogue.AdvanceRollout(pool="gpu")),
    ("keeper", "periodic:default/web", catalogue.LaunchPeriodicJob(job="default/web")),
    ("keeper", "collect:default/web", catalogue.CollectJob(job="default/web")),
    ("keeper", "token:t1", catalogue.CollectToken(accessor_id="t1")),
    ("keeper", "credential:n1", catalogue.CollectCredential(node_id="n1")),
    ("keeper", "join-tokens:", catalogue.CollectJoinTokens()),
    ("keeper", "receipts:", catalogue.CollectReceipts()),
    ("keeper", "audit:", catalogue.RequestAudit()),
    ("keeper", "heartbeats:", catalogue.CheckHeartbeats()),
]
SENT_ONLY_BY_THE_FIRST_RELEASE = {"CheckHeartbeats"}
LISTED = {each.__name__ for each in MESSAGE_TYPES.values()}


@pytest.mark.parametrize(("queue", "item", "message"), STORED)
def test_a_message_is_stored_as_every_release_stores_it(queue, item, message):
    assert (message.queue, message.item, message.matches(item)) == (queue, item, True)
    assert parse_message(queue, item) == message


def test_every_message_has_its_stored_form_pinned():
    assert {type(message).__name__ for *_, message in STORED} == LISTED


@pytest.mark.parametrize("item", ["teleport:x", "drain:n1", "audit:now", "job", ""])
def test_an_item_that_no_message_of_its_inbox_encodes_to_is_unknown(item):
    assert parse_message("placement", item) is None


def test_every_message_is_defined_in_the_catalogue():
    bases = {"ToValidator", "ToPlacement", "ToKeeper", "Message", *LISTED}
    defined = {
        (path, each.name)
        for path, nodes in syntax_nodes().items()
        for each in nodes
        if isinstance(each, ast.ClassDef) and bases & set(map(name_of, each.bases)) and not path.endswith("message.py")
    }
    assert defined == {("shared/serai/events/catalogue.py", name) for name in LISTED}


def test_every_listed_message_is_sent():
    sent = {
        name_of(argument.func)
        for _, call in calls("send", "send_if_fleet_changed", "ensure_queued")
        for argument in call.args
        if isinstance(argument, ast.Call)
    }
    sent.update(re.findall(r"push\((\w+)\.queue", lua_scripts()["commit"]))
    assert LISTED - sent == SENT_ONLY_BY_THE_FIRST_RELEASE


def test_every_listed_message_is_taken_by_its_worker():
    taken = {(path.split("/")[2], name_of(call.args[0])) for path, call in calls("of_type")}
    taken |= {("keeper", each.__name__) for each in HANDLERS}
    # Placement takes this one only when it comes alone.
    taken |= {(path.split("/")[2], "AuditBlockedJobs") for path, _ in calls("AuditBlockedJobs") if "placement" in path}
    assert taken == {(each.queue, each.__name__) for each in MESSAGE_TYPES.values()}


def test_every_listed_message_says_who_sends_it():
    assert [each for each in MESSAGE_TYPES.values() if " From " not in each.__doc__] == []


def test_no_code_spells_out_an_item():
    item = rf"({'|'.join(kind for _, kind in MESSAGE_TYPES)}):"
    assert [(path, text) for path, text in texts() if re.fullmatch(item + r"\S*", text)] == []
    assert [name for name, code in lua_scripts().items() if re.search(f"['\"]{item}", code)] == []
    assert {path.rpartition("/")[2] for path, _ in calls("push_item")} == {"transaction.py", "inbox.py"}


def test_the_event_types_that_the_code_makes_are_those_listed():
    makers = {path for path, call in calls("Event") if call.keywords} | {
        path for path, call in calls("partial", "salvage") if name_of(call.args[0]) == "Event"
    }
    made = set()
    for each in (each for path in makers for each in syntax_nodes()[path]):
        if isinstance(each, ast.Attribute) and name_of(each.value) == "EventType":
            made.add(EventType[each.attr].value)
        elif isinstance(each, ast.Call) and name_of(each.func) == "Event":
            made.update(given.value.value for given in each.keywords if given.arg == "type" and is_text(given.value))
    assert made == {each.value for each in EventType}


def test_an_event_type_that_is_not_listed_cannot_be_logged():
    with pytest.raises(ValueError, match="node-teleported"):
        Transaction().log(Event(type="node-teleported"))


def test_an_events_type_is_plain_text_and_may_be_of_a_newer_release(pipeline):
    pipeline.client.report_nodes([node()])
    (logged,) = pipeline.client.latest_events(1)
    assert (type(logged.type), type(Event(type=EventType.AUDIT).type)) == (str, str)
    assert Event.model_validate_json('{"type": "node-teleported"}').type == "node-teleported"
