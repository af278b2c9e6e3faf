//! The three kinds of finding: failures, amendments and flags.

use crate::ids::{FindingId, ProofId};
use crate::proof::ProofResult;
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Failure(Failure),
    Amendment(Amendment),
    Flag(Flag),
}

/// A short hash of some pieces of text. Stored approvals name these hashes, so the formula must not change.
pub fn content_hash<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let content: String = parts.into_iter().map(|part| format!("{}:{}", part.as_ref().len(), part.as_ref())).collect();
    text::sha256(content).chars().take(20).collect()
}

/// A reason why the tree can't ship. Nobody can approve it: it must be fixed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    /// A failure that recurs has the same id.
    pub id: FindingId,
    /// The proofs that the failure is about.
    pub proofs: Vec<ProofId>,
    pub message: String,
    pub output: String,
}

impl Failure {
    pub fn new(message: String) -> Failure {
        Failure { id: FindingId::new(content_hash([&message])), message, ..Failure::default() }
    }

    pub(super) fn of_proof(result: &ProofResult, message: String) -> Failure {
        let id = FindingId::new(content_hash([&message, &result.signature]));
        Failure { id, proofs: vec![result.id.clone()], message, output: result.excerpt.clone() }
    }

    /// The message, followed by the proof's output.
    pub fn describe(&self) -> String {
        format!("{}\n{}", self.message, self.output).trim_end().to_owned()
    }
}

/// A change to a test, script or setting without which the proofs would not pass. Only the user can approve it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amendment {
    /// A hash of the old content, the new content and the affected tests.
    pub id: FindingId,
    /// The file's path, or the test's name if no changed file explains the difference.
    pub subject: String,
    /// What goes wrong with the original.
    pub reason: String,
    pub diff: String,
    pub old_code: Option<OnOldCode>,
    /// `may_edit` covers the file, so the amendment needs no approval.
    pub is_allowed: bool,
}

/// How a changed test does against the baseline's code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnOldCode {
    Fails,
    Passes,
}

impl OnOldCode {
    pub fn describe(self) -> &'static str {
        match self {
            OnOldCode::Fails => "The new version fails on the old code, so it does test the change.",
            OnOldCode::Passes => "The new version passes on the old code too, so it was only weakened.",
        }
    }
}

/// A changed line that silences a tool or looks like tampering. The verifier or the user can accept it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flag {
    pub id: FindingId,
    /// The name that the verifier uses: F1, F2 and so on, in the order of paths and lines.
    pub label: String,
    pub path: String,
    pub line: usize,
    pub text: String,
    /// Continues a sentence about the line, as in "silences a tool".
    pub reason: String,
}

impl Flag {
    /// `PATH:LINE`.
    pub fn location(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }

    /// Whether `names` has this flag's label or id.
    pub fn is_named_in(&self, names: &[String]) -> bool {
        names.iter().any(|name| *name == self.label || *name == *self.id)
    }

    /// A flag that no verifier has accepted is shown to the user as an amendment.
    pub(super) fn as_amendment(&self) -> Amendment {
        let reason = format!("Line {} {}: {}", self.line, self.reason, self.text);
        Amendment { id: self.id.clone(), subject: self.location(), reason, ..Amendment::default() }
    }
}
