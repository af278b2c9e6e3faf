//! Records which state belongs to a project.

use super::location::{existing, new_folder, write_pointer};
use crate::process::is_in_batch;
use crate::workspace::project::Project;

/// Makes sure that the state is found again, whether the work tree moves or loses its repository.
///
/// Errors are ignored: if the repository or the home folder is read-only, the other one still leads to the state.
pub fn claim(project: &Project) {
    let Some(git) = &project.git else { return };
    if project.state.starts_with(&git.dir) {
        return;
    }
    let _ = write_pointer(git, &project.state);
    if !is_in_batch()
        && existing(&project.root).is_none()
        && let Ok(alias) = new_folder(&project.root)
    {
        let _ = std::os::unix::fs::symlink(&project.state, alias);
    }
}
