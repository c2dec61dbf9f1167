"""Short ways to write ATIF, and records as Vally writes them."""

import json


def atif(*steps, **root):
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": "session",
        "agent": {"name": "demo", "version": "1", "model_name": "big"},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        **root,
    }


def user(message="hello", **more):
    return {"source": "user", "message": message, **more}


def system(message, **more):
    return {"source": "system", "message": message, **more}


def agent(message, *calls, **more):
    """Each call is (name, arguments), and gets the result "ok"."""
    step = {"source": "agent", "message": message}
    if calls:
        step["tool_calls"] = [
            {"tool_call_id": f"c{number}", "function_name": name, "arguments": arguments}
            for number, (name, arguments) in enumerate(calls)
        ]
        results = [{"source_call_id": f"c{n}", "content": "ok"} for n in range(len(calls))]
        step["observation"] = {"results": results}
    return step | more


def record(name="s", output="hello", events=(), trajectory=None, **fields):
    return {
        "type": "trial-result",
        "status": "success",
        "stimulus": name,
        **fields,
        "trajectory": {
            "id": "t",
            "stimulus": {"name": name, "prompt": "hello"},
            "events": list(events),
            "metrics": {"turnCount": 1},
            "output": output,
            "workDir": "/gone",
            **(trajectory or {}),
        },
    }


def jsonl(*documents):
    lines = (d if isinstance(d, str) else json.dumps(d, separators=(",", ":")) for d in documents)
    return "".join(f"{line}\n" for line in lines)


def printed(result):
    assert "Traceback" not in result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def outcomes(found):
    """What each grader of a record came to: "pass", "fail" or "error", and "kept" if stored."""
    return [
        ("error" if one.get("status") == "error" else "pass" if one["passed"] else "fail")
        + " kept" * ("kept" in one.get("metadata", {}))
        for one in found["gradeResult"]["details"]
    ]
