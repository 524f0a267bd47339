"""The `config` options of the raw_exec driver."""

from pydantic import Field

from serai.model.drivers.config import DriverConfig, Text


class RawExecConfig(DriverConfig):
    own_root = False

    command: str = Field(min_length=1)
    args: tuple[Text, ...] = ()
    work_dir: str = ""
    oom_score_adj: int = Field(0, ge=0, le=1000)
    denied_envvars: tuple[str, ...] = ()
