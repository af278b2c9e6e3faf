//! The JSON that a command prints when it fails.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorReport {
    pub error: String,
    /// A command or an instruction that gets past the error.
    pub next: Option<String>,
    pub exit_code: u8,
}
