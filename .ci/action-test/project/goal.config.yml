agent: { command: bash agent.sh }
verify:
  test: { command: ./check.sh }
