"""Nodes and jobs as a script would give them to a cluster."""

import json

import serai


def node(name, attributes=None, **fields):
    size = {"cpu_mhz": 4000, "memory_mb": 4000, "disk_mb": 50_000}
    return serai.Node(name=name, attributes={"driver.docker": "1"} | (attributes or {}), **size | fields)


def job(name, *, count=1, memory_mb=100, wants=None, driver="docker", head="", group=""):
    """`wants` maps a property, such as `meta.disk`, to the value that it must have."""
    constraints = "".join(
        f'constraint {{\n attribute = "${{{key}}}"\n value = {json.dumps(value)}\n}}\n'
        for key, value in (wants or {}).items()
    )
    return f"""job {json.dumps(name)} {{
      {head}
      group "app" {{
        count = {count}
        {constraints}
        {group}
        task "server" {{
          driver = "{driver}"
          config {{ {"image" if driver == "docker" else "command"} = "app" }}
          resources {{ memory = {memory_mb} }}
        }}
      }}
    }}"""
