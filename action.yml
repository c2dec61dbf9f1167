name: Trialrun gate
description: Run the evals that a pull request affects, and fail only for what it broke.

inputs:
  args:
    description: Flags of `trialrun eval`. Quotes group words, and nothing is expanded.
    default: -e evals
  extras:
    description: The extras to install Trialrun with, such as `claude`, separated by commas.
    default: ""
  program:
    description: A `trialrun` that you have installed, such as one with your own plugins.
    default: ""
  confirm-runs:
    description: The most trials more for a stimulus that looks worse.
    default: "10"
  baseline-branch:
    description: The branch whose runs are the baseline.
    default: ${{ github.base_ref || github.event.repository.default_branch }}
  name:
    description: Names the artifacts and the comment. Each job of a matrix needs its own.
    default: trialrun
  comment:
    description: Whether to put the summary in a comment on the pull request.
    default: "true"
  working-directory:
    description: Where to run Trialrun.
    default: .
  token:
    description: Reads the baseline and writes the comment. It is not passed to the agent.
    default: ${{ github.token }}

outputs:
  verdict:
    description: The gate's, which is `passed`, `failed`, `error` or `incomplete`.
    value: ${{ steps.run.outputs.verdict }}
  run-dir:
    description: The run folder.
    value: ${{ steps.run.outputs.run-dir }}

# Inputs travel in `env` only. An expression inside `run` would be read by the shell as code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Fetch the baseline
      shell: bash
      env:
        GATE_PYTHON: ${{ steps.python.outputs.python-path }}
        GATE_NAME: ${{ inputs.name }}
        GATE_BRANCH: ${{ inputs.baseline-branch }}
        GATE_TOKEN: ${{ inputs.token }}
      run: '"$GATE_PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" fetch'

    - id: run
      name: Run the evals
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_PYTHON: ${{ steps.python.outputs.python-path }}
        GATE_NAME: ${{ inputs.name }}
        GATE_BRANCH: ${{ inputs.baseline-branch }}
        GATE_ARGS: ${{ inputs.args }}
        GATE_EXTRAS: ${{ inputs.extras }}
        GATE_PROGRAM: ${{ inputs.program }}
        GATE_CONFIRM_RUNS: ${{ inputs.confirm-runs }}
      run: 'exec "$GATE_PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" run'

    - name: Keep the run folder
      if: ${{ always() && steps.run.outputs.archive }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}-${{ steps.run.outputs.role }}
        path: ${{ steps.run.outputs.archive }}
        compression-level: 0
        overwrite: true

    - name: Post the summary
      if: ${{ !cancelled() }}
      shell: bash
      env:
        GATE_PYTHON: ${{ steps.python.outputs.python-path }}
        GATE_NAME: ${{ inputs.name }}
        GATE_COMMENT: ${{ inputs.comment }}
        GATE_TOKEN: ${{ inputs.token }}
      run: '"$GATE_PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" report'
