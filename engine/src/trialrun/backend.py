"""The contract of a backend: where trials run. See docs/backends.md.

A backend confines trials with a `Sandbox`, or carries them to other machines over a `Channel`.
"""

from trialrun.base.process.sandbox import ContainerRequest, Launch, Sandbox, Side
from trialrun.base.process.view import Mount
from trialrun.model.work import Outcome, Watcher, WorkItem
from trialrun.trial.backend import (
    SERVER_MODULE,
    Backend,
    BackendContext,
    BackendInfo,
    Channel,
    RemoteSession,
    Session,
)

__all__ = [
    "SERVER_MODULE",
    "Backend",
    "BackendContext",
    "BackendInfo",
    "Channel",
    "ContainerRequest",
    "Launch",
    "Mount",
    "Outcome",
    "RemoteSession",
    "Sandbox",
    "Session",
    "Side",
    "Watcher",
    "WorkItem",
]
