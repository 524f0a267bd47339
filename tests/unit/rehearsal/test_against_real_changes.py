"""A rehearsal and the real change, on random small clusters."""

from collections import Counter
from random import Random

import pytest

from serai.store.nodes import nodes
from tests.support.samples import job, needs, node, static_port

DISTINCT_HOSTS = 'constraint {\n operator = "distinct_hosts"\n value = "true"\n}'
ONE_PER_RACK = 'constraint {\n attribute = "${meta.rack}"\n operator = "distinct_property"\n}'
RULES = ["", "", "", needs("ssd"), static_port(80), DISTINCT_HOSTS, ONE_PER_RACK, "migrate {\n max_parallel = 2\n}"]


def fill(site, random):
    """Returns the names of the nodes that hold something. No two nodes are alike, since ties fall at random."""
    sizes = random.sample(range(1000, 2400, 37), random.randint(3, 4))
    machines = [
        node(f"n{n}", size, {"ssd": "on"} if random.random() < 0.5 else {}, meta={"rack": f"r{n % 3}"})
        for n, size in enumerate(sizes)
    ]
    site.join(*machines, runners=random.random() < 0.6)
    if random.random() < 0.4:
        site.client.configure_scheduler(preempting=["service", "system"])
    if random.random() < 0.3:
        site.client.submit(job("agent", memory_mb=50, kind="system"))
    for number in range(random.randint(3, 5)):
        kind = random.choice(["service", "service", "service", "batch"])
        rule = random.choice(RULES if kind == "service" else RULES[:-1])
        size, priority = random.choice([150, 300, 450]), random.choice([30, 50, 50, 70])
        site.client.submit(job(f"job-{number}", random.randint(1, 3), size, rule, kind, priority))
    site.settle()
    return sorted({each.node for each in site.client.allocations() if each.live})


def copies(site):
    return Counter(each.job_key for each in site.client.allocations() if each.live and each.job_type != "system")


def predicted(rehearsal):
    return {each.job: each.after for each in rehearsal.shortfalls if each.job_type != "system"}


def stranded(before, after):
    return {key: after[key] for key in before if after[key] < before[key]}


@pytest.mark.parametrize("seed", range(20))
def test_a_rehearsed_drain_and_the_real_one_strand_the_same_jobs(site, seed):
    random = Random(seed)
    name, deadline_s = random.choice(fill(site, random)), random.choice([0, 3600, 3600, None])
    before, index = copies(site), site.pipeline.store.index()
    rehearsal = site.client.rehearse(drain=name, deadline_s=deadline_s)
    assert site.pipeline.store.index() == index

    site.client.drain(name, deadline_s=deadline_s)
    site.settle()
    if deadline_s:
        site.client.drain(name, deadline_s=0)  # The hour has passed.
        site.settle()
    assert predicted(rehearsal) == stranded(before, copies(site))


@pytest.mark.parametrize("seed", range(100, 106))
def test_a_rehearsed_loss_and_the_real_one_strand_the_same_jobs(site, seed):
    random = Random(seed)
    name = random.choice(fill(site, random))
    before, rehearsal = copies(site), site.client.rehearse(name)
    nodes.update(site.pipeline.store, site.client.node(name).id, lambda old: old.changed(status="down"))
    site.settle()
    assert predicted(rehearsal) == stranded(before, copies(site))
