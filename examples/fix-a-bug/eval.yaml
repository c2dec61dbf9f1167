name: fix-a-bug
description: Fix a failing test in a small repository, without touching the tests.

defaults:
  # agent.py is a script, not a model. For a real agent, make this line `executor: claude`.
  executor: { name: command, config: { command: [python3, ./agent.py] } }
  runs: 3
  timeout: 5m

agent_environment:
  files:
    - { src: repo, dest: . }

# Only the graders see this file, so an agent cannot fit its fix to it.
grading_environment:
  files:
    - { src: hidden/test_hidden.py, dest: test_hidden.py }

scoring:
  threshold: 1.0

stimuli:
  - name: median-of-an-even-count
    prompt: A test in this repository fails. Fix the code, not the tests, and run the tests.
    graders:
      - name: the tests pass
        type: run-command
        config: { command: python3 -m unittest, stderr_contains: OK }
      - name: median is still defined
        type: file-matches
        config: { path: stats.py, pattern: 'def median\(' }
      - name: it changed the code and nothing else
        type: files-changed
        config: { only: [stats.py], required: [stats.py] }
      - name: it ran the tests
        type: tool-calls
        config:
          required:
            - { kind: shell, command: unittest|pytest }
