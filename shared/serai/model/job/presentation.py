"""What a dashboard shows about a job."""

from serai.model.job.fields import Block, field


class Link(Block):
    """A link on the job's page."""

    label: str = field("", "Its text.")
    url: str = field("", "Its address.", api="URL")


class Ui(Block):
    """Text for the job's page."""

    description: str = field("", "What the job is for.")
    links: list[Link] = field(list, "Links.", hcl="link")
