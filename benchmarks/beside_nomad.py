"""How long the commands with `-from` take on a large Nomad: `python -m benchmarks.beside_nomad [NODES [JOBS]]`."""

import resource
import subprocess
import sys
import time

from tests.support.nomad import Nomad
from tests.support.programs import require

COPIES = 100
JOB = """job "%s" {
  group "app" {
    count = %d
    network {
      port "http" {}
    }
    task "app" {
      driver = "docker"
      config { image = "app:1" }
      resources { memory = %d }
    }
  }
}"""


def node(number):
    # About as many attributes as a real client reports.
    attributes = {f"example.fact.{index}": f"value {index}" for index in range(60)} | {"driver.docker": "1"}
    place = {"name": f"n{number}", "datacenter": "dc1", "node_class": "", "node_pool": "default"}
    size = {"cpu_mhz": 8000, "memory_mb": 4096, "disk_mb": 100_000}
    return place | size | {"attributes": attributes, "meta": {"rack": f"r{number // 40}"}}


def measure(*arguments):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run([require("serai"), *arguments], capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{arguments[0]}: {time.monotonic() - started:.1f} s, {cpu_s:.1f} s of CPU, {after.ru_maxrss // 1024} MB")
    print(f"  {(done.stdout or done.stderr).splitlines()[0]}")


def main(nodes=3000, jobs=100):
    with Nomad() as nomad:
        nomad.register_nodes([node(number) for number in range(nodes)])
        for number in range(jobs):
            nomad.run(JOB % (f"web{number}", COPIES, 1000))
        nomad.run(JOB % ("large", 1, 5000))
        print(f"{nodes:,} nodes, {jobs * COPIES:,} allocations")
        measure("why", "-from", nomad.address, "large")
        measure("rehearse", "-from", nomad.address, "meta.rack=r1")
        measure("import", "-from", nomad.address, "-dry-run")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
