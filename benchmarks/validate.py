"""Time `serai job validate` against a loop of `nomad job run -output`, its growth with a job's size, and start-up.

    python -m benchmarks.validate [FOLDER] [--runs 3]

FOLDER holds job files: those with a `.expect.json` beside them or, if none has, every `.hcl` and `.nomad` file. Without
it, 275 generated files are used. Exits 1 if a figure misses its target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import serai
from serai.validation import warnings
from tests.support.programs import require

TIMES_FASTER = 5
LARGEST_GROWTH = 1.5
HELP_S = 0.3
EXAMPLES = Path(__file__).resolve().parents[1] / "workers/serai_workers/cli/examples"
GROUP = """
  group "g%d" {
    network {
      port "http" { to = 80 }
    }
    service {
      port = "http"
      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }
    }
    task "server" {
      driver = "docker"
      config {
        image = "server:${var.tag}"
        ports = ["http"]
      }
      env { NAME = upper("server-${var.tag}") }
      template {
        destination = "local/server.conf"
        data        = <<-EOT
          listen {{ env "NOMAD_PORT_http" }}
          release ${var.tag}
        EOT
      }
    }
  }
"""


def job_files(folder, scratch):
    """Each file, with the variables that it needs."""
    if folder is None:
        texts = [example.read_text() for example in sorted(EXAMPLES.glob("*.hcl"))]
        for number in range(275):
            (scratch / f"job{number}.nomad.hcl").write_text(texts[number % len(texts)])
        folder = scratch
    expects = sorted(folder.resolve().rglob("*.expect.json"))
    if expects:
        return {Path(str(e).removesuffix(".expect.json")): json.loads(e.read_text())["variables"] for e in expects}
    return {file: {} for file in sorted(folder.resolve().rglob("*")) if file.suffix in (".hcl", ".nomad")}


def quickest(runs, action):
    def once():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return min(once() for _ in range(runs))


def run(*command, cwd=None, variables=()):
    env = os.environ | {"CHECKPOINT_DISABLE": "1"} | {f"NOMAD_VAR_{name}": value for name, value in variables}
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)


def against_nomad(files, runs):
    nomad, program = require("nomad"), require("serai")
    valid = {}

    def ours():
        # One command serves every file, so the variables go in the environment, where a file may ignore them.
        # Files that give one name different values may then be found invalid, which takes as long.
        variables = [pair for given in files.values() for pair in given.items()]
        results = json.loads(run(program, "job", "validate", "--json", *files, variables=variables).stdout)
        valid["serai"] = sum(result["valid"] for result in results)

    def theirs():
        valid["nomad"] = 0
        for file, given in files.items():
            flags = ["-json"] if file.read_bytes().lstrip().startswith(b"{") else []
            done = run(nomad, "job", "run", "-output", *flags, file.name, cwd=file.parent, variables=given.items())
            valid["nomad"] += done.returncode == 0

    ours_s, theirs_s = quickest(runs, ours), quickest(1, theirs)
    print(f"{len(files)} files: serai {ours_s:.2f} s ({valid['serai']} valid), Nomad {theirs_s:.2f} s ", end="")
    print(f"({valid['nomad']} parsed): {theirs_s / ours_s:.1f} times as fast")
    return theirs_s / ours_s >= TIMES_FASTER


def growth(largest_bytes, runs):
    texts = {}
    for factor in (1, 2, 5, 10):
        groups = "".join(GROUP % number for number in range(factor * (largest_bytes // len(GROUP) + 1)))
        texts[factor] = f'variable "tag" {{ default = "v1" }}\njob "large" {{{groups}}}\n'
    # The sizes take turns, and each reads as many bytes, so that a busy spell on the machine slows them alike.
    cpu_s = dict.fromkeys(texts, 0)
    for _ in range(runs):
        for factor, text in texts.items():
            repeats = max(texts) // factor
            start = time.process_time()
            for _ in range(repeats):
                warnings(serai.admit(serai.parse_job(text)))
            cpu_s[factor] += (time.process_time() - start) / repeats / runs
    for factor, text in texts.items():
        print(f"{factor:>2} times the largest file, {len(text) / 1000:,.0f} kB: {cpu_s[factor] * 1000:.0f} ms of CPU")
    ratio = cpu_s[10] / 10 / cpu_s[1]
    print(f"Time for each byte at 10 times: {ratio:.2f} of that at 1")
    return ratio <= LARGEST_GROWTH


def start_up(runs):
    program = require("serai")
    help_s = quickest(3 * runs, lambda: run(program, "--help").check_returncode())
    print(f"serai --help: {help_s * 1000:.0f} ms")
    return help_s < HELP_S


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = job_files(arguments.folder, Path(scratch))
        if not files:
            parser.error(f"{arguments.folder} holds no job files")
        largest_bytes = max(file.stat().st_size for file in files)
        met = [against_nomad(files, arguments.runs), growth(largest_bytes, arguments.runs), start_up(arguments.runs)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
