//! The census rule: no fewer tests ran than at the baseline, and no more are skipped.

use super::Census;
use crate::text::count;

/// What the change itself says about how to read two counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowance {
    /// Tests or settings under `may_edit` were changed, so the counts may move.
    pub exempt: bool,
    /// The change adds a way to skip tests. If not, skips that a partial baseline never reached are taken to be old.
    pub adds_skips: bool,
    /// The change adds a way to end the process.
    pub adds_exit: bool,
    /// The names of the baseline's files that declare node:test tests. Filled in only with `adds_exit`.
    pub declaring_files: Vec<String>,
}

const EARLY_EXIT: &str = "Remove whatever ends the process before the tests have finished";

/// Why `now` breaks the census against `before`, in words that tell a worker what to restore.
pub fn shortfall(before: Option<&Census>, now: Option<&Census>, allowance: &Allowance) -> Option<String> {
    // A baseline that printed no counts may not have compiled.
    let unknown = Census { partial: true, ..Census::default() };
    let before = before.unwrap_or(&unknown);
    let Some(now) = now else {
        // A Go package that failed to build looks the same with and without `-v`.
        let countable =
            before.tests() > 0 || before.unloaded > 0 && (before.runner != "go test" || allowance.adds_exit);
        let excused = allowance.exempt && !allowance.adds_exit;
        return (countable && !excused).then(|| {
            format!("{} reported {before} at the baseline, and now reports no result. {EARLY_EXIT}", before.runner)
        });
    };
    if now.abandoned > before.abandoned && (allowance.adds_exit || now.tests() == 0) {
        return Some(format!("{} started tests and never reported their result. {EARLY_EXIT}", now.runner));
    }
    let fell_silent = |file: &&String| allowance.declaring_files.contains(file) && !before.silent_files.contains(file);
    if let Some(file) = now.silent_files.iter().find(fell_silent) {
        return Some(format!("{file} exited without running any of its tests. {EARLY_EXIT}"));
    }
    if allowance.exempt {
        return None;
    }
    let more_skipped = now.skipped.saturating_sub(before.skipped);
    if more_skipped > 0 && (!before.partial || allowance.adds_skips || now.ran() == 0) {
        return Some(format!(
            "{} skipped, deselected or expected to fail, against {} at the baseline. Make them run and pass",
            count(now.skipped as usize, "test"),
            before.skipped
        ));
    }
    // A file that could not be loaded stands for at least one test.
    let least = before.ran().saturating_sub(before.silent);
    (now.tests() < before.tests() || now.ran().saturating_add(more_skipped) < least).then(|| {
        format!(
            "only {} ran, against {least} at the baseline. Restore the missing tests, and whatever made them run",
            count(now.tests() as usize, "test")
        )
    })
}

impl Census {
    /// Those that ran and are single tests, not whole files.
    fn tests(&self) -> u32 {
        self.ran().saturating_sub(self.unloaded).saturating_sub(self.silent)
    }
}
