"""The flags of Nomad's job commands that serai does not carry out, each with the reason."""

READING = {
    "hcl1": "it reads only HCL2 and API JSON",
    "vault-namespace": "it has no Vault",
    "vault-token": "it has no Vault",
}
EVAL_PRIORITY = {"eval-priority": "an evaluation has its job's priority, so set `priority` in the job"}
RUN = {
    **READING,
    **EVAL_PRIORITY,
    "consul-namespace": "set `namespace` in the `consul` block of each group",
    "consul-token": "services register with their node's CONSUL_HTTP_TOKEN",
}
STOP = {**EVAL_PRIORITY, "no-shutdown-delay": "tasks always get their `shutdown_delay`"}
HISTORY = {"full": "use -json, or `serai job inspect -version N`"}
INIT = dict.fromkeys(("template", "list-templates"), "it stores no job templates")
