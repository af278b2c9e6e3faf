//! Checklists as plans, and names as they were typed.

use super::*;

struct List {
    location: GoalLocation,
    _folder: tempfile::TempDir,
}

impl List {
    fn new(text: &str) -> List {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("tasks.md"), text).unwrap();
        List {
            location: GoalLocation {
                project_dir: folder.path().to_owned(),
                id: "g".into(),
                contract_path: "tasks.md".into(),
            },
            _folder: folder,
        }
    }

    fn plan(&self) -> Vec<Phase> {
        read_plan(&self.location, &Contract::read(&self.location.project_dir, &self.location.contract_path).unwrap())
            .unwrap()
    }

    /// Each phase's number and name, and its steps' boxes.
    fn outline(&self) -> Vec<String> {
        let boxes = |phase: &Phase| {
            phase.steps.iter().map(|step| if step.state == StepState::Done { 'x' } else { '.' }).collect::<String>()
        };
        self.plan().iter().map(|phase| format!("{} {} {}", phase.number, phase.name, boxes(phase))).collect()
    }

    fn write(&self, phases: &[Phase]) -> String {
        let progress = ProgressUpdate {
            fields: vec![("status", "ACTIVE".into())],
            passed: &[],
            phases,
            context: vec!["x".into()],
            log: vec![],
        };
        write_progress(&self.location, &progress).unwrap();
        std::fs::read_to_string(self.location.project_dir.join("tasks.md")).unwrap()
    }
}

const STORIES: &str = "---\ndescription: Tasks\n---\n# Tasks: Export\n\n## Phase 1: Setup\n\n- [X] T001 Make the folder\n
## Phase 2: Story 1 - CSV\n\n### Tests\n\n- [ ] T002 [P] [US1] Test it\n\n### Implementation\n\n- [ ] T003 [US1] Write it\n
## Dependencies\n\n- Phase 2 needs phase 1\n\n## Notes\n\n- [P] means parallel\n";
const NESTED: &str = "# Implementation Plan\n\n## Tasks\n\n- [x] 1. Scaffold\n  - _Requirements: 1.1_\n\n- [-] 2. Model\n  - [x] 2.1 Types
  - [ ]* 2.2 Property test\n  - [~] 2.3 Store\n";
const NUMBERED: &str = "## 1. Work\n\n- [ ] 1.1 Rename\n\n## 2. Examples\n\n- [ ] 2.1 Update them\n\n## 3. Verification\n\n- [ ] 3.1 `make test`\n- [ ] 3.2 Look at it\n";
const PRIORITIES: &str = "# Fix Plan\n\n## High Priority\n- [ ] Login\n\n## Low Priority\n* [ ] Themes\n\n## Completed\n- [x] Setup\n\n## Out of scope\n- [ ] Billing\n";

#[test]
fn headings_make_phases_and_ticks_stand() {
    assert_eq!(List::new(STORIES).outline(), ["1 Setup x", "2 Story 1 - CSV .."]);
    assert_eq!(List::new(NESTED).outline(), ["0 Plan xx.."]);
    assert_eq!(List::new(NUMBERED).outline(), ["1 Work .", "2 Examples .", "3 Verification .."]);
    assert_eq!(read(NUMBERED), ["loose [make test => exit 0]"]);
    assert_eq!(List::new(PRIORITIES).outline(), ["1 High Priority .", "2 Low Priority .", "3 Completed x"]);
    assert_eq!(List::new("## Plan\n- [ ] a\n## Release\n- [ ] b\n").outline(), ["0 Plan ."]);
    assert!(List::new("## Done when\n- [ ] a\n## Verification\n- [ ] `make test`\n").outline().is_empty());
}

#[test]
fn a_task_list_gets_its_ticks_and_nothing_else() {
    for text in [STORIES, NESTED, NUMBERED, PRIORITIES] {
        let list = List::new(text);
        let mut plan = list.plan();
        assert_eq!(list.write(&plan), text);
        plan.iter_mut().flat_map(|phase| &mut phase.steps).for_each(|step| step.state = StepState::Done);
        let ticked = text.replace("[ ]", "[x]").replace("[-]", "[x]").replace("[~]", "[x]");
        assert_eq!(list.write(&plan), ticked.replace("[x] Billing", "[ ] Billing"));
        assert_eq!(list.plan(), plan);
        assert!(!list.location.folder().exists());
    }
    let skipped = "- [x] 1. Model\n  - [x] 1.1 Types\n  - [ ]* 1.2 Property test\n";
    let list = List::new(skipped);
    assert_eq!(list.write(&list.plan()), skipped);
}

#[test]
fn a_phase_that_is_added_to_a_task_list_reads_back_beside_it() {
    let list = List::new(NUMBERED);
    let mut plan = list.plan();
    let steps = vec![Step { text: "More".into(), state: StepState::Pending, author: StepAuthor::Planner }];
    plan.push(Phase {
        number: 4,
        name: "Request".into(),
        depends_on: vec![3],
        status: PhaseStatus::Planned,
        steps,
        criteria: vec![],
    });
    list.write(&plan);
    assert_eq!(list.plan(), plan);
}

#[test]
fn a_tasks_proof_is_due_in_its_own_phase() {
    let list =
        List::new("## One\n- [ ] T1 a\n  - Verify: `make a`\n- [ ] T2 b\n## Two\n- [ ] T3 c\n## Done when\n- d\n");
    assert_eq!(list.outline(), ["1 One ..", "2 Two ."]);
    assert_eq!(list.plan().iter().map(|phase| phase.criteria.join(" ")).collect::<Vec<_>>(), ["C1", "C2"]);
}

#[test]
fn names_survive_as_typed() {
    for name in [
        "pkg/__init__.py",
        "__init__ and __main__",
        "_private_ helpers",
        "src/**/*.rs and lib/**/*.rs",
        "*.py, *.pyi",
        "a*b*c",
        "*args and **kwargs",
        "~/a and b~1 or ~x~",
        "cells[0](x)",
        "Vec<String>",
        "snake_case_name",
    ] {
        let text = format!("# GOAL: Fix {name}\n## Done when\n- Keep {name} whole\n## Plan\n- [ ] Edit {name}\n");
        let contract = parse(&text);
        assert_eq!(
            (contract.title, &contract.criteria[0].text),
            (format!("Fix {name}"), &format!("Keep {name} whole"))
        );
        assert_eq!(List::new(&text).plan()[0].steps[0].text, format!("Edit {name}"));
    }
    assert_eq!(
        read("## Done when\n- It is **very** _much so_\n  - __Proof:__ `make`\n"),
        ["C1 It is very much so [make => exit 0]"]
    );
}
