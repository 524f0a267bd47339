"""A cluster for a browser to look at: real workers and runners, with access control on."""

import itertools

from serai.client import operations_of
from serai.model.acl import AclPolicy, AclToken
from tests.support.api import connect
from tests.support.fleet import Fleet


class Site:
    def __init__(self, cluster):
        self.cluster, self.fleet = cluster, Fleet(cluster)
        self.client = self.fleet.client
        self.operations = operations_of(self.client)
        self.secret = self.operations.acl_bootstrap().secret
        self.origin = f"http://127.0.0.1:{cluster.api_port}"
        self._numbers = itertools.count()
        cluster.worker("api")
        connect(cluster.api_port).close()

    def machine(self, name, **env):
        """The node of a real probe and runner, which start on the first call with that name."""
        if name not in self.fleet.machines:
            self.fleet.add(name, **env)
        return self.client.node(name)

    def runner(self, name):
        return self.fleet.machines[name].runner

    def token(self, rules):
        name = f"policy-{next(self._numbers)}"
        self.operations.acl_apply_policy(AclPolicy(name=name, rules=rules))
        return self.operations.acl_create_token(AclToken(name=name, policies=(name,)))

    def paste(self, command):
        """The exit code and the output of a line in a shell."""
        return self.cluster.run("-c", command, program="sh")

    def close(self):
        self.fleet.close()
