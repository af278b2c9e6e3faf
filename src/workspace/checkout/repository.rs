//! Gives a copy its own git repository. That reads the user's objects, but nothing done in it reaches the user's
//! repository.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::workspace::Git;

pub fn create(user: &Git, root: &Path) -> Result<()> {
    let git_dir = root.join(".git");
    for folder in ["objects/info", "refs/heads", "refs/tags", "info"] {
        fs::create_dir_all(git_dir.join(folder))?;
    }
    let objects = user.common_dir.join("objects");
    fs::write(git_dir.join("objects/info/alternates"), [objects.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    for name in ["shallow", "info/exclude", "info/attributes"] {
        // Each may be absent.
        let _ = fs::copy(user.common_dir.join(name), git_dir.join(name));
    }

    // Git refuses another user's repository, as in a container. The copy then has no history.
    let refs = user.text(&["for-each-ref", "--format=%(objectname) %(refname)"]).unwrap_or_default();
    fs::write(git_dir.join("packed-refs"), refs.lines().map(|line| format!("{line}\n")).collect::<String>())?;
    let commit = user.resolve_commit("HEAD").ok().flatten();
    let head = match (user.current_branch().ok().flatten(), &commit) {
        (None, Some(commit)) => commit.to_string(),
        (branch, _) => format!("ref: refs/heads/{}", branch.as_deref().unwrap_or("main")),
    };
    fs::write(git_dir.join("HEAD"), head + "\n")?;

    let quoted = |name: &str| {
        format!("\"{}\"", user.common_dir.join(name).to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
    };
    let mut config = format!(
        "[include]\npath = {}\n[core]\nbare = false\nfsmonitor = false\nsparseCheckout = false\ntrustctime = false\n[lfs]\nstorage = {}\n",
        quoted("config"),
        quoted("lfs")
    );
    let uses_sha256 = commit.is_some_and(|commit| commit.len() > 40);
    if uses_sha256 {
        config += "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n";
    }
    fs::write(git_dir.join("config"), config)?;

    // Failures are ignored from here on. A proof that needs git will report them itself.
    let copy = Git::at(root);
    let _ = copy.output(&["read-tree", "HEAD"]);
    let submodules = user.submodules();
    if !submodules.is_empty() {
        // The copy has their files as plain ones, which `git submodule update` would trip over.
        let untrack = ["--literal-pathspecs", "rm", "-rfq", "--cached", "--ignore-unmatch", "--"].map(Into::into);
        let _ = copy.output(&[&untrack[..], &submodules].concat());
    }
    Ok(())
}

/// Makes `git grep` and `git ls-files` see the files as they would be committed.
pub fn stage(root: &Path) {
    let _ = Git::at(root).output(&["add", "--all", "--ignore-errors"]);
}
