"""The user's Copilot: its program and login, and a home that holds nothing else of theirs."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from trialrun_core import Requirement, SetupError

__all__ = [
    "LOG_IN",
    "TOKENS",
    "environment",
    "find_cli",
    "package_cache",
    "requirements",
    "user_home",
]

TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GITHUB_COPILOT_API_TOKEN")
LOG_IN = "run `copilot login`, export COPILOT_GITHUB_TOKEN, or give a provider block"
_CONNECTION = (
    *TOKENS,
    *("GH_HOST", "COPILOT_GH_HOST", "COPILOT_API_URL", "COPILOT_OFFLINE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"),
)
# The keys of config.json that name the account. Its token is there too, or in the keychain.
_LOGIN_KEYS = ("loggedInUsers", "lastLoggedInUser", "copilotTokens", "authTokens")


def find_cli() -> Path:
    """Never left to the SDK, which would download one."""
    named = os.environ.get("COPILOT_CLI_PATH")
    found = shutil.which(named or "copilot")
    if not found:
        if named:
            raise SetupError(f"COPILOT_CLI_PATH is {named}, which is not a program; correct it")
        raise SetupError(
            "the Copilot CLI is not on PATH; run `npm install -g @github/copilot`, "
            "or set COPILOT_CLI_PATH"
        )
    cli = Path(found).resolve()
    if cli.name == "npm-loader.js":
        # It only starts the native program, and a sandbox may have no Node.js.
        scopes = (cli.parent / "node_modules/@github", cli.parent.parent)
        native = [path for scope in scopes for path in scope.glob("copilot-*/copilot")]
        if len(native) == 1:
            return native[0].resolve()
    return cli


def reuse_inputs() -> list[str | Path]:
    """Starting the program to ask for its version would take seconds."""
    from importlib.metadata import version

    if os.environ.get("EVALUATE_USE_HOST_COPILOT_HOME") == "1":
        raise SetupError("with EVALUATE_USE_HOST_COPILOT_HOME, your own settings shape the agent")
    cli = find_cli()
    program: str | Path = cli
    with suppress(OSError, ValueError, KeyError):
        package = json.loads(cli.with_name("package.json").read_bytes())
        if package["name"].startswith("@github/copilot"):
            program = package["version"]
    names = ("COPILOT_HOME_SETTINGS_JSON", "COPILOT_API_URL", "COPILOT_GH_HOST", "GH_HOST")
    return [version("github-copilot-sdk"), program, *(os.environ.get(name, "") for name in names)]


def user_home() -> Path:
    return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot").absolute()


def package_cache() -> Path:
    """Where the CLI unpacks itself. Trials share it, since that takes seconds and 235 MB."""
    if named := os.environ.get("COPILOT_PKG_CACHE_HOME") or os.environ.get("COPILOT_CACHE_HOME"):
        return Path(named).absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library/Caches/copilot"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "copilot"


def _stored_login() -> dict[str, Any]:
    path = user_home() / "config.json"
    try:
        lines = path.read_text("utf-8-sig").split("\n")
        config = json.loads("".join(line for line in lines if not line.lstrip().startswith("//")))
        return {key: config[key] for key in _LOGIN_KEYS if key in config}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise SetupError(f"cannot read the Copilot login in {path}: {error}; {LOG_IN}") from None


def environment(
    folder: Path, *, login: bool, settings: Mapping[str, Any] | None = None
) -> dict[str, str | None]:
    """Make a Copilot home under `folder`, and return the variables that select it."""
    home = folder / "home"
    home.mkdir(mode=0o700, parents=True)
    if login and (account := _stored_login()):
        (home / "config.json").write_text(json.dumps(account))
    if settings is not None:
        (home / "settings.json").write_text(json.dumps(settings))
    return {
        # Others name the user's instructions, skills and preferences.
        **{name: None for name in os.environ if name.startswith("COPILOT_")},
        **{name: os.environ[name] for name in _CONNECTION if name in os.environ},
        "COPILOT_HOME": str(home),
        # It holds the tool lists of MCP servers, which must not outlive an edit to a server.
        "COPILOT_CACHE_HOME": str(folder / "cache"),
        "COPILOT_PKG_CACHE_HOME": str(package_cache()),
        "COPILOT_AUTO_UPDATE": "false",
    }


def requirements() -> list[Requirement]:
    found = []
    for what, check in (("Copilot CLI", find_cli), ("GitHub login", _find_login)):
        try:
            found.append(Requirement(what=what, met=True, detail=str(check())))
        except SetupError as error:
            found.append(Requirement(what=what, met=False, detail=str(error)))
    return found


def _find_login() -> str:
    for name in TOKENS:
        if os.environ.get(name, "").startswith("ghp_"):
            raise SetupError(
                f"{name} is a classic token, which Copilot refuses; use a fine-grained one "
                'with the "Copilot Requests" permission, or unset it and run `copilot login`'
            )
        if os.environ.get(name):
            return f"{name} is set"
    if any(_stored_login().values()):
        return f"stored in {user_home()}"
    if _gh_has_token():
        return "the GitHub CLI's"
    raise SetupError(LOG_IN)


def _gh_has_token() -> bool:
    try:  # This reads the stored token, and makes no network call.
        done = subprocess.run(["gh", "auth", "token"], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return bool(done.stdout.strip()) and not done.stdout.startswith(b"ghp_")
