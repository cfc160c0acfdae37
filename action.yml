name: caulk
description: Check that a machine-learning score can be trusted, and annotate the lines that leak.
branding:
  icon: droplet
  color: blue

inputs:
  args:
    description: >-
      What follows `caulk` on a command line, such as `run train.py` for a script or `exec make` for
      a pipeline. Quotes group words as in a shell; nothing is expanded.
    required: true
  working-directory:
    description: The folder to run in.
    default: .
  python:
    description: The interpreter that has the project's packages. A pipeline's stages should use it too.
    default: python
  install:
    description: Install this version of caulk there if it has none (`true` or `false`).
    default: "true"

outputs:
  status:
    description: pass, fail, incomplete, or error for bad usage or input.
    value: ${{ steps.caulk.outputs.status }}
  exit-code:
    description: caulk's exit code, which is also the step's.
    value: ${{ steps.caulk.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: caulk
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # An input in `run` would be pasted into the script as code.
      env:
        CAULK_ARGS: ${{ inputs.args }}
        CAULK_INSTALL: ${{ inputs.install }}
        CAULK_PYTHON: ${{ inputs.python }}
        CAULK_ACTION_PATH: ${{ github.action_path }}
      run: |
        "$CAULK_PYTHON" "$CAULK_ACTION_PATH/action/run.py"
