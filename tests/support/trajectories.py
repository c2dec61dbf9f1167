"""Short ways to write the events of a trial."""

from itertools import count

_ids = count()
NO_RESULT = object()


def event(type, agent=None, **data):
    return [{"type": type, "data": data} | ({"agentId": agent} if agent else {})]


def say(text, agent=None):
    return event("assistant_message", agent, content=text)


def call(name, arguments=None, result="ok", *, agent=None, success=True, **more):
    ids = {"toolName": name, "toolCallId": f"call-{next(_ids)}"}
    events = event("tool_call", agent, **ids, arguments=arguments, **more)
    if result is not NO_RESULT:
        events += event("tool_result", agent, **ids, success=success, result=result)
    return events


def bash(command, result="ok", **more):
    return call("bash", {"command": command}, result, **more)


def turn(*parts, agent=None, id=None):
    id = f"turn-{next(_ids)}" if id is None else id
    inner = [item for part in parts for item in part]
    return event("turn_start", agent, turnId=id) + inner + event("turn_end", agent, turnId=id)
