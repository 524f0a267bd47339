"""Small jobs and nodes for tests of the pipeline."""

import serai


def node(name="n1", memory_mb=4096, attributes=None, **fields):
    attributes = {"driver.docker": "1", **(attributes or {})}
    sizes = {"cpu_mhz": 100_000, "memory_mb": memory_mb, "disk_mb": 1_000_000}
    return serai.Node(name=name, attributes=attributes, **sizes | fields)


def needs(attribute, value="on"):
    return f'constraint {{\n attribute = "${{attr.{attribute}}}"\n value = "{value}"\n}}'


def static_port(port):
    return f'network {{\n port "http" {{\n static = {port}\n }}\n}}'


def job(name="web", count=1, memory_mb=256, group="", kind="service", priority=50, top="", image="app:1"):
    return f"""
job "{name}" {{
  type     = "{kind}"
  priority = {priority}
  {top}
  group "g" {{
    count = {count}
    {group}
    task "t" {{
      driver = "docker"
      config {{
        image = "{image}"
      }}
      resources {{
        memory = {memory_mb}
      }}
    }}
  }}
}}
"""
