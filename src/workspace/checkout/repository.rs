//! A copy's own git repository: it borrows the user's objects, and nothing done in it reaches theirs.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::workspace::Git;

pub fn create(user: &Git, root: &Path) -> Result<()> {
    let own = root.join(".git");
    for folder in ["objects/info", "refs/heads", "refs/tags", "info"] {
        fs::create_dir_all(own.join(folder))?;
    }
    let objects = user.common.join("objects");
    fs::write(own.join("objects/info/alternates"), [objects.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    for name in ["shallow", "info/exclude", "info/attributes"] {
        // Each may be absent.
        let _ = fs::copy(user.common.join(name), own.join(name));
    }

    // Git refuses another user's repository, as in a container. The copy then has no history.
    let refs = user.text(&["for-each-ref", "--format=%(objectname) %(refname)"]).unwrap_or_default();
    fs::write(own.join("packed-refs"), refs.lines().map(|line| format!("{line}\n")).collect::<String>())?;
    let commit = user.commit("HEAD");
    let head = match (user.branch(), &commit) {
        (None, Some(commit)) => commit.to_string(),
        (branch, _) => format!("ref: refs/heads/{}", branch.as_deref().unwrap_or("main")),
    };
    fs::write(own.join("HEAD"), head + "\n")?;

    let quoted = |name: &str| {
        format!("\"{}\"", user.common.join(name).to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
    };
    let mut config = format!(
        "[include]\npath = {}\n[core]\nbare = false\nfsmonitor = false\nsparseCheckout = false\ntrustctime = false\n[lfs]\nstorage = {}\n",
        quoted("config"),
        quoted("lfs")
    );
    if commit.is_some_and(|commit| commit.len() > 40) {
        config += "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n";
    }
    fs::write(own.join("config"), config)?;

    // A proof that needs git says so itself if these fail.
    let copy = in_copy(root);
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
    let _ = in_copy(root).output(&["add", "--all", "--ignore-errors"]);
}

fn in_copy(root: &Path) -> Git {
    Git { root: root.into(), dir: root.join(".git"), common: root.join(".git") }
}
