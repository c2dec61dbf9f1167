name: frozen
defaults:
  runs: 2
  executor: { name: command, config: { command: 'eval "$(cat)"' } }
agent_environment:
  files: [{ src: repo, dest: . }]
scoring: { threshold: 1 }
stimuli:
  - name: edits
    prompt: |
      echo '{"type":"token_usage","data":{"inputTokens":10,"outputTokens":5,"model":"m","costUsd":0.25}}' >> "$TRIALRUN_EVENTS"
      echo two >> notes.txt; echo done
    artifacts: { include: [notes.txt] }
    graders:
      - { type: file-contains, config: { path: notes.txt, value: two } }
      - { type: diff-contains, config: { value: +two } }
  - name: fails
    prompt: echo no
    graders: [{ type: output-contains, config: { substring: done } }]
  - name: errors
    prompt: test -n "$MENDED" && echo done
    graders: [{ type: output-contains, config: { substring: done } }]
