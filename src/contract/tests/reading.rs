//! Each form of criteria and commands, and the messages for what cannot be read.

use super::*;
use crate::error::Explanation;

#[test]
fn the_standard_form() {
    let text = "# GOAL: Parse\n## Objective\nAccept `\"\"`.\n## Completion Criteria (all)\n- [x] C1: Tests pass\n- [ ] C2: Old API gone
- [ ] C3: Docs\n## Evidence Required\n| Criterion | Verification command | Expected |\n|-|-|-|\n| C1 | `verify.test` | |
| C2 | `grep -rn old src` | empty |\n| C3 | read it, mind `rm x` | |\n";
    assert_eq!(
        read(text),
        ["C1 Tests pass [verify.test => exit 0]", "C2 Old API gone [grep -rn old src => empty]", "C3 Docs"]
    );
    let contract = parse(text);
    assert_eq!((&*contract.title, &*contract.objective), ("Parse", "Accept `\"\"`."));
    assert_eq!(
        contract.criteria.iter().map(|c| (c.line, c.is_judged())).collect::<Vec<_>>(),
        [(5, false), (6, false), (7, true)]
    );
    assert!(contract.line_meanings.iter().any(|reading| reading.line == 13 && reading.meaning.contains("passed over")));
}

#[test]
fn the_usual_headings_and_lead_ins() {
    for heading in [
        "## ACCEPTANCE CRITERIA",
        "## 3. Success criteria",
        "### ✅ Definition of Done",
        "## Done when…",
        "# Required outcomes",
        "## Critères d’acceptation",
        "## II. Critères de réussite",
        "Done criteria\n---",
        "**Acceptance criteria:**\n",
        "Some prose. The goal is complete when:\n",
        "## Définition de terminé",
    ] {
        assert_eq!(
            read(&format!("# Goal: x\n\n{heading}\n1. 速い\n2. Быстро\n")),
            ["C1 速い", "C2 Быстро"],
            "{heading}"
        );
    }
}

#[test]
fn ids_in_any_form_or_none() {
    let text = "## Criteria\n- **AC-1**: a\n- [R2] b\n- **K3 Ordner**: c\n- `D4` d\n- [ ] S3 uploads work\n- C6 — f\n- ~~C7: g~~\n\nC8: h\nC9: i\n\n• j\n";
    assert_eq!(
        read(text),
        ["AC-1 a", "R2 b", "K3 Ordner: c", "D4 d", "C5 S3 uploads work", "C6 f", "C8 h", "C9 i", "C10 j"]
    );
}

#[test]
fn asides_examples_and_comments_are_not_criteria() {
    let text = "# Goal: the acceptance criteria parser\n- a\n## Acceptance criteria\n- real\n<!-- - hidden -->\n\n```md\n- [ ] C9: fenced\n```
> - quoted\n\nNon-goals:\n- b\n### Out of scope\n- c\n  - Proof: `rm x`\n## Examples\n### Done when\n- d\n## Progress Log\n### Verification\n- `rm y`\n";
    assert_eq!(read(text), ["C1 real"]);
}

#[test]
fn code_in_prose_is_never_a_command() {
    let text = "## Done when\n- `rm a` is refused\n- Tests pass (`rm b`)\n- Nobody types the command: `rm c`\n- `--help` prints `usage`
- Docs. Evidence: the guide drops `rm e`\n- Docs. Evidence: `docs/guide.md`\n- The guide shows, for example:\n  ```sh\n  rm f\n  ```
- Output\n  ```\n  rm g\n  ```\n## Verification\nNever run `rm h`.\n- Do not run: `rm i`\n- We used to call `rm j` here\n## Commands\n- `rm k`\n";
    let contract = parse(text);
    assert_eq!(contract.criteria.len(), 8);
    assert!(
        contract.criteria.iter().all(|c| c.proofs.is_empty()) && contract.loose_proofs.is_empty(),
        "{:?}",
        read(text)
    );
}

#[test]
fn labels_and_blocks_mark_commands() {
    let text =
        "## Definition of done\n- A1: a (verify: `one`)\n- A2: b\n  - **Proof:** `two`, then `three` → prints `3`
- A3: c\n  Command: `grep x y`\n  Expected: no output\n- A4: d\n  - Verify:\n    - `four`\n    - `five` -> exit 2
- A5: e\n  - Check : `grep six y`\n  - Expected output: empty\n\n### A6: f\n\n```console\n$ make test\n```\n";
    let expected = [
        "A1 a [one => exit 0]",
        "A2 b [two => exit 0] [three => prints 3]",
        "A3 c [grep x y => empty]",
        "A4 d [four => exit 0] [five => exit 2]",
        "A5 e [grep six y => empty]",
        "A6 f [make test => exit 0]",
    ];
    assert_eq!(read(text), expected);
    assert_eq!(
        read("## Done when\n1. a\n\n```sh\ntox\n```\n\n2. b\n\nProof: `two`\n"),
        ["C1 a [tox => exit 0]", "C2 b [two => exit 0]"]
    );
}

#[test]
fn lines_between_criteria_hide_none_of_them() {
    let text = "##\u{a0}Done when\nNote: all must hold.\n-\u{a0}[ ]\u{a0}a\n\nProof: `grep a f` and `grep b f` → empty\n\n- b. Verified by `two`\n- c\n  - **Proof** — `three`\n";
    assert_eq!(
        read(text),
        ["C1 a [grep a f => empty] [grep b f => empty]", "C2 b. [two => exit 0]", "C3 c [three => exit 0]"]
    );
}

#[test]
fn table_rows_are_criteria_or_serve_them() {
    let own = "## Success criteria\n| # | Requirement | Proof | Expected | Result |\n|-|-|-|-|-|\n| 1 | a | `ls \\| wc -l` | ≥ 2 | `OK` |
| 2 | b | `grep 'x\\|y' f` + `grep -E 'x\\|y' f` | no matches | |\n| 3 | c | `make`, then `./app` | contains `a` and `b` | |\n";
    let expected = [
        "C1 a [ls | wc -l => prints a number >= 2]",
        "C2 b [grep 'x\\|y' f => empty] [grep -E 'x|y' f => empty]",
        "C3 c [make => exit 0] [./app => contains a, contains b]",
    ];
    assert_eq!(read(own), expected);
    assert_eq!(read("## Done when\n| Criterion | Target |\n|-|-|\n| Latency | 20 ms |\n"), ["C1 Latency: 20 ms"]);
    let shared = "## Criteria\n- a\n- b\n- c\n## Evidence\n| Criterion | Command |\n|-|-|\n| C1–C2 | `one` |\n| c1, C3 | `two` |\n| b | `three` |\n| Lint | `four` |\n";
    let expected = [
        "C1 a [one => exit 0] [two => exit 0]",
        "C2 b [one => exit 0] [three => exit 0]",
        "C3 c [two => exit 0]",
        "loose [four => exit 0]",
    ];
    assert_eq!(read(shared), expected);
}

#[test]
fn evidence_lists_give_checks_or_serve_criteria() {
    let text = "## Criteria\n- a\n## Verification\n- C1: `one`\n- Lint: `ruff check`\n- `grep x y` returns nothing\n- `cat z` → reads well
\n```bash\ncd sub\ngrep a b # → empty\n```\n";
    let expected = [
        "C1 a [one => exit 0]",
        "C2 `cat z`: reads well [cat z => exit 0, judged: reads well]",
        "loose [ruff check => exit 0] [grep x y => empty] [set -e\ncd sub\ngrep a b => empty]",
    ];
    assert_eq!(read(text), expected);
}

#[test]
fn budgets_come_from_the_front_matter_and_then_the_section() {
    let text =
        "---\nMax_Iterations: 5\nmax_hours: null\nblocker: needs: a key\nmay_edit:\n  - tests/**\n---\n## Budget Limits
- Max iterations: 9\n- **Max hours**: 90 minutes\n- Max tokens: 2,000,000\n- Max cost: _from the config_\n";
    let contract = parse(text);
    let budget =
        Budget { max_iterations: Some(5), max_hours: Some(1.5), max_tokens: Some(2_000_000), max_cost_usd: None };
    assert_eq!((contract.budget, contract.may_edit), (budget, vec!["tests/**".to_owned()]));
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    let table = "## Criteria\n- C1: a\n## Evidence\n| Criterion | Command | Expected |\n|-|-|-|\n";
    for (text, line, says) in [
        (format!("{table}| C2 | `x` | |\n"), 6, "no criterion C2"),
        (format!("{table}| C2: b | `x` | |\n"), 6, "no criterion C2"),
        (format!("{table}| C1 | `ls | wc -l` | 0 |\n"), 6, "write a pipe as"),
        (format!("{table}| C1 | `x` | matches `(` |\n"), 6, "not a valid pattern"),
        ("---\na: 1\nbudget: { max_iterations: 3 }\n---\n".into(), 3, "`budget` has no effect"),
        ("---\nrun:\n  maxTurns: 3\n---\n".into(), 2, "`run` has no effect"),
        ("---\nstop_after: 3\n---\n".into(), 2, "has no effect"),
        ("---\ntime_limit: 2h\n---\n".into(), 2, "has no effect"),
        ("\n[{\"id\": 1}]\n".into(), 1, "this is JSON"),
        ("## For each\n- Proof: `./one.sh`\n".into(), 1, "one `Items:` command"),
        ("## For each\n- Items: `ls`\n- Items: `ls a`\n- Proof: `./one.sh`\n".into(), 1, "one `Items:` command"),
        ("## For each\n- Items: `ls` but not the tests\n- Proof: `./one.sh`\n".into(), 2, "no other words"),
        ("## For each\n- Items: `ls`\n- Proof: `grep x $ITEM` → few\n".into(), 3, "not a known condition"),
        (format!("{table}| C1 | `grep -rq x y` | empty |\n"), 6, "never prints"),
        (format!("{table}| C1 | `make\u{a0}test` | |\n"), 6, "no-break space"),
        (format!("{table}{}", "| C1 | `x` | |\n".repeat(1001)), 1006, "more than 1000"),
        (format!("## Proof\n```sh\n{}```\n", "x\n".repeat(201)), 2, "more than 200 lines"),
        ("## Criteria\n| a | b |\n|-|\n| c | d |\n".into(), 2, "as a table"),
        ("## Criteria\n- C1: a\n- c1: b\n".into(), 3, "already the id on line 2"),
        ("---\na: 1\nmay_edit: [x\nb: 2\n---\n".into(), 4, "not valid YAML"),
        ("---\na: 1\nmax_iteration: 3\n---\n".into(), 3, "Did you mean `max_iterations`?"),
        ("---\nmax_hours: -1\n---\n".into(), 2, "0 or more"),
        ("---\nstatus: DRAFT\n# Goal\n".into(), 1, "never closed"),
        ("# Goal\n```sh\nx\n## Criteria\n- a\n".into(), 2, "never closed"),
        ("## Budget\n- Max iterations: a few\n".into(), 2, "a few"),
        (format!("## Criteria\n{}", "- a\n".repeat(201)), 202, "more than 200"),
        (format!("## Plan\n{}", "- [ ] a\n".repeat(201)), 202, "at most 200"),
        (">".repeat(100_000), 1, "too deeply"),
    ] {
        let message = refusal(&text);
        assert!(message.starts_with(&format!("GOAL.md:{line}: ")) && message.contains(says), "{message}");
    }
    assert!(refusal(&"word\n".repeat(250_000)).contains("larger than 1 MB"));
    assert!(
        Contract::parse(b"a\ncaf\xe9", Path::new("GOAL.md")).unwrap_err().to_string().contains(":2: this is not UTF-8")
    );
}

#[test]
fn validation_needs_something_to_run() {
    let config = Config::parse(b"verify: {test: x}", Path::new("goal.config.yml")).unwrap();
    let judged = parse("## Criteria\n- a\n");
    assert!(judged.validate(&config).is_ok());
    assert!(Explanation::of(&judged.validate(&Config::default()).unwrap_err()).to_string().contains("- Proof: `"));
    let message = parse("## Criteria\n- a\n  - Proof: `verify.tests`\n").validate(&config).unwrap_err().to_string();
    assert!(message.starts_with("GOAL.md:3: ") && message.contains("Did you mean `verify.test`?"), "{message}");
}

#[test]
fn the_fingerprint_follows_only_what_bears_on_the_verdict() {
    let text = "---\nstatus: DRAFT\nmax_hours: 1\nmay_edit: []\n---\n# Goal: x\n\nStatus: open\n\n## Criteria\n- [ ] a. Proof: `one`\n";
    let same = |from, to| parse(&text.replace(from, to)).fingerprint() == parse(text).fingerprint();
    assert!(
        same("DRAFT", "COMPLETE")
            && same("[ ]", "[X]")
            && same(": 1", ": 2")
            && same("\n", "\r\n")
            && same("open", "done")
    );
    assert!(!same("one", "two") && !same("[]", "[tests]") && !same("] a.", "] b."));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn no_text_makes_the_reader_panic(parts in prop::collection::vec(markup(true), 4)) {
        let [a, b, c, d] = &parts[..] else { unreachable!() };
        let text = format!("## Criteria\n- {a}\n  - Proof: `x` {b}\n## Evidence\n- {c}\n\n| Criterion | Command |\n|-|-|\n| {d} | `x` {a} |\n## Plan\n- [ ] {b}");
        if let Ok(contract) = Contract::parse(text.as_bytes(), Path::new("GOAL.md")) {
            prop_assert!(contract.user_text().starts_with("## Criteria"));
        }
    }

    #[test]
    fn a_models_criteria_never_become_commands(
        chosen in prop::collection::vec((markup(true), prop::option::of(Just("test".to_owned()))), 1..4),
        start in prop::sample::select(vec![draft(&"g".into(), "x"), "Just prose".to_owned(), "## Criteria\n## Evidence\nText.\n## Progress Log".to_owned()]),
    ) {
        let contract = Contract::parse(&parse(&start).with_intake(&super::chosen(&chosen), Budget::default()).unwrap(), Path::new("GOAL.md")).unwrap();
        prop_assert!(contract.criteria.len() == chosen.len() && contract.loose_proofs.is_empty());
        for (index, (criterion, (text, check))) in contract.criteria.iter().zip(&chosen).enumerate() {
            prop_assert_eq!((criterion.id.to_string(), &criterion.text), (format!("C{}", index + 1), &crate::text::one_line(text, 999)));
            let sources: Vec<ProofSource> = criterion.proofs.iter().map(|proof| proof.source.clone()).collect();
            prop_assert_eq!(sources, Vec::from_iter(check.clone().map(ProofSource::Check)));
        }
    }
}

#[test]
fn a_condition_counts_wherever_it_stands_by_its_command() {
    for criteria in [
        "| Criterion | Command | Required result |\n|-|-|-|\n| a | `grep x y` | empty |",
        "| Criterion | Command | Result | Output |\n|-|-|-|-|\n| a | `grep x y` | prints 2 | no matches |",
        "- a\n  - Proof: `grep x y`\n  - Must print nothing\n  - Must not slow the build",
        "- a\n  - Proof: `grep x y`\n  - Should return no matches",
        "- a\n  - Expected: empty\n  - Command: `grep x y`",
        "- a\n  ```sh\n  # expect: no output\n  grep x y\n  ```",
        "- a\n  ```sh\n  grep x y\n  # → empty\n  ```",
        "- a\n  ```sh\n  grep x y\n  ```\n  must print nothing.",
    ] {
        assert_eq!(read(&format!("## Done when\n\n{criteria}\n")), ["C1 a [grep x y => empty]"], "{criteria}");
    }
    let pairs =
        "## Done when\n- a\n  - Expected: empty\n  - Command: `b c`\n  - Expected: exit 2\n  - Command: `d e`\n";
    assert_eq!(read(pairs), ["C1 a [b c => empty] [d e => exit 2]"]);
    let columns =
        "## Done when\n| Criterion | Test command | Lint command | Fix command |\n|-|-|-|-|\n| a | `b` | `c` | `d` |\n";
    assert_eq!(read(columns), ["C1 a [b => exit 0] [c => exit 0]"]);
}

#[test]
fn words_about_the_product_or_its_history_are_no_condition() {
    for words in ["Result: exit 1", "Returns `null`", "Output: `dist/app.js`", "Must exit 2 on bad input"] {
        assert_eq!(read(&format!("## Done when\n- a\n  - Proof: `make`\n  - {words}\n")), ["C1 a [make => exit 0]"]);
    }
    let table = "## Done when\n| Criterion | Command | Failure condition | Cleanup command |\n|-|-|-|-|\n| a | `make` | exit 1 | `rm b` |\n";
    assert_eq!(read(table), ["C1 a [make => exit 0]"]);
}

#[test]
fn what_is_struck_out_or_forbidden_is_not_run() {
    let text = "## Done when\n- a\n  - Proof: ~~`rm a`~~ `make`\n  - ~~Proof: `rm b`~~\n## Verification\n- `rm d` must never be run here\n";
    assert_eq!(read(text), ["C1 a [make => exit 0]"]);
}

#[test]
fn budgets_in_a_sentence_count_and_a_doubtful_box_is_refused() {
    let budget =
        parse("## Budget Limits\n- Stop after 3 iterations with no progress\n- Max 5 iterations\n- Stop after 90 minutes or $2.50.\n- At most 1 hour per phase\n- Tests take 5 minutes\n").budget;
    assert_eq!((budget.max_iterations, budget.max_hours, budget.max_cost_usd), (Some(5), Some(1.5), Some(2.5)));
    assert!(refusal("## Plan\n- [x] a\n- [~] b\n").starts_with("GOAL.md:3: is this step done?"));
}
