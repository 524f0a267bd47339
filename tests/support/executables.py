"""Small shell programs that stand for plugins and operators' probes."""

import psutil

SPECS = "CNI protocol versions supported: 0.1.0, 0.3.1, 0.4.0, 1.0.0"


def script(path, body):
    """Appears whole, as a package manager would put it there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent.with_name(f".{path.parent.name}-{path.name}")
    draft.write_text(f"#!/bin/sh\n{body}\n")
    draft.chmod(0o755)
    return draft.replace(path)


def plugin(path, version="v1.5.1", before=""):
    return script(path, f"{before}\necho 'CNI {path.name} plugin {version}' >&2\necho '{SPECS}' >&2")


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
