"""OpenCode, as .ci/install/agents.sh installs it, over the Agent Client Protocol."""

import json
from types import MappingProxyType

from support.agents import Profile
from support.model_server import Call
from support.profiles.copilot_sdk import TOOLS


class OpenCode(Profile):
    executor = "acp"
    partial_usage = True
    endings = MappingProxyType(
        {
            "content_filter": "refusal",
            "schema_failure": "error",  # It asks again until the script runs out.
            "refusal": "reply_error",
        }
    )

    def config(self, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "{env:MODEL_KEY}"},
            "models": {
                self.model: {"reasoning": True, "modalities": {"input": ["text", "image"]}},
                "other-model": {},
            },
        }
        settings = {
            "model": "scripted/other-model",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
        }
        return {
            "command": ["opencode", "acp"],
            "pass_env": ["MODEL_KEY"],
            "env": {
                "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
                "OPENCODE_DISABLE_AUTOUPDATE": "1",
                "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
                "npm_config_offline": "true",
            },
        }

    def env(self, url):
        return {"PATH": f"{TOOLS / 'bin'}:/usr/local/bin:/usr/bin:/bin"}

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run a command"})

    def skill(self, name, request):
        return Call("skill", {"name": name})

    def mcp(self, server, tool, arguments):
        return Call(f"{server}_{tool}", arguments)

    def home_files(self, marker):
        settings = {"agent": {"build": {"prompt": marker}}}
        return {
            ".config/opencode/AGENTS.md": marker,
            ".config/opencode/opencode.json": json.dumps(settings),
        }

    def reported(self, turns):
        return [turn[-1] for turn in turns]


PROFILE = OpenCode()
