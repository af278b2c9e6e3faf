//! Reading plans, and writing progress without touching the user's text.

use serde_json::json;

use super::*;
use crate::file_io::write_atomically;
use crate::ids::CriterionId;
use crate::text::one_line;

struct Goal {
    location: GoalLocation,
    _folder: tempfile::TempDir,
}

impl Goal {
    fn new(contract: impl AsRef<[u8]>) -> Goal {
        let folder = tempfile::tempdir().unwrap();
        let location = GoalLocation {
            project_dir: folder.path().to_owned(),
            id: "g".into(),
            contract_path: "goals/g/GOAL.md".into(),
        };
        Goal { location, _folder: folder }.with("GOAL.md", contract)
    }

    fn with(self, path: &str, content: impl AsRef<[u8]>) -> Goal {
        write_atomically(&self.location.folder().join(path), content.as_ref()).unwrap();
        self
    }

    fn text(&self, path: &str) -> String {
        std::fs::read_to_string(self.location.folder().join(path)).unwrap_or_default()
    }

    fn contract(&self) -> Contract {
        Contract::read(&self.location.project_dir, &self.location.contract_path).unwrap()
    }

    fn plan(&self) -> Result<Vec<Phase>> {
        read_plan(&self.location, &self.contract())
    }

    fn write(&self, phases: &[Phase], message: &str) {
        let fields = vec![("status", json!("ACTIVE")), ("blocker", json!(message)), ("max_iterations", json!(50))];
        let log = vec![ProgressLogEntry { iteration: 1, title: message.into(), lines: vec![message.into()] }];
        write_progress(
            &self.location,
            &ProgressUpdate { fields, passed: &["C1".into()], phases, context: vec![message.into()], log },
        )
        .unwrap();
    }
}

fn step(text: &str, state: StepState) -> Step {
    Step { text: text.into(), state, author: StepAuthor::Planner }
}

const PLANNED: &str = "---
status: CONTINUE   # mine
max_iterations: null
blocker: >
  an old
  reason
---
# GOAL: Move house

## Completion Criteria
- [ ] C1: Packed
- [X] C2: Unpacked

## Master Plan
Mind the piano.

|Phase|Name|Status|Plan file|Exit criterion|Owner|
|-|-|-|-|-|-|
|1|Pack|completed|`phases/phase-1.md`|C1|me|
|2|Unpack  (C2)|planned|goals/g/phases/two.md|all UTF-8 and tidy|you|
|3|Rest|pending|—|

## Current Execution Context
- **Current phase**: 2
- Keys are under the mat

## Progress Log

### Iteration 4 — boxes

- **Action**: taped
";

const PHASE_TWO: &str = "---\nstatus: pending\n---\n## Dependencies\n- Phase 1 is complete; phase 3 waits for this\n## Plan
- [x] Step 1: Beds\n- [ ] Step 2: Kitchen\n  - [x] 2a: Pots\n  - [ ] 2b: Cups\n- [ ] Step 3: Books\n  - by author\n\nA closing note.\n";

fn planned() -> Goal {
    Goal::new(PLANNED).with("phases/phase-1.md", "## Plan\n1. [x] Tape\n").with("phases/two.md", PHASE_TWO)
}

#[test]
fn a_half_finished_plan_resumes_at_its_first_unticked_step() {
    let plan = planned().plan().unwrap();
    let rows: Vec<_> =
        plan.iter().map(|p| (p.number, p.criteria.join(" "), p.depends_on.clone(), p.status.name())).collect();
    assert_eq!(
        rows,
        [
            (1, "C1".into(), vec![], "complete"),
            (2, "C2".into(), vec![1], "planned"),
            (3, String::new(), vec![2], "pending")
        ]
    );
    let pending: Vec<&str> = plan[1].pending_steps().map(|index| &*plan[1].steps[index].text).collect();
    assert_eq!(pending, ["Step 2: Kitchen › 2b: Cups", "Step 3: Books (by author)"]);
}

#[test]
fn progress_changes_only_the_runners_parts() {
    let goal = planned();
    let mut plan = goal.plan().unwrap();
    plan[1].steps.iter_mut().for_each(|step| step.state = StepState::Done);
    plan[1].status = PhaseStatus::Complete;
    goal.write(&plan, "first");
    goal.write(&plan, "it *works*");
    let expected = PLANNED
        .replace("CONTINUE", "ACTIVE")
        .replace(">\n  an old\n  reason", "\"it *works*\"")
        .replace("[ ] C1", "[x] C1")
        .replace("[X] C2", "[ ] C2")
        .replace("|planned|", "|complete|")
        .replace("- **Current phase**: 2\n", "")
        .replace("mat\n", "mat\n\n- it \\*works\\* <!-- visidog -->\n")
        + "\n### Iteration 1 — it \\*works\\* <!-- visidog -->\n\n- it \\*works\\* <!-- visidog -->\n";
    assert_eq!(goal.text("GOAL.md"), expected);
    assert_eq!(goal.text("phases/two.md"), PHASE_TWO.replace("[ ]", "[x]").replace("pending", "complete"));
}

#[test]
fn emptying_the_plan_removes_only_what_the_runner_made() {
    let phases = [0, 1].map(|number| Phase {
        number,
        name: "P".into(),
        steps: vec![step("s", StepState::Done)],
        ..Phase::default()
    });
    let goal = Goal::new(draft(&"g".into(), "x"));
    goal.write(&phases, "");
    let noted = goal.text("phases/phase-1.md") + "\nMy note.\n";
    let goal = goal.with("phases/phase-1.md", noted);
    goal.write(&[], "");
    assert!(goal.plan().unwrap().is_empty() && goal.text("phases/phase-0.md").is_empty());
    assert!(goal.text("phases/phase-1.md").contains("My note.") && !goal.text("phases/phase-1.md").contains("[x]"));

    let goal = planned();
    let before = goal.plan().unwrap();
    goal.write(&[], "");
    assert_eq!(goal.plan().unwrap(), before);
}

#[test]
fn a_long_runs_own_steps_never_make_a_file_unreadable() {
    let goal = Goal::new("## Plan\n- [ ] mine\n");
    let mut plan = goal.plan().unwrap();
    plan[0].steps.extend((0..2500).map(|number| step(&format!("{number} {}", "long ".repeat(100)), StepState::Done)));
    goal.write(&plan, "");
    assert!(goal.text("GOAL.md").len() > 1 << 20);
    assert_eq!(goal.plan().unwrap()[0].steps.len(), 2501);
}

#[test]
fn a_broken_plan_is_refused_with_its_line() {
    let rows: String = (0..51).map(|number| format!("|{number}|a|||\n")).collect();
    for (rows, line, says) in [
        ("|0|a||C9|", 6, "no criterion C9"),
        ("|0|a||C1 and C9 are green|", 6, "no criterion C9"),
        ("|0|a|../../../x.md||", 6, "outside the project"),
        ("|0|a|/tmp/x.md||", 6, "outside the project"),
        ("|7|a|||\n|8|b|||", 6, "circle"),
        (&rows.replace("|7|", "|77|"), 56, "more than 50"),
    ] {
        let goal = Goal::new(format!(
            "## Criteria\n- a\n## Master Plan\n|Phase|Name|Plan file|Exit criterion|\n|-|-|-|-|\n{rows}\n"
        ));
        let message = goal.with("phases/phase-7.md", "## Dependencies\nPhase 8\n").plan().unwrap_err().to_string();
        assert!(message.starts_with(&format!("goals/g/GOAL.md:{line}: ")) && message.contains(says), "{message}");
    }
}

#[test]
fn a_plan_file_outside_the_goal_is_read_and_never_written() {
    let goal = Goal::new("## Master Plan\n|Phase|Plan file|\n|-|-|\n|0|docs/plan.md|\n")
        .with("../../docs/plan.md", "## Plan\n- [ ] a\n");
    let mut plan = goal.plan().unwrap();
    plan[0].steps[0].state = StepState::Done;
    goal.write(&plan, "");
    assert_eq!((goal.plan().unwrap(), goal.text("../../docs/plan.md")), (plan, "## Plan\n- [ ] a\n".to_owned()));
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let line = || markup(false).prop_map(|text| one_line(&text, 999));
    let state = prop_oneof![Just(StepState::Pending), Just(StepState::Done), line().prop_map(StepState::Dropped)];
    prop::collection::vec((line(), state).prop_map(|(text, state)| step(&text, state)), 0..4)
}

fn phases() -> impl Strategy<Value = Vec<Phase>> {
    let criteria = prop::sample::subsequence(vec![CriterionId::new("C1"), CriterionId::new("C2")], 0..=2);
    prop::collection::vec((markup(false), criteria, any::<u8>(), steps()), 1..4).prop_map(|chosen| {
        let phase = |(number, (name, criteria, mask, steps)): (u32, (String, _, u8, _))| {
            let after = (0..number).filter(|earlier| mask >> earlier & 1 == 1).collect();
            Phase {
                number,
                name: one_line(&name, 999),
                criteria,
                depends_on: after,
                status: PhaseStatus::Planned,
                steps,
            }
        };
        (0..).zip(chosen).map(phase).collect()
    })
}

fn goals() -> impl Strategy<Value = (usize, usize)> {
    (0..5usize, 0..3usize)
}

/// One of several contracts, with LF, with a BOM and CRLF, or in UTF-16.
fn goal((kind, form): (usize, usize)) -> (Goal, String) {
    let criteria = "## Done when\n* [ ] a  \n* [ ] b";
    let text = match kind {
        0 => String::from_utf8(
            parse(&draft(&"g".into(), "x"))
                .with_intake(&chosen(&[("a", None), ("b", None)]), Budget::default())
                .unwrap(),
        )
        .unwrap(),
        1 => PLANNED.to_owned(),
        2 => criteria.to_owned(),
        3 => format!(
            "# Plan\n1. [ ] one\n\n2. [ ] two\n   - [ ] x\n   - [ ] y\n\n# Progress log\nMine.\n\n# Notes\n\n\n#{}\n\n",
            &criteria[2..]
        ),
        _ => format!("{criteria}\n\n## Master Plan\n\n|Phase|Name|\n|-|-|\n|0|Plan B|\n## Plan\n- [ ] last"),
    };
    let bytes = match form {
        0 => text.clone().into_bytes(),
        1 => format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    };
    (planned().with("GOAL.md", bytes), text)
}

fn shown(phases: &[Phase]) -> Vec<Phase> {
    let step = |step: &Step| Step { author: StepAuthor::User, ..step.clone() };
    phases
        .iter()
        .map(|phase| Phase {
            status: PhaseStatus::Planned,
            steps: phase.steps.iter().map(step).collect(),
            ..phase.clone()
        })
        .collect()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_plan_reads_back_and_human_text_survives(kind in goals(), plans in prop::collection::vec(phases(), 2), message in markup(true)) {
        let (goal, original) = goal(kind);
        let before = goal.contract();
        for plan in &plans {
            goal.write(plan, &message);
            prop_assert_eq!(shown(&goal.plan().unwrap()), shown(plan), "{}", goal.contract().document.text);
            prop_assert_eq!(goal.contract().user_text(), before.user_text());
            prop_assert_eq!(goal.contract().fingerprint(), before.fingerprint());
        }
        let written = goal.contract().document.text;
        goal.write(&plans[1], &message);
        prop_assert_eq!(&goal.contract().document.text, &written);
        let bytes = std::fs::read(goal.location.folder().join("GOAL.md")).unwrap();
        prop_assert!(bytes.starts_with([&b""[..], b"\xef\xbb\xbf", b"\xff\xfe"][kind.1]));
        prop_assert_eq!(written.matches("\r\n").count(), if kind.1 == 1 { written.matches('\n').count() } else { 0 });
        // Every line of the body is still there, in order, but for boxes and the runner's cells and notes.
        let unticked = |line: &str| line.replace("[x]", "[ ]").replace("[X]", "[ ]");
        let mut lines = written.lines().map(unticked);
        let body = original.rsplit("\n---\n").next().unwrap().lines();
        for line in body.filter(|line| !line.starts_with('|') && !line.contains("Current phase")).map(unticked) {
            prop_assert!(lines.any(|kept| kept == line), "{:?} is lost from\n{}", line, written);
        }
        for words in ["Step 1: Beds", "2b: Cups", "by author", "A closing note."] {
            prop_assert!(goal.text("phases/two.md").contains(words));
        }
    }

    #[test]
    fn steps_added_among_the_users_read_back(kind in goals(), added in steps(), positions in any::<[u8; 4]>(), ticks in any::<u16>()) {
        let (goal, _) = goal(kind);
        let before = goal.contract().user_text();
        let original = goal.plan().unwrap();
        let mut plan = original.clone();
        for phase in &mut plan {
            for (index, step) in phase.steps.iter_mut().enumerate() {
                step.state = if ticks >> index & 1 == 1 { StepState::Done } else { StepState::Pending };
            }
            for (step, position) in added.iter().zip(positions) {
                phase.steps.insert(usize::from(position) % (phase.steps.len() + 1), step.clone());
            }
        }
        for plan in [plan, original] {
            goal.write(&plan, "");
            prop_assert_eq!(shown(&goal.plan().unwrap()), shown(&plan), "{}", goal.contract().document.text);
            prop_assert_eq!(&goal.contract().user_text(), &before);
        }
    }
}
