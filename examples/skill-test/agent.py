"""A script that stands in for an agent. It loads a skill whose description shares a long word with
the prompt, and then follows that skill's template, if there is one."""

import json
import os
import re
import sys
from pathlib import Path


def emit(kind: str, **data: object) -> None:
    with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
        print(json.dumps({"type": kind, "data": data}), file=events)


def long_words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{6,}", text.lower()))


prompt = sys.stdin.read()
read, answer = prompt, prompt.rpartition(": ")[2]
for folder in map(Path, filter(None, os.environ.get("TRIALRUN_SKILLS", "").split(":"))):
    text = (folder / "SKILL.md").read_text()
    if long_words(prompt) & long_words(re.findall(r"description: (.*)", text)[0]):
        emit("skill_activation", name=folder.name, path=str(folder))
        read += text
        for template in re.findall(r"`(.*SUBJECT.*)`", text):
            answer = template.replace("SUBJECT", answer)
emit("token_usage", inputTokens=len(read) // 4, outputTokens=len(answer) // 4)
print(answer)
