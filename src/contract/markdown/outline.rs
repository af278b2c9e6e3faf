//! Splits a document into sections, and tells from each heading what its section is for.

use std::ops::Range;

use super::inline::{self, Form, is_one_of, normalise, plain_text};
use super::tree::{Kind, Node};

/// What a section, or a single block, is for.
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
    /// The criteria and proofs that intake wrote for the text that was passed over.
    Intake,
    /// Constraints and notes: they hold no criteria, but a `Proof:` in them counts.
    Notes,
    /// Non-goals, examples and quotations: nothing in them counts.
    Excluded,
    #[default]
    Other,
}

impl Topic {
    /// Whether the runner writes the section on this topic.
    fn is_generated(self) -> bool {
        matches!(self, Topic::MasterPlan | Topic::Context | Topic::Log | Topic::Intake)
    }
}

/// A heading and the blocks up to the next heading of any level.
#[derive(Clone, Debug)]
pub struct Section {
    pub topic: Topic,
    /// The topic comes from an enclosing heading, and not from this one.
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
        self.heading.as_ref().map(|heading| plain_text(&heading.children)).unwrap_or_default()
    }

    /// The level of its heading: 2 for `##`.
    pub fn level(&self) -> Option<usize> {
        match self.heading.as_ref()?.kind {
            Kind::Heading(level) => Some(level),
            _ => None,
        }
    }

    /// Each block with its topic. A line such as "Done when:" gives the block below it a topic of its own.
    pub fn blocks_with_topics(&self) -> impl Iterator<Item = (Topic, &Node)> {
        let allows_lead_ins = !matches!(self.topic, Topic::Excluded | Topic::Context | Topic::Log | Topic::Intake);
        let mut introduced = None;
        self.blocks.iter().map(move |block| {
            let topic = match block.kind {
                Kind::Paragraph if allows_lead_ins => {
                    introduced = topic_introduced_by(&last_sentence(&block.children));
                    None
                }
                Kind::HtmlBlock => None,
                _ => introduced.take(),
            };
            (topic.unwrap_or(self.topic), block)
        })
    }
}

/// The topic that a line gives to the block below it. "Notes:" introduces notes, but "Note: all must hold." does not.
pub fn topic_introduced_by(line: &str) -> Option<Topic> {
    let is_label = match line.split_once(':') {
        Some((_, rest)) => rest.is_empty(),
        None => line.split(' ').count() <= 3 && !line.ends_with('.'),
    };
    match topic_of(line)? {
        Topic::Criteria => Some(Topic::Criteria),
        topic @ (Topic::Notes | Topic::Excluded | Topic::Evidence) if is_label => Some(topic),
        _ => None,
    }
}

/// The end of a paragraph, which may introduce the block below.
pub fn last_sentence(paragraph: &[Node]) -> String {
    let pieces = inline::pieces(paragraph);
    let line = inline::join(pieces.rsplit(|piece| piece.form == Form::Break).next().unwrap_or_default());
    line.rsplit(". ").next().unwrap_or_default().to_owned()
}

/// The headings of each topic, as phrases for `is_one_of`. The first topic that matches wins.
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
    (Topic::Notes, "constraint|constraints*|note|notes|risks|assumptions|open questions|contraintes"),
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
    // Drops a number such as "A." or "IV)".
    let is_number =
        |mark: &str, rest: &str| (mark.len() == 1 && rest.starts_with(' ')) || mark.chars().all(|c| "IVX".contains(c));
    let unnumbered = match heading.split_once(['.', ')']) {
        Some((mark, rest)) if is_number(mark, rest) => rest,
        _ => heading,
    };
    let name = unnumbered.trim_start_matches(|c: char| !c.is_alphabetic());
    let name = name.split(['(', '[', ':', '—', '–']).next().unwrap_or_default();
    let name = normalise(name.split(" - ").next().unwrap_or_default());
    NAMES.iter().find(|(_, names)| is_one_of(&name, names)).map(|(topic, _)| *topic)
}

/// A heading whose section has not ended yet.
#[derive(Clone, Copy)]
struct Ancestor {
    level: usize,
    index: usize,
    topic: Topic,
}

/// Groups the blocks of the document's `body` into sections, each with its topic.
pub fn sections(blocks: Vec<Node>, body: Range<usize>) -> Vec<Section> {
    let mut sections = split_at_headings(blocks, body);
    let mut ancestors: Vec<Ancestor> = Vec::new();
    for index in 1..sections.len() {
        let Some(level) = sections[index].level() else { continue };
        let name = sections[index].name();
        let is_title = index == 1 && level == 1 && (name.contains([':', '—']) || name.split(' ').count() > 4);
        let mut own_topic = if is_title { None } else { topic_of(&name) };
        // The runner's sections have level 2, and must not become part of a level 1 section of the user's.
        let ends_here = |ancestor: &mut Ancestor| {
            let either_is_generated = ancestor.topic.is_generated() || own_topic.is_some_and(Topic::is_generated);
            ancestor.level >= level || (level == 2 && either_is_generated)
        };
        while let Some(ended) = ancestors.pop_if(ends_here) {
            sections[ended.index].end = sections[index].range.start;
        }
        let parent = ancestors.last().copied();
        let section = &mut sections[index];
        if own_topic == Some(Topic::ForEach) && !is_work_list(section, parent) {
            own_topic = None;
        }
        let inherited = parent.and_then(|parent| inherited_topic(parent, own_topic));
        section.topic = inherited.or(own_topic).unwrap_or(Topic::Other);
        section.inherited = inherited.is_some();
        section.parent = parent.map(|parent| parent.index);
        ancestors.push(Ancestor { level, index, topic: section.topic });
    }
    sections
}

/// Without the labels of a work list, "For each service" is a heading like any other.
fn is_work_list(section: &Section, parent: Option<Ancestor>) -> bool {
    let words = plain_text(&section.blocks).to_lowercase();
    let is_among_criteria = parent.is_some_and(|parent| matches!(parent.topic, Topic::Criteria | Topic::Evidence));
    words.contains("items:") || (words.contains("proof:") && !is_among_criteria)
}

/// The parent's topic, if a subsection takes it over. `own_topic` is what the subsection's own heading names.
fn inherited_topic(parent: Ancestor, own_topic: Option<Topic>) -> Option<Topic> {
    let inherits = match (parent.topic, own_topic) {
        (Topic::Notes | Topic::Excluded | Topic::Context | Topic::Log, _) if parent.level >= 2 => true,
        (Topic::Criteria, Some(Topic::Objective | Topic::Dependencies)) => true,
        (_, Some(_)) => false,
        // `# Goal` is the title of the whole file.
        (Topic::Objective, None) => parent.level != 1,
        (_, None) => true,
    };
    inherits.then_some(parent.topic)
}

/// A section for what precedes the first heading, and one for each heading.
fn split_at_headings(blocks: Vec<Node>, body: Range<usize>) -> Vec<Section> {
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
        let Some(current) = sections.last_mut() else { break };
        if matches!(block.kind, Kind::Heading(_)) {
            let start = block.range.start;
            current.range.end = start;
            sections.push(section(Some(block), start));
        } else {
            current.blocks.push(block);
        }
    }
    sections
}
