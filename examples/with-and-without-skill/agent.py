"""A scripted stand-in for a model, which is right only some of the time.

It follows the team's style in 85% of trials if it is given the skill, and in 35% if not, so the
true effect of the skill is 50 points.
"""

import json
import os
import random
import sys

change = sys.stdin.read().partition(": ")[2].strip()
skill = os.environ.get("TRIALRUN_SKILLS")
if skill:
    event = {"type": "skill_activation", "data": {"name": "commit-style", "path": skill}}
    with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
        print(json.dumps(event), file=events)

follows_style = random.random() < (0.85 if skill else 0.35)
print(f"fix: {change}" if follows_style else f"{change.capitalize()}.")
