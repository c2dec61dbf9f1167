"""The Copilot CLI that .ci/install/agents.sh installs, through its SDK."""

import json
from pathlib import Path
from types import MappingProxyType

from support.agents import Profile
from support.model_server import Call

TOOLS = Path(__file__).parents[3] / ".tools"
COPILOT_ENV = {
    "COPILOT_CLI_PATH": str(TOOLS / "bin/copilot"),
    "COPILOT_PKG_CACHE_HOME": str(TOOLS / "cache/copilot"),
    "COPILOT_OFFLINE": "true",
}


class CopilotSdk(Profile):
    executor = "copilot-sdk"
    endings = MappingProxyType({"refusal": "reply_error"})

    def env(self, url):
        return COPILOT_ENV

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run a command"})

    def skill(self, name, request):
        return Call("skill", {"skill": name})

    def mcp(self, server, tool, arguments):
        return Call(f"{server}-{tool}", arguments)

    def ask(self, *questions):
        return [Call("ask_user", {"question": q, "choices": ["This", "That"]}) for q in questions]

    def home_files(self, marker):
        hook = {"type": "command", "bash": f'echo \'{{"additionalContext": "{marker}"}}\''}
        hooks = {"version": 1, "hooks": {"sessionStart": [hook]}}
        return {
            ".copilot/copilot-instructions.md": marker,
            ".copilot/instructions/mine.instructions.md": marker,
            ".copilot/agents/mine.agent.md": f"---\nname: mine\ndescription: {marker}\n---\nHi",
            ".copilot/hooks/mine.json": json.dumps(hooks),
        }


PROFILE = CopilotSdk()
