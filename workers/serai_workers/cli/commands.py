"""The tree of commands. A command's module is imported only when it is asked for, so that serai starts quickly."""

from importlib import import_module
from typing import Any

import click

from serai_workers.cli.flags import Command
from serai_workers.cli.nomad_names import translated

GROUPS = {
    "acl policy": "Say what tokens may do.",
    "acl role": "Name sets of policies.",
    "acl token": "Make, look at and delete tokens.",
    "acl": "Control who may do what.",
    "alloc": "Look at allocations, and act on them.",
    "deployment": "Follow and steer deployments.",
    "eval": "Look at evaluations, and delete them.",
    "job periodic": "Act on periodic jobs.",
    "job tag": "Name a job's versions, which keeps them.",
    "job": "Run, change and look at jobs.",
    "namespace": "Create, look at and delete namespaces.",
    "node meta": "Read and change a node's meta.",
    "node pool": "The same as `serai pool`.",
    "node token": "Let machines join over HTTPS, and shut them out.",
    "node": "Look at nodes, and act on them.",
    "operator root keyring": "List, rotate and remove the keys that encrypt variables and sign identities.",
    "operator root": "Look after the keyring.",
    "operator scheduler": "Choose how jobs are placed.",
    "operator snapshot": "The same as `serai snapshot`.",
    "operator": "Look after the cluster.",
    "pool": "Declare node pools and their kernel settings.",
    "queue": "See what waits for workers, and retry parked work.",
    "service": 'Look up the services with provider = "nomad".',
    "snapshot": "Save and restore the store.",
    "system reconcile": "Work out again what the cluster derives.",
    "system": "Collect garbage, and count summaries again.",
    "tls": "Make the certificates of the API.",
    "var": "Store secrets and settings for tasks, and take locks.",
    "volume claim": "Look at and delete the claims of sticky volumes.",
    "volume": "Create, look at and delete host volumes.",
    "worker": "Run one worker.",
}

# For each command: where it is, as `module:name` in this package, and its line in the help.
COMMANDS = {
    "acl bootstrap": ("access.tokens:bootstrap", "Make the first management token."),
    "acl policy apply": ("access.policies:apply", "Create or replace a policy."),
    "acl policy delete": ("access.policies:delete", "Delete a policy."),
    "acl policy info": ("access.policies:info", "Show a policy and its rules."),
    "acl policy list": ("access.policies:list_policies", "List the policies."),
    "acl policy self": ("access.policies:own", "List the policies of the token in use."),
    "acl role create": ("access.roles:create", "Create a role."),
    "acl role delete": ("access.roles:delete", "Delete a role."),
    "acl role info": ("access.roles:info", "Show a role."),
    "acl role list": ("access.roles:list_roles", "List the roles."),
    "acl role update": ("access.roles:update", "Change a role."),
    "acl token create": ("access.tokens:create", "Make a token, and print its secret."),
    "acl token delete": ("access.tokens:delete", "Delete a token."),
    "acl token info": ("access.tokens:info", "Show a token."),
    "acl token list": ("access.tokens:list_tokens", "List the tokens."),
    "acl token self": ("access.tokens:own", "Show the token in use."),
    "acl token update": ("access.tokens:update", "Change a token's name, type, policies or roles."),
    "agent": ("processes.agent:agent", "Join a fleet, and run this machine's probe and runner."),
    "agent-info": ("operator.system:agent_info", "Show which cluster this command reaches."),
    "alloc checks": ("alloc.checks:checks", "Show the results of an allocation's checks."),
    "alloc exec": ("alloc.execute:execute", "Run a command inside a task."),
    "alloc fs": ("alloc.files:fs", "List or print an allocation's files."),
    "alloc logs": ("alloc.logs:logs", "Print a task's output."),
    "alloc restart": ("alloc.change:restart", "Restart an allocation's tasks in place."),
    "alloc signal": ("alloc.change:signal", "Send a signal to an allocation's tasks."),
    "alloc status": ("alloc.status:status", "Show an allocation, its checks and its tasks' events."),
    "alloc stop": ("alloc.change:stop", "Stop an allocation, and have another placed."),
    "completion": ("completion.command:completion", "Print the completion script for bash, zsh or fish."),
    "deployment fail": ("deployment.commands:fail", "End a deployment as failed."),
    "deployment list": ("deployment.commands:list_deployments", "List deployments."),
    "deployment pause": ("deployment.commands:pause", "Hold a deployment where it is."),
    "deployment promote": ("deployment.commands:promote", "Accept a deployment's canaries."),
    "deployment resume": ("deployment.commands:resume", "Go on with a paused deployment."),
    "deployment status": ("deployment.commands:status", "Show a deployment, or follow it."),
    "dev": ("processes.dev:dev", "Run Redis and every worker on this machine."),
    "doctor": ("operator.doctor.command:doctor", "Check Redis, the workers, Consul and CNI, and say what to fix."),
    "drift": ("explain.drift:drift", "List allocations and sysctls that no longer match their node."),
    "eval delete": ("explain.eval_delete:delete", "Delete evaluations."),
    "eval list": ("explain.eval_status:list_evaluations", "List evaluations."),
    "eval status": ("explain.eval_status:status", "Show an evaluation."),
    "events": ("explain.events:events", "Print the event log, or follow it."),
    "fsck": ("operator.fsck:fsck", "Check the store, and rebuild its indexes."),
    "import": ("nomad.importing:import_from_nomad", "Copy the jobs of a running Nomad, or see which would run here."),
    "job action": ("alloc.execute:action", "Run one of a task's actions, or list them."),
    "job allocs": ("job.records:allocs", "List a job's allocations."),
    "job deployments": ("job.records:deployments", "List a job's deployments."),
    "job dispatch": ("job.change:dispatch", "Start one run of a parameterized job, or one for each line."),
    "job eval": ("job.change:evaluate", "Have a job planned again."),
    "job history": ("job.history:history", "List a job's versions, and what each changed."),
    "job init": ("job.init:init", "Write an example job file."),
    "job inspect": ("job.inspect:inspect", "Print a stored job as JSON."),
    "job periodic force": ("job.change:force", "Start one run of a periodic job now."),
    "job plan": ("job.plan:plan", "Show what a job would change, and whether it would fit."),
    "job promote": ("deployment.commands:promote_job", "Accept the canaries of a job."),
    "job render": ("job.render:render", "Print a job's templates as they would be rendered now, with secrets masked."),
    "job restart": ("job.restart:restart", "Restart a job's allocations, a batch at a time."),
    "job results": ("job.results:results", "Show how a batch job's tasks ended, and their output."),
    "job retry": ("job.results:retry", "Run again only what failed of a batch job."),
    "job revert": ("job.change:revert", "Run an earlier version of a job again."),
    "job run": ("job.run:run", "Submit jobs, and follow them."),
    "job scale": ("job.change:scale", "Set a group's count."),
    "job scaling-events": ("job.records:scaling_events", "List how a job was scaled."),
    "job start": ("job.change:start", "Run stopped jobs again."),
    "job status": ("job.status:status", "List the jobs, or show one."),
    "job stop": ("job.change:stop", "Stop jobs."),
    "job tag apply": ("job.history:apply_tag", "Name a version of a job."),
    "job tag unset": ("job.history:unset_tag", "Remove a version's tag."),
    "job validate": ("job.validate:validate", "Check job files, with no cluster."),
    "job wait": ("job.results:wait", "Wait for batch jobs to end, and exit with their exit code."),
    "namespace apply": ("access.namespaces:apply", "Create or change a namespace."),
    "namespace delete": ("access.namespaces:delete", "Delete a namespace."),
    "namespace list": ("access.namespaces:list_namespaces", "List the namespaces."),
    "namespace status": ("access.namespaces:status", "Show a namespace."),
    "node drain": ("node.drain:drain", "Move a node's allocations elsewhere."),
    "node eligibility": ("node.change:eligibility", "Choose whether a node takes new allocations."),
    "node export": ("node.fleet_file:export", "Save the fleet, to plan on it with no cluster."),
    "node history": ("node.status:history", "Show how a node changed."),
    "node meta apply": ("node.change:meta_apply", "Set or unset a node's meta."),
    "node meta read": ("node.change:meta_read", "Show a node's meta, and where each key comes from."),
    "node purge": ("node.change:purge", "Forget a node that is gone."),
    "node rejoin": ("node.change:rejoin", "Have a runner that distrusts the store take its orders."),
    "node status": ("node.status:status", "List the nodes, or show one."),
    "node token create": ("node.token:create", "Print a token with which machines join."),
    "node token delete": ("node.token:delete", "Delete a join token."),
    "node token list": ("node.token:list_tokens", "List the join tokens."),
    "node token revoke": ("node.token:revoke", "Revoke the credential of a machine that has joined."),
    "operator members": ("operator.system:members", "List the running workers, as `serai server members` does."),
    "operator root keyring list": ("operator.keyring:list_keys", "List the keys."),
    "operator root keyring remove": ("operator.keyring:remove", "Remove a key that is no longer active."),
    "operator root keyring rotate": ("operator.keyring:rotate", "Make a new key, and use it from now or later."),
    "operator scheduler get-config": ("operator.scheduler:get_config", "Show the scheduler's configuration."),
    "operator scheduler set-config": ("operator.scheduler:set_config", "Choose the scoring, and who may preempt."),
    "pool apply": ("pool.change:apply", "Store the pools of a file, and roll them out."),
    "pool delete": ("pool.change:delete", "Delete a pool."),
    "pool jobs": ("pool.status:jobs", "List the jobs of a pool."),
    "pool list": ("pool.status:list_pools", "List the pools."),
    "pool nodes": ("pool.status:nodes", "List the nodes of a pool."),
    "pool plan": ("pool.change:plan", "Show what a file would change for each pool and node."),
    "pool render": ("pool.file:render", "Print a file's effective settings, with no Redis."),
    "pool status": ("pool.status:status", "Show where each setting comes from, and which nodes match."),
    "probe": ("node.probe:probe", "Print this machine's attributes, with no Redis."),
    "queue retry": ("operator.queue:retry", "Queue parked work again."),
    "queue status": ("operator.queue:status", "Show each queue, its workers and its parked work."),
    "rehearse": ("explain.rehearse:rehearse", "Show what losing or changing nodes would do, and change nothing."),
    "run": ("job.run_command:run", "Run copies of a command, with no job file."),
    "search": ("explain.search:search", "Find jobs, tasks, nodes and more by a part of their name."),
    "server": ("processes.server:server", "Run the centre of a fleet, behind TLS and ACLs."),
    "service info": ("alloc.service:info", "Show a service's instances and their checks."),
    "service list": ("alloc.service:list_services", "List the registered services."),
    "snapshot inspect": ("operator.snapshot:inspect", "Check a snapshot, and count what it holds."),
    "snapshot restore": ("operator.snapshot:restore", "Replace the store with a saved one."),
    "snapshot save": ("operator.snapshot:save", "Save the store to a file."),
    "status": ("explain.search:status", "Show whatever has this ID, or list the jobs."),
    "system gc": ("operator.system:gc", "Delete what is finished now, whatever its age."),
    "system reconcile summaries": ("operator.system:reconcile_summaries", "Count every job's summary again."),
    "tls init": ("operator.tls:init", "Make a CA and a server certificate, or renew the certificate."),
    "var get": ("var.read:get", "Print a variable."),
    "var init": ("var.init:init", "Write an example specification of a variable."),
    "var list": ("var.read:list_variables", "List the variables."),
    "var lock": ("var.lock:lock", "Run a command while holding a variable's lock."),
    "var purge": ("var.change:purge", "Delete a variable."),
    "var put": ("var.change:put", "Create or replace a variable."),
    "version": ("version:version", "Print serai's version."),
    "volume claim delete": ("volume.claims:delete", "Let a copy of a group leave its sticky volume."),
    "volume claim list": ("volume.claims:list_claims", "List the claims of sticky volumes."),
    "volume create": ("volume.change:create", "Make a host volume on a node, or change one."),
    "volume delete": ("volume.change:delete", "Delete a host volume and its data."),
    "volume register": ("volume.change:register", "Offer a path that a node has as a host volume."),
    "volume status": ("volume.status:status", "List the dynamic host volumes, or show one."),
    "why": ("explain.why:why", "Explain what is wrong with a job, allocation, node or deployment."),
    "worker api": ("processes.worker:api", "Serve Nomad's HTTP API and the dashboard."),
    "worker keeper": ("processes.worker:keeper", "Watch heartbeats, run timers and collect what is old."),
    "worker placement": ("processes.worker:placement", "Place jobs, and wake those that wait."),
    "worker probe": ("processes.worker:probe", "Report this machine and its changes."),
    "worker runner": ("processes.worker:runner", "Run the tasks that were placed on this machine."),
    "worker validator": ("processes.worker:validator", "Check submitted jobs and store them."),
}
# Nomad's names for the pool commands.
COMMANDS |= {f"node {words}": entry for words, entry in COMMANDS.items() if words.startswith("pool ")}
COMMANDS["node pool info"] = COMMANDS["pool status"]
COMMANDS |= {f"operator {words}": entry for words, entry in COMMANDS.items() if words.startswith("snapshot ")}


def command_named(words: str) -> click.Command:
    module, _, name = COMMANDS[words][0].partition(":")
    command: click.Command = getattr(import_module(f"{__package__}.{module}"), name)
    command.help = command.help or COMMANDS[words][1]
    return command


def subcommands(prefix: str) -> dict[str, str]:
    """The help line of each command or group right below the prefix, such as `job `. It imports none of them."""
    every = GROUPS | {words: summary for words, (_, summary) in COMMANDS.items()}
    below = {words.removeprefix(prefix): text for words, text in every.items() if words.startswith(prefix)}
    return {name: below[name] for name in sorted(below) if " " not in name}


class LazyGroup(Command, click.Group):
    def __init__(self, *args: Any, words: str = "", **options: Any) -> None:
        super().__init__(*args, **options)
        self._prefix = f"{words} " if words else ""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(subcommands(self._prefix))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        words = self._prefix + cmd_name
        if words in GROUPS:
            return LazyGroup(cmd_name, words=words, help=GROUPS[words])
        return command_named(words) if words in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(ctx, args if self._prefix else translated(args))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(subcommands(self._prefix).items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "-help", "--help"], "max_content_width": 110})
@click.version_option(None, "-version", "--version", package_name="serai", message="serai %(version)s")
def serai() -> None:
    """A workload scheduler that takes Nomad job files unchanged."""
