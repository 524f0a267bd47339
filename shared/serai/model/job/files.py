"""Files that are put in a task's folder before it starts, and the logs that it leaves."""

from serai.model.job.fields import SECOND, Block, field


class Artifact(Block):
    """A download."""

    source: str = field("", "The URL.", api="GetterSource")
    destination: str = field("local/", "Where to put it, inside the task's folder.", api="RelativeDest")
    mode: str = field("any", "`any`, `file` or `dir`.", api="GetterMode")
    options: dict[str, str] = field(dict, "Such as `checksum` and `archive`.", api="GetterOptions")
    headers: dict[str, str] = field(dict, "HTTP headers.", api="GetterHeaders")
    insecure: bool = field(False, "Do not verify the server's certificate.", api="GetterInsecure")
    chown: bool = field(False, "Give the files to the task's user.")


class ChangeScript(Block):
    """What to run in the task when a template changes."""

    command: str = field("", "The program.")
    args: list[str] = field(list, "Its arguments.")
    timeout_ns: int = field(5 * SECOND, "How long it may take.")
    fail_on_error: bool = field(False, "Fail the task if it fails.")


class Wait(Block):
    """How long a template's inputs must be quiet before it is rendered."""

    min_ns: int | None = field(None, "The shortest wait.")
    max_ns: int | None = field(None, "The longest wait.")


class Template(Block):
    """A file rendered from a Go template."""

    data: str = field("", "The template's text.", api="EmbeddedTmpl")
    source: str = field("", "Or its path, inside the task's folder.", api="SourcePath")
    destination: str = field("", "The file to write.", api="DestPath")
    env: bool = field(False, "Read the result as environment variables.", api="Envvars")
    change_mode: str = field("restart", "When the result changes: `restart`, `signal`, `script` or `noop`.")
    change_signal: str = field("", "The signal.")
    change_script: ChangeScript | None = field(None, "The script.")
    once: bool = field(False, "Render once, and never again.")
    splay_ns: int = field(5 * SECOND, "The longest random wait before acting on a change.")
    perms: str = field("0644", "The file's mode, in octal.")
    uid: int | None = field(None, "The file's owner.")
    gid: int | None = field(None, "The file's group.")
    left_delimiter: str = field("{{", "What opens an action.", api="LeftDelim")
    right_delimiter: str = field("}}", "What closes it.", api="RightDelim")
    error_on_missing_key: bool = field(False, "Fail on a map key that is not there.", api="ErrMissingKey")
    wait: Wait | None = field(None, "A quiet period.")
    vault_grace_ns: int = field(0, "Obsolete.")


class DispatchPayload(Block):
    """Where a dispatched job's payload goes."""

    file: str = field("", "The path, inside the task's `local/` folder.")


class Logs(Block):
    """Rotation of a task's stdout and stderr."""

    max_files: int = field(10, "Files kept for each stream.")
    max_file_size_mb: int = field(10, "The size of each in MB.", hcl="max_file_size", api="MaxFileSizeMB")
    disabled: bool = field(False, "Keep no logs.")
    enabled: bool | None = field(None, "Obsolete: use `disabled`.")
