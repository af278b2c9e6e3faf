//! Splits shell text into simple commands: enough to see which programs run, not to run them.

use std::iter::Peekable;
use std::str::Chars;

/// Stands in a word for the output of a substitution.
const UNKNOWN: &str = "${?}";
const DEEPEST: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct Simple {
    /// Without quotes and redirections. Variables are left as written.
    pub words: Vec<String>,
    /// Its output goes to another command, a file or a substitution.
    pub consumed: bool,
}

pub fn commands(text: &str) -> Vec<Simple> {
    let mut found = Vec::new();
    read(&mut text.chars().peekable(), None, 0, &mut found);
    found
}

#[derive(Default)]
struct Builder {
    command: Simple,
    word: Option<String>,
    /// The operator that the next word belongs to.
    redirect: Option<char>,
    /// The command whose output this one reads.
    piped_from: Option<usize>,
}

impl Builder {
    fn word(&mut self) -> &mut String {
        self.word.get_or_insert_default()
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match self.redirect.take() {
            Some('>') => self.command.consumed |= !among_sinks(&word),
            Some(_) => {}
            None => self.command.words.push(word),
        }
    }

    fn end_command(&mut self, found: &mut Vec<Simple>) {
        self.end_word();
        let Some(program) = self.command.words.first() else { return };
        // These only show the output; nothing is decided by it.
        let shows = ["tee", "cat", "tail", "head"].contains(&program.as_str());
        if let Some(source) = self.piped_from.take().and_then(|at| found.get_mut(at)) {
            source.consumed |= !shows;
        }
        found.push(std::mem::take(&mut self.command));
    }
}

fn among_sinks(target: &str) -> bool {
    target.starts_with("/dev/") || target.parse::<u8>().is_ok() || target.ends_with(".log")
}

fn read(chars: &mut Peekable<Chars>, closer: Option<char>, depth: usize, found: &mut Vec<Simple>) {
    let mut builder = Builder::default();
    let (mut quoted, mut groups) = (false, 0usize);
    while let Some(c) = chars.next() {
        let opens = c == '$' || !quoted && c == '<';
        match c {
            _ if Some(c) == closer && !quoted && groups == 0 => break,
            '\\' => chars.next().filter(|next| *next != '\n').into_iter().for_each(|next| builder.word().push(next)),
            '"' => {
                quoted = !quoted;
                builder.word();
            }
            _ if depth < DEEPEST && (c == '`' || opens && chars.next_if_eq(&'(').is_some()) => {
                let first = found.len();
                read(chars, Some(if c == '`' { c } else { ')' }), depth + 1, found);
                found.iter_mut().skip(first).for_each(|command| command.consumed = true);
                builder.word().push_str(UNKNOWN);
            }
            _ if quoted => builder.word().push(c),
            '\'' => builder.word().extend(chars.by_ref().take_while(|next| *next != '\'')),
            '#' if builder.word.is_none() => while chars.next_if(|next| *next != '\n').is_some() {},
            '<' | '>' => {
                let descriptor = builder.word.take_if(|word| word.parse::<u8>().is_ok());
                builder.end_word();
                while chars.next_if(|next| matches!(next, '<' | '>' | '&')).is_some() {}
                builder.redirect = Some(if descriptor.is_some_and(|number| number != "1") { '<' } else { c });
            }
            '|' if chars.next_if_eq(&'|').is_none() => {
                builder.end_command(found);
                builder.piped_from = found.len().checked_sub(1);
            }
            '|' | '&' | ';' | '\n' | '(' | ')' => {
                groups = (groups + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
                builder.end_command(found);
            }
            _ if c.is_whitespace() => builder.end_word(),
            _ => builder.word().push(c),
        }
    }
    builder.end_command(found);
}
