name: visidog authorize
description: Tells whether the person who caused this event has write access, and which pull request it is about

inputs:
  token:
    description: Needs `pull-requests` read permission if the event is about a pull request.
    default: ${{ github.token }}

outputs:
  allowed:
    description: "`true` if the event's sender has write access to the repository, else `false`."
    value: ${{ steps.check.outputs.allowed }}
  branch:
    description: The pull request's branch. Empty if it is in a fork, or was closed without a merge.
    value: ${{ steps.check.outputs.branch }}
  head-sha:
    description: The pull request's last commit.
    value: ${{ steps.check.outputs.head-sha }}

runs:
  using: composite
  steps:
    - name: Check for write access
      id: check
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
      run: exec bash "$GITHUB_ACTION_PATH/authorize.sh"
