//! Reads makefiles, and gives the recipes that `make` would run for some targets as shell text.

use std::collections::{BTreeSet, HashMap};

use makefile_lossless::Makefile;

/// Stands for a value that only make could work out. To the shell reader it is a variable with no known value.
const UNKNOWN_VALUE: &str = "${VISIDOG_UNKNOWN}";
/// Variables can refer to each other without end, so only this many references are expanded in one rule.
const MAX_REFERENCES: usize = 500;

struct Rule {
    targets: String,
    prerequisites: String,
    recipes: Vec<String>,
}

/// The rules and variables of one or more makefiles.
#[derive(Default)]
pub struct Rules {
    rules: Vec<Rule>,
    /// A variable that is assigned several times, as in the branches of an `ifeq`, has the value `None`.
    variables: HashMap<String, Option<String>>,
    /// Some makefile could not be found or parsed, so there may be more rules than these.
    pub is_incomplete: bool,
}

/// What make does to build some targets.
#[derive(Default)]
pub struct Build {
    /// The targets, and their prerequisites at any depth.
    pub targets: BTreeSet<String>,
    pub recipes: Vec<String>,
}

impl Rules {
    /// Returns the names of the files that the makefile includes.
    pub fn add_makefile(&mut self, text: &str) -> Vec<String> {
        let (makefile, errors) = Makefile::from_str_relaxed(text);
        self.is_incomplete |= !errors.is_empty();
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
        makefile.included_files().flat_map(|files| self.expand_words(&files)).collect()
    }

    /// Sets a variable as the command line does, which beats the makefile.
    pub fn override_variable(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), Some(value.into()));
    }

    pub fn default_target(&self) -> Option<String> {
        if let Some(Some(goal)) = self.variables.get(".DEFAULT_GOAL") {
            return Some(goal.clone());
        }
        self.targets().find(|target| !target.starts_with('.') && !target.contains('%'))
    }

    pub fn has_target(&self, target: &str) -> bool {
        self.targets().any(|pattern| may_match(&pattern, target))
    }

    fn targets(&self) -> impl Iterator<Item = String> {
        self.rules.iter().flat_map(|rule| self.expand_words(&rule.targets))
    }

    pub fn build(&self, targets: &[String]) -> Build {
        let patterns_by_rule: Vec<Vec<String>> =
            self.rules.iter().map(|rule| self.expand_words(&rule.targets)).collect();
        let mut build = Build::default();
        let mut pending = targets.to_vec();
        while let Some(target) = pending.pop() {
            if !build.targets.insert(target.clone()) {
                continue;
            }
            for (rule, patterns) in self.rules.iter().zip(&patterns_by_rule) {
                if !patterns.iter().any(|pattern| may_match(pattern, &target)) {
                    continue;
                }
                let prerequisites = self.expand_words(&rule.prerequisites.replace('%', "*"));
                let mut expander = Expander::for_recipe(self, &target, &prerequisites);
                for recipe in &rule.recipes {
                    build.recipes.push(expander.expand(recipe).trim_start_matches(['@', '-', '+', ' ']).to_owned());
                }
                pending.extend(prerequisites);
            }
        }
        build
    }

    fn expand_words(&self, text: &str) -> Vec<String> {
        Expander::new(self).expand(text).split_whitespace().map(String::from).collect()
    }
}

/// Replaces references such as `$(CC)` and `$@` with their values.
struct Expander<'a> {
    rules: &'a Rules,
    automatic_variables: HashMap<&'static str, String>,
    references_left: usize,
}

impl<'a> Expander<'a> {
    fn new(rules: &'a Rules) -> Self {
        Expander { rules, automatic_variables: HashMap::new(), references_left: MAX_REFERENCES }
    }

    fn for_recipe(rules: &'a Rules, target: &str, prerequisites: &[String]) -> Self {
        let automatic_variables = HashMap::from([
            ("@", target.to_owned()),
            ("<", prerequisites.first().cloned().unwrap_or_default()),
            ("^", prerequisites.join(" ")),
        ]);
        Expander { automatic_variables, ..Expander::new(rules) }
    }

    fn expand(&mut self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (reference, following) = split_reference(after);
            expanded += before;
            expanded += &self.value_of(reference);
            rest = following;
        }
        expanded + rest
    }

    fn value_of(&mut self, reference: &str) -> String {
        self.references_left = self.references_left.saturating_sub(1);
        let rules = self.rules;
        match reference {
            "$" => "$".into(),
            _ if self.references_left == 0 => UNKNOWN_VALUE.into(),
            "MAKE" => "make".into(),
            "CURDIR" => ".".into(),
            _ if let Some(command) = reference.strip_prefix("shell ") => format!("$({})", self.expand(command)),
            _ if let Some(patterns) = reference.strip_prefix("wildcard ") => self.expand(patterns),
            _ if let Some(value) = self.automatic_variables.get(reference) => value.clone(),
            _ if let Some(Some(value)) = rules.variables.get(reference) => self.expand(value),
            _ => UNKNOWN_VALUE.into(),
        }
    }
}

/// Whether a rule for `pattern` may build `target`. A name with a `$` in it is not known, and may match anything.
fn may_match(pattern: &str, target: &str) -> bool {
    if pattern == target || pattern.contains('$') || target.contains('$') {
        return true;
    }
    pattern.split_once('%').is_some_and(|(prefix, suffix)| target.starts_with(prefix) && target.ends_with(suffix))
}

/// Splits the text after a `$` into the reference and the rest: `(CC) -c` into `CC` and ` -c`.
fn split_reference(text: &str) -> (&str, &str) {
    if !text.starts_with(['(', '{']) {
        return text.split_at(text.chars().next().map_or(0, char::len_utf8));
    }
    let mut depth = 0;
    let closes_reference = |c: char| {
        match c {
            '(' | '{' => depth += 1,
            ')' | '}' => depth -= 1,
            _ => {}
        }
        depth == 0
    };
    match text.split_once(closes_reference) {
        Some((opened, rest)) => (opened.get(1..).unwrap_or_default(), rest),
        None => (text, ""),
    }
}
