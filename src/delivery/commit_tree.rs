//! Makes unsigned commit objects with `git commit-tree`, which moves no branch and runs no hook.

use anyhow::Result;

use crate::ids::CommitId;
use crate::workspace::Git;

pub fn commit_tree(git: &Git, tree: &str, parents: &[&CommitId], message: &str) -> Result<CommitId> {
    let mut command = git.command(&commit_tree_arguments("--no-gpg-sign", tree, parents, message));
    for (name, value) in fallback_identity(git) {
        command = command.env(name, value);
    }
    Ok(CommitId::new(String::from_utf8_lossy(Git::run_checked(command)?.trim_ascii())))
}

pub fn commit_tree_arguments<'a>(
    signing_flag: &'a str,
    tree: &'a str,
    parents: &[&'a CommitId],
    message: &'a str,
) -> Vec<&'a str> {
    let mut arguments = vec!["commit-tree", signing_flag, "-m", message, tree];
    for parent in parents {
        arguments.extend(["-p", parent.as_str()]);
    }
    arguments
}

/// The environment variables that name visidog as author or committer, where git's settings name nobody.
pub fn fallback_identity(git: &Git) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for role in ["AUTHOR", "COMMITTER"] {
        let is_set = git.output(&["-c", "user.useConfigOnly=true", "var", &format!("GIT_{role}_IDENT")]).is_ok();
        if !is_set {
            variables.push((format!("GIT_{role}_NAME"), "visidog".into()));
            variables.push((format!("GIT_{role}_EMAIL"), "visidog@localhost".into()));
        }
    }
    variables
}
