"""Stand-ins for the public images, made from packages, so that the trial needs no image registry."""

import io
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

from tests.support.programs import ROOT, require

PIP_CONF = b"[global]\nno-index = true\nfind-links = /wheels\n"
SHELL_PROGRAMS = ("sh", "grep")


def python_root(cache):
    """Debian's Python, with the wheels that the Dockerfile asks for, since its build has no way out."""
    cache.mkdir(parents=True, exist_ok=True)
    debian, wheels, root = cache / "debian.tar", cache / "wheels", cache / "python.tar"
    if not debian.exists():
        packages = ("--variant=essential", "--include=python3-venv,libstdc++6,passwd,tzdata")
        subprocess.run([require("mmdebstrap"), "--quiet", *packages, "bookworm", root], check=True)
        root.rename(debian)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    wanted.append("async-timeout")  # redis needs it on bookworm's Python 3.11.2, though perhaps not on this one.
    flags = ("--quiet", "--python-version=3.11", "--only-binary=:all:", "--constraint", ROOT / "requirements-dev.txt")
    subprocess.run([sys.executable, "-m", "pip", "download", *flags, "--dest", wheels, *wanted], check=True)
    with tarfile.open(shutil.copyfile(debian, root), "a") as image:
        image.add(wheels, "wheels")
        entry = tarfile.TarInfo("etc/pip.conf")
        entry.size = len(PIP_CONF)
        image.addfile(entry, io.BytesIO(PIP_CONF))
    return root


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
