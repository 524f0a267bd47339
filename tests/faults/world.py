"""The nodes and jobs of a run. Together the jobs want more than there is, so some always wait."""

from typing import NamedTuple

HEARTBEAT_TTL_S = 8
COLOURS = ("red", "green", "blue")

MACHINES = ("m1", "m2", "m3")
"""These have a probe and a runner, and their tasks really run."""
MACHINE_MEMORY_MB = 400

SCRIPTED = tuple(f"n{number}" for number in range(9))
"""A script reports these, and nothing runs on them."""
SCRIPTED_MEMORY_MB = 1000


class Shape(NamedTuple):
    datacenter: str
    memory_mb: int
    colour: str | None
    port: int | None = None
    most: int = 4


def _scripted(number):
    colour = (*COLOURS, None)[number % 4]
    return Shape("dc1", (100, 200, 350)[number % 3], colour, port=7000 + number % 2 if number % 5 == 0 else None)


SHAPES = {f"job{number}": _scripted(number) for number in range(24)} | {
    f"real{number}": Shape("machines", 100 + 50 * number, ("red", None, "green", None)[number], most=3)
    for number in range(4)
}


def job_text(name, count, tag, starts_file, *, valid=True):
    """Without deployments, so that a job's whole wish can be met at once."""
    shape = SHAPES[name]
    constraint = f'constraint {{\n attribute = "${{attr.colour}}"\n value = "{shape.colour}"\n }}'
    network = f'network {{\n port "fixed" {{ static = {shape.port} }}\n }}'
    return f"""job "{name}" {{
      datacenters = ["{shape.datacenter}"]
      priority    = {50 if valid else 5000}
      meta {{ tag = "{tag}" }}
      {constraint if shape.colour else ""}
      group "main" {{
        count = {count}
        update {{ max_parallel = 0 }}
        {network if shape.port else ""}
        task "main" {{
          driver = "raw_exec"
          config {{
            command = "/bin/sh"
            args    = ["-c", "echo $NOMAD_ALLOC_ID >> {starts_file}; exec sleep 7200"]
          }}
          resources {{
            cpu    = 10
            memory = {shape.memory_mb}
          }}
        }}
      }}
    }}"""
