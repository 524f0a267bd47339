"""How a task proves itself to Vault, Consul and other systems."""

from typing import Any

from serai.model.job.fields import Block, field, label


class Vault(Block):
    """A Vault token for a task. On a job or group, the default for its tasks."""

    role: str = field("", "The role to log in with.")
    policies: list[str] = field(list, "Obsolete: use `role`.")
    namespace: str = field("", "The Vault namespace.")
    cluster: str = field("default", "The Vault cluster.")
    env: bool = field(True, "Set `VAULT_TOKEN`.")
    disable_file: bool = field(False, "Do not write the token to the secrets folder.")
    change_mode: str = field("restart", "On a new token: `restart`, `signal` or `noop`.")
    change_signal: str = field("", "The signal; SIGHUP by default.")
    allow_token_expiration: bool = field(False, "Do not renew the token.")


class Consul(Block):
    """The Consul that services and templates use."""

    namespace: str = field("", "The Consul namespace (Consul Enterprise).")
    partition: str = field("", "The admin partition (Consul Enterprise).")
    cluster: str = field("default", "The Consul cluster.")


class Identity(Block):
    """A signed workload identity."""

    name: str = field("", "Empty or `default` for the task's own.")
    audience: list[str] = field(list, "Who it is meant for.", hcl="aud")
    env: bool = field(False, "Put it in the environment.")
    file: bool = field(False, "Write it to the secrets folder.")
    filepath: str = field("", "Write it here instead.")
    ttl_ns: int = field(0, "Its lifetime.", api="TTL")
    change_mode: str = field("", "On renewal: `noop`, `restart` or `signal`.")
    change_signal: str = field("", "The signal.")
    service_name: str = field("", "The service that it stands for.")


class Secret(Block):
    """A secret to fetch for `${secret.<name>.<key>}`. On a job or group, for each of its tasks."""

    name: str = label("The name in `${secret.<name>.<key>}`.")
    provider: str = field("", "`nomad`, `vault` or a plugin.")
    path: str = field("", "Where the provider keeps it.")
    config: dict[str, Any] = field(dict, "Settings for `nomad` and `vault`.")
    env: dict[str, str] = field(dict, "The environment of a plugin.")
