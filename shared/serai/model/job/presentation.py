"""What `serai job status` shows about a job."""

from serai.model.job.fields import Block, field


class Link(Block):
    """A link in the job's status."""

    label: str = field("", "Its text.")
    url: str = field("", "Its address.", api="URL")


class Ui(Block):
    """Text for `serai job status`."""

    description: str = field("", "What the job is for.")
    links: list[Link] = field(list, "Links.", hcl="link")
