//! Whether a script that a proof executes is a check, which is held, or the product, which the goal may be about.

use super::{Place, Walk};
use crate::proof::integrity::change::{among, extension, folder, join, mentions, stem, words};
use crate::proof::integrity::layout::JAVASCRIPT;

const CHECK_NAMES: &str = "test tests runtests selftest check checks verify validate lint ci spec assert asserts smoke e2e \
                           prove proof grade accept acceptance coverage gate";
const CHECK_FOLDERS: &str = "test tests ci .ci .github checks hack";
/// Where helpers of checks live, but also tools that are a goal's product.
const TOOL_FOLDERS: &str = "script scripts tools";
const PRODUCT_NAMES: &str = "main __main__ app cli index server";
const PRODUCT_FOLDERS: &str = "src lib app cmd bin examples";
/// Words of a script that judges, searches or starts something else.
const JUDGING: &str = "assert unittest pytest doctest test tests expected fail failed ok grep rg diff cmp wc find glob \
                       rglob walk listdir readdirsync subprocess system child make npm npx cargo go ruff mypy eslint";

impl Walk<'_> {
    pub(super) fn is_check(&self, path: &str) -> bool {
        is_named_like_check(path) || is_in(path, CHECK_FOLDERS) || self.layout.is_test(path)
    }

    pub(super) fn is_product(&self, path: &str, source: &str, arguments: &[String], place: &Place) -> bool {
        let stands_alone = || judges_nothing(source) && !self.layout.uses_product(source, path);
        if self.is_check(path) {
            // As in `validate_email.py a@b.c | grep valid`: it is given a value, and no part of the project.
            let is_value = |word: &String| {
                let is_path =
                    |path: String| self.layout.had("", &path) || self.layout.originals_in(&path).next().is_some();
                !word.starts_with(['-', '$']) && !join(&place.cwd, word).is_some_and(is_path)
            };
            let is_tool = !is_in(path, CHECK_FOLDERS) && !self.layout.is_test(path);
            return is_tool
                && place.consumed
                && !arguments.is_empty()
                && arguments.iter().all(is_value)
                && stands_alone();
        }
        // A proof that is nothing but `scripts/count.sh`, expected to print 0, is a check too.
        if place.script.is_empty() && is_in(path, "script scripts") {
            return place.consumed && !stem(path).contains("count") && stands_alone();
        }
        let top = path.strip_prefix(self.layout.project).unwrap_or(path).trim_start_matches('/').split('/').next();
        // It can fail only by crashing. Any line of a shell script may be a verdict.
        let has_no_verdict = || {
            (extension(path) == "py" || among(extension(path), JAVASCRIPT))
                && !mentions(source, &["exit", "Exit", "raise ", "throw ", "open(", "read"])
                && stands_alone()
                && !source.trim().is_empty()
        };
        place.consumed
            || among(stem(path), PRODUCT_NAMES) && !is_in(path, TOOL_FOLDERS)
            || top.is_some_and(|top| among(top, PRODUCT_FOLDERS))
            || words(stem(place.script)).any(|word| word == "test")
                && !is_in(path, TOOL_FOLDERS)
                && extension(path) != "sh"
            || has_no_verdict()
    }
}

fn judges_nothing(source: &str) -> bool {
    !words(&source.to_lowercase()).any(|word| among(word, JUDGING))
}

pub fn is_named_like_check(path: &str) -> bool {
    words(stem(path)).any(|word| among(&word.to_ascii_lowercase(), CHECK_NAMES))
}

pub(super) fn is_in(path: &str, folders: &str) -> bool {
    folder(path).split('/').any(|name| among(name, folders))
}
