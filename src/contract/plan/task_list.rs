//! Which of a contract's checklists are its plan, and how their headings group them into phases.

use crate::contract::criteria::{ids, labels};
use crate::contract::markdown::inline::{fold, plain};
use crate::contract::markdown::{Document, Kind, Node, Section, Topic, is_one_of};

/// The name of a plan that is a single phase.
const ONLY_PHASE: &str = "Plan";

pub struct WrittenPhase<'a> {
    pub number: u32,
    pub name: String,
    pub lists: Vec<&'a Node>,
}

struct Checklist<'a> {
    node: &'a Node,
    topic: Topic,
    /// The sections that it lies within, outermost first.
    path: Vec<&'a Section>,
}

/// Empty if a person has written no step.
pub fn phases(document: &Document) -> Vec<WrittenPhase<'_>> {
    let lists = checklists(document);
    // The headings that all lists share, such as the title, make no phases.
    let start = |list: &Checklist, depth: usize| list.path.get(depth).map(|section| section.range.start);
    let is_shared = |depth: &usize| {
        lists.iter().all(|list| start(list, *depth).is_some_and(|at| Some(at) == start(&lists[0], *depth)))
    };
    let depth = (0..6).take_while(is_shared).count();
    let groups: Vec<&[Checklist]> = lists.chunk_by(|one, next| start(one, depth) == start(next, depth)).collect();
    let heading = |group: &[Checklist]| group[0].path.get(depth).or(group[0].path.last()).map(|section| section.name());
    let headings: Vec<String> = groups.iter().map(|group| heading(group).unwrap_or_default()).collect();
    let numbered: Option<Vec<(u32, &str)>> = headings.iter().map(|heading| split_number(heading)).collect();
    let numbered = numbered.filter(|numbered| numbered.is_sorted_by(|one, next| one.0 < next.0));
    let mut phases = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let (number, name) = match &numbered {
            _ if groups.len() == 1 && (group[0].topic == Topic::Plan || numbered.is_none()) => (0, ONLY_PHASE),
            Some(numbered) => numbered[index],
            None if headings[index].is_empty() => (index as u32 + 1, ONLY_PHASE),
            None => (index as u32 + 1, headings[index].as_str()),
        };
        phases.push(WrittenPhase {
            number,
            name: name.to_owned(),
            lists: group.iter().map(|list| list.node).collect(),
        });
    }
    phases
}

impl WrittenPhase<'_> {
    pub fn is(&self, number: u32, name: &str) -> bool {
        self.number == number && self.name == name
    }
}

/// "Phase 2: Storage" or "2. Storage".
fn split_number(heading: &str) -> Option<(u32, &str)> {
    let numbered = heading.strip_prefix("Phase ").unwrap_or(heading);
    let (digits, name) = numbered.split_once(' ').unwrap_or((numbered, ""));
    let name = name.trim_start_matches([' ', '—', '–', '-', ':']);
    Some((digits.trim_end_matches([':', '.', ')']).parse().ok()?, if name.is_empty() { heading } else { name }))
}

fn checklists(document: &Document) -> Vec<Checklist<'_>> {
    let mut lists = Vec::new();
    for section in &document.sections {
        let above = std::iter::successors(Some(section), |section| document.sections.get(section.parent?));
        let mut path: Vec<&Section> = above.filter(|section| section.heading.is_some()).collect();
        path.reverse();
        let blocks = section
            .topics()
            .filter(|(_, node)| node.kind == Kind::List && super::checklist::has_written_steps(document, node));
        lists.extend(blocks.map(|(topic, node)| Checklist { node, topic, path: path.clone() }));
    }
    // A main section that is called the plan is the whole plan.
    let is_the_plan = |section: &&Section| {
        section.topic == Topic::Plan && section.heading.as_ref().is_some_and(|it| matches!(it.kind, Kind::Heading(..3)))
    };
    let is_under_plan = |list: &Checklist| list.path.iter().any(is_the_plan);
    if lists.iter().any(|list| list.topic == Topic::Plan && is_under_plan(list)) {
        lists.retain(|list| is_under_plan(list) && is_steps(document, list));
        return lists;
    }
    // The checks of a task list are ticked as its other tasks are, but checks alone are no plan.
    let has_tasks = lists.iter().any(|list| list.topic != Topic::Evidence && is_steps(document, list));
    lists.retain(|list| has_tasks && is_steps(document, list));
    lists
}

fn is_steps(document: &Document, list: &Checklist) -> bool {
    let is_numbered = list.node.items().any(|item| ids::starts_with_task_number(&plain(item.head)));
    let names = list.path.iter().map(|section| section.name()).chain([document
        .path
        .to_string_lossy()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_owned()]);
    let speaks_of_tasks =
        || names.clone().any(|name| is_one_of(&fold(&name), "*task*|*tasks*|*plan*|*phase*|*steps*|*todo*"));
    match list.topic {
        Topic::Criteria | Topic::Intake | Topic::Context | Topic::Log | Topic::ForEach => false,
        Topic::Plan | Topic::Evidence => true,
        Topic::Aside | Topic::Excluded => is_numbered,
        // Where nothing says that they are tasks, boxes with proofs are criteria.
        _ => is_numbered || !list.node.items().any(|item| labels::has_proof(&item)) || speaks_of_tasks(),
    }
}
