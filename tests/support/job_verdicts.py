"""Small jobs that each break one rule, with words from the refusal. A real Nomad is asked about the same jobs."""

from tests.support.job_text import hcl

BATCH = 'type = "batch"; '
NETWORK = 'network { mode = "bridge"; port "web" { }; port "fixed" { static = 81 } }; '


def check(body, provider="consul"):
    body = f'check {{ {body}; interval = "5s"; timeout = "1s" }}'
    return hcl(group=f'{NETWORK}service {{ port = "web"; provider = "{provider}"; {body} }}')


def connect(body, network=NETWORK):
    return hcl(group=f'{network}service {{ name = "api"; port = "80"; connect {{ {body} }} }}')


def proxy(body):
    return connect(f"sidecar_service {{ proxy {{ {body} }} }}")


def ingress(*listeners, tls=""):
    body = "; ".join(f"listener {{ {listener} }}" for listener in listeners)
    return connect(f"gateway {{ ingress {{ {tls}; {body} }} }}")


def http(*services, tls=""):
    return ingress('port = 80; protocol = "http"; ' + "; ".join(f"service {{ {each} }}" for each in services), tls=tls)


def template(body):
    return hcl(task=f'template {{ data = "a"; {body} }}')


REFUSED = {
    "may not contain a space": hcl(job='id = "a b"'),
    "a job's type must be": hcl(job='type = "cron"'),
    "priority must be from 1 to 100": hcl(job="priority = 101"),
    "datacenter's name may not be empty": hcl(job='datacenters = [""]'),
    "already a group": hcl(job='group "g" { task "t" { driver = "a" } }'),
    "has no task": hcl(job='group "h" { }'),
    "counts may add up to": hcl(group="count = 50001"),
    "runs one region": hcl(job='multiregion { region "a" { } }'),
    "can be periodic": hcl(job='periodic { cron = "@daily" }'),
    "is not a minute": hcl(job=BATCH + 'periodic { cron = "61 * * * *" }'),
    "unknown time zone": hcl(job=BATCH + 'periodic { cron = "@daily"; time_zone = "Mars" }'),
    "both required and optional": hcl(job=BATCH + 'parameterized { meta_required = ["a"]; meta_optional = ["a"] }'),
    "unknown operator": hcl(job='constraint { attribute = "a"; operator = "contains"; value = "b" }'),
    "not a regular expression": hcl(job='constraint { attribute = "a"; regexp = "(?=a)" }'),
    "not a version requirement": hcl(job='constraint { attribute = "a"; version = ">= banana" }'),
    "a node has no": hcl(job='constraint { attribute = "${node.name}"; value = "a" }'),
    "applies to a job or a group": hcl(task="constraint { distinct_hosts = true }"),
    "weight must be from -100": hcl(job='affinity { attribute = "a"; value = "b"; weight = 0 }'),
    "more than 100%": hcl(job='spread { attribute = "a"; target "a" { percent = 60 }; target "b" { percent = 60 } }'),
    "takes no affinity": hcl(job='type = "system"; affinity { attribute = "a"; value = "b" }'),
    "count may not be more than 1": hcl(job='type = "system"', group="count = 2"),
    "takes no reschedule": hcl(job='type = "system"', group="reschedule { }"),
    "takes no update": hcl(job=BATCH + "update { }"),
    "takes no migrate": hcl(job=BATCH, group="migrate { }"),
    "restarts, 15s apart, do not fit": hcl(group='restart { attempts = 5; interval = "1m" }'),
    "unlimited and have attempts": hcl(group="reschedule { attempts = 3 }"),
    "reschedules do not fit": hcl(group='reschedule { attempts = 3; interval = "2m"; unlimited = false }'),
    "needs canaries": hcl(group="update { auto_promote = true }"),
    "less than progress_deadline": hcl(group='update { healthy_deadline = "10m" }'),
    "less than healthy_deadline": hcl(group='update { min_healthy_time = "5m" }'),
    "lost_after or stop_on_client_after": hcl(group='disconnect { lost_after = "1h"; stop_on_client_after = "1h" }'),
    "already a task": hcl(group='task "t" { driver = "a" }'),
    "has no driver": hcl(group='task "u" { }'),
    "with no slash": hcl(group='task "a/b" { driver = "a" }'),
    "can be the leader": hcl(group='task "u" { driver = "a"; leader = true }', task="leader = true"),
    "the hook must be": hcl(task='lifecycle { hook = "before" }'),
    "longer than the group's progress_deadline": hcl(task='kill_timeout = "11m"'),
    "cpu or cores": hcl(task="resources { cpu = 1; cores = 1 }"),
    "is less than memory": hcl(task="resources { memory_max = 100 }"),
    "logs may take 300 MB": hcl(task="logs { max_files = 30 }"),
    "leaves the allocation's folder": template('destination = "../../a"'),
    "running task's environment": template('destination = "a"; env = true; change_mode = "signal"'),
    "octal mode": template('destination = "a"; perms = "rw"'),
    "has 32 hexadecimal digits": hcl(task='artifact { source = "a"; options { checksum = "md5:ab" } }'),
    "has no volume": hcl(task='volume_mount { volume = "v"; destination = "/v" }'),
    "needs an access_mode": hcl(group='volume "v" { type = "csi"; source = "s"; attachment_mode = "file-system" }'),
    "needs a vault block": hcl(task='secret "a" { provider = "vault"; path = "p" }'),
    "already a port": hcl(group='network { port "a" { }; port "a" { } }'),
    "already has the static port 80": hcl(group='network { port "a" { static = 80 }; port "b" { static = 80 } }'),
    "letters, digits and inner dashes": hcl(group='service { name = "a_b" }'),
    "same provider": hcl(group="service { }", task='service { provider = "nomad" }'),
    "no network has a port": hcl(task='service { port = "web" }'),
    "needs a path": check('type = "http"'),
    "needs a task to run in": check('type = "script"; command = "a"'),
    "the type of a nomad check": check('type = "grpc"', "nomad"),
    "contradicts check_restart": check('type = "tcp"; on_update = "ignore"; check_restart { limit = 1 }'),
    "expose needs": check('type = "http"; path = "/"; expose = true'),
    "exactly one of native": connect("native = true; sidecar_service { }"),
    "exactly one network": connect("sidecar_service { }", network=""),
    "needs the network mode": connect("sidecar_service { }", network='network { mode = "host" }; '),
    "must name its task": connect("native = true", network=""),
    "only a group's service": hcl(task="service { connect { native = true } }"),
    "already listens on": proxy(
        "; ".join(f'upstreams {{ destination_name = "{n}"; local_bind_port = 1 }}' for n in "ab")
    ),
    "is not a network": proxy('transparent_proxy { exclude_outbound_cidrs = ["10.0.0.0/33"] }'),
    "static port's label": proxy('transparent_proxy { exclude_inbound_ports = ["web"] }'),
    "exactly one of ingress": connect("gateway { }"),
    "needs a listener": ingress(),
    "cannot route to the wildcard": ingress('port = 80; service { name = "*" }'),
    "cannot route by host": ingress('port = 80; service { name = "a"; hosts = ["a"] }'),
    '"*" cannot have hosts': http('name = "*"; hosts = ["a"]'),
    "go together": connect('gateway { terminating { service { name = "a"; ca_file = "a"; cert_file = "a" } } }'),
}

# Nomad lets these through, and Consul refuses them later.
REFUSED_FOR_CONSUL = {
    "routes to one service": ingress('port = 80; service { name = "a" }; service { name = "b" }'),
    "another listener has port 80": ingress(*(f'port = 80; service {{ name = "{name}" }}' for name in "ab")),
    "port from 1 to 65535": ingress('port = 70000; service { name = "a" }'),
    "already has service": http('name = "a"', 'name = "a"'),
    "already has host": http('name = "a"; hosts = ["x"]', 'name = "b"; hosts = ["x"]'),
    "whole leftmost label": http('name = "a"; hosts = ["x.*.example"]'),
    "cannot be used with TLS": http('name = "a"; hosts = ["*"]', tls="tls { enabled = true }"),
}

ACCEPTED = {
    "a wildcard beside a named service": http('name = "*"', 'name = "a"; hosts = ["*.example", "a.example:80"]'),
    "only a prestart task": hcl(task='lifecycle { hook = "prestart" }'),
    "a sysbatch job with a count": hcl(job='type = "sysbatch"', group="count = 2"),
    "a migration with no slack": hcl(group='migrate { min_healthy_time = "5m" }'),
    "attempts that just fit": hcl(group='reschedule { attempts = 3; interval = "121s"; unlimited = false }'),
    "one static port on two networks": hcl(
        group='network { port "a" { static = 1 }; port "b" { static = 1; host_network = "b" } }'
    ),
    "ports in a task's resources": hcl(
        task='resources { network { mbits = 1; port "a" { } } }; service { port = "a" }'
    ),
    "a port number inside a container": hcl(task='service { port = "80"; address_mode = "driver" }'),
    "a file in the shared folder": template('destination = "../alloc/a"'),
    "an unknown name in a group's vault block": hcl(group="vault { grace = 1 }"),
    "disk on a task": hcl(task="resources { disk = 100 }"),
    "restarts of a task that do not fit": hcl(task='restart { attempts = 5; interval = "1m" }'),
    "a transparent proxy": proxy('transparent_proxy { exclude_inbound_ports = ["fixed", "22"] }'),
}
