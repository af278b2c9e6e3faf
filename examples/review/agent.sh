#!/bin/sh
# Stands in for a model, so that this example needs no key. Its replies and edits are fixed.
# Its first turn has to change an existing test. Any later turn answers a request for a changelog.
replace() {
    edited=$(sed "$1" "$2")
    printf '%s\n' "$edited" >"$2"
}

case $VISIDOG_ROLE in
intake)
    echo '{
      "criteria": [{"text": "Orders of 40 or more ship free", "check": "test", "new_tests": true}],
      "phases": [{"name": "Lower the threshold", "criteria": ["C1"], "steps": ["Change FREE_FROM and its test"]}]
    }'
    ;;
worker)
    if grep -q 'FREE_FROM = 50' src/shipping.py; then
        replace 's/50/40/' src/shipping.py
        replace 's/(49)/(39)/; s/(50)/(40)/' test_shipping.py
        echo '{
          "status": "done",
          "summary": "Lower the free shipping threshold to 40.",
          "amends": [{"path": "test_shipping.py", "why": "The test expected the old threshold of 50."}]
        }'
    else
        echo '- Orders of 40 or more ship free.' >CHANGELOG.md
        echo '{"status": "done", "summary": "Add a changelog entry.", "replies": ["It is in CHANGELOG.md."]}'
    fi
    ;;
verifier) echo GOAL_VERIFIED ;;
esac
