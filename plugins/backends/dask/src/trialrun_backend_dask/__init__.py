"""Run trials on a Dask cluster."""

import os
from pathlib import Path

from trialrun.backend import Backend, BackendContext, BackendInfo, Session
from trialrun_backend_dask.config import DaskConfig
from trialrun_core import Registry

__all__ = ["register_backends"]


class Dask:
    name = "dask"
    Config = DaskConfig

    def describe(self, config: DaskConfig) -> BackendInfo:
        return BackendInfo(
            needs=frozenset(),
            remote=True,
            worker_backend=config.worker_backend,
            worker_args=tuple(config.worker_args),
        )

    def reuse_inputs(self, config: DaskConfig, base: Path) -> list[str | Path]:
        """Where the cluster is, and how large, has no say in a result."""
        values = (f"{name}={os.environ.get(name, '')}" for name in config.env)
        return [*values, *(base / os.path.expanduser(name) for name in config.upload)]

    async def open(self, ctx: BackendContext) -> Session:
        from trialrun_backend_dask.pool import Pool  # Dask takes half a second to import.

        pool = Pool(ctx)
        try:
            await pool.open()
        except BaseException:
            await pool.close()
            raise
        return pool


def register_backends(registry: Registry[Backend]) -> None:
    registry.register(Dask())
