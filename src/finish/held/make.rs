//! The recipes that `make` would run for some targets, as shell text.

use std::collections::{BTreeSet, HashMap};

use makefile_lossless::Makefile;

/// What stands for a value that only make could work out. The shell reader knows nothing of it either.
const UNKNOWN: &str = "${VISIDOG_UNKNOWN}";
/// How many references are followed in one recipe, as variables can refer to each other without end.
const REFERENCES: usize = 500;

struct Rule {
    targets: String,
    prerequisites: String,
    recipes: Vec<String>,
}

#[derive(Default)]
pub struct Rules {
    rules: Vec<Rule>,
    /// `None` if it has several values, as under conditions.
    variables: HashMap<String, Option<String>>,
    pub has_errors: bool,
}

impl Rules {
    /// Adds one makefile, and gives the files that it includes.
    pub fn read(&mut self, text: &str) -> Vec<String> {
        let (makefile, errors) = Makefile::from_str_relaxed(text);
        self.has_errors |= !errors.is_empty();
        for definition in makefile.variable_definitions() {
            let (Some(name), Some(value)) = (definition.name(), definition.raw_value()) else { continue };
            let value = match (self.variables.remove(&name), definition.assignment_operator().as_deref()) {
                (_, Some("!=")) => Some(format!("$(shell {value})")),
                (None, _) => Some(value),
                (Some(earlier), Some("+=")) => earlier.map(|earlier| format!("{earlier} {value}")),
                (Some(_), _) => None,
            };
            self.variables.insert(name, value);
        }
        self.rules.extend(makefile.rules().map(|rule| Rule {
            targets: rule.targets().collect::<Vec<_>>().join(" "),
            prerequisites: rule.prerequisites().chain(rule.order_only_prerequisites()).collect::<Vec<_>>().join(" "),
            recipes: rule.recipe_nodes().map(|recipe| recipe.text()).collect(),
        }));
        makefile.included_files().flat_map(|files| self.list(&files)).collect()
    }

    /// A variable from the command line, which beats the makefile's.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), Some(value.into()));
    }

    pub fn default_target(&self) -> Option<String> {
        let first = || {
            self.rules
                .iter()
                .flat_map(|rule| self.list(&rule.targets))
                .find(|target| !target.starts_with('.') && !target.contains('%'))
        };
        self.variables.get(".DEFAULT_GOAL").cloned().flatten().or_else(first)
    }

    pub fn has_target(&self, target: &str) -> bool {
        self.rules.iter().flat_map(|rule| self.list(&rule.targets)).any(|own| matches(&own, target))
    }

    /// The targets that are reached from `wanted`, and their recipes.
    pub fn reach(&self, wanted: &[String]) -> (BTreeSet<String>, Vec<String>) {
        let mut reached = BTreeSet::new();
        let mut recipes = Vec::new();
        let mut pending = wanted.to_vec();
        let rules: Vec<(Vec<String>, &Rule)> = self.rules.iter().map(|rule| (self.list(&rule.targets), rule)).collect();
        while let Some(target) = pending.pop() {
            if !reached.insert(target.clone()) {
                continue;
            }
            for (_, rule) in rules.iter().filter(|(targets, _)| targets.iter().any(|own| matches(own, &target))) {
                let prerequisites = self.list(&rule.prerequisites.replace('%', "*"));
                let first = prerequisites.first().cloned().unwrap_or_default();
                let automatic = [("@", target.clone()), ("<", first), ("^", prerequisites.join(" "))];
                let mut budget = REFERENCES;
                for recipe in &rule.recipes {
                    recipes.push(
                        self.expand(recipe, &automatic, &mut budget)
                            .trim_start_matches(['@', '-', '+', ' '])
                            .to_owned(),
                    );
                }
                pending.extend(prerequisites);
            }
        }
        (reached, recipes)
    }

    fn list(&self, text: &str) -> Vec<String> {
        self.expand(text, &[], &mut REFERENCES.clone()).split_whitespace().map(String::from).collect()
    }

    fn expand(&self, text: &str, automatic: &[(&str, String)], budget: &mut usize) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, following) = reference(after);
            expanded.push_str(before);
            rest = following;
            *budget = budget.saturating_sub(1);
            let value = match (name, name.split_once(' ')) {
                ("$", _) => "$".into(),
                _ if *budget == 0 => UNKNOWN.into(),
                ("MAKE", _) => "make".into(),
                ("CURDIR", _) => ".".into(),
                (_, Some(("shell", command))) => format!("$({})", self.expand(command, automatic, budget)),
                (_, Some(("wildcard", patterns))) => self.expand(patterns, automatic, budget),
                _ => match (automatic.iter().find(|(own, _)| *own == name), self.variables.get(name)) {
                    (Some((_, value)), _) => value.clone(),
                    (None, Some(Some(value))) => self.expand(value, automatic, budget),
                    (None, _) => UNKNOWN.into(),
                },
            };
            expanded.push_str(&value);
        }
        expanded + rest
    }
}

/// A pattern, or a name that is not known, may be any target.
fn matches(own: &str, target: &str) -> bool {
    let is_like = |(start, end): (&str, &str)| target.starts_with(start) && target.ends_with(end);
    own == target || own.contains('$') || target.contains('$') || own.split_once('%').is_some_and(is_like)
}

/// What a `$` refers to, and the text after that.
fn reference(text: &str) -> (&str, &str) {
    if !text.starts_with(['(', '{']) {
        return text.split_at(text.chars().next().map_or(0, char::len_utf8));
    }
    let mut depth = 0;
    let is_end = |c: char| {
        depth += i32::from("({".contains(c)) - i32::from(")}".contains(c));
        depth == 0
    };
    text.split_once(is_end).map_or((text, ""), |(inside, rest)| (inside.get(1..).unwrap_or_default(), rest))
}
