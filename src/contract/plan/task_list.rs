//! Finds the checklists in a contract that are its plan, and groups them into phases by their headings.

use super::checklist;
use crate::contract::markdown::inline::{normalise, plain_text};
use crate::contract::markdown::{Document, Kind, Node, Section, Topic, is_one_of};
use crate::contract::{id_syntax, labels};

/// The name of a phase that no heading names.
const DEFAULT_NAME: &str = "Plan";

/// A phase whose steps are in the contract itself, and not in a phase file.
pub struct InlinePhase<'a> {
    pub number: u32,
    pub name: String,
    pub lists: Vec<&'a Node>,
}

impl InlinePhase<'_> {
    pub fn is(&self, number: u32, name: &str) -> bool {
        self.number == number && self.name == name
    }
}

struct Checklist<'a> {
    node: &'a Node,
    topic: Topic,
    /// The sections that it lies within, outermost first.
    sections: Vec<&'a Section>,
}

impl Checklist<'_> {
    fn section_start(&self, depth: usize) -> Option<usize> {
        self.sections.get(depth).map(|section| section.range.start)
    }

    /// The heading at this depth, or else the innermost one.
    fn heading(&self, depth: usize) -> String {
        self.sections.get(depth).or(self.sections.last()).map(|section| section.name()).unwrap_or_default()
    }
}

/// Empty if the user has written no step.
pub fn phases(document: &Document) -> Vec<InlinePhase<'_>> {
    let lists = plan_checklists(document);
    let Some(first) = lists.first() else { return Vec::new() };
    // A heading that all lists share, such as the title, makes no phase.
    let is_shared = |depth: &usize| {
        let start = first.section_start(*depth);
        start.is_some() && lists.iter().all(|list| list.section_start(*depth) == start)
    };
    let depth = (0..6).take_while(is_shared).count();
    let groups: Vec<&[Checklist]> =
        lists.chunk_by(|one, next| one.section_start(depth) == next.section_start(depth)).collect();
    let headings: Vec<String> = groups.iter().map(|group| group[0].heading(depth)).collect();
    // The headings' own numbers are used only if every heading has one, and they ascend.
    let numbered: Option<Vec<NumberedHeading>> = headings.iter().map(|heading| split_number(heading)).collect();
    let numbered = numbered.filter(|numbered| numbered.is_sorted_by(|one, next| one.number < next.number));
    let is_single_phase = groups.len() == 1 && (first.topic == Topic::Plan || numbered.is_none());
    let mut phases = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let (number, name) = match &numbered {
            _ if is_single_phase => (0, DEFAULT_NAME),
            Some(numbered) => (numbered[index].number, numbered[index].name),
            None if headings[index].is_empty() => (index as u32 + 1, DEFAULT_NAME),
            None => (index as u32 + 1, headings[index].as_str()),
        };
        phases.push(InlinePhase { number, name: name.to_owned(), lists: group.iter().map(|list| list.node).collect() });
    }
    phases
}

struct NumberedHeading<'a> {
    number: u32,
    name: &'a str,
}

/// Parses "Phase 2: Storage" or "2. Storage".
fn split_number(heading: &str) -> Option<NumberedHeading<'_>> {
    let numbered = heading.strip_prefix("Phase ").unwrap_or(heading);
    let (digits, name) = numbered.split_once(' ').unwrap_or((numbered, ""));
    let number = digits.trim_end_matches([':', '.', ')']).parse().ok()?;
    let name = name.trim_start_matches([' ', '—', '–', '-', ':']);
    Some(NumberedHeading { number, name: if name.is_empty() { heading } else { name } })
}

fn plan_checklists(document: &Document) -> Vec<Checklist<'_>> {
    let mut lists = Vec::new();
    for section in &document.sections {
        let enclosing = std::iter::successors(Some(section), |section| document.sections.get(section.parent?));
        let mut sections: Vec<&Section> = enclosing.filter(|section| section.heading.is_some()).collect();
        sections.reverse();
        for (topic, node) in section.blocks_with_topics() {
            if node.kind == Kind::List && checklist::has_user_steps(document, node) {
                lists.push(Checklist { node, topic, sections: sections.clone() });
            }
        }
    }
    // If a `# Plan` or `## Plan` section has steps, it holds the whole plan.
    let is_plan_section = |section: &&Section| section.topic == Topic::Plan && matches!(section.level(), Some(1 | 2));
    let is_under_plan = |list: &Checklist| list.sections.iter().any(is_plan_section);
    if lists.iter().any(|list| list.topic == Topic::Plan && is_under_plan(list)) {
        lists.retain(is_under_plan);
    }
    lists.retain(|list| holds_steps(document, list));
    // A task list's verification section is ticked like its other tasks, but such a section alone is no plan.
    if lists.iter().all(|list| list.topic == Topic::Evidence) {
        lists.clear();
    }
    lists
}

fn holds_steps(document: &Document, list: &Checklist) -> bool {
    let has_task_numbers = list.node.items().any(|item| id_syntax::starts_with_task_number(&plain_text(item.head)));
    let speaks_of_tasks = |name: &str| is_one_of(&normalise(name), "*task*|*tasks*|*plan*|*phase*|*steps*|*todo*");
    match list.topic {
        Topic::Criteria | Topic::Intake | Topic::Context | Topic::Log | Topic::ForEach => false,
        Topic::Plan | Topic::Evidence => true,
        Topic::Notes | Topic::Excluded => has_task_numbers,
        // Checkboxes with proofs are criteria, unless their numbers, a heading or the file's name says otherwise.
        _ => {
            has_task_numbers
                || !list.node.items().any(|item| labels::has_proof(&item))
                || list.sections.iter().any(|section| speaks_of_tasks(&section.name()))
                || speaks_of_tasks(&document.path.file_name().unwrap_or_default().to_string_lossy())
        }
    }
}
