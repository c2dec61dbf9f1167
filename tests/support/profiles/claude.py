"""Claude Code, as bundled with its SDK."""

import json
from types import MappingProxyType

from support.agents import Profile
from support.model_server import Call


class Claude(Profile):
    executor = "claude"
    endings = MappingProxyType({"content_filter": "refusal"})  # Its API has one reason for both.

    def config(self, url):
        return {"provider": {"type": "anthropic", "baseUrl": url, "apiKeyEnv": "MODEL_KEY"}}

    def env(self, url):
        return {"CLAUDE_CODE_MAX_RETRIES": "1"}

    def shell(self, command):
        return Call("Bash", {"command": command})

    def skill(self, name, request):
        return Call("Skill", {"skill": name})

    def mcp(self, server, tool, arguments):
        return Call(f"mcp__{server}__{tool}", arguments)

    def ask(self, *questions):
        options = [{"label": name, "description": "One way"} for name in ("This", "That")]
        same = {"header": "Choice", "options": options, "multiSelect": False}
        return [
            Call("AskUserQuestion", {"questions": [{"question": q, **same} for q in questions]})
        ]

    def home_files(self, marker):
        hook = {"hooks": [{"type": "command", "command": f"echo {marker}"}]}
        return {
            ".claude/settings.json": json.dumps({"hooks": {"UserPromptSubmit": [hook]}}),
            ".claude/rules/mine.md": marker,
            ".claude/agents/mine.md": f"---\nname: mine\ndescription: {marker}\n---\n{marker}",
        }


PROFILE = Claude()
