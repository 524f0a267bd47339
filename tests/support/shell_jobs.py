"""The least that shows a cluster at work: one node, and a job that fits on it."""

import serai

WORKERS = ("validator", "placement", "keeper", "probe", "runner", "api")


def node(name="n1", **attributes):
    attributes = {"driver.raw_exec": "1", **attributes}
    return serai.Node(name=name, cpu_mhz=10**5, memory_mb=10**5, disk_mb=10**6, attributes=attributes)


def job(name="web", script="true", kind="batch"):
    return f"""job "{name}" {{
      type = "{kind}"
      group "main" {{
        task "main" {{
          driver = "raw_exec"
          config {{
            command = "/bin/sh"
            args    = ["-c", "{script}"]
          }}
          resources {{
            cpu    = 10
            memory = 32
          }}
        }}
      }}
    }}"""
