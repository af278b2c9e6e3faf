//! Nothing that may be a proof, a criterion or a limit is dropped in silence, and nothing doubtful is run.

use super::*;

/// The line and the reason of each thing that was not read.
fn unread(text: &str) -> Vec<(usize, PassOverReason)> {
    parse(text).awaiting_intake().map(|text| (text.line, text.reason)).collect()
}

#[track_caller]
fn assert_unresolved(text: &str) {
    let contract = parse(text);
    assert!(contract.proofs().next().is_none(), "{text}\n{:#?}", contract.line_meanings);
    assert!(contract.awaiting_intake().any(|text| text.command.is_some()), "{text}\n{:#?}", contract.line_meanings);
}

#[test]
fn a_search_or_a_count_with_words_that_are_not_a_condition_is_unresolved() {
    for evidence in [
        "- `grep -r old lib` → hardly any",
        "- `grep -r old lib` → empty (but for the fixtures)",
        "- `grep -r old lib` → 0",
        "- `ls lib | wc -l` is what it was before",
        "- `grep port app.ini` gives a single port; no range",
        "- No old calls: `grep -r old lib`",
        "- `grep -r old lib`\n  - there should be none left",
        "- `grep -r old lib`\n- which comes back blank",
        "- `grep -r old lib`\n- `rg older`\n\nBoth come back blank.",
        "These come back blank:\n\n- `grep -r old lib`",
        "### Blank\n\n```sh\ngrep -r old lib\n```",
        "```sh\ngrep -r old lib # gone by now\n```",
        "```sh\ngrep -r old lib | wc -l\n# Expected: 0 (all gone)\n```",
        "```sh\ngrep -r old lib\ngrep -r older lib\n```\n\nExpected: empty",
        "```sh\ngrep -c old lib/a\n```\n\nIt prints:\n\n```\n0\n```",
        "```console\n$ grep -c old lib/a\n0\n```",
        "Proof:\n\n```sh\ngrep -r old lib # gone by now\n```",
        "- Proof: `grep -q old lib/a`\n  - It should not be found",
        "| Criterion | Command | Remark |\n|-|-|-|\n| a | `grep -r old lib` | comes back blank |",
        "| Criterion | Command | Result |\n|-|-|-|\n| a | `grep -r old lib` | empty |",
        "- `./app --bad` → exits 2 with a helpful message",
    ] {
        assert_unresolved(&format!("## Verification\n\n{evidence}\n"));
    }
    assert_unresolved("## Done when\n- `grep -r old lib` finds only the shim\n");
}

#[test]
fn words_that_frame_a_command_are_not_dropped() {
    for text in [
        "## Done when\n- Gone\n  Must print nothing:\n  ```sh\n  rg old\n  ```",
        "## Done when\n- This must print nothing:\n  ```sh\n  git status --short\n  ```",
        "## Done when\n| Criterion | Command (must print nothing) |\n|-|-|\n| a | `rg old` |",
        "## Done when\n| Criterion | Dir | Command |\n|-|-|-|\n| a | `api/` | `make test` |",
        "## Done when\n| Criterion | Command | Threshold |\n|-|-|-|\n| a | `./score` | 80 |",
        "## Done when\n- a\n  - Proof: `rg old`\n    ```\n    (no output)\n    ```",
        "## Done when\n- a\n  - Proof: `find . -name '*.orig'` comes back blank",
        "## Done when\n- a\n  - Proof: `./bad` must not succeed",
        "## Verification (each is empty)\n```sh\nrg old\n```",
        "## Verification\nFrom the api folder:\n```sh\nmake test\n```",
    ] {
        assert_unresolved(&format!("{text}\n"));
    }
    for text in [
        "- a. Expected: no output. Proof: `rg old`",
        "| Criterion | Command |\n|-|-|\n| a. | `rg old` | empty |",
        "### C1: a.\n```sh\nrg old\n```\n#### Expected\nNo output.",
    ] {
        assert_eq!(read(&format!("## Done when\n{text}\n")), ["C1 a. [rg old => empty]"], "{text}");
    }
    for block in ["# All must print nothing\nrg a\nrg b", "rg b\nrg a\n# no results expected"] {
        let contract = parse(&format!("## Verification\n```sh\n{block}\n```\n"));
        assert_eq!(contract.awaiting_intake().filter_map(|text| text.command.as_deref()).collect::<Vec<_>>(), ["rg b"]);
    }
    assert!(parse("## Done when\n- a\n  - Proof: `cat f`\n    ```\n    new\n    ```\n").criteria[0].is_judged());
}

#[test]
fn a_search_that_says_what_it_means_needs_no_words() {
    for command in ["! grep -r old lib", "grep -q new lib/a", "test -z \"$(grep -r old lib)\""] {
        let text = format!("## Verification\n\n- `{command}`\n\nThat covers the library.\n");
        assert_eq!(read(&text), [format!("loose [{command} => exit 0]")]);
    }
}

#[test]
fn an_unlabelled_block_runs_only_if_each_line_is_a_known_check() {
    let block = |lead: &str, lines: &str| format!("## Verification\n\n{lead}\n\n```bash\n{lines}\n```\n");
    for lines in [
        "cargo test --workspace\ncargo clippy -- -D warnings",
        "cd web && npm run test:unit",
        "CI=1 uv run python -m pytest -q 2>&1 | tail -3",
        "make lint test",
        "git status --short",
        "./scripts/run-tests.sh >/dev/null",
        "test -s out.txt \\\n  && git diff --exit-code",
        "for f in a b; do\n  test -f $f\ndone",
    ] {
        assert_eq!((parse(&block("", lines)).loose_proofs.len(), unread(&block("", lines))), (1, vec![]), "{lines}");
    }
    for lines in [
        "pulumi up --yes",
        "pytest\nkubectl delete namespace staging",
        "npm start",
        "make test deploy",
        "./scripts/reset-test-db.sh",
        "rm -rf build",
        "git push",
        "echo 1 > marker",
        "sed -i s/a/b/ f",
        "find . -name '*.tmp' -delete",
        "ls | xargs rm",
        "test -n \"$(curl example.invalid)\"",
        "sh -c 'dropdb app'",
        "ruff check --fix",
        "pytest &",
        "sort -o a b",
        "cargo fmt",
        "black .",
        "npx jest -u",
    ] {
        assert_unresolved(&block("", lines));
        assert_unresolved(&block("Verification:", lines));
        assert_eq!(parse(&block("Proof:", lines)).loose_proofs.len(), 1, "{lines}");
    }
    assert_unresolved(&block("", "# in api/\npytest"));
    assert_unresolved("## Verification\n- `pulumi up --yes`\n");
    assert_unresolved("## Verification\n- Run `npm run dev` and look at the page\n");
    assert_unresolved("## Verification\nOnly if it went wrong:\n- `./reset.sh`\n");
    assert_unresolved("## Verification\n- `make migrate`\n");
    assert_unresolved("## Verification\n| Step | Command |\n|-|-|\n| Reset | `docker compose down -v` |\n");
    assert_eq!(read("## Verification\n- `cargo fmt --check`\n"), ["loose [cargo fmt --check => exit 0]"]);
}

#[test]
fn a_label_counts_wherever_it_stands() {
    assert_eq!(
        read("## Wishes\n- It is quick. Verify: `./time.sh` → < 3\n"),
        ["C1 It is quick. [./time.sh => prints a number < 3]"]
    );
    assert_eq!(read("## Constraints\n- No new crate\n  - Proof: `./deps.sh`\n"), ["loose [./deps.sh => exit 0]"]);
    assert_eq!(read("Some words.\n\nProof:\n\n`./all.sh`\n"), ["loose [./all.sh => exit 0]"]);
    let foreign = "## Abnahme\n- [ ] Umlaute gehen\n- [ ] Leere Suche geht\n  - Proof: `make pruefen`\n";
    assert_eq!(read(foreign), ["C1 Leere Suche geht [make pruefen => exit 0]"]);
    assert_eq!(unread(foreign), [(2, PassOverReason::StrayCheckbox)]);
    for text in ["## Non-goals\nProof: `./a.sh`\n", "## Done\n> Proof: `./a.sh`\n", "## Setup\nCommand: `./a.sh`\n"] {
        assert_eq!((read(text), unread(text)), (vec![], vec![(2, PassOverReason::LabelWithoutCommand)]));
    }
    assert_eq!(read("## Plan\n- [ ] mine\n- [ ] Verify: `rm x` <!-- planner -->\n"), [""; 0]);
}

#[test]
fn a_criterion_may_be_only_a_command_and_a_condition() {
    let text = "## Done when\n- `cargo test` passes\n- `./app -x` exits 2 (it takes a while)\n- `rg old` returns nothing\n- `tox`
- `notes.txt` is empty\n- `GET /health` prints \"ok\"\n- `./app` prints a table\n- The suite (`pytest -q`) is green\n";
    let judged: Vec<bool> = parse(text).criteria.iter().map(Criterion::is_judged).collect();
    assert_eq!(judged, [false, false, false, false, true, true, true, true]);
    assert_eq!(
        unread(text),
        [(3, PassOverReason::Remark), (8, PassOverReason::UnmarkedCode), (9, PassOverReason::UnmarkedCode)]
    );
}

#[test]
fn whatever_may_matter_is_listed_with_its_line() {
    let criteria = "## Done when\n- C1: It works\n";
    for (more, line, reason) in [
        ("- All times are in UTC", 3, PassOverReason::Prose),
        ("## Before merging\n```sh\nmake ci\n```", 4, PassOverReason::UnmarkedBlock),
        ("## Scoring\n```\n./score.sh\n```", 4, PassOverReason::UnmarkedBlock),
        ("## Notes\n- `lib/old.rs` goes away", 4, PassOverReason::UnmarkedCode),
        ("## Comment tester\nLancer : `./essai.sh`", 4, PassOverReason::UnmarkedCode),
        ("## Gate\nKeep `cargo clippy` quiet.", 4, PassOverReason::UnmarkedCode),
        ("## Gate\n| Step | How |\n|-|-|\n| lint | `./l.sh` |", 6, PassOverReason::UnmarkedCode),
        ("  - Proof: run the suite", 3, PassOverReason::LabelWithoutCommand),
        ("## Story\n**Acceptance Scenarios**:\n- Given a, then b", 5, PassOverReason::Prose),
        ("## Open questions\n- [ ] Which port?", 4, PassOverReason::StrayCheckbox),
        ("## Plan\n- [ ] a\n- [ ]b", 5, PassOverReason::StrayCheckbox),
        ("## Verification\n- [ ] Try it on a phone", 4, PassOverReason::Prose),
        ("## When to stop\n- After 2 hours", 4, PassOverReason::Limit),
        ("## Rules\nGive it 7 iterations.", 4, PassOverReason::Limit),
        ("## Budget\n- Stop when it gets dear", 4, PassOverReason::Limit),
        ("## Rules\nStop after ten iterations.", 4, PassOverReason::Limit),
        ("## Budget\n- Iterations without progress: 3", 4, PassOverReason::Limit),
        ("\n<gate>\n- `make ci`\n</gate>", 4, PassOverReason::UnmarkedBlock),
    ] {
        let text = format!("{criteria}{more}\n");
        assert_eq!((read(&text), unread(&text)), (vec!["C1 It works".to_owned()], vec![(line, reason)]), "{more}");
        assert_eq!(parse(&text).budget, Budget::default());
    }
    assert_eq!(unread("---\nverify: make ci\n---\n"), [(2, PassOverReason::LabelWithoutCommand)]);
}

#[test]
fn an_ordinary_contract_leaves_nothing_for_intake() {
    let text = "---\nowner: ops\nmax_hours: 2\n---\n# GOAL: Speed\n## Objective\nMake `cargo test` take 5 minutes.\n## Background
- It is slow\n- See `src/lib.rs`\n\n```rust\nfn main() {}\n```\n## Done when\nAll of these hold.\n- [ ] It answers in at most 2 minutes
  - Proof: `./t.sh`\n- [ ] **IPv6** works\n- It is documented. Evidence: `docs/speed.md`\n## Constraints\n- No new crate\n## Budget Limits\n- Max iterations: 4\n";
    assert_eq!((parse(text).criteria.len(), unread(text)), (3, vec![]));
}

#[test]
fn a_work_list_is_one_criterion_and_its_prose_is_for_the_worker() {
    let text = "## For each\n\nPort it, and keep `cargo test` green.\n\n- Items: `ls src`\n- Proof: `grep old \"$ITEM\"` → empty\n- Keep the comments\n";
    assert_eq!(read(text), ["C1 Each item of `ls src` passes its proof [grep old \"$ITEM\" => empty]"]);
    assert_eq!((parse(text).criteria[0].proofs[0].items.as_deref(), unread(text)), (Some("ls src"), vec![]));
    assert_eq!(read("## Done when\n### For each service\n- It starts\n"), ["C1 It starts"]);
}

const COMMANDS: [&str; 5] = ["grep -rn old src", "ls src | wc -l", "cargo test", "./tools/audit.sh", "rg -c old"];

/// `{c}` is the command, and `{w}` the words beside it.
const LAYOUTS: [&str; 16] = [
    "## Done when\n- a\n  - Proof: `{c} # {w}`",
    "## Done when\n- a\n  - Proof: `{c}` → {w}",
    "## Done when\n- a. Verify: `{c}` {w}",
    "## Done when\n- a\n  - Proof: `{c}` ({w})",
    "## Done when\n- a\n  - Proof: `{c}` — {w}, then `make test`",
    "## Done when\n- a\n  - Proof: `{c}`\n  - Expected: {w}",
    "## Done when\n- a\n  - Expected: {w}\n  - Command: `{c}`",
    "## Done when\n- a\n  - Proof: `{c}`\n  - {w}",
    "## Done when\n- `{c}` {w}",
    "## Done when\n| Criterion | Command | Expected |\n|-|-|-|\n| a | `{c}` | {w} |",
    "## Done when\n| Criterion | Command | Remark |\n|-|-|-|\n| a | `{c}` | {w} |",
    "## Verification\n- `{c}`: {w}",
    "## Verification\n```sh\n{c} # {w}\n```",
    "## Verification\n```sh\n# {w}\n{c}\n```",
    "## Verification\nProof:\n```sh\n{c}\n# Expected: {w}\n```",
    "## Verification\n```sh\n{c}\n```\n{w}",
];

proptest! {
    #![proptest_config(seeded(1500))]

    /// One word that no grammar knows, among any that it does, must come out again: for a verifier or for intake.
    #[test]
    fn no_words_beside_a_command_are_dropped(
        command in prop::sample::select(&COMMANDS[..]),
        layout in prop::sample::select(&LAYOUTS[..]),
        known in prop::collection::vec(
            prop::sample::select(&[
                "empty", "no output", "exit 0", "passes", "prints 0", "0", "contains \"a\"", "at most 3", "lines", "must",
                "no", "not", "and", "with", "or", ",", ";", "(", ")", "—", "→", "then", "the", "/a/", "20% lower",
            ][..]),
            0..5,
        ),
        position in 0..5usize,
    ) {
        let mut words = known;
        words.insert(position.min(words.len()), "zebra");
        let written = if layout.contains('|') { command.replace('|', "\\|") } else { command.to_owned() };
        let text = layout.replace("{c}", &written).replace("{w}", &words.join(" ")) + "\n";
        let contract = parse(&text);
        let is_judged = |criterion: &Criterion| criterion.is_judged() && criterion.text.contains("zebra");
        let is_left_to_verifier = contract.proofs().any(|proof| proof.expect.free_words().is_some_and(|words| words.contains("zebra")));
        let is_left_to_intake = contract.awaiting_intake().any(|text| text.text.contains("zebra"));
        prop_assert!(is_left_to_verifier || is_left_to_intake || contract.criteria.iter().any(is_judged), "{text}{:#?}", contract.line_meanings);
        if !["cargo test", "./tools/audit.sh"].contains(&command) {
            prop_assert!(contract.proofs().all(|proof| proof.source.to_string() != command), "{text}{:#?}", contract.line_meanings);
        }
    }
}
