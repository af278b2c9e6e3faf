//! Text that may matter but that the grammar did not read. `visidog check` lists it, and intake is asked about it.

use std::fmt;

use super::markdown::inline::code_span;
use crate::ids::CriterionId;
use crate::text::{one_line, sha256};

#[derive(Clone, Debug, PartialEq)]
pub struct PassedOver {
    pub line: usize,
    pub reason: PassOverReason,
    /// The line, or the content of the block.
    pub text: String,
    /// The command, if this is an unresolved command.
    pub command: Option<String>,
    /// The ids of the criteria that an unresolved command is to prove.
    pub criteria: Vec<CriterionId>,
    /// Intake has been asked about it, and the contract holds the answer.
    pub(super) is_answered: bool,
}

/// Why something was passed over. The first four leave a command unresolved, and `Display` explains each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PassOverReason {
    UnknownCondition,
    NamesFolder,
    UnknownComment,
    UnknownCommand,
    UnmarkedBlock,
    UnmarkedCode,
    LabelWithoutCommand,
    Remark,
    Prose,
    StrayCheckbox,
    Limit,
}

impl PassedOver {
    pub(super) fn new(line: usize, reason: PassOverReason, text: impl Into<String>) -> PassedOver {
        PassedOver { line, reason, text: text.into(), command: None, criteria: Vec::new(), is_answered: false }
    }

    /// A short hash that the contract stores once intake has been asked. Moving the text does not change it.
    pub(super) fn digest(&self) -> String {
        sha256(format!("{}\0{}", one_line(&self.text, usize::MAX), self.criteria.join(" "))).chars().take(6).collect()
    }

    pub(super) fn may_hold_a_command(&self) -> bool {
        self.text.contains('`')
            || !matches!(self.reason, PassOverReason::Prose | PassOverReason::StrayCheckbox | PassOverReason::Limit)
    }

    /// Whether a command that intake quoted comes from this text.
    pub fn is_source_of(&self, command: &str) -> bool {
        let mut parts = command.split(" && ").filter(|part| !part.starts_with("cd "));
        parts.any(|part| self.text.contains(part.trim_matches(['(', ')'])))
    }

    /// The commands of a block or of an unresolved command, one by one.
    pub fn commands(&self) -> Vec<&str> {
        let code = match &self.command {
            Some(command) => command,
            None if self.reason == PassOverReason::UnmarkedBlock => &self.text,
            None => return Vec::new(),
        };
        let lines = code.lines().filter_map(|line| line.split('#').next());
        let commands = lines.flat_map(|line| line.split("&&")).map(|command| command.trim_matches([' ', '\\', '$']));
        commands.filter(|command| !command.is_empty()).collect()
    }

    /// Its text on one line of at most `max` characters.
    pub fn excerpt(&self, max: usize) -> String {
        one_line(&self.text.trim().replace('\n', " ⏎ "), max)
    }

    /// Tells the user how to rewrite an unresolved command so that the grammar reads it.
    pub(super) fn form_to_write(&self) -> String {
        let command = self.command.as_deref().filter(|command| !command.trim().contains('\n'));
        let proof = format!("- Proof: {}", code_span(&one_line(command.unwrap_or("COMMAND"), 200)));
        let conditions = "Examples of a condition: `exit 0`, `empty`, `prints 0`, `at most 3`, `contains \"ok\"`.";
        match (command, self.reason) {
            (Some(_), PassOverReason::UnknownCommand) => format!("If it is a proof, write it as:\n    {proof}"),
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

impl fmt::Display for PassOverReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            PassOverReason::UnknownCondition => "the words beside it are not a known condition",
            PassOverReason::NamesFolder => "the words beside it name a folder, so it may need a `cd`",
            PassOverReason::UnknownComment => "a comment in it is not a known condition",
            PassOverReason::UnknownCommand => "it has no `Proof:` label, and not all of it is a known check",
            PassOverReason::UnmarkedBlock => "a block that is not marked as a proof",
            PassOverReason::UnmarkedCode => "code that is not marked as a proof",
            PassOverReason::LabelWithoutCommand => "a label with no command that counts here",
            PassOverReason::Remark => "words beside a command",
            PassOverReason::Prose => "text that is not marked as a criterion",
            PassOverReason::StrayCheckbox => "a box that is neither a criterion nor a step",
            PassOverReason::Limit => "a limit that is not written as a budget",
        })
    }
}
