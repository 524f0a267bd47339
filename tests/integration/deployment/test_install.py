"""serai as users install it: in a new environment, with none of the checkout or its development tools in reach."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from tests.support.programs import ROOT, require, wait_for

SOURCES = ("shared", "workers")
IMPORT_EVERYTHING = """
import importlib, pkgutil, serai, serai_workers
for package in (serai, serai_workers):
    print(package.__file__)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""

pytestmark = pytest.mark.timeout(1200)


def run(*argv, **options):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installation:
    def __init__(self, folder, requirement):
        self.folder, self.prefix = folder, folder / "environment"
        self.python, self.serai = self.prefix / "bin/python", self.prefix / "bin/serai"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": self.prefix}))
        venv.create(self.prefix, symlinks=True, with_pip=True)
        pins = ("--constraint", ROOT / "requirements-dev.txt")
        run(self.python, "-I", "-m", "pip", "install", "--quiet", "--no-compile", *pins, requirement, cwd=folder)
        (folder / "programs").mkdir()
        (folder / "programs/wc").symlink_to(require("wc"))  # For the example probe.
        self.env = {"PATH": f"{self.prefix}/bin:{folder}/programs", "HOME": str(folder)}

    def run(self, *argv):
        return run(*argv, cwd=self.folder, env=self.env)

    def lacks(self, sources):
        """Those of the checkout's files that were not installed."""
        assert {".py", ".lua", ".js", ".css", ".html", ".hcl", ".typed"} <= {source.suffix for source in sources}
        return [source for source in sources if not self.packages.joinpath(*source.parts[1:]).is_file()]

    def play_the_demo(self):
        examples = shutil.copytree(ROOT / "examples", self.folder / "examples")
        output = self.run(self.python, examples / "demo.py")
        assert output.index("waiting for additional capacity") < output.index("The job was placed")
        assert "The data set has 1000 rows." in output, "the supervisor ran the task"
        return output


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("serai-*-py3-none-any.whl")
    yield Installation(folder, built)
    shutil.rmtree(folder)


def test_the_wheel_ships_every_file_and_the_licence(wheel):
    files = [path for name in SOURCES for path in (ROOT / name).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert wheel.lacks([path.relative_to(ROOT) for path in files]) == []
    assert list(wheel.packages.glob("serai-*.dist-info/licenses/LICENSE"))


def test_every_module_of_the_wheel_imports_with_the_declared_dependencies_alone(wheel):
    found = wheel.run(wheel.python, "-c", IMPORT_EVERYTHING).splitlines()
    assert [Path(path).parents[1] for path in found] == [wheel.packages] * 2


def test_the_wheel_places_a_blocked_job_with_no_server_installed(wheel):
    assert "state is in memory only" in wheel.play_the_demo()


def test_the_wheel_writes_its_job_templates_and_completions(wheel):
    for flags in (("web.hcl",), ("-connect", "connect.hcl")):
        wheel.run(wheel.serai, "job", "init", *flags)
        wheel.run(wheel.serai, "job", "validate", flags[-1])
    assert "complete " in wheel.run(wheel.serai, "completion", "bash")


def test_the_wheel_serves_the_dashboard(wheel, cluster):
    cluster.start(str(wheel.serai), "dev", env=wheel.env | {"PYTHONPATH": ""}, log="dev")
    with httpx.Client(base_url=f"http://127.0.0.1:{cluster.api_port}", trust_env=False, timeout=60) as http:
        page = wait_for("the API", lambda: http.get("/ui/"), 120, ignore=httpx.TransportError)
        assert "main.js" in page.text
        assert http.get("/ui/main.js").headers["content-type"].startswith("text/javascript")


def test_an_install_from_a_git_url_places_a_blocked_job_on_real_redis(tmp_path):
    git, redis = require("git"), require("redis-server")
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    commit = run(git, "rev-parse", "HEAD", cwd=ROOT).strip()
    installed = Installation(tmp_path, f"git+{ROOT.as_uri()}@{commit}")
    committed = run(git, "ls-tree", "-r", "--name-only", commit, *SOURCES, cwd=ROOT).splitlines()
    assert installed.lacks([Path(line) for line in committed]) == []
    (tmp_path / "programs/redis-server").symlink_to(redis)
    assert "state is in memory only" not in installed.play_the_demo()
    shutil.rmtree(installed.prefix)
