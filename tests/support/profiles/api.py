"""Our own reference agent."""

from support.agents import Profile
from support.model_server import Call


class Api(Profile):
    executor = "api"

    def shell(self, command):
        return Call("bash", {"command": command})

    def skill(self, name, request):
        return Call("skill", {"skill": name})

    def mcp(self, server, tool, arguments):
        return Call(f"{server}-{tool}", arguments)


PROFILE = Api()
