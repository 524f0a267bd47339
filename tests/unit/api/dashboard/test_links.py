import pytest

from serai_workers.api.dashboard.links import jobs_meant_by

JOBS = ["default/web", "shop/web", "shop/cart", "shop/me@home", "shop/etl/deployments", "shop/sum/dispatch-1"]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("web@default", ["default/web"]),
        ("web@shop/versions", ["shop/web"]),
        ("web/deployments", ["default/web", "shop/web"]),
        ("cart@default", ["shop/cart"]),
        ("cart@finance", []),
        ("me@home/deployments", ["shop/me@home"]),
        ("etl/deployments", ["shop/etl/deployments"]),
        ("sum/dispatch-1", ["shop/sum/dispatch-1"]),
        ("", []),
    ],
)
def test_a_link_without_a_trustworthy_namespace_finds_its_job(name, meant):
    assert jobs_meant_by(name, JOBS) == meant
