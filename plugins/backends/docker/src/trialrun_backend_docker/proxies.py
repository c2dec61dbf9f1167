"""Docker's client copies the proxies in its config, passwords included, into every container."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def without_proxies() -> Iterator[dict[str, str] | None]:
    """The environment for a client that has the user's config but for the proxies.

    None if there are none. Neither the client nor Compose has a flag for this.
    """
    real = Path("/", os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    try:
        config = json.loads((real / "config.json").read_bytes())
    except (OSError, ValueError):  # The client says so itself, and goes on without it.
        config = None
    if not isinstance(config, dict) or "proxies" not in map(str.lower, config):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="trialrun-docker-") as folder:
        kept = {key: value for key, value in config.items() if key.lower() != "proxies"}
        Path(folder, "config.json").write_text(json.dumps(kept))
        for entry in real.iterdir():  # Contexts, certificates and plugins
            if entry.name != "config.json":
                Path(folder, entry.name).symlink_to(entry)
        yield {**os.environ, "DOCKER_CONFIG": folder}
