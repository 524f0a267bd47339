"""Jobs that launch other jobs: on a timetable, or on request."""

from serai.model.job.fields import Block, field


class Periodic(Block):
    """Launches a copy of a batch job on a timetable."""

    crons: list[str] = field(list, "Cron expressions; the earliest next time wins.", api="Specs")
    cron: str = field("", "The older form, for one expression.", api="Spec")
    time_zone: str = field("UTC", "The zone that they are read in.")
    prohibit_overlap: bool = field(False, "Skip a launch while the last one still runs.")
    enabled: bool = field(True, "Whether to launch at all.")
    spec_type: str = field("cron", "Always `cron`.", hcl=False)

    @property
    def expressions(self) -> list[str]:
        return [self.cron] if self.cron else self.crons


class Parameterized(Block):
    """Launches a copy of a batch job for each `job dispatch`."""

    payload: str = field("optional", "Or `required`, or `forbidden`.")
    meta_required: list[str] = field(list, "Keys that a dispatch must give.")
    meta_optional: list[str] = field(list, "Keys that it may give.")
