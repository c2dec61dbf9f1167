name: commit-subjects
defaults:
  # agent.py is a script, not a model. For a real agent, make this line `executor: claude`.
  executor: { name: command, config: { command: [python3, ./agent.py] } }

graders:
  - name: follows the team's style
    type: output-matches
    config: { pattern: '^(fix|feat|docs): [a-z].*[^.]$' }

stimuli:
  - { name: crash, prompt: "Answer with only a commit subject for: stop the crash on empty input" }
  - { name: leak, prompt: "Answer with only a commit subject for: close the log file" }
  - { name: dates, prompt: "Answer with only a commit subject for: parse dates in UTC" }
  - { name: retry, prompt: "Answer with only a commit subject for: retry a dropped upload" }
