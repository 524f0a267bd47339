from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import connect
from tests.support.browser import PATIENCE_MS, sign_in, watched_page
from tests.support.cluster import Cluster
from tests.support.programs import require
from tests.support.site import Site

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# For one module only: while Playwright runs, its event loop keeps other tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    program = require("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One cluster for all the tests of a module."""
    with closing(Cluster(tmp_path_factory.mktemp("site"))) as cluster, closing(Site(cluster)) as running:
        yield running
    print(cluster.logs())


@pytest.fixture
def tab(browser, site):
    """A page on `site`, with a management token."""
    with watched_page(browser, site.origin) as opened:
        sign_in(opened, site.secret)
        yield opened


@pytest.fixture
def page(browser, cluster):
    """A page on the test's own cluster, with no token."""
    with watched_page(browser, f"http://127.0.0.1:{cluster.api_port}") as opened:
        yield opened


@pytest.fixture
def client(cluster):
    client = cluster.boot("api")
    connect(cluster.api_port).close()
    return client
