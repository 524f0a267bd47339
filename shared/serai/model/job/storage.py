"""Volumes, and the plugins that provide them."""

from serai.model.job.fields import Block, field, label


class MountOptions(Block):
    """How a CSI volume is mounted."""

    fs_type: str = field("", "The file system.", api="FSType")
    mount_flags: list[str] = field(list, "Flags for `mount`.")


class Volume(Block):
    """A volume that a group needs."""

    name: str = label("The name that `volume_mount` uses.")
    type: str = field("", "`host` or `csi`.")
    source: str = field("", "The volume's name on the node, or its CSI ID.")
    read_only: bool = field(False, "Ask for read access only.")
    sticky: bool = field(False, "Keep replacements on the same host volume.")
    per_alloc: bool = field(False, "Add `[<index>]` to the source for each allocation.")
    access_mode: str = field("", "How many nodes and allocations may use it.")
    attachment_mode: str = field("", "`file-system` or `block-device`.")
    mount_options: MountOptions | None = field(None, "For CSI file systems.")


class VolumeMount(Block):
    """Where a task sees one of its group's volumes."""

    volume: str = field("", "The group's name for the volume.")
    destination: str = field("", "The path inside the task.")
    read_only: bool = field(False, "Mount it read-only.")
    propagation_mode: str = field("private", "Or `host-to-task`, or `bidirectional`.")
    selinux_label: str = field("", "`z` or `Z`.", api="SELinuxLabel")


class CsiPlugin(Block):
    """Marks a task as a CSI plugin."""

    id: str = field("", "The plugin's ID.", api="ID")
    type: str = field("", "`node`, `controller` or `monolith`.")
    mount_dir: str = field("/csi", "Where it makes its socket.")
    stage_publish_base_dir: str = field("/local/csi", "Where it stages volumes.")
    health_timeout_ns: int = field(0, "How long it has to become healthy.")
