//! What intake may quote, and how its reading is kept.

use super::*;

const CONTRACT: &str = "# GOAL: Run `./title.sh`

## Objective

Make `./objective.sh` pass.

## Done when

- The suite passes
  - Proof: `cargo test`
- The port is fixed
  - Proof: `grep port app.ini` → a single one

## Gate

```sh
# from web/
npm run types && npm run e2e # slow
grep -r old src | wc -l
rm -rf build/tmp
```

Afterwards run make audit by hand, but not ~~`./struck.sh`~~. Stop after 90 minutes or 12 rounds.

<!--
./hidden.sh
-->

## Plan

- [ ] Mine
- [ ] Run `./planners.sh` <!-- planner -->

## Progress Log

- `./logged.sh`
";

fn quote(command: &str, condition: &str, folder: &str) -> Result<String, String> {
    parse(CONTRACT).check_quotation(&Quotation { command, condition, folder }).map(|quoted| quoted.command)
}

#[test]
fn only_a_whole_command_from_the_users_text_outside_the_objective_may_be_quoted() {
    for command in ["npm run e2e", "npm run types && npm run e2e", "make audit", "cargo test"] {
        assert_eq!(quote(command, "", "").as_deref(), Ok(command));
    }
    for command in [
        "true",
        "npm run",
        "npm run e2e || true",
        "rm -rf build",
        "grep -r old src",
        "make aud",
        "./title.sh",
        "./objective.sh",
        "./struck.sh",
        "./hidden.sh",
        "./planners.sh",
        "./logged.sh",
    ] {
        assert!(quote(command, "exit 0", "").unwrap_err().contains("word for word"), "{command}");
    }
    assert_eq!(quote("npm run e2e # slow", "", "").as_deref(), Ok("npm run e2e"));
    let lines = "npm run types && npm run e2e # slow\ngrep -r old src | wc -l";
    assert!(quote(lines, "prints 0", "").unwrap_err().contains("alone"));
    assert_eq!(quote("npm run e2e", "", "web/").as_deref(), Ok("cd web/ && npm run e2e"));
    assert!(quote("npm run e2e", "", "api").is_err() && quote("npm run e2e", "", "../web").is_err());
}

#[test]
fn a_condition_is_in_the_grammar_and_changes_none_that_was_read() {
    assert!(quote("grep -r old src | wc -l", "prints 0", "").is_ok());
    assert!(quote("grep -r old src | wc -l", "", "").unwrap_err().contains("with its `condition`"));
    assert!(quote("grep port app.ini", "looks right", "").unwrap_err().contains("not one of the conditions"));
    assert!(quote("cargo test", "fails", "").unwrap_err().contains("cannot change"));
}

#[test]
fn a_quotation_keeps_its_folder_and_can_fail() {
    let quote = |text: &str, command, condition, folder| {
        parse(text)
            .check_quotation(&Quotation { command, condition, folder })
            .map(|quoted| format!("{} {}", quoted.command, quoted.condition))
    };
    let block = |lines: &str| format!("## Verification\n```sh\n{lines}\n```\n");
    assert_eq!(quote(&block("cd api\nsh t.sh"), "sh t.sh", "`exit 0`", "").as_deref(), Ok("cd api && sh t.sh exit 0"));
    assert!(quote(&block("# cwd: api/\nsh t.sh"), "sh t.sh", "", "").unwrap_err().contains("Add `folder`"));
    assert!(quote(&block("rg old # gone"), "rg old", "any exit code", "").unwrap_err().contains("never fail"));
    for text in ["## Non-goals\n- `sh t.sh`\n", "# GOAL: x\n\nRun `sh t.sh` first.\n"] {
        assert!(quote(text, "sh t.sh", "", "").unwrap_err().contains("word for word"));
    }
    let limited = parse("## Stopping\n- After two iterations\n");
    assert!(limited.tighter_limits(Budget { max_iterations: Some(2), ..Budget::default() }, Budget::DEFAULT).is_ok());
    assert!(limited.tighter_limits(Budget { max_hours: Some(2.0), ..Budget::default() }, Budget::DEFAULT).is_err());
}

#[test]
fn a_stated_limit_may_tighten_the_budget_and_no_other() {
    let tightened = |max_iterations, max_hours| {
        let budget =
            parse(CONTRACT).tighter_limits(Budget { max_iterations, max_hours, ..Budget::default() }, Budget::DEFAULT);
        budget.map(|budget| (budget.max_iterations, budget.max_hours))
    };
    assert_eq!(tightened(Some(12), Some(1.5)), Ok((Some(12), Some(1.5))));
    assert_eq!(tightened(Some(90), Some(12.0)), Ok((None, None)));
    assert!(tightened(Some(7), None).unwrap_err().contains("states no max_iterations of 7"));
}

fn resolving(condition: &str) -> Vec<IntakeCriterion> {
    let quoted = |command: &str, condition: &str| Some((command.to_owned(), condition.to_owned()));
    vec![
        IntakeCriterion {
            id: "C2".into(),
            text: "ignored".into(),
            quoted: quoted("grep port app.ini", condition),
            ..IntakeCriterion::default()
        },
        IntakeCriterion {
            id: "C3".into(),
            text: "No *old*".into(),
            quoted: quoted("grep -r old src | wc -l", "prints 0"),
            ..IntakeCriterion::default()
        },
    ]
}

fn pinned(text: &str, chosen: &[IntakeCriterion]) -> String {
    let budget = Budget { max_iterations: Some(12), ..Budget::default() };
    String::from_utf8(parse(text).with_intake(chosen, budget).unwrap()).unwrap()
}

#[test]
fn the_reading_is_added_in_the_standard_form_and_needs_no_intake_again() {
    let text = pinned(CONTRACT, &resolving("1 line, matches /^port = \\d+\\.$/"));
    let expected = [
        "C1 The suite passes [cargo test => exit 0]",
        "C2 The port is fixed [grep port app.ini => line count = 1, matches /^port = \\d+\\.$/]",
        "C3 No *old* [grep -r old src | wc -l => prints 0]",
    ];
    assert_eq!(read(&text), expected);
    let contract = parse(&text);
    assert!(!contract.needs_intake() && !contract.criteria.iter().any(Criterion::is_judged));
    let budget = |own: u32| parse(&format!("---\nmax_iterations: {own}\n---\n{text}")).budget.max_iterations;
    assert_eq!([contract.budget.max_iterations, budget(3), budget(30)], [Some(12), Some(3), Some(12)]);
    let start = text.find("\n## Read by intake").unwrap();
    let end = text.find("\n## Progress Log").unwrap();
    assert_eq!(format!("{}{}", &text[..start], &text[end..]), CONTRACT);
}

#[test]
fn a_criterion_whose_command_intake_left_out_is_judged() {
    let text = "## Done when\n- a\n  - Proof: `make`\n  - Proof: `grep a b` → few\n";
    let contract = parse(&pinned(text, &[]));
    assert!(!contract.needs_intake() && contract.criteria[0].is_judged());
}

#[test]
fn an_edit_of_what_was_passed_over_is_read_anew_and_replaces_the_old_reading() {
    let first = pinned(CONTRACT, &resolving("1 line"));
    assert!(
        !parse(&first.replace("## Gate", "More words.\n\n## Gates"))
            .awaiting_intake()
            .any(|text| text.command.is_some())
    );
    let edited = first.replace("a single one", "two of them");
    assert!(parse(&edited).validate_without_intake(&Config::default()).is_err());
    let second = pinned(&edited, &resolving("2 lines"));
    assert_eq!(second, pinned(&CONTRACT.replace("a single one", "two of them"), &resolving("2 lines")));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn intakes_words_never_become_commands(text in markup(false), value in markup(false)) {
        let value = crate::text::one_line(&value.replace('"', ""), 99);
        prop_assume!(!value.is_empty() && !text.trim().is_empty());
        let quoted = Some(("make audit".to_owned(), format!("contains \"{value}\"")));
        let chosen = [IntakeCriterion { id: "C3".into(), text: crate::text::one_line(&text, 99), quoted, ..IntakeCriterion::default() }];
        let contract = parse(&pinned(CONTRACT, &chosen));
        let commands: Vec<String> = contract.proofs().map(|proof| format!("{} {}", proof.source, proof.expect)).collect();
        prop_assert_eq!(commands, ["cargo test exit 0".to_owned(), format!("make audit contains {value}")]);
    }
}
