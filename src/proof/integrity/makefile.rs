//! The rules, variables and includes of a Makefile or a justfile.

use std::collections::HashMap;

#[derive(Default)]
pub struct Makefile {
    pub rules: Vec<Rule>,
    pub includes: Vec<String>,
    pub variables: HashMap<String, String>,
}

#[derive(Clone)]
pub struct Rule {
    pub targets: Vec<String>,
    pub needs: Vec<String>,
    pub recipe: Vec<String>,
    /// As written.
    pub text: String,
}

impl Makefile {
    /// Adds one file's content to what is known.
    pub fn read(&mut self, text: &str) {
        for line in text.replace("\r\n", "\n").replace("\\\n", " ").lines() {
            let list = |text: &str| {
                text.split_whitespace().map(|word| word.trim_matches(['@', '\'', '"']).to_owned()).collect()
            };
            let statement = line.split('#').next().unwrap_or_default();
            let assignment = statement.split_once('=').filter(|(left, _)| !left.trim_end_matches(':').contains(':'));
            if let (true, Some(rule)) = (line.starts_with(['\t', ' ']), self.rules.last_mut()) {
                rule.recipe.push(line.trim_start_matches(['\t', ' ', '@', '-', '+']).to_owned());
                rule.text.extend([line, "\n"]);
            } else if let Some(("include" | "-include" | "sinclude" | "import" | "import?", files)) =
                statement.split_once(' ')
            {
                let files: Vec<String> = list(&self.expand(files));
                self.includes.extend(files);
            } else if let Some((left, value)) = assignment {
                let name = left.trim_end_matches([':', '?', '+', ' ', '\t']).rsplit(' ').next().unwrap_or_default();
                self.variables.insert(name.to_owned(), value.trim().to_owned());
            } else if let Some((targets, rest)) = self.expand(statement).split_once(':') {
                let (needs, recipe) = rest.split_once(';').unwrap_or((rest, ""));
                let (recipe, text) = (vec![recipe.to_owned()], format!("{line}\n"));
                self.rules.push(Rule { targets: list(targets), needs: list(needs), recipe, text });
            }
        }
    }

    pub fn default_target(&self) -> Option<String> {
        let first = || self.rules.iter().flat_map(|rule| &rule.targets).find(|target| !target.starts_with('.'));
        self.variables.get(".DEFAULT_GOAL").or_else(first).cloned()
    }

    pub fn rules_for<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Rule> {
        let matches = move |pattern: &String| match pattern.split_once('%') {
            Some((start, end)) => target.starts_with(start) && target.ends_with(end),
            None => pattern == target,
        };
        self.rules.iter().filter(move |rule| rule.targets.iter().any(matches))
    }

    /// Shell text, with known variables filled in and the others written as the shell's.
    pub fn expand(&self, text: &str) -> String {
        // Values may refer to further variables, and to themselves.
        let known = (0..3).fold(text.replace("$$", "\0"), |text, _| self.expand_once(&text));
        known.replace('\0', "$")
    }

    fn expand_once(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let reference = piece.strip_prefix(['(', '{']).and_then(|rest| rest.split_once([')', '}']));
            match reference.filter(|(name, _)| !name.contains(' ') && expanded.len() < 1 << 16) {
                Some((name, rest)) => match self.variables.get(name) {
                    Some(value) => expanded.extend([value, rest]),
                    None => expanded.extend(["${", name, "}", rest]),
                },
                None => expanded.extend(["$", piece]),
            }
        }
        expanded
    }
}
