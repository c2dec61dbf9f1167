"""The tables of a task.toml, as of Harbor's task schema 1.4."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


def _stays_below(path: str) -> str:
    if ".." in PurePosixPath(path).parts or not path.isprintable() or not path.strip("/."):
        raise ValueError(f'"{path}" must name a file or folder, with no ".."')
    return path


def _folder_name(name: str) -> str:
    if re.search(r"[/\\]", name) or not name.strip(". ") or not name.isprintable():
        raise ValueError(f'"{name}" is not the name of a folder in steps/')
    return name


def _megabytes(size: Any) -> Any:
    if not isinstance(size, str):
        return None  # As in Harbor, where a bare number sets no limit.
    if not (found := re.fullmatch(r"(\d+\.?\d*|\.\d+) *([KMG])", size.strip().upper())):
        raise ValueError(f'"{size}" is not a size; write a number and K, M or G, as in "4G"')
    return int(float(found[1]) * _MEGABYTES[found[2]])


Seconds = Annotated[float, Field(ge=0.001)]
Count = Annotated[int, Field(ge=0)]
User = Annotated[str, BeforeValidator(lambda user: str(user) if type(user) is int else user)]
NetworkMode = Literal["public", "no-network", "allowlist"]
_Place = Annotated[str, AfterValidator(_stays_below)]
_Size = Annotated[int | None, BeforeValidator(_megabytes)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, extra="allow", allow_inf_nan=False)


class _Networked(Table):
    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] | None = None


class HealthCheck(Table):
    command: str
    interval_sec: float | None = None
    timeout_sec: float | None = None
    start_period_sec: float | None = None
    start_interval_sec: float | None = None
    retries: int | None = None


class Server(Table):
    name: str
    transport: Literal["sse", "stdio", "streamable-http", "http"] = "sse"
    url: str | None = None
    headers: dict[str, str] = {}
    command: str | None = None
    args: list[str] = []


class Environment(_Networked):
    build_timeout_sec: Seconds = 600
    docker_image: str | None = None
    os: str = "linux"
    cpus: Annotated[float, Field(ge=0)] | None = None
    memory_mb: Count | None = None
    storage_mb: Count | None = None
    gpus: Count = 0
    gpu_types: list[str] = []
    tpu: Any = None
    workdir: str | None = None
    env: dict[str, str] = {}
    skills_dir: str | None = None
    mcp_servers: list[Server] = []
    healthcheck: HealthCheck | None = None
    # Older spellings.
    memory: _Size = None
    storage: _Size = None
    allow_internet: bool = True

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        for key in ("memory", "storage"):
            if len({getattr(self, key), getattr(self, f"{key}_mb")} - {None}) > 1:
                raise ValueError(f"{key} and {key}_mb differ; keep one")
        return self

    @property
    def network(self) -> NetworkMode:
        return self.network_mode or ("public" if self.allow_internet else "no-network")


class Agent(_Networked):
    timeout_sec: Seconds | None = None
    user: User | None = None


class Hook(Table):
    command: str
    service: str = "main"
    timeout_sec: Seconds = 60
    user: User | None = None


class Artifact(Table):
    source: _Place
    destination: _Place | Literal[""] = ""
    exclude: list[str] = []
    service: str = "main"

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"source": given} if isinstance(given, str) else given


class Verifier(_Networked):
    timeout_sec: Seconds = 600
    env: dict[str, str] = {}
    user: User | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Hook] = []

    @model_validator(mode="after")
    def _has_one_mode(self) -> Self:
        if self.environment and self.environment_mode == "shared":
            raise ValueError('a "shared" verifier cannot have an environment of its own')
        return self

    @property
    def mode(self) -> str | None:
        return "separate" if self.environment else self.environment_mode


class Step(Table):
    name: Annotated[str, AfterValidator(_folder_name)]
    agent: Agent = Field(default_factory=Agent)
    verifier: Verifier = Field(default_factory=Verifier)
    min_reward: Annotated[
        dict[str, float],
        BeforeValidator(lambda least: least if isinstance(least, dict) else {"reward": least}),
    ] = {}
    healthcheck: HealthCheck | None = None
    artifacts: list[Artifact] = []


class Package(Table):
    name: str
    version: Any = None
    description: Any = None
    authors: Any = None
    keywords: list[str] = []


class Solution(Table):
    env: dict[str, str] = {}


class Settings(Table):
    schema_version: Any = None
    version: Any = None
    source: Any = None
    task: Package | None = None
    metadata: dict[str, Any] = {}
    agent: Agent = Field(default_factory=Agent)
    verifier: Verifier = Field(default_factory=Verifier)
    solution: Solution = Field(default_factory=Solution)
    environment: Environment = Field(default_factory=Environment)
    artifacts: list[Artifact] = []
    steps: list[Step] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
