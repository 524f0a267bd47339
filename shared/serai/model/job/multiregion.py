"""One job over several regions."""

from serai.model.job.fields import Block, field, label


class RegionStrategy(Block):
    """How a rollout crosses regions."""

    max_parallel: int = field(0, "Regions at a time.")
    on_failure: str = field("", "`fail_all` or `fail_local`.")


class Region(Block):
    """One region's share."""

    name: str = label("The region.")
    count: int = field(0, "The count of groups whose own is 0.")
    datacenters: list[str] = field(list, "Its datacenters.")
    node_pool: str = field("", "Its node pool.")
    meta: dict[str, str] = field(dict, "Its metadata.")


class Multiregion(Block):
    """Runs a job in several regions."""

    strategy: RegionStrategy | None = field(None, "How a rollout crosses them.")
    regions: list[Region] = field(list, "The regions.", hcl="region")
