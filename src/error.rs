//! Errors that tell the user what to do next.
//!
//! Errors travel as `anyhow::Error`. One that a user can act on holds a [`UserError`] somewhere in its chain of
//! causes, and [`Explanation`] takes the chain apart again for printing.

use std::fmt;

/// What went wrong, and what the user can do about it.
#[derive(Debug)]
pub struct UserError {
    message: String,
    hint: String,
}

impl UserError {
    /// `hint` is a command to run, or else an instruction.
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        UserError { message: message.into(), hint: hint.into() }
    }

    /// Makes this the context of `cause`. If the cause has a hint already, that one stays: it is more specific.
    pub fn because(self, cause: impl Into<anyhow::Error>) -> anyhow::Error {
        let cause = cause.into();
        if cause.is::<UserError>() { cause.context(self.message) } else { cause.context(self) }
    }
}

impl fmt::Display for UserError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for UserError {}

/// Like `anyhow::Context`, for context that comes with a hint.
pub trait OrUserError<T> {
    fn or_user_error(self, error: impl FnOnce() -> UserError) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrUserError<T> for Result<T, E> {
    fn or_user_error(self, error: impl FnOnce() -> UserError) -> anyhow::Result<T> {
        self.map_err(|cause| error().because(cause))
    }
}

impl<T> OrUserError<T> for Option<T> {
    fn or_user_error(self, error: impl FnOnce() -> UserError) -> anyhow::Result<T> {
        self.ok_or_else(|| error().into())
    }
}

/// Any error, as a user is told of it.
#[derive(Debug, PartialEq)]
pub struct Explanation {
    /// The whole chain of causes, outermost first.
    pub cause: String,
    pub hint: Option<String>,
}

impl Explanation {
    pub fn of(error: &anyhow::Error) -> Self {
        let hint = error.downcast_ref::<UserError>().map(|error| error.hint.clone());
        Explanation { cause: format!("{error:#}"), hint }
    }
}

/// The cause and the hint as running text, for a report or the journal.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}. To go on: {hint}", self.cause.trim_end().trim_end_matches('.')),
            None => f.write_str(&self.cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn the_innermost_hint_is_given_after_all_the_causes() {
        let error = None::<()>
            .or_user_error(|| UserError::new("a file is in the way", "move it"))
            .context("cannot restore a.txt")
            .or_user_error(|| UserError::new("cannot go back", "visidog log"))
            .unwrap_err();
        assert_eq!(
            Explanation::of(&error).to_string(),
            "cannot go back: cannot restore a.txt: a file is in the way. To go on: move it"
        );
    }

    #[test]
    fn a_hint_does_not_hide_the_type_of_its_cause() {
        let error = UserError::new("cannot run git", "install git").because(std::io::Error::other("not found"));
        assert!(error.is::<std::io::Error>());
    }
}
