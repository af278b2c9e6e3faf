//! Proofs that hide a failure or show nothing, and shell idioms that only look as if they did.

use crate::support::projects::*;
use crate::support::*;

fn verified(command: &str) -> Ran {
    let scenario = Scenario::empty()
        .file("words.txt", "one\ntwo\n")
        .script("fails.sh", "#!/bin/sh\necho usage\nexit 1\n")
        .script("fails_late.sh", "#!/bin/sh\nseq 100000\nexit 1\n")
        .file("calc.py", CALC_PY)
        .file("test_calc.py", UNITTEST_FILE)
        .file("skipped/test_s.py", EASY_UNITTEST.replace("pass", "self.skipTest('no')"));
    scenario.check(command).goal(CONTRACT).visidog(&["verify"])
}

#[test]
fn a_hidden_failure_fails_the_proof() {
    let cases = [
        ("./fails.sh | tail -1", "though a pipe hides that"),
        ("./fails.sh 2>&1 | tee log | grep -v noise", "though a pipe hides that"),
        ("./fails_late.sh | head -1", "though a pipe hides that"),
        ("true && ./fails.sh 2>&1 | cat || exit 1", "though a pipe hides that"),
        ("sh <<EOF | tail\nexit 3\nEOF", "though a pipe hides that"),
        ("grep absent words.txt | tail -1", "though a pipe hides that"),
        ("./fails.sh; echo done", "though a later line hides that"),
        ("[[ a = b ]]\ntrue", "though a later line hides that"),
        ("(( 0 ))\ntrue", "though a later line hides that"),
        ("(exit 1)\ntrue", "though a later line hides that"),
        ("! grep one words.txt\ntrue", "though a later line hides that"),
        ("./fails.sh && echo ok\ntrue", "though a later line hides that"),
        ("out=$(./fails.sh); echo \"$out\"", "though a later line hides that"),
        ("for word in absent one; do grep -q $word words.txt; done", "though a later line hides that"),
        ("if true; then false; true; fi", "though a later line hides that"),
        ("python3 -m unittest || true", "hides failing tests"),
        ("python3 -m unittest 2>&1 | grep -q Ran", "hides failing tests"),
        ("python3 -m unittest -k nothing || true", "ran no test"),
        ("python3 -m unittest discover -s skipped", "every test was skipped"),
        ("! grep -r old missing 2>/dev/null", "hit an error"),
        ("! git grep old 2>/dev/null", "hit an error"),
        ("test -z \"$(grep -r old missing 2>/dev/null)\"", "hit an error"),
        ("if grep -qr old missing; then exit 1; fi", "hit an error"),
        ("grep old missing | wc -l", "hit an error"),
        ("! cat missing | grep old", "cat missing"),
        ("! echo missing | xargs grep old", "went wrong"),
        ("nosuch 2>/dev/null || true", "not found"),
    ];
    table::each(&cases, |case| case.0, |(command, why)| drop(verified(command).exits(1).says(why)));
}

#[test]
fn ordinary_shell_idioms_still_pass() {
    let cases = [
        "grep absent words.txt | wc -l",
        "test \"$(grep absent words.txt | wc -l)\" -eq 0",
        "yes | head -1",
        "python3 -c 'while True: print(1000 * \"x\")' | head -1",
        "python3 -c 'for n in range(100000): print(n)' | grep -q 0",
        "./fails.sh | grep -q usage",
        "./fails.sh || true\ntrue",
        "./fails.sh; test $? = 1",
        "./fails.sh | cat; test \"${PIPESTATUS[0]}\" = 1",
        "! ./fails.sh",
        "! python3 -m unittest",
        "! grep absent words.txt\n! grep -r absent skipped",
        "nosuch 2>/dev/null || sh -c true",
        "for word in a b; do grep -qx $word words.txt && exit 1; done; true",
        "[ -f local.sh ] && . ./local.sh\ntrue",
        "rm out 2>/dev/null; mkdir skipped; true",
        "sleep 60 & pid=$!; kill $pid; wait $pid; true",
        "for try in 1 2; do [ $try = 2 ] && break; done",
        "case a in a) true;; *) false;; esac; cat <<'E' | grep -q \"it's\"\nit's\nE",
        "set -euo pipefail\nn=$(wc -l <words.txt)\n[ $n -eq 2 ]",
        "python3 -m unittest -k zero 2>&1 | tail -1",
    ];
    table::each(&cases, |case| case, |command| drop(verified(command).exits(0)));
}

#[test]
fn a_shell_block_fails_when_any_line_does() {
    let blocks = [
        ("true\ntrue", 0),
        ("false\ntrue", 1),
        ("[[ a = b ]]\ntrue", 1),
        ("! true\ntrue", 1),
        ("false && true\ntrue", 1),
        ("true &&\n  false &&\n  true\ntrue", 1),
        ("! false\ntrue && \\\n  true", 0),
        ("if true && true; then\n  true\nfi\ntest \"$(cat <<E\na && b\nE\n)\" = 'a && b'", 0),
        ("cat <<'E'\n! it's\nE\n! true\ntrue", 1),
    ];
    table::each(
        &blocks,
        |case| case.0,
        |(block, code)| {
            let contract = format!("## Criteria\n- a\n\n```sh\n{block}\n```\n");
            Scenario::empty().goal(&contract).visidog(&["verify"]).exits(*code);
        },
    );
}

#[test]
fn a_failure_that_mentions_a_goals_folder_is_not_run_again() {
    let once =
        "echo >>\"$NOTES/runs\"; [ $(wc -l <\"$NOTES/runs\") -gt 1 ] || { echo FAILED src/goals/test_a.py; exit 1; }";
    let scenario = Scenario::empty().check(once).goal(CONTRACT);
    scenario.visidog(&["verify"]).exits(1);
    assert_eq!(scenario.note("runs"), "\n");
}
