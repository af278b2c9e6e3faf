//! What is stored about commits, the base branch and review requests.

use serde::{Deserialize, Serialize};

use crate::ids::CommitId;
use crate::text;
use crate::workspace::ObjectId;

/// More work that the user asked for with `revise`, or that a reviewer asked for on the pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub id: String,
    pub text: String,
    /// The reviewer's login on GitHub.
    pub author: Option<String>,
    /// The file and the lines that a review comment is about.
    #[serde(rename = "about")]
    pub location: Option<String>,
}

/// A merge of the base branch into the goal's branch. From then on, the work is compared with the merged commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaseMerge {
    /// The commit of the base branch.
    pub commit: CommitId,
    pub baseline: ObjectId,
    /// The tree of the merge commit, if the work tree has conflicts to resolve.
    pub committed: Option<ObjectId>,
    pub conflicts: Vec<String>,
}

/// A file that the run changed and could not commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UncommittedFile {
    pub path: String,
    pub why: String,
}

impl UncommittedFile {
    /// The first few files, each with its reason in brackets.
    pub fn describe_all(files: &[UncommittedFile]) -> String {
        let entries: Vec<String> = files.iter().map(|file| format!("{} ({})", file.path, file.why)).collect();
        text::list(&entries, 10)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestReply {
    #[serde(rename = "request")]
    pub request_id: String,
    pub text: String,
}
