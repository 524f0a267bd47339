"""Stand-ins for the public images, made from this machine's package sources, so that no image registry is needed."""

import hashlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.programs import ROOT, require

PIP_CONF = b"[global]\nno-index = true\nfind-links = /wheels\n"
SHELL_PROGRAMS = ("sh", "grep")
# Runs in the new root. Its only package source is then a folder with those packages and all that they need.
LOCAL_SOURCE = """
mkdir /debs && cd /debs
for deb in /var/cache/apt/archives/*.deb; do
    name=$(dpkg-deb --field "$deb" Package).deb
    mv "$deb" "$name"
    dpkg-deb --field "$name"
    echo "Filename: ./$name"
    echo "Size: $(stat -c %s "$name")"
    echo "SHA256: $(sha256sum < "$name" | cut -c -64)"
    echo
done > Packages
echo 'deb [trusted=yes] file:/debs ./' > /etc/apt/sources.list
"""


def python_root(path, cache):
    """Debian's Python, with the packages and wheels that the Dockerfile installs, since its build has no way out."""
    cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        debian, wheels = pool.submit(_debian, cache), pool.submit(_wheels, path.with_name("wheels"))
    with tarfile.open(shutil.copyfile(debian.result(), path), "a") as image:
        image.add(wheels.result(), "wheels")
        entry = tarfile.TarInfo("etc/pip.conf")
        entry.size = len(PIP_CONF)
        image.addfile(entry, io.BytesIO(PIP_CONF))
    return path


def _debian(cache):
    (packages,) = re.findall(r'^ARG PACKAGES="(.*)"', (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    sources = _output(require("apt-get"), "indextargets", "--no-release-info", "--format=$(REPO_URI)").split()
    mirror = next(source for source in sources if source.rstrip("/").endswith("/debian"))
    words = (
        "--variant=apt",
        "--include=python3-venv,libstdc++6,passwd,tzdata",
        "--aptopt=Acquire::Retries 3",
        "--dpkgopt=force-unsafe-io",
        f"--customize-hook=APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only {packages}",
        f'--customize-hook=chroot "$1" sh -ec {shlex.quote(LOCAL_SOURCE)}',
    )
    archive = cache / f"debian-{hashlib.sha256(repr(words).encode()).hexdigest()[:12]}.tar"
    if not archive.exists():
        draft = cache / "draft.tar"
        _output(require("mmdebstrap"), *words, "bookworm", draft, f"deb {mirror} bookworm main")
        draft.rename(archive)
    return archive


def _wheels(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    wanted.append("async-timeout")  # redis needs it on bookworm's Python 3.11.2, though perhaps not on this one.
    flags = ("--python-version=3.11", "--only-binary=:all:", "--constraint", ROOT / "requirements-dev.txt")
    _output(sys.executable, "-m", "pip", "download", *flags, "--dest", folder, *wanted)
    return folder


def _output(*argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def program_root(path, *programs):
    """This machine's programs, with their libraries and busybox's shell."""
    files = {}
    for name in ("busybox", *programs):
        files[Path("/bin", name)] = require(name)
        needs = subprocess.run([require("ldd"), require(name)], capture_output=True, text=True).stdout
        for wanted, found in re.findall(r"^\s*(?:(\S+) => )?(/\S+)", needs, re.MULTILINE):
            files[Path("/lib", wanted or found)] = found
    with tarfile.open(path, "w", dereference=True) as image:
        for inside, source in files.items():
            image.add(source, inside.relative_to("/"))
        for name in SHELL_PROGRAMS:
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            image.addfile(link)
    return path
