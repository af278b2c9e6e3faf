//! Pass conditions: their wordings, and their verdicts on real commands.

use super::*;

fn expectation(command: &str, condition: &str) -> Expectation {
    parse(&format!("## Criteria\n- a. Proof: `{command}` → {condition}\n")).criteria[0].proofs[0].expect.clone()
}

#[test]
fn everyday_wordings() {
    for (meaning, wordings) in [
        (
            "exit 0",
            &["exit 0", "Exits with code 0", "exit code: 0", "passes", "all tests pass", "`exit 0`", "succeeds."][..],
        ),
        ("exit 2", &["exit 2", "exit status = 2", "should exit with `2`"]),
        ("exit not 0", &["fails", "non-zero exit code", "exits non-zero"]),
        ("empty", &["empty", "No output", "prints nothing", "output is empty", "(empty)", "no matches"]),
        ("not empty", &["non-empty", "output is not empty"]),
        ("prints 0", &["prints 0", "prints `0`", "outputs \"0\""]),
        ("prints 42", &["42", "`42`", "= 42", "exactly 42"]),
        ("contains a, b", &["contains `a, b`", "output contains “a, b”"]),
        ("exit 1, contains usage", &["exit 1 and contains `usage`", "contains \"usage\"; exits 1"]),
        ("does not contain warn", &["does not contain `warn`", "must not contain 'warn'"]),
        ("matches /^v\\d+ (a|b)$/", &["matches `^v\\d+ (a|b)$`", "/^v\\d+ (a|b)$/"]),
        ("prints a number >= 80", &[">= 80", "≥80%", "at least 80", "80 or more", "`>= 80`", "prints at least 80"]),
        ("prints a number < 2.5", &["under 2.5", "< 2.5"]),
        ("prints a number >= 1, prints a number <= 5", &["between 1 and 5"]),
        ("line count <= 3", &["at most 3 lines"]),
        ("20% lower", &["20% lower", "`20% lower`", "at least 20 % lower"]),
        (
            r"any exit code, matches /t\(s\): (\d+\.\d*) .*ok.*/, prints a number <= 10",
            &[
                r"/t\(s\): (\d+\.\d*) .*ok.*/ at most 10, any exit code",
                r"`/t\(s\): (\d+\.\d*) .*ok.*/` at most 10, any exit code",
                r"`/t\(s\): (\d+\.\d*) .*ok.*/ at most 10, any exit code`",
                r"matches `t\(s\): (\d+\.\d*) .*ok.*`, <= 10 with any exit code",
            ],
        ),
        ("exit 0, with new tests", &["with new tests", "passes, with new tests"]),
        ("exit 0, judged: passes with `--release`", &["passes with `--release`"]),
        ("exit 0", &["green (`theme.test.ts`)", "passes (42)"]),
        ("empty", &["`empty`", "`no output`"]),
        ("prints a number >= 80", &["`at least 80`"]),
        ("exit not 0", &["`fails`"]),
        ("contains ok", &["`contains \"ok\"`"]),
        ("shows ok", &["`ok`", "`\"ok\"`"]),
        ("contains empty", &["contains `empty`"]),
        ("contains **a** &amp; [b](c) d\\_e", &["contains \"**a** &amp; [b](c) d\\_e\""]),
        ("shows <body>", &["`<body>`"]),
        ("shows /api/users", &["`/api/users`"]),
        ("exit 0, judged: contains `a`, and reads well", &["contains `a`, and reads well"]),
        ("exit 0, judged: prints a summary", &["prints a summary"]),
        ("exit 0, judged: starts with `a`", &["starts with `a`"]),
        ("exit 0, judged: contains `a`, `b` or `c`", &["contains `a`, `b` or `c`"]),
        ("does not contain a, does not contain b", &["does not contain `a`, `b`"]),
        ("exit 0, judged: under 200 ms", &["under 200 ms"]),
        ("exit 0, judged: empty or only comments", &["empty or only comments"]),
    ] {
        for wording in wordings {
            assert_eq!(expectation("tool", wording).to_string(), meaning, "{wording}");
        }
    }
    assert_eq!(expectation("tool", "exit 0"), Expectation::default());
}

#[test]
fn verdicts_on_real_commands() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f"), "red\nblue\n").unwrap();
    std::fs::write(folder.path().join("g"), "red\n").unwrap();
    for (command, condition, passes) in [
        ("grep red f", "empty", false),
        ("grep pink f", "empty", true),
        ("grep pink f", "exit 0", false),
        ("grep pink f", "0 matches", true),
        ("grep pink f", "does not contain `pink`", true),
        ("grep -c pink f", "0", true),
        ("grep -c pink f", "> 0", false),
        ("grep pink f", "exit 1", true),
        ("grep -c pink f g", "prints 0", true),
        ("grep -c blue f g", "prints 0", false),
        ("grep -c pink f", "< 2", true),
        ("grep pink f | wc -l", "no matches", true),
        ("ls | xargs grep pink", "empty", true),
        ("grep pink missing", "empty", false),
        ("grep -r pink missing | wc -l", "prints 0", false),
        ("cat missing | grep pink", "empty", false),
        ("grep pink missing", "fails", false),
        ("nosuch", "empty", false),
        ("nosuch", "fails", false),
        ("nosuch | wc -l", "prints 0", false),
        ("nosuch | wc -l", "<= 3", false),
        ("nosuch | grep x", "exit 1", false),
        ("nosuch | cat", "does not contain `x`", false),
        ("./f", "empty", false),
        ("test -f missing", "no output", false),
        ("kill -9 $$", "empty", false),
        ("(echo 'ValueError: x' >&2; exit 1) | wc -l", "0", false),
        ("echo '   Compiling quick-error v1' >&2 | grep x", "empty", true),
        ("echo 3 passed; exit 1", "contains `passed`", false),
        ("echo usage >&2; exit 2", "exit 2, contains `usage`", true),
        ("echo inactive", "`active`", false),
        ("echo 10", "prints 0", false),
        ("echo 7", "0", false),
        ("wc -l f", ">= 2", true),
        ("wc -l f", "> 2", false),
        ("cat f", "<= 2", false),
        ("cat f", "matches `^blue$`", true),
    ] {
        let output = std::process::Command::new("sh").args(["-c", command]).current_dir(&folder).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let verdict =
            expectation(command, condition).judge(output.status.code().unwrap_or(137), &[vec![&stdout], vec![&stderr]]);
        assert_eq!(verdict.is_ok(), passes, "`{command}` → {condition}: {verdict:?}");
    }
}

#[test]
fn a_tab_in_coloured_output_still_separates_words() {
    let judge = |condition, stdout| expectation("tool", condition).judge(0, &[vec![stdout], vec![""]]);
    assert!(judge("at most 20", "\x1b[32m12\x1b[0m\tsrc\n").is_ok());
    assert!(judge("at least 5", "\x1b[32m1\x1b[0m\t0\n").is_err());
}

#[test]
fn a_condition_that_the_kept_ends_of_the_output_cannot_settle_fails() {
    let [start, end] = ["first\n".to_owned() + &"ok\n".repeat(9), "ok\n".repeat(9) + "last\n"];
    let ends = || vec![start.as_str(), end.as_str()];
    let judge = |condition, streams| expectation("./a.sh", condition).judge(0, &streams);
    for unsettled in ["does not contain `BAD`", "contains `BAD`", "contains `cut`", "at most 800000 lines", "/[0-9]/"] {
        let why = judge(unsettled, [ends(), vec![""]]).unwrap_err();
        assert!(why.contains("first and last 1 MB") && why.contains("grep or wc"), "{unsettled}: {why}");
    }
    assert!(judge("does not contain `BAD`", [vec![""], ends()]).unwrap_err().contains("1 MB"));
    assert!(judge("does not contain `last`", [ends(), vec![""]]).unwrap_err().contains("but it printed"));
    for settled in ["exit 0", "contains `first`", "/^last$/", "not empty", "at least 9 lines"] {
        assert_eq!(judge(settled, [ends(), vec![""]]), Ok(()), "{settled}");
    }
    assert_eq!(judge("prints 7", [vec!["7\n"], ends()]), Ok(()));
}
