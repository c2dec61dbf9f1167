"""Reading environments, inline or by name, and merging a stimulus's over the root's."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trialrun.inputs.documents.codes import code_under
from trialrun.inputs.documents.document import Key
from trialrun.inputs.documents.site import Site
from trialrun.inputs.documents.validation import near_miss, validate
from trialrun_core import Environment, McpServer


class Anchored(str):
    """A path that was written as `./NAME`, so it names a file that a remote worker must be sent."""

    written: str


def read_environment(
    raw: Any, site: Site, named: Mapping[str, Any], named_site: Site | None
) -> tuple[Environment | None, Site]:
    """Also returns where it is declared, which for a name is in the project file."""
    if raw is None:
        return None, site
    if isinstance(raw, str):
        if named_site is None or raw not in named:
            near = near_miss(raw, named)
            hint = f'did you mean "{near}"?' if near else 'add it under "environments" there'
            where = named_site.document.path if named_site else "a .trialrun.yaml"
            site.error("unknown-environment-ref", f'no environment "{raw}" in {where}', hint)
            return None, site
        raw, site = named[raw], Site(named_site.document, (*named_site.path, raw), site.found)

    if isinstance(raw, dict):
        raw = {key: value for key, value in raw.items() if value is not None}
    environment = validate(Environment, raw, site, lambda path: _code(raw, path))
    # With a container, a server's paths are the container's.
    if environment and environment.mcp_servers and not environment.container:
        folder = site.document.path.parent
        servers = {name: _anchor(one, folder) for name, one in environment.mcp_servers.items()}
        environment = Environment(**{**dict(environment), "mcp_servers": servers})
    return environment, site


def _code(raw: Any, path: tuple[Key, ...]) -> str:
    if len(path) == 3 and path[0] == "files":
        entry = raw["files"][path[1]]
        if path[2] not in entry:
            return "environment-file-missing-field"
        if path[2] == "dest" and isinstance(entry["dest"], str) and entry["dest"].strip():
            root = "assets" if entry.get("dest_root") == "assets" else "workdir"
            return f"environment-file-{root}-escape"
    return code_under("environment")(path)


def _anchor(server: McpServer, folder: Path) -> McpServer:
    """Resolve `./` and `../` from the declaring file, since the server starts in the workspace."""

    def anchored(word: str) -> str:
        if not word.startswith(("./", "../")):
            return word
        path = Anchored(os.path.normpath(folder / word))
        path.written = word
        return path

    def argument(word: str) -> str:
        # An argument such as `./` or `./out.log` may well mean the workspace.
        return anchored(word) if os.path.isfile(anchored(word)) else word

    return _reworded(server, anchored, argument)


def in_its_container(environment: Environment) -> Environment:
    """Its servers' paths are the container's. A stranger's spec must name no file of ours so."""

    def as_written(word: str) -> str:
        return word.written if isinstance(word, Anchored) else word

    servers = environment.mcp_servers
    servers = {name: _reworded(one, as_written, as_written) for name, one in servers.items()}
    return Environment(**{**dict(environment), "mcp_servers": servers})


def _reworded(
    server: McpServer, path: Callable[[str], str], argument: Callable[[str], str]
) -> McpServer:
    changes = {
        "command": server.command and path(server.command),
        "cwd": server.cwd and path(server.cwd),
        "args": tuple(map(argument, server.args)),
    }
    return server.model_copy(update=changes)


def merge_environments(
    root: Environment | None, own: Environment | None, site: Site
) -> Environment | None:
    if root is None or own is None:
        return root or own
    code = "environment-resolution-failed"
    taken = {(file.dest_root or "workdir", file.dest) for file in root.files}
    for index, file in enumerate(own.files):
        if (file.dest_root or "workdir", file.dest) in taken:
            message = f'the root environment stages "{file.dest}" too'
            site.at("files", index, "dest").error(code, message, "stage it at one level")
    for index, command in enumerate(own.commands):
        if command in root.commands:
            message = "the root environment runs the same command"
            site.at("commands", index).error(code, message, "keep it at one level")
    no_skills = root.skills is None and own.skills is None
    return Environment(
        git=own.git or root.git,
        files=root.files + own.files,
        skills=None
        if no_skills
        else tuple(dict.fromkeys((root.skills or ()) + (own.skills or ()))),
        commands=tuple(dict.fromkeys(root.commands + own.commands)),
        command_timeout=own.command_timeout or root.command_timeout,
        mcp_servers={**root.mcp_servers, **own.mcp_servers},
        env={**root.env, **own.env},
        container=own.container or root.container,
    )
