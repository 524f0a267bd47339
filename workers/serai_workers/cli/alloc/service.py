"""`serai service`: the services with `provider = "nomad"`."""

from collections.abc import Sequence
from itertools import groupby

import click

from serai.client import Client
from serai.model.problem import NotFoundError
from serai.model.service_instance import ServiceInstance
from serai_workers.cli.display import output
from serai_workers.cli.filtering import filter_option, passing
from serai_workers.cli.flags import command, json_switch, verbose_switch, with_client


def address_of(host: str, port: int) -> str:
    return host if not port else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def show_checks(instances: Sequence[ServiceInstance], verbose: bool) -> None:
    rows = [
        (each.name, output.short(each.allocation_id, verbose), check.name, check.status, check.output)
        for each in instances
        for check in each.checks
    ]
    output.table(("Service", "Alloc ID", "Check", "Status", "Output"), rows)


@command
@json_switch
@with_client
def list_services(client: Client, as_json: bool) -> None:
    services = []
    for (namespace, name), group in groupby(client.services(), lambda each: (each.namespace, each.name)):
        instances = list(group)
        tags = sorted({tag for each in instances for tag in each.tags})
        services.append((name, namespace, tags, sum(each.passing for each in instances), len(instances)))
    if as_json:
        keys = ("name", "namespace", "tags", "passing", "instances")
        output.print_json([dict(zip(keys, service, strict=True)) for service in services])
    elif not services:
        output.line("No service registrations found")
    else:
        rows = [(name, space, f"[{','.join(tags)}]", f"{good}/{total}") for name, space, tags, good, total in services]
        output.table(("Service Name", "Namespace", "Tags", "Passing"), rows)


@command
@click.argument("name")
@filter_option
@verbose_switch
@json_switch
@with_client
def info(client: Client, name: str, expression: str, verbose: bool, as_json: bool) -> None:
    if not (instances := client.services(name)):
        raise NotFoundError(f'No service "{name}" is registered. Only those with provider = "nomad" show here.')
    instances = passing(expression, instances)
    if as_json:
        output.print_json(instances)
        return
    rows = [
        (
            each.job_id,
            address_of(each.address, each.port),
            f"[{','.join(each.tags)}]",
            each.node,
            output.short(each.allocation_id, verbose),
            f"{sum(check.status == 'passing' for check in each.checks)}/{len(each.checks)} passing",
        )
        for each in instances
    ]
    output.table(("Job ID", "Address", "Tags", "Node", "Alloc ID", "Checks"), rows)
    if detailed := [each for each in instances if each.checks and (verbose or not each.passing)]:
        output.heading("Checks")
        show_checks(detailed, verbose)
