"""Finding CNI plugins the way a CNI runtime does."""

from pathlib import Path


def plugin_folders(cni_path: str) -> list[Path]:
    """The folders of `/foo:/bar`, in order. An empty entry names nothing, and never the working directory."""
    return list(dict.fromkeys(Path(part.strip()).absolute() for part in cni_path.split(":") if part.strip()))


def find_plugin(name: str, cni_path: str) -> Path | None:
    """The file that CNI would execute: the first regular file of that name, even one that cannot be run."""
    if "/" in name:
        return None
    return next((folder / name for folder in plugin_folders(cni_path) if (folder / name).is_file()), None)
