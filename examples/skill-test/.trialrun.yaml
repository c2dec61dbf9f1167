# The agent is a script, so this needs no key. For a real one, write `executor: claude`.
defaults:
  executor: { name: command, config: { command: [python3, ./agent.py] } }
  runs: 20
