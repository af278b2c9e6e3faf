//! What each section of a contract is for, going by its heading.

use std::ops::Range;

use super::inline::{self, Form, fold, plain};
use super::{Kind, Node};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Topic {
    Objective,
    Criteria,
    Evidence,
    ForEach,
    Budget,
    Plan,
    Dependencies,
    MasterPlan,
    Context,
    Log,
    /// What intake made of the text that was passed over.
    Intake,
    /// Constraints and notes: they hold no criteria, but a `Proof:` in them counts.
    Aside,
    /// Non-goals, examples and quotations: nothing in them counts.
    Excluded,
    #[default]
    Other,
}

/// A heading and the blocks up to the next heading of any level.
#[derive(Clone, Debug)]
pub struct Section {
    pub topic: Topic,
    /// Whether the topic is that of a heading above.
    pub inherited: bool,
    /// `None` for what precedes the first heading.
    pub heading: Option<Node>,
    pub blocks: Vec<Node>,
    /// From the heading to the next.
    pub range: Range<usize>,
    /// Where its last subsection ends.
    pub end: usize,
    /// The index of the section that it lies within.
    pub parent: Option<usize>,
}

impl Section {
    pub fn name(&self) -> String {
        self.heading.as_ref().map(|heading| plain(&heading.children)).unwrap_or_default()
    }

    /// Each block with its topic. A line such as "Done when:" gives the block below it a topic of its own.
    pub fn topics(&self) -> impl Iterator<Item = (Topic, &Node)> {
        let is_open = !matches!(self.topic, Topic::Excluded | Topic::Context | Topic::Log | Topic::Intake);
        let mut lead_in = None;
        self.blocks.iter().map(move |block| {
            let topic = match block.kind {
                Kind::Paragraph if is_open => {
                    lead_in = introduced(&last_sentence(&block.children));
                    None
                }
                Kind::HtmlBlock => None,
                _ => lead_in.take(),
            };
            (topic.unwrap_or(self.topic), block)
        })
    }
}

/// The topic of the block that a line introduces. "Note: all must hold." introduces nothing.
pub fn introduced(line: &str) -> Option<Topic> {
    let is_label = match line.split_once(':') {
        Some((_, rest)) => rest.is_empty(),
        None => line.split(' ').count() <= 3 && !line.ends_with('.'),
    };
    match topic_of(line)? {
        Topic::Criteria => Some(Topic::Criteria),
        topic @ (Topic::Aside | Topic::Excluded | Topic::Evidence) if is_label => Some(topic),
        _ => None,
    }
}

/// The end of a paragraph, which may introduce the block below.
pub fn last_sentence(paragraph: &[Node]) -> String {
    let pieces = inline::pieces(paragraph);
    let line = inline::join(pieces.rsplit(|piece| piece.form == Form::Break).next().unwrap_or_default());
    line.rsplit(". ").next().unwrap_or_default().to_owned()
}

/// Topics by a heading's whole name. A `*` at either end stands for any further words.
const NAMES: [(Topic, &str); 13] = [
    (Topic::ForEach, "for each*"),
    (Topic::Intake, "read by intake"),
    (Topic::MasterPlan, "master plan|plan directeur"),
    (Topic::Context, "current execution context"),
    (Topic::Log, "progress log|phase progress log"),
    (
        Topic::Excluded,
        "non goal*|non goals*|nongoals|anti goals|*out of scope*|not in scope|not required|nice to have|future work|\
         *example|*examples|*not done when|*not complete when|non objectifs|hors perimetre|*exemple|*exemples",
    ),
    (Topic::Aside, "constraint|constraints*|note|notes|risks|assumptions|open questions|contraintes"),
    (
        Topic::Criteria,
        "criteria|acceptance|*completion criteria*|*acceptance criteria*|*success criteria*|*done criteria*|\
         *exit criteria|*definition of done*|*done when*|*complete when*|*required outcomes*|criteres|\
         *criteres d acceptation*|*criteres de reussite*|*criteres de succes*|*criteres d achevement*|\
         *criteres de fin*|*criteres de completion*|*definition de termine|*definition du termine|\
         *definition de fini|*termine quand*|*termine lorsque*|resultats attendus|resultats requis",
    ),
    (
        Topic::Evidence,
        "evidence|evidence required|required evidence|evidence commands|verification|verification commands|\
         verification command|verification steps|verify|how to verify|validation|validation commands|proof|proofs|\
         checks|required checks",
    ),
    (Topic::Objective, "objective|objectives|goal|objectif|objectifs|but"),
    (Topic::Budget, "budget|budgets|budget limits|limits"),
    (Topic::Plan, "plan|steps|etapes"),
    (Topic::Dependencies, "dependencies|depends on|dependances"),
];

/// The topic that a heading, or a line that introduces a list, announces.
fn topic_of(heading: &str) -> Option<Topic> {
    let unnumbered = match heading.split_once(['.', ')']) {
        Some((mark, rest)) if mark.len() == 1 && rest.starts_with(' ') || mark.chars().all(|c| "IVX".contains(c)) => {
            rest
        }
        _ => heading,
    };
    let name = unnumbered.trim_start_matches(|c: char| !c.is_alphabetic());
    let name = name.split(['(', '[', ':', '—', '–']).next().unwrap_or_default();
    let name = fold(name.split(" - ").next().unwrap_or_default());
    NAMES.iter().find(|(_, names)| is_one_of(&name, names)).map(|(topic, _)| *topic)
}

/// Whether folded words match one of the `|`-separated names, in which `*` stands for further words.
pub fn is_one_of(words: &str, names: &str) -> bool {
    names.split('|').any(|name| {
        let core = name.trim_matches('*');
        if core.len() > words.len() || core.len() == name.len() {
            return words == core;
        }
        words.match_indices(core).any(|(at, _)| {
            let before = words.get(..at).unwrap_or_default();
            let after = words.get(at + core.len()..).unwrap_or_default();
            (before.is_empty() || name.starts_with('*') && before.ends_with(' '))
                && (after.is_empty() || name.ends_with('*') && after.starts_with(' '))
        })
    })
}

pub fn sections(blocks: Vec<Node>, body: Range<usize>) -> Vec<Section> {
    let mut sections = split(blocks, body);
    // The level, index and topic of each heading above the present one.
    let mut above: Vec<(usize, usize, Topic)> = Vec::new();
    for index in 1..sections.len() {
        let section = &sections[index];
        let Some(Kind::Heading(level)) = section.heading.as_ref().map(|heading| heading.kind.clone()) else { continue };
        let name = section.name();
        let is_title = index == 1 && level == 1 && (name.contains([':', '—']) || name.split(' ').count() > 4);
        let mut named = if is_title { None } else { topic_of(&name) };
        let is_runners = |topic| matches!(topic, Topic::MasterPlan | Topic::Context | Topic::Log | Topic::Intake);
        // The runner's sections are of level 2, and neither hold nor lie within a person's of level 1.
        let closes = |(open, _, topic): &mut (usize, usize, Topic)| {
            *open >= level || level == 2 && (is_runners(*topic) || named.is_some_and(is_runners))
        };
        while let Some((_, closed, _)) = above.pop_if(closes) {
            sections[closed].end = sections[index].range.start;
        }
        let parent = above.last().map(|(level, _, topic)| (*level, *topic));
        if named == Some(Topic::ForEach) {
            // Without a list's labels, "For each service" is a heading like any other.
            let words = plain(&sections[index].blocks).to_lowercase();
            let is_among_criteria = matches!(parent, Some((_, Topic::Criteria | Topic::Evidence)));
            if !words.contains("items:") && (is_among_criteria || !words.contains("proof:")) {
                named = None;
            }
        }
        let (topic, inherited) = match (parent, named) {
            (Some((2.., topic @ (Topic::Aside | Topic::Excluded | Topic::Context | Topic::Log))), _) => (topic, true),
            (Some((_, Topic::Criteria)), Some(Topic::Objective | Topic::Dependencies)) => (Topic::Criteria, true),
            (_, Some(topic)) => (topic, false),
            (Some((1, Topic::Objective)) | None, None) => (Topic::Other, false),
            (Some((_, topic)), None) => (topic, true),
        };
        let section = &mut sections[index];
        section.topic = topic;
        section.inherited = inherited;
        section.parent = above.last().map(|(_, parent, _)| *parent);
        above.push((level, index, topic));
    }
    sections
}

/// A section for what precedes the first heading, and one for each heading.
fn split(blocks: Vec<Node>, body: Range<usize>) -> Vec<Section> {
    let section = |heading, start| Section {
        topic: Topic::Other,
        inherited: false,
        heading,
        blocks: Vec::new(),
        range: start..body.end,
        end: body.end,
        parent: None,
    };
    let mut sections = vec![section(None, body.start)];
    for block in blocks {
        let Some(present) = sections.last_mut() else { break };
        if matches!(block.kind, Kind::Heading(_)) {
            let start = block.range.start;
            present.range.end = start;
            sections.push(section(Some(block), start));
        } else {
            present.blocks.push(block);
        }
    }
    sections
}
