"""Devices as a node's attributes, and the blocks that ask for them."""

from serai.model.allocation import Claim
from serai.model.device import AssignedDevice
from serai.model.job import Affinity, Constraint, Device
from tests.support.placing import group, job, task, tenant


def gpus(*ids, kind="nvidia/gpu", health="healthy", model="T4", memory="16384 MiB", **facts):
    facts = {"": health} | {f"/{name}": value for name, value in (facts | {"model": model, "memory": memory}).items()}
    return {f"device.{kind}/{each}{name}": value for each in ids for name, value in facts.items()}


def device(name="gpu", count=1, *conditions):
    """A condition is a fact, an operator and a value. With a weight after those, it is an affinity."""
    block = Device(name=name, count=count)
    for fact, operator, value, *weight in conditions:
        terms = {"attribute": f"${{device.{fact}}}", "operator": operator, "value": value}
        if weight:
            block.affinities.append(Affinity(**terms, weight=weight[0]))
        else:
            block.constraints.append(Constraint(**terms))
    return block


def asking(*blocks, count=1, **fields):
    return job(group(count, tasks=[task(devices=blocks)]), **fields)


def holder(instance, **fields):
    held = AssignedDevice(task="t", vendor="nvidia", type="gpu", id=instance)
    return tenant("n", **fields).changed(claim=Claim(devices=(held,)))
