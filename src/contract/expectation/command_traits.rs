//! What a command is known to do, which decides what a condition such as "0" or "no matches" means.

use crate::{ecosystem, shell};

#[derive(Clone, Copy, Default)]
pub struct CommandTraits {
    /// It runs a search such as `grep`, which exits 1 when it finds nothing.
    pub searches: bool,
    /// It prints a count, as `wc` and `grep -c` do.
    pub counts: bool,
    /// It exits 0 whatever it finds, as `find` does.
    lists: bool,
    /// It is a search with `-q`, which never prints.
    pub is_quiet: bool,
    /// Nothing is known about it: it is a check in the config, or it cannot be parsed.
    pub is_opaque: bool,
}

impl CommandTraits {
    /// `command` is shell text, or a reference to a check such as `verify.test`.
    pub fn of(command: &str) -> CommandTraits {
        let opaque = CommandTraits { is_opaque: true, ..CommandTraits::default() };
        if command.starts_with("verify.") {
            return opaque;
        }
        let Some(statements) = shell::parse(command) else { return opaque };
        let stages = shell::stages(&statements);
        // Arguments are split into words, as the search may be behind `xargs` or in the text of `sh -c`.
        let arguments: Vec<String> = stages.iter().flat_map(|stage| stage.argv()).collect();
        let words = || arguments.iter().flat_map(|argument| argument.split_whitespace());
        let is_search = |word: &str| ecosystem::runs(&[word], |programs| &programs.searches);
        let final_search = stages.last().filter(|stage| stage.argv().iter().any(|word| is_search(word)));
        let has_option = |short, long| final_search.is_some_and(|stage| stage.has_option(short, long));
        CommandTraits {
            searches: words().any(is_search),
            counts: words().any(|word| word == "wc") || has_option('c', "--count"),
            lists: words().any(|word| ["find", "ls-files"].contains(&word)),
            is_quiet: has_option('q', "--quiet") && !command.starts_with('!'),
            is_opaque: false,
        }
    }

    /// The exit code of such a command says little, or the opposite of what the user wants.
    pub fn searches_or_counts(self) -> bool {
        self.searches || self.counts || self.lists
    }
}
