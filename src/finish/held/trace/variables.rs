//! Tracks the values that shell variables may have, and expands words with them.

use std::collections::HashMap;

use crate::shell::{Word, WordPart};

/// Stands for a part of a word that only running the command would reveal. It also works as a glob.
pub const UNKNOWN: &str = "*";
/// A word with more possible values than this counts as unknown.
const MAX_VALUES: usize = 64;

/// Every value that has been assigned to each variable. Branches and loops are not followed, so any of them may apply.
pub struct Variables(HashMap<String, Vec<String>>);

impl Variables {
    pub fn new() -> Self {
        Variables(HashMap::from([("PWD".to_owned(), vec![".".to_owned()])]))
    }

    pub fn assign(&mut self, name: &str, word: &Word) {
        let values = self.expand(word);
        self.0.entry(name.into()).or_default().extend(values);
    }

    fn values(&self, name: &str) -> &[String] {
        self.0.get(name).map(Vec::as_slice).unwrap_or_default()
    }

    /// The known folders that the command has put on `PATH`.
    pub fn path_dirs(&self) -> impl Iterator<Item = &str> {
        self.values("PATH").iter().flat_map(|path| path.split(':')).filter(|dir| *dir != UNKNOWN)
    }

    /// Every value that a word may have. There is at least one.
    pub fn expand(&self, word: &Word) -> Vec<String> {
        let mut prefixes = vec![String::new()];
        for part in &word.parts {
            let mut suffixes = match part {
                WordPart::Text(text) => vec![text.clone()],
                WordPart::Variable { name, default } => self.values(name).iter().chain(default).cloned().collect(),
                WordPart::Unknown => Vec::new(),
            };
            if suffixes.is_empty() || suffixes.len() * prefixes.len() > MAX_VALUES {
                suffixes = vec![UNKNOWN.into()];
            }
            let mut joined = Vec::new();
            for prefix in &prefixes {
                joined.extend(suffixes.iter().map(|suffix| format!("{prefix}{suffix}")));
            }
            prefixes = joined;
        }
        prefixes
    }

    /// Expands a command's words into enough command lines that each value of each word appears in one of them.
    pub fn expand_command(&self, words: &[Word]) -> Vec<Vec<String>> {
        let values_by_word: Vec<Vec<String>> = words.iter().map(|word| self.expand(word)).collect();
        let line_count = values_by_word.iter().map(Vec::len).max().unwrap_or(0);
        let mut command_lines = Vec::new();
        for index in 0..line_count {
            let mut argv = Vec::new();
            for (word, values) in words.iter().zip(&values_by_word) {
                let value = &values[index % values.len()];
                if let [WordPart::Variable { .. }] = word.parts.as_slice() {
                    // A variable may contain a whole command line.
                    argv.extend(value.split_whitespace().map(String::from));
                } else {
                    argv.push(value.clone());
                }
            }
            command_lines.push(argv);
        }
        command_lines
    }
}
