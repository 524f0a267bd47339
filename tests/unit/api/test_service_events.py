"""The `Service` topic of the event stream."""

import json
from itertools import islice

import pytest

from serai.model.allocation import AllocationState
from serai.model.service_instance import CheckResult, ServiceInstance, id_prefix
from serai.security.grants import Grants
from serai.security.rights import Rights
from serai.security.visibility import visible_event
from serai.store.jobs import allocations, services


@pytest.fixture
def web(pipeline, add_node, run):
    add_node("one")
    run("web")
    return pipeline.live("web")[0]


def instance(owner, **fields):
    where = {"namespace": owner.namespace, "job_id": owner.job_id, "node_id": owner.node_id, "node": owner.node}
    fields = {"name": "shop", "address": "10.0.0.1", "port": 80, "tags": ("a/b", 'say "é"')} | fields
    return ServiceInstance(id=f"{id_prefix(owner.id)}1", allocation_id=owner.id, datacenter="dc1", **where | fields)


def offer(pipeline, owner, **fields):
    services.set_on_node(pipeline.store, owner.node_id, [instance(owner, **fields)])


def logged(pipeline):
    found = (each for each in pipeline.client.events(follow=False) if each.type.startswith("service-"))
    return [(each.type.removeprefix("service-"), each.data["service"]) for each in found]


def streamed(http, count, **params):
    with http.stream("GET", "/v1/event/stream", params={"index": 1, "topic": "Service"} | params) as reply:
        return list(islice((each for line in reply.iter_lines() for each in json.loads(line).get("Events", ())), count))


def test_an_event_carries_the_instance_as_it_was_even_once_that_is_gone(http, pipeline, web):
    offer(pipeline, web, meta={"password": "MARK"}, checks=(CheckResult(name="up", output="MARK"),))
    (listed,) = http.get("/v1/service/shop").json()
    services.set_on_node(pipeline.store, web.node_id, [])
    for event, kind in zip(streamed(http, 2), ("ServiceRegistration", "ServiceDeregistration"), strict=True):
        index = event["Index"]
        assert event == {
            "Topic": "Service",
            "Type": kind,
            "Key": listed["ID"],
            "Namespace": "default",
            "FilterKeys": ["web", "shop"],
            "Index": index,
            "Payload": {"Service": listed | {"CreateIndex": index, "ModifyIndex": index}},
        }
    assert "MARK" not in repr(list(pipeline.client.events(follow=False)))


def test_a_change_is_an_event_unless_only_a_check_changed(pipeline, web):
    offer(pipeline, web)
    offer(pipeline, web)
    offer(pipeline, web, checks=(CheckResult(name="up", status="passing"),))
    assert logged(pipeline) == [("registered", "shop")]
    offer(pipeline, web, tags=())
    offer(pipeline, web, name="store")
    assert logged(pipeline)[1:] == [("registered", "shop"), ("deregistered", "shop"), ("registered", "store")]


ENDINGS = {
    "its job stops": lambda pipeline, web: pipeline.client.stop("web"),
    "its job is purged": lambda pipeline, web: pipeline.client.stop("web", purge=True),
    "it is replaced": lambda pipeline, web: pipeline.client.stop_allocation(web.id),
    "its node is purged": lambda pipeline, web: pipeline.client.purge_node("one"),
    "it fails": lambda pipeline, web: allocations.report_states(
        pipeline.store, {web.id: AllocationState(status="failed")}
    ),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_an_instance_is_deregistered_once_when_its_allocation_ends(http, pipeline, web, end):
    offer(pipeline, web)
    end(pipeline, web)
    _, gone = streamed(http, 2)
    assert (gone["Type"], gone["Payload"]["Service"]["Port"]) == ("ServiceDeregistration", 80)
    assert http.get("/v1/service/shop").json() == []
    # Its runner has not heard yet, and then catches up.
    offer(pipeline, web, port=81)
    services.set_on_node(pipeline.store, web.node_id, [])
    assert logged(pipeline) == [("registered", "shop"), ("deregistered", "shop")]


def test_the_stream_keeps_to_a_service_a_job_or_a_namespace(http, pipeline, web, run):
    run("api", namespace="team")
    (other,) = pipeline.client.in_namespace("team").allocations("api")
    services.set_on_node(pipeline.store, web.node_id, [instance(other, name="orders"), instance(web)])

    def first(**params):
        return streamed(http, 1, **params)[0]["Payload"]["Service"]["ServiceName"]

    assert (first(), first(namespace="team"), first(namespace="*")) == ("shop", "orders", "orders")
    assert {first(namespace="*", topic=f"Service:{key}") for key in ("shop", "web", instance(web).id)} == {"shop"}


@pytest.mark.parametrize(
    ("namespace", "capability", "shown"),
    [("default", "read-job", True), ("default", "list-jobs", False), ("team", "read-job", False)],
)
def test_an_event_needs_read_job_in_its_namespace(pipeline, web, namespace, capability, shown):
    offer(pipeline, web)
    (event,) = (each for each in pipeline.client.events(follow=False) if each.type == "service-registered")
    rights = Rights(namespaces=Grants.of([(namespace, frozenset({capability}))]))
    assert (visible_event(rights, event) is not None) == shown
