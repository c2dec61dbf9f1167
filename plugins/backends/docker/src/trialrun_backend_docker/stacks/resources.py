"""What the engine's machine can give a container."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.stacks.model import Refusal, Service


@dataclass
class Quotas:
    """Only trying tells whether the engine's file system has them."""

    may_work: bool = True


def limit_options(service: Service, engine: Engine) -> list[str]:
    limits = dict(service.limits)
    options = []
    if cpus := limits.pop("cpus", None):  # Docker refuses a limit that cannot be reached.
        options.append(f"--cpus={max(0.01, min(cpus, engine.cpus or cpus)):.3f}")
    if "memory" in limits:
        limits["memory-swap"] = limits["memory"]
    return options + [f"--{option}={value:.0f}" for option, value in limits.items()]


def gpu_options(count: int, types: Sequence[str], engine: Engine) -> list[str]:
    """A count of -1 is all of them."""
    if not count:
        return []
    asked = f"it needs {'' if count < 0 else f'{count} '}GPU{'s' * (count != 1)}"
    asked += f" of type {' or '.join(types)}" if types else ""
    if not (engine.has_nvidia or shutil.which("nvidia-container-runtime-hook")):
        raise Refusal(f"{asked}, and the engine has no NVIDIA Container Toolkit; run it elsewhere")
    names = _gpu_names()
    wanted = [one.lower() for one in types] or [""]
    fit = [str(n) for n, name in enumerate(names) if any(one in name.lower() for one in wanted)]
    if len(fit) < abs(count):
        raise Refusal(
            f"{asked}, and this machine has {', '.join(names) or 'none'}; run it elsewhere"
        )
    return [f'--gpus="device={",".join(fit[:count] if count > 0 else fit)}"']


@cache
def _gpu_names() -> list[str]:
    argv = "nvidia-smi", "--query-gpu=name", "--format=csv,noheader"
    try:
        return subprocess.check_output(argv, text=True, timeout=60).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
