"""The CNI networks that an operator has described in `cni_config_dir`."""

import json
import re
from pathlib import Path
from typing import Any

from serai.model.problem import SeraiError

SUFFIXES = (".conflist", ".conf", ".json")


def read_networks(folder: Path) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each network's plugin list by its name, and why any file was skipped. Of two with one name, the first wins."""
    try:
        paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    except FileNotFoundError:
        return {}, []
    except OSError as error:
        raise SeraiError(f"Cannot scan the CNI configuration directory {folder}: {error.strerror}") from error
    networks: dict[str, dict[str, Any]] = {}
    skipped = []
    for path in filter(Path.is_file, paths):
        try:
            network = _as_list(json.loads(path.read_bytes()))
            if networks.setdefault(network["name"], network) is not network:
                raise ValueError(f'an earlier file describes "{network["name"]}"')
        except (OSError, ValueError, RecursionError) as error:
            skipped.append(f"Skipped {str(path)!r}: {getattr(error, 'strerror', None) or error}")
    return networks, skipped


def _as_list(config: object) -> dict[str, Any]:
    if not isinstance(config, dict) or not isinstance(name := config.get("name"), str):
        raise ValueError('it has no "name"')
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]*", name):
        raise ValueError(f"CNI allows only letters, digits, _, . and - in a name, not {name[:60]!r}")
    plugins = config.get("plugins", [config])
    if not (isinstance(plugins, list) and plugins and all(isinstance(p, dict) and p.get("type") for p in plugins)):
        raise ValueError('it needs a plugin, and each plugin a "type"')
    if "plugins" in config:
        return config
    return {key: config[key] for key in ("cniVersion", "name") if key in config} | {"plugins": plugins}
