"""The backend's arguments."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from trialrun_core import Duration, PluginConfig, Timeout

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})")


class DaskConfig(PluginConfig):
    address: str | None = Field(
        default=None, description="The scheduler. Without it, a cluster starts on this machine."
    )
    local_workers: int = Field(default=2, ge=1, le=64, description="The size of that cluster.")
    env: list[str] = Field(default=[], description="Variables to forward to the workers.")
    upload: list[str] = Field(default=[], description="More files and folders to send.")
    worker_backend: str = Field(default="local", min_length=1, description="The workers' backend.")
    worker_args: list[str] = Field(default=[], description="Its arguments, as KEY=VALUE.")
    timeout: Timeout = Field(
        default=Duration("30s"), description="How long a silence means that a machine is lost."
    )
    worker_wait: Timeout = Field(
        default=Duration("10m"), description="How long to wait while there is no worker."
    )
    tls_ca_file: str | None = Field(default=None, description="The cluster's authority.")
    tls_cert: str | None = Field(default=None, description="This client's certificate.")
    tls_key: str | None = Field(default=None, description="Its key, if that is a separate file.")

    @field_validator("address")
    @classmethod
    def _is_address(cls, address: str) -> str:
        found = _ADDRESS.fullmatch(address.strip().removesuffix("/"))
        if not (found and 0 < int(found[1]) < 65536):
            raise ValueError("expected the scheduler's tcp://HOST:PORT or tls://HOST:PORT")
        return found[0]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.address and "local_workers" in self.model_fields_set:
            raise ValueError("local-workers sizes a new cluster; drop it, or drop address")
        if self.tls_ca_file or self.tls_cert or self.tls_key:
            if not (self.address or "").startswith("tls://"):
                raise ValueError("the tls- arguments need address=tls://HOST:PORT")
            if not (self.tls_ca_file and self.tls_cert):
                raise ValueError("TLS needs both tls-ca-file and tls-cert")
        return self
