name: The Action under act
on: push

jobs:
  complete:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: goal
        uses: ./.action
        with:
          objective: Find the answer
      - env:
          GOT: ${{ steps.goal.outputs.status }} ${{ steps.goal.outputs.exit-code }} ${{ steps.goal.outputs.iterations }} ${{ steps.goal.outputs.goal }}
          REPORT: ${{ steps.goal.outputs.report-path }}
        run: grep -q COMPLETE "$REPORT" && bash expect.sh complete "COMPLETE 0 1 find-the-answer"

  blocked:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: blocked
        uses: ./.action
        continue-on-error: true
        with:
          objective: Ask first
          id: ask
          push: true
      - env:
          GOT: ${{ steps.blocked.outcome }} ${{ steps.blocked.outputs.status }} ${{ steps.blocked.outputs.exit-code }} ${{ steps.blocked.outputs.branch }} ${{ contains(steps.blocked.outputs.blocker, 'Which number?') }}
        run: bash expect.sh blocked "failure BLOCKED 3 goal/ask true"
      - id: allowed
        uses: ./.action
        with:
          goal: ask
          push: true
          fail-on: failed, unpushed
      - env:
          GOT: ${{ steps.allowed.outcome }} ${{ steps.allowed.outputs.status }}
        run: bash expect.sh allowed "success BLOCKED"

  answered:
    needs: blocked
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: goal
        uses: ./.action
        with:
          goal: ask
          answer: Take forty-two
          push: true
      - env:
          GOT: ${{ steps.goal.outputs.status }} ${{ steps.goal.outputs.iterations }} ${{ steps.goal.outputs.pushed }}
        run: bash expect.sh answered "COMPLETE 2 true"

  shell:
    runs-on: ubuntu-latest
    env:
      OBJECTIVE: --Fix "it"; touch pwned $(touch pwned) `touch pwned` '; touch pwned; ' $HOME * \ && echo > pwned
    steps:
      - uses: actions/checkout@v7
      - id: goal
        uses: ./.action
        with:
          objective: ${{ env.OBJECTIVE }}
          id: shell
      - env:
          GOT: ${{ steps.goal.outputs.status }}
        run: test ! -e pwned && grep -qF -- "$OBJECTIVE" goals/shell/GOAL.md && bash expect.sh shell COMPLETE

  refusals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: unpushed
        uses: ./.action
        continue-on-error: true
        with:
          objective: Find the answer
          deadline: 1ms
      - env:
          GOT: ${{ steps.unpushed.outcome }} ${{ steps.unpushed.outputs.status }}
        run: bash expect.sh unpushed "failure CONTINUE"
      - id: misspelt
        uses: ./.action
        continue-on-error: true
        with:
          fail-on: BLOKED
      - env:
          GOT: ${{ steps.misspelt.outcome }} ${{ steps.misspelt.outputs.status }} ${{ steps.misspelt.outputs.exit-code }}
        run: bash expect.sh misspelt "failure ERROR 2"
