"""Small job files, written on one line: `;` ends a line, and so does each brace of a block."""

import re

import pytest

from serai import JobError, admit, parse_job


def hcl(job="", group="", task="", driver="docker"):
    text = f'job "j" {{ {job}; group "g" {{ {group}; task "t" {{ driver = "{driver}"; {task} }} }} }}'
    return re.sub(r"\{(?= )", "{\n", text).replace(" }", "\n}").replace("; ", "\n") + "\n"


def admitted(**parts):
    return admit(parse_job(hcl(**parts)))


def problems(source, **options):
    with pytest.raises(JobError) as refusal:
        admit(parse_job(source, **options))
    return refusal.value.problems


# One of nearly every block, all valid.
EVERYTHING = hcl(
    job="""datacenters = ["dc1"]; priority = 70; meta { team = "a" }; ui { link { label = "a"; url = "http://a" } }
    constraint { attribute = "${attr.os.name}"; regexp = "deb.*" }; affinity { attribute = "${meta.a}"; value = "b" }
    spread { attribute = "${node.datacenter}"; target "dc1" { percent = 60 } }
    update { canary = 1 }; migrate { max_parallel = 2 }; reschedule { delay = "10s" }; vault { role = "r" }""",
    group="""count = 2; restart { attempts = 3 }; ephemeral_disk { size = 500 }; scaling { max = 9; policy { a = 1 } }
    disconnect { lost_after = "1h" }; consul { namespace = "team" }; volume "v" { type = "host"; source = "s" }
    network { mode = "bridge"; port "web" { to = 80 }; port "admin" { static = 81 }; dns { servers = ["10.0.0.1"] } }
    service { name = "api"; port = "80"; check_restart { limit = 2 }; weights { passing = 2 }
      check { type = "http"; path = "/"; expose = true; interval = "5s"; timeout = "1s"; header { A = ["b"] } }
      connect { sidecar_service { proxy { upstreams { destination_name = "db"; local_bind_port = 5432 } } }
        sidecar_task { resources { cpu = 500 } } } }
    service { name = "edge"; connect { gateway { ingress { tls { enabled = true }
      listener { port = 8080; protocol = "http"; service { name = "api"; hosts = ["a.example"] } } } } } }
    service { name = "out"; connect { gateway { terminating { service { name = "db" } } } } }""",
    task="""config { image = "a"; ports = ["web"]; mount { target = "/a" } }; env { A = 1 }; kill_signal = "SIGINT"
    resources { cores = 1; device "gpu" { count = 1 } }; logs { max_files = 2 }
    volume_mount { volume = "v"; destination = "/v" }
    identity { name = "a"; aud = ["a"] }; identity { env = true }; action "a" { command = "a" }
    service { port = "web" }
    artifact { source = "http://a/b"; mode = "file" }; secret "s" { provider = "nomad"; path = "p" }
    template { data = "a"; destination = "a"; change_mode = "signal"; wait { min = "1s" } }""",
)
