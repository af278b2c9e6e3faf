name: visidog
description: Runs a coding agent against a contract until its proofs really pass, and opens a pull request
branding:
  icon: check-circle
  color: green

inputs:
  goal:
    description: A goal's id or path. Left out, it is the goal of the event's pull request, else active_goal or the only goal.
  objective:
    description: What you want done, instead of a goal. The same text again goes on with the same goal.
  issue:
    description: The number of an issue to resolve, instead of a goal. Needs `issues` read permission.
  id:
    description: The id for the goal of the objective or issue.
  agent:
    description: claude, codex, gemini, opencode, cursor, anthropic, openai or none. Left out, the config decides.
  model:
    description: The model for every role.
  max-iterations:
    description: Worker turns in the whole run, over all jobs.
  max-hours:
    description: Hours of running time in the whole run.
  max-tokens:
    description: Tokens in the whole run.
  max-cost:
    description: US dollars in the whole run.
  deadline:
    description: When this job stops as CONTINUE. GitHub ends a hosted job after six hours.
    default: 5h30m
  may-edit:
    description: Globs of tests or check settings that the goal may change, one a line.
  commit:
    description: Commit each verified step.
    default: "false"
  branch:
    description: Commit on the branch goal/ID.
    default: "false"
  push:
    description: Go on from the remote's goal/ID, and push it. Needs `contents` write permission.
    default: "false"
  pr:
    description: Push, open or update a pull request, and act on its comments. Also needs `pull-requests` write permission.
    default: "false"
  resume:
    description: Go on after BLOCKED, FAILED or PAUSED.
    default: "false"
  answer:
    description: Your answer to the blocker. It implies resume.
  fail-on:
    description: >-
      What fails the step, separated by commas: BLOCKED, FAILED, CONTINUE, PAUSED, UNPUSHED (CONTINUE or PAUSED
      with nothing pushed), or NEVER. Bad input, an interruption and a failed delivery always do.
    default: BLOCKED,FAILED,UNPUSHED
  token:
    description: For pushing, the pull request and the issue. Agents, proofs and hooks are not given it.
    default: ${{ github.token }}
  working-directory:
    description: The project's folder.
    default: .
  install-only:
    description: Only put visidog on PATH, for later steps.
    default: "false"
  releases-url:
    description: A mirror of the releases, which holds vVERSION/SHA256SUMS and the archives.
  checksum:
    description: >-
      The SHA-256 of the release's SHA256SUMS file, which pins the binary. Without it, an Action that is pinned to a
      commit builds that commit.

outputs:
  status:
    description: COMPLETE, BLOCKED, FAILED, CONTINUE or PAUSED; ERROR if nothing ran.
    value: ${{ steps.run.outputs.status }}
  exit-code:
    description: visidog's exit code.
    value: ${{ steps.run.outputs.exit-code }}
  goal:
    description: The goal's id.
    value: ${{ steps.run.outputs.goal }}
  reason:
    description: Why the run ended. It may hold an agent's words, so pass it on through `env` only.
    value: ${{ steps.run.outputs.reason }}
  blocker:
    description: For BLOCKED, what a person must decide. It holds an agent's words, so pass it on through `env` only.
    value: ${{ steps.run.outputs.blocker }}
  iterations:
    description: Worker turns in the whole run.
    value: ${{ steps.run.outputs.iterations }}
  cost:
    description: US dollars in the whole run; empty if unknown.
    value: ${{ steps.run.outputs.cost }}
  branch:
    description: The goal's branch.
    value: ${{ steps.run.outputs.branch }}
  pushed:
    description: Whether the remote has the work.
    value: ${{ steps.run.outputs.pushed }}
  pr-url:
    description: The pull request's address.
    value: ${{ steps.run.outputs.pr-url }}
  report-path:
    description: The Markdown report.
    value: ${{ steps.run.outputs.report-path }}
  digest:
    description: For work that is ready for review, what `/visidog approve` must name. Otherwise empty.
    value: ${{ steps.run.outputs.digest }}
  bundle:
    description: If publishing failed, the path of a git bundle with the work. Upload it, as it ends with the job.
    value: ${{ steps.run.outputs.bundle }}

runs:
  using: composite
  steps:
    - name: Install visidog
      shell: bash
      env:
        RELEASES_URL: ${{ inputs.releases-url }}
        CHECKSUM: ${{ inputs.checksum }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: exec bash "$GITHUB_ACTION_PATH/action/install.sh"

    # Only a step's own process hears of a cancellation, so both scripts end in `exec`. That leaves no shell
    # to apply fail-on, which is why the next step decides.
    - name: Run visidog
      id: run
      if: inputs.install-only != 'true'
      continue-on-error: true
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GH_TOKEN: ${{ inputs.token }}
        IN_GOAL: ${{ inputs.goal }}
        IN_OBJECTIVE: ${{ inputs.objective }}
        IN_ISSUE: ${{ inputs.issue }}
        IN_ID: ${{ inputs.id }}
        IN_AGENT: ${{ inputs.agent }}
        IN_MODEL: ${{ inputs.model }}
        IN_MAX_ITERATIONS: ${{ inputs.max-iterations }}
        IN_MAX_HOURS: ${{ inputs.max-hours }}
        IN_MAX_TOKENS: ${{ inputs.max-tokens }}
        IN_MAX_COST: ${{ inputs.max-cost }}
        IN_DEADLINE: ${{ inputs.deadline }}
        IN_MAY_EDIT: ${{ inputs.may-edit }}
        IN_COMMIT: ${{ inputs.commit }}
        IN_BRANCH: ${{ inputs.branch }}
        IN_PUSH: ${{ inputs.push }}
        IN_PR: ${{ inputs.pr }}
        IN_RESUME: ${{ inputs.resume }}
        IN_ANSWER: ${{ inputs.answer }}
        IN_FAIL_ON: ${{ inputs.fail-on }}
      run: exec bash "$GITHUB_ACTION_PATH/action/run.sh"

    - name: Apply fail-on
      if: inputs.install-only != 'true'
      shell: bash
      env:
        FAIL_ON: ${{ inputs.fail-on }}
        STATUS: ${{ steps.run.outputs.status }}
        EXIT_CODE: ${{ steps.run.outputs.exit-code }}
        PUSHED: ${{ steps.run.outputs.pushed }}
        UNDELIVERED: ${{ steps.run.outputs.undelivered }}
      run: exec bash "$GITHUB_ACTION_PATH/action/verdict.sh"
