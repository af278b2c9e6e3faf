//! Proofs that must not pass because of what the runner did not see.

use crate::support::*;

/// `verify` on a goal whose one proof is `command`.
fn verify(command: &str, expected: &str) -> Ran {
    let contract = CONTRACT
        .replace("command |\n|", "command | Expected |\n|---|")
        .replace("test` |", &format!("test` | {expected} |"));
    Scenario::empty().check(command).goal(&contract).visidog(&["verify"])
}

#[test]
#[ignore = "slow"]
fn output_that_was_cut_is_judged_by_its_two_ends() {
    let long = "echo first; yes ok | head -c 1500000; echo BAD; yes ok | head -c 1500000; echo last";
    verify(long, "does not contain `BAD`").exits(1).says("first and last 1 MB");
    verify(long, "contains `cut`").exits(1).says("first and last 1 MB");
    verify(&format!("({long}) >&2; echo 7"), "prints 7").exits(0);
}

#[test]
fn a_substitution_hides_no_missing_program_and_no_crash() {
    for command in [
        r#"test -z "$(nosuch -l .)""#,
        r#"[ -z "$(nosuch 2>/dev/null | sort)" ] 2>/dev/null && echo fine"#,
        r#"test -z "`./nosuch`" || exit 1"#,
        r#"out=$(nosuch); test -z "$out" # it's empty"#,
        r#"out=$(nosuch) || out=$(neither); test -z "$out""#,
        r#"test -z "$(echo "$(sh -c 'kill -SEGV $$')")""#,
        "diff <(nosuch) /dev/null",
        r#"test -z "$(nosuch || true)""#,
    ] {
        let said = verify(command, "exit 0").exits(1).text();
        assert!(["not found", "crashed"].iter().any(|why| said.contains(why)), "{said}");
    }
    for command in [
        "nosuch || true; true",
        "false; test $(echo $?) = 1",
        r#"out="$(nosuch)" || out=$(echo b); test "$out" = b"#,
        r#"test -z "$(grep pink /dev/null)$(command -v nosuch)" && test "$(yes | head -1)" = y"#,
        r#"echo é > f; test "$(< f)$((1 + (2)))$(cat <<< ')')" = 'é3)' && test '$(a)' = "\$"\(a\)"#,
        "test $(wc -c <<'END'\n$(a)\nEND\n) = 5",
    ] {
        verify(command, "exit 0").exits(0);
    }
    let scenario = Scenario::red().check(r#"test -z "$(nosuchlinter)""#);
    scenario.run().exits(3).says("nosuchlinter: command not found");
    assert_eq!(scenario.turns("worker"), 0);
}
