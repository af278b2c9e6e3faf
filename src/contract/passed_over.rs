//! What the grammar did not read. `check` lists it, and intake is asked about it.

use std::fmt;

use super::markdown::inline::code_span;
use crate::ids::CriterionId;
use crate::text::{one_line, sha256};

#[derive(Clone, Debug, PartialEq)]
pub struct PassedOver {
    pub line: usize,
    pub reason: Reason,
    /// As it is written: a line, or a block's content.
    pub text: String,
    /// Present if it is an unresolved command.
    pub command: Option<String>,
    /// The ids of the criteria that an unresolved command is to prove.
    pub criteria: Vec<CriterionId>,
    /// Intake has been asked about it, and the contract holds the answer.
    pub is_answered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The four reasons for which a command is unresolved.
    Words,
    Folder,
    Comment,
    UnknownCommand,
    Block,
    Code,
    Label,
    Remark,
    Prose,
    Checklist,
    Limit,
}

impl PassedOver {
    pub fn new(line: usize, reason: Reason, text: impl Into<String>) -> PassedOver {
        PassedOver { line, reason, text: text.into(), command: None, criteria: Vec::new(), is_answered: false }
    }

    /// Stays the same when the text moves, and changes when the text does.
    pub(super) fn digest(&self) -> String {
        sha256(format!("{}\0{}", one_line(&self.text, usize::MAX), self.criteria.join(" "))).chars().take(6).collect()
    }

    pub fn may_hold_a_command(&self) -> bool {
        self.text.contains('`') || !matches!(self.reason, Reason::Prose | Reason::Checklist | Reason::Limit)
    }

    /// Whether a command that intake quoted comes from it.
    pub fn holds(&self, command: &str) -> bool {
        let mut parts = command.split(" && ").filter(|part| !part.starts_with("cd "));
        parts.any(|part| self.text.contains(part.trim_matches(['(', ')'])))
    }

    /// The commands of a block or of an unresolved command, one by one.
    pub fn commands(&self) -> Vec<&str> {
        let code = self.command.as_ref().or((self.reason == Reason::Block).then_some(&self.text));
        let lines = code.into_iter().flat_map(|code| code.lines()).filter_map(|line| line.split('#').next());
        let commands = lines.flat_map(|line| line.split("&&")).map(|command| command.trim_matches([' ', '\\', '$']));
        commands.filter(|command| !command.is_empty()).collect()
    }

    /// Its text on one line.
    pub fn excerpt(&self, most: usize) -> String {
        one_line(&self.text.trim().replace('\n', " ⏎ "), most)
    }

    /// What to write so that the grammar reads an unresolved command.
    pub fn form_to_write(&self) -> String {
        let command = self.command.as_deref().filter(|command| !command.trim().contains('\n'));
        let proof = format!("- Proof: {}", code_span(&one_line(command.unwrap_or("COMMAND"), 200)));
        let conditions = "A condition is such as `exit 0`, `empty`, `prints 0`, `at most 3` or `contains \"ok\"`.";
        match (command, self.reason) {
            (Some(_), Reason::UnknownCommand) => format!("If it is a proof, write it as:\n    {proof}"),
            (Some(_), _) => format!("Write it as:\n    {proof} → CONDITION\n{conditions}"),
            (None, _) => format!(
                "Write each line that is a proof, with any `cd` that it needs, as:\n    {proof} → CONDITION\n{conditions}"
            ),
        }
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.is_answered, &self.command) {
            (true, _) => write!(f, "left to intake, which has read it: {}", self.excerpt(200)),
            (false, Some(_)) => write!(f, "unresolved, and not run ({}): {}", self.reason, self.excerpt(300)),
            (false, None) => write!(f, "passed over ({}): {}", self.reason, self.excerpt(200)),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Reason::Words => "the words beside it are not a known condition",
            Reason::Folder => "the words beside it name a folder, so it may need a `cd`",
            Reason::Comment => "a comment in it is not a known condition",
            Reason::UnknownCommand => "it has no `Proof:` label, and not all of it is a known check",
            Reason::Block => "a block that is not marked as a proof",
            Reason::Code => "code that is not marked as a proof",
            Reason::Label => "a label with no command that counts here",
            Reason::Remark => "words beside a command",
            Reason::Prose => "text that is not marked as a criterion",
            Reason::Checklist => "a box that is neither a criterion nor a step",
            Reason::Limit => "a limit that is not written as a budget",
        })
    }
}
