//! Names the wire formats of the model APIs.

use serde::{Deserialize, Serialize};

/// The variants' names are stored in saved conversations.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WireFormat {
    Anthropic,
    Chat,
    Responses,
}
