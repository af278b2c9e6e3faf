agent: { command: ./agent.sh } # delete this line to use your own agent
verify:
  test: python3 -m unittest
