"""Driving serai from a script. Start `serai dev`, then run `python examples/client.py`.

It reports a made-up node in a datacenter of its own, so nothing runs on your machine.
"""

import serai

JOB = """
job "train" {
  datacenters = ["example"]

  constraint {
    attribute = "${attr.gpu.count}"
    operator  = ">="
    value     = "2"
  }

  group "trainer" {
    task "train" {
      driver = "docker"
      config {
        image = "example/train:1"
      }
    }
  }
}
"""


def node(gpus: int) -> serai.Node:
    attributes = {"driver.docker": "1", "gpu.count": str(gpus)}
    return serai.Node(
        name="example-1", datacenter="example", cpu_mhz=8000, memory_mb=16_384, disk_mb=100_000, attributes=attributes
    )


with serai.Client() as client:  # SERAI_REDIS_URL, or the Redis of `serai dev`.
    client.report_nodes([node(gpus=1)])

    result = client.submit(JOB).wait(timeout=30)
    for group, failure in result.failures.items():
        print(f"{group} waits for {', '.join(failure.constraint_filtered)}")

    events = client.events()  # From now on.
    client.report_nodes([node(gpus=2)])
    for event in events:
        print(f"{event.type}: {event.describe()}")
        if placed := [each for each in client.allocations("train") if each.desired_status == "run"]:
            print(f"{placed[0].group} is placed on {placed[0].node}")
            break

    client.stop("train", purge=True).wait(timeout=30)
    client.purge_node("example-1")
