"""What a trial starts with: files, skills, a repository, servers and variables."""

import os
import posixpath
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictBool, model_validator

from trialrun_core.container import Container
from trialrun_core.fields import Argument, Positive, VariableName, Variables, Word
from trialrun_core.model_names import needs_responses
from trialrun_core.models import EMPTY, Map, SpecModel
from trialrun_core.values import Timeout


def _inside(dest: str) -> str:
    clean = posixpath.normpath(dest.replace("\\", "/"))
    if clean.startswith(("/", "../")) or clean == ".." or re.match(r"[A-Za-z]:/", clean):
        raise ValueError(f'"{dest}" leads outside the folder; use a relative path without ".."')
    return clean


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


def _no_login(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("must not hold a user or password; name a variable with the key instead")
    return url


def _git_word(text: str) -> str:
    if text.startswith("-") or re.search(r"\s", text):
        raise ValueError('must not start with "-" or hold spaces')
    return text


def _git_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme in ("http", "https"):
        if "@" in parts.netloc or parts.query:
            raise ValueError("must not hold credentials or a query; use a git credential helper")
    elif parts.password:
        raise ValueError("must not hold a password; use an SSH key")
    elif parts.scheme not in ("git", "ssh", "file") and not re.match(r"[\w.-]+@[\w.-]+:", url):
        raise ValueError("expected an http(s), git, ssh or file URL, or git@host:path")
    return url


_HttpUrl = Annotated[str, AfterValidator(_http_url)]
_GitWord = Annotated[Word, AfterValidator(_git_word)]


class StagedFile(SpecModel):
    """A file or folder that is copied in for a trial."""

    src: Word
    dest: Annotated[Word, AfterValidator(_inside)]
    dest_root: Literal["workdir", "assets"] | None = None


class GitWorktree(SpecModel):
    type: Literal["worktree"]
    source: Word
    ref: _GitWord = "HEAD"
    timeout: Timeout | None = None


class GitClone(SpecModel):
    type: Literal["clone"]
    url: Annotated[_GitWord, AfterValidator(_git_url)]
    ref: _GitWord | None = None
    shallow: StrictBool | Positive | None = None
    sparse: tuple[Word, ...] | None = None
    timeout: Timeout | None = None


class McpServer(SpecModel):
    """An MCP server that the agent may use."""

    type: Literal["stdio", "http", "sse"]
    command: Word | None = None
    args: tuple[Argument, ...] = ()
    env: Variables = EMPTY
    cwd: Word | None = None
    url: _HttpUrl | None = None
    headers: Map[str] = EMPTY
    timeout: Timeout | Positive | None = None
    """A duration, or a number of milliseconds."""

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        needed = "command" if self.type == "stdio" else "url"
        if getattr(self, needed) is None:
            raise ValueError(f'a server of type {self.type} needs "{needed}"')
        return self


class Environment(SpecModel):
    """Paths are as written: relative ones resolve from the spec's folder."""

    git: Annotated[GitWorktree | GitClone, Field(discriminator="type")] | None = None
    files: tuple[StagedFile, ...] = ()
    skills: tuple[Word, ...] | None = None
    """None leaves the choice to `--skill-dir`; an empty list means no skills."""
    commands: tuple[Word, ...] = ()
    command_timeout: Timeout | None = Field(default=None, alias="commandTimeout")
    mcp_servers: Map[McpServer] = Field(default=EMPTY, alias="mcpServers")
    env: Variables = EMPTY
    container: Container | None = None


class GradingEnvironment(SpecModel):
    files: tuple[StagedFile, ...] = ()
    container: Container | None = None


class AzureSettings(SpecModel):
    api_version: str | None = Field(default=None, alias="apiVersion")


class ProviderSettings(SpecModel):
    """A model endpoint: an executor's `config.provider`, or `defaults.judge_provider`."""

    base_url: Annotated[_HttpUrl, AfterValidator(_no_login)] = Field(alias="baseUrl")
    type: str = "openai"
    """`openai`, `azure`, `anthropic`, or the name of another provider plugin."""
    wire_api: Literal["completions", "responses"] | None = Field(default=None, alias="wireApi")
    transport: Literal["http", "websockets"] | None = None
    api_key_env: VariableName | None = Field(default=None, alias="apiKeyEnv")
    bearer_token_env: VariableName | None = Field(default=None, alias="bearerTokenEnv")
    azure: AzureSettings | None = None
    headers: Map[str] = EMPTY
    model_id: str | None = Field(default=None, alias="modelId")
    wire_model: str | None = Field(default=None, alias="wireModel")
    max_prompt_tokens: Positive | None = Field(default=None, alias="maxPromptTokens")
    max_output_tokens: Positive | None = Field(default=None, alias="maxOutputTokens")

    def credential(self) -> str | None:
        """The bearer token, else the key, from the variable that the block names."""
        name = self.bearer_token_env or self.api_key_env
        if name and not os.environ.get(name):
            from trialrun_core.outcomes import BlockedError

            raise BlockedError(
                f"the provider block names {name}, which is unset or empty; export it"
            )
        return os.environ[name] if name else None

    def wire_api_for(self, model: str | None) -> Literal["completions", "responses"]:
        """`wireApi`, or else the one of OpenAI's APIs on which this model can call tools."""
        name = self.model_id or self.wire_model or model or ""
        return self.wire_api or ("responses" if needs_responses(name) else "completions")


class ProviderFromEnvironment(SpecModel):
    """Take the judge's endpoint from the `COPILOT_PROVIDER_*` variables."""

    source: Literal["copilot-env"]
