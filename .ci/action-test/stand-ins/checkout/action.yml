name: checkout
description: Makes a fresh shallow clone as actions/checkout does, which act would have to download
inputs:
  ref:
    description: A branch. Left out, the event's ref.
  fetch-depth:
    description: How many commits to fetch.
    default: "1"
  persist-credentials:
    description: Must be false.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        REF: ${{ inputs.ref && format('refs/heads/{0}', inputs.ref) || github.ref }}
        DEPTH: ${{ inputs.fetch-depth }}
        PERSIST: ${{ inputs.persist-credentials }}
        TOKEN: ${{ github.token }}
      run: |
        [[ $PERSIST == false && -z $(ls -A) ]]
        git init --quiet
        git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        tracking=refs/remotes/${REF#refs/}
        tracking=${tracking/remotes\/heads/remotes/origin}
        git -c http.extraHeader="Authorization: Basic $(printf 'x-access-token:%s' "$TOKEN" | base64)" \
          fetch --quiet --no-tags --depth "$DEPTH" origin "+$REF:$tracking"
        if [[ $REF == refs/heads/* ]]; then
          git checkout --quiet -B "${REF#refs/heads/}" "$tracking"
        else
          git checkout --quiet --detach "$tracking"
        fi
