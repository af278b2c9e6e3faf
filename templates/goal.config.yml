# visidog's settings for this project. `visidog check` shows how they are read.

# claude, codex, gemini, opencode, cursor or none. Left out, it is detected.
# agent: claude

# The command that prepares a fresh checkout, if your checks need one.
{{setup}}

# A contract refers to a check as `verify.NAME`. A required check must pass for
# any goal to be complete. Any other check may stay red, but may not turn red.
{{verify}}

budget:
  max_iterations: 50
  max_hours: 8
  max_cost_usd: null
