"""Reaching a scheduler, or starting one on this machine."""

# mypy: allow-untyped-calls

import asyncio
import logging
import os
import ssl
import tempfile
import warnings
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Security
from distributed.versions import VersionMismatchWarning

from trialrun_backend_dask.config import DaskConfig
from trialrun_core import TrialrunError

_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    # Dask listens for HTTP even with no dashboard. With these, it serves nothing there.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.reuse-broadcast-comm": True,
    # The user's settings for other clusters. This one never has a task, so it looks idle.
    "distributed.scheduler.idle-timeout": None,
    "distributed.worker.profile.enabled": False,
}


async def connect(config: DaskConfig, base: Path, stack: AsyncExitStack) -> Client:
    """`stack` undoes it."""
    _quieten(stack)
    if config.address:
        address, security = config.address, _security(config, base)
    else:
        cluster = await _start_locally(config.local_workers, stack)
        address, security = cluster.scheduler_address, cluster.security
    client = Client(
        address,
        security=security,
        asynchronous=True,
        set_as_default=False,
        name="trialrun",
        timeout=config.timeout.seconds,
    )
    stack.push_async_callback(client.close)
    try:
        with warnings.catch_warnings():  # Those that matter are refused, worker by worker.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            await asyncio.wait_for(client, config.timeout.seconds * 2)
    except Exception as error:
        raise TrialrunError(f"cannot reach the scheduler at {address}: {_why(error)}") from error
    return client


def _quieten(stack: AsyncExitStack) -> None:
    """Each failure reaches the user as one message of ours, and Dask's would be tracebacks."""
    for logger in map(logging.getLogger, ("distributed", "distributed.client", "distributed.gc")):
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)


async def _start_locally(workers: int, stack: AsyncExitStack) -> Any:
    stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="trialrun-dask-"))
    stack.enter_context(dask.config.set({"temporary-directory": scratch}))
    cluster: Any = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        # A worker only relays: trials run in a process that it starts.
        processes=False,
        memory_limit=0,
        host=_LOOPBACK,
        # Whoever can talk to a scheduler can run any code, and a sandboxed agent has a network.
        protocol="tls://",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        silence_logs=False,
        asynchronous=True,
    )
    stack.push_async_callback(cluster.close)
    await cluster
    return cluster


def _security(config: DaskConfig, base: Path) -> Security:
    """Dask's own settings fill in what the arguments leave out."""
    given = {
        "tls_ca_file": config.tls_ca_file,
        "tls_client_cert": config.tls_cert,
        "tls_client_key": config.tls_key,
    }
    paths = {key: base / os.path.expanduser(name) for key, name in given.items() if name}
    for path in paths.values():
        if not path.is_file():
            raise TrialrunError(f"there is no TLS file {path}")
    security = Security(**{key: str(path) for key, path in paths.items()})
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise TrialrunError(f"the TLS files are no PEM certificates and key: {error}") from None
    if context is None and (config.address or "").startswith("tls://"):
        raise TrialrunError("a tls:// address needs tls-ca-file and tls-cert")
    return security


def _why(error: BaseException) -> str:
    while cause := error.__cause__:
        error = cause
    if isinstance(error, ssl.SSLError):
        return f"{error}; check tls-ca-file and tls-cert"
    said = str(error) or "it did not answer"
    return f"{said}; check that it is running, and whether it takes tcp:// or tls://"
