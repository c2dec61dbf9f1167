name: local-model
description: A 135M-parameter model, sampled on this machine. Expect failures and flakiness.

defaults:
  executor: { name: command, config: { command: [python3, ./agent.py] } }
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  runs: 5
  timeout: 3m

agent_environment:
  # `make demo-model` downloads the model once, before the trials.
  env: { HF_HUB_OFFLINE: "1", OMP_NUM_THREADS: "1" }

stimuli:
  - name: capital
    prompt: What is the capital of France? Answer in one sentence.
    graders:
      - { type: output-contains, config: { substring: Paris } }
  - name: sum
    prompt: What is 17 + 25? Answer with the number.
    graders:
      - { type: output-matches, config: { pattern: '\b42\b' } }
  - name: planet
    prompt: Which is the largest planet in the Solar System? Answer in one sentence.
    graders:
      - { type: output-contains, config: { substring: Jupiter } }
