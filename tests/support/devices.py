"""Devices as a node's attributes, and the blocks that ask for them."""

from serai.model.job import Affinity, Constraint, Device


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
