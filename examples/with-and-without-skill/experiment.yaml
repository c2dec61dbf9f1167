# trialrun experiment run examples/with-and-without-skill/experiment.yaml --compare
name: does-the-skill-help
evals: [eval.yaml]
overrides: { runs: 10 }
vary: [/environment/skills]
baseline: without-skill
variants:
  without-skill: {}
  with-skill:
    environment:
      skills: [skills/commit-style]
