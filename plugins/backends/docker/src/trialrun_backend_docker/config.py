"""The backend's arguments."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trialrun_core import PluginConfig

DEFAULT_IMAGE = "localhost/trialrun-task"

# A leading "-" would be read as one more option.
_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:/@-]*$")]
_Permission = Literal[
    "cap_add",
    "cgroup",
    "devices",
    "driver",
    "extends",
    "external",
    "include",
    "ipam",
    "ipc",
    "network_mode",
    "outside-paths",
    "pid",
    "ports",
    "privileged",
    "runtime",
    "security_opt",
    "userns_mode",
    "uts",
]


class DockerConfig(PluginConfig):
    engine: str | None = Field(default=None, description="docker, podman, or the path of either.")
    task_image: _Name = Field(default=DEFAULT_IMAGE, description="For setup and the agent.")
    grade_image: _Name | None = Field(default=None, description="By default, the task's.")
    task_network: _Name = Field(default="default", description="default, none, host or a name.")
    grade_network: _Name = Field(default="default", description="Likewise, for graders' commands.")
    build_network: _Name | None = Field(default=None, description="For building a spec's images.")
    allow: list[_Permission] = Field(default=[], description="What a spec's container may ask for.")
    task_env: list[str] = Field(default=[], description="Variables to pass to the task.")
    grade_env: list[str] = Field(default=[], description="Variables to pass to graders.")
    read_only: list[str] = Field(default=[], description="More files and folders to show.")
    compose_file: str | None = Field(default=None, description="Services for each trial.")
    memory: str | None = Field(
        default=None, pattern=r"^[0-9]+(\.[0-9]+)?[bkmgBKMG]?$", description="Such as 512m or 2g."
    )
    cpus: float | None = Field(default=None, gt=0, allow_inf_nan=False, description="Such as 1.5.")
    pids_limit: int | None = Field(default=None, ge=1, description="Processes and threads.")
    live_grading: bool = Field(default=False, description="Grade in the task's own container.")

    @model_validator(mode="after")
    def _grades_in_one_place(self) -> Self:
        if self.live_grading and (self.grade_image or self.grade_network != "default"):
            raise ValueError(
                "with live-grading, graders have the task's image and network, so drop "
                "grade-image and grade-network"
            )
        return self

    @model_validator(mode="after")
    def _can_reach_services(self) -> Self:
        if self.compose_file and self.task_network != "default":
            raise ValueError(
                "with compose-file, the task joins that file's default network, so drop "
                "task-network; to cut it off, mark that network `internal: true`"
            )
        return self
