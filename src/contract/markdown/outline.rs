//! What each section of a contract is for, going by its heading.

use std::ops::Range;

use super::inline::{fold, plain};
use super::{Kind, Node};

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// Constraints, non-goals, examples: nothing in them is a criterion or a command.
    Aside,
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
}

/// Topics by a heading's whole name. A `*` at either end stands for any further words.
const NAMES: [(Topic, &str); 11] = [
    (Topic::ForEach, "for each*"),
    (Topic::MasterPlan, "master plan|plan directeur"),
    (Topic::Context, "current execution context"),
    (Topic::Log, "progress log|phase progress log"),
    (
        Topic::Aside,
        "non goal*|non goals*|nongoals|anti goals|*out of scope*|not in scope|not required|constraint|constraints*|\
         *example|*examples|e g|note|notes|risks|assumptions|open questions|nice to have|future work|\
         non objectifs|hors perimetre|contraintes|*exemple|*exemples|*not done when|*not complete when",
    ),
    (
        Topic::Criteria,
        "criteria|acceptance|dod|*completion criteria*|*acceptance criteria*|*success criteria*|*done criteria*|\
         *exit criteria|*acceptance criterion|*completion criterion|*success criterion|*definition of done*|\
         *definition of success|*done when*|*complete when*|*completed when*|*finished when*|done means|\
         *required outcomes*|*required outcome|*completion conditions|*success conditions|acceptance tests|\
         acceptance checklist|completion checklist|criteria for*|what done looks like|criteres|*criteres d acceptation*|\
         *criteres d acceptance|*criteres de reussite*|*criteres de succes*|*criteres d achevement*|*criteres de fin*|\
         *criteres de completion*|*criteres de validation|*definition de termine|*definition du termine|\
         *definition de fini|*definition du fini|*termine quand*|*termine lorsque*|*fini quand*|resultats attendus|\
         resultats requis",
    ),
    (
        Topic::Evidence,
        "evidence|evidence required|required evidence|evidence commands|evidence list|verification|verifications|\
         verification commands|verification command|verification steps|verification plan|verify|verify with|\
         how to verify|validation|validation commands|proof|proofs|proof commands|checks|required checks|\
         preuve|preuves|preuves requises|commandes de verification",
    ),
    (Topic::Objective, "objective|objectives|goal|objectif|objectifs|but"),
    (Topic::Budget, "budget|budgets|budget limits|limits|limites|limites de budget"),
    (Topic::Plan, "plan|steps|etapes"),
    (Topic::Dependencies, "dependencies|depends on|dependances"),
];

/// The topic that a heading, or a line that introduces a list, announces.
pub fn topic_of(heading: &str) -> Option<Topic> {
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
            let (before, after) =
                (words.get(..at).unwrap_or_default(), words.get(at + core.len()..).unwrap_or_default());
            (before.is_empty() || name.starts_with('*') && before.ends_with(' '))
                && (after.is_empty() || name.ends_with('*') && after.starts_with(' '))
        })
    })
}

pub fn sections(blocks: Vec<Node>, body: Range<usize>) -> Vec<Section> {
    let section = |topic, inherited, heading, start| Section {
        topic,
        inherited,
        heading,
        blocks: Vec::new(),
        range: start..body.end,
        end: body.end,
    };
    let mut sections = vec![section(Topic::Other, false, None, body.start)];
    // The level, index and topic of each heading above the present one.
    let mut above: Vec<(usize, usize, Topic)> = Vec::new();
    for block in blocks {
        let is_first = sections.len() == 1;
        let Some(present) = sections.last_mut() else { break };
        let Kind::Heading(level) = block.kind else {
            present.blocks.push(block);
            continue;
        };
        let start = block.range.start;
        present.range.end = start;
        let name = plain(&block.children);
        let is_title = is_first && level == 1 && (name.contains([':', '—']) || name.split(' ').count() > 4);
        let named = if is_title { None } else { topic_of(&name) };
        let is_runners = |topic| matches!(topic, Topic::MasterPlan | Topic::Context | Topic::Log);
        // The runner's sections are of level 2, and neither hold nor lie within a person's of level 1.
        let closes = |(open, _, topic): &mut (usize, usize, Topic)| {
            *open >= level || level == 2 && (is_runners(*topic) || named.is_some_and(is_runners))
        };
        while let Some((_, index, _)) = above.pop_if(closes) {
            sections.get_mut(index).into_iter().for_each(|closed| closed.end = start);
        }
        let parent = above.last().map(|(level, _, topic)| (*level, *topic));
        let (topic, inherited) = match (parent, named) {
            (Some((2.., topic @ (Topic::Aside | Topic::Context | Topic::Log))), _) => (topic, true),
            (Some((_, Topic::Criteria)), Some(Topic::Objective | Topic::Dependencies)) => (Topic::Criteria, true),
            (_, Some(topic)) => (topic, false),
            (Some((1, Topic::Objective)) | None, None) => (Topic::Other, false),
            (Some((_, topic)), None) => (topic, true),
        };
        above.push((level, sections.len(), topic));
        sections.push(section(topic, inherited, Some(block), start));
    }
    sections
}
