import re

from playwright.sync_api import expect

from tests.support.api import connect
from tests.support.cluster import stop
from tests.support.sysctl_namespace import KEY, apply, kernel_apart


def test_a_rollout_is_complete_only_once_the_kernel_has_the_value(cluster, page):
    with kernel_apart(cluster) as namespace:
        cluster.worker("api")
        original, probe = namespace.value(), namespace.probe(applies=False)
        connect(cluster.api_port).close()
        page.goto("/ui/#/pools")
        rollout = page.locator("tr[data-key=web] td[data-label=Rollout]")

        assert "0 of 1 applied" in apply(cluster, {KEY: 12345})[1]
        expect(rollout).to_contain_text(re.compile(r"not applied\s*0 of 1 applied.*SERAI_APPLY_SYSCTLS=true"))
        assert namespace.value() == original

        stop(probe)
        namespace.probe(applies=True)
        assert "rollout complete, 1 of 1 applied" in apply(cluster, {KEY: 23456})[1]
        expect(rollout).to_have_text(re.compile(r"^complete\s*1 of 1 applied$"))
        assert namespace.value() == "23456"
