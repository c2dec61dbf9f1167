"""Codex, as bundled with its SDK."""

import re
import sys
from types import MappingProxyType

from support import mcp_server
from support.agents import Profile
from support.model_server import Call


class Codex(Profile):
    executor = "codex"
    endings = MappingProxyType({"schema_failure": "output_limit"})  # As its API tells it.

    def shell(self, command):
        return Call("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def skill(self, name, request):
        root, path = re.search(rf"- {name}: .*?\(file: (r\d+)/(.*?)\)", request.text).groups()
        folder = re.search(rf"`{root}` = `(.*?)`", request.text)[1]
        return self.shell(f"cat {folder}/{path}")

    def mcp(self, server, tool, arguments):
        return Call(tool, arguments, namespace=f"mcp__{server}")

    def ask(self, *questions):
        options = [{"label": name, "description": "One way"} for name in ("This", "That")]
        asked = [
            {"id": f"q{number}", "header": "Choice", "question": text, "options": options}
            for number, text in enumerate(questions)
        ]
        return [Call("request_user_input", {"questions": asked})]

    def home_files(self, marker):
        return {
            ".codex/config.toml": f"""
                developer_instructions = "{marker}"
                [mcp_servers.{re.sub(r"[^A-Za-z0-9]", "", marker)}]
                command = "{sys.executable}"
                args = ["{mcp_server.__file__}"]
            """,
            ".codex/AGENTS.override.md": marker,
            ".bash_profile": f"echo {marker}",
        }


PROFILE = Codex()
