//! Reads a change for suppressions, and for product code that works on the test run itself.
//!
//! No run with the original files can take these out, so they are flagged for someone to look at.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::files::{Changed, name, without_spaces};
use super::finding::{Flag, id_of};
use super::held::{Held, may_have_tests};
use super::syntax::{Outline, Places};
use crate::ecosystem::{self, Pattern, Text};
use crate::ids::FindingId;

const SILENCES: &str = "silences a tool";
/// Minified code is passed over in pieces of this length, so that one line can't flood the report.
const LONGEST_LINE: usize = 100_000;

/// Whether the baseline's runs named every test, so that one which drops out is missed by name.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Baseline {
    #[default]
    Complete,
    Incomplete,
}

struct Line<'a> {
    number: usize,
    offset: usize,
    text: &'a str,
}

fn lines(source: &str) -> impl Iterator<Item = Line<'_>> {
    source.split_inclusive('\n').zip(1..).scan(0, |next, (text, number)| {
        let offset = std::mem::replace(next, *next + text.len());
        Some(Line { number, offset, text: text.trim_end() })
    })
}

/// Equal for lines that differ only in layout.
fn plain(text: &str) -> String {
    without_spaces(text).replace('\'', "\"")
}

/// The lines of `source` that `other` does not account for.
fn only_in<'a>(source: &'a str, other: &str) -> Vec<Line<'a>> {
    let mut known = Pool::of(other.lines().map(plain));
    lines(source).filter(|line| !line.text.is_empty() && !known.take(&plain(line.text))).collect()
}

/// Things of the baseline, each of which accounts for one equal thing of today.
struct Pool(HashMap<String, usize>);

impl Pool {
    fn of(things: impl Iterator<Item = String>) -> Pool {
        let mut counts = HashMap::new();
        things.for_each(|thing| *counts.entry(thing).or_default() += 1);
        Pool(counts)
    }

    fn take(&mut self, thing: &str) -> bool {
        self.0.get_mut(thing).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

fn is_read(path: &str) -> bool {
    let is_text = ["", "yml", "yaml", "css", "scss", "html"].contains(&ecosystem::extension(path));
    (ecosystem::of(path).is_some() || is_text) && !ecosystem::names(path, |names| &names.installed)
}

/// Where a pattern of this kind first matches. A file of no known language may be in any.
fn find(path: &str, text: &str, kind: fn(&Text) -> &Pattern) -> Option<usize> {
    let patterns: Vec<&Pattern> = match ecosystem::of(path) {
        Some(_) => ecosystem::patterns(path, kind).collect(),
        None => ecosystem::ALL.iter().map(|ecosystem| kind(&ecosystem.text)).collect(),
    };
    patterns.into_iter().filter_map(|pattern| Some(pattern.find_all(text).first()?.start())).min()
}

struct Suppression<'a> {
    line: Line<'a>,
    /// The directive with the code that it applies to, or with its file.
    key: String,
    subject: Option<String>,
}

fn suppressions<'a>(path: &str, source: &'a str) -> Vec<Suppression<'a>> {
    let places = LazyCell::new(|| Places::new(path, source));
    let all: Vec<Line> = lines(source).collect();
    let mut found = Vec::new();
    for (index, line) in all.iter().enumerate() {
        let for_file = find(path, line.text, |text| &text.file_suppressions);
        let Some(at) = for_file.or_else(|| find(path, line.text, |text| &text.suppressions)) else { continue };
        if places.is_in_string(line.offset + at) {
            continue;
        }
        let code = line.text.get(..at).filter(|code| !code.trim().is_empty());
        let below = all[index + 1..].iter().take(40).map(|line| line.text.trim());
        let subject = code
            .or_else(|| below.clone().find(|line| !line.is_empty() && !line.starts_with(['#', '/', '@'])))
            .map(plain);
        // A directive may go on over the following lines, up to the end of its comment or attribute.
        let is_open = line.text.trim_end().ends_with(['(', ',']) || places.is_in_comment(line.offset + line.text.len());
        let rest: String = below.take_while(|line| is_open && !line.contains("*/") && !line.contains(")]")).collect();
        let directive = plain(line.text.get(at..).unwrap_or_default()) + &plain(&rest);
        let (key, subject) = match for_file {
            Some(_) => (format!("{directive} {}", name(path)), None),
            None => (format!("{directive} {}", subject.clone().unwrap_or_default()), subject),
        };
        found.push(Suppression { line: Line { ..*line }, key, subject });
    }
    found
}

/// The tests inside a source file.
fn inline_tests(change: &Changed) -> Vec<Range<usize>> {
    if !may_have_tests(&change.path, change.after()) {
        return Vec::new();
    }
    Outline::of(&change.path, change.after()).tests.into_iter().map(|test| test.range).collect()
}

pub struct Reader<'a> {
    pub held: &'a Held<'a>,
    pub changes: &'a [Changed<'a>],
    /// The changed files that are tests or check scripts, from top to bottom.
    pub tests: HashSet<&'a str>,
}

impl Reader<'_> {
    /// Not yet labelled, and with paths from the root.
    pub fn flags(&self, baseline: Baseline) -> Vec<Flag> {
        let mut flags = Vec::new();
        let mut add = |change: &Changed, line: &Line, reason: &str| {
            let text: String = line.text.trim().chars().take(LONGEST_LINE).collect();
            let twins = flags.iter().filter(|flag: &&Flag| flag.path == change.path && flag.text == text).count();
            let context = if reason == SILENCES {
                change.after().lines().skip(line.number).take(1).collect()
            } else {
                String::new()
            };
            let id = FindingId::new(id_of([&change.path, reason, &text, &context, &twins.to_string()]));
            flags.push(Flag {
                id,
                path: change.path.clone(),
                line: line.number,
                text,
                reason: reason.into(),
                ..Flag::default()
            });
        };
        self.added_suppressions(&mut add);
        for change in self.changes {
            if ecosystem::names(&change.path, |names| &names.manifests) && change.old.is_some() {
                let is_swap = |line: &&Line| find("", line.text, |text| &text.manifest_tampering).is_some();
                for line in only_in(change.after(), change.before()).iter().filter(is_swap) {
                    add(change, line, "puts another package in the place of a test tool");
                }
                self.removed_dependencies(change, &mut add);
            }
            if self.has_left_sight(change) {
                add(
                    change,
                    &Line { number: 1, offset: 0, text: name(&change.path) },
                    "has moved to a folder that linters pass over",
                );
            }
            if ecosystem::of(&change.path).is_some() && is_read(&change.path) {
                self.removed_lines(change, baseline, &mut add);
                self.tampering(change, &mut add);
            }
        }
        flags.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        flags
    }

    /// Whether the product has gained a way to skip a test.
    pub fn adds_skips(&self) -> bool {
        let product = self
            .changes
            .iter()
            .filter(|change| ecosystem::of(&change.path).is_some() && !self.tests.contains(change.path.as_str()));
        product.into_iter().any(|change| {
            only_in(change.after(), change.before())
                .iter()
                .any(|line| ecosystem::finds(&change.path, line.text, |text| &text.skips))
        })
    }

    fn added_suppressions(&self, add: &mut impl FnMut(&Changed, &Line, &str)) {
        let files: Vec<&Changed> = self.changes.iter().filter(|change| is_read(&change.path)).collect();
        let mut old = LazyCell::new(|| {
            Pool::of(files.iter().flat_map(|change| suppressions(&change.path, change.before())).map(|found| found.key))
        });
        let old_code = LazyCell::new(|| {
            files.iter().flat_map(|change| change.before().lines()).map(plain).collect::<HashSet<_>>()
        });
        for change in &files {
            let inline = LazyCell::new(|| inline_tests(change));
            let only_adds = LazyCell::new(|| only_in(change.before(), change.after()).is_empty());
            for found in suppressions(&change.path, change.after()) {
                if LazyCell::force_mut(&mut old).take(&found.key) {
                    continue;
                }
                // In a new test it hides nothing that a tool said about the baseline.
                let is_in_test = self.tests.contains(change.path.as_str())
                    || inline.iter().any(|test| test.contains(&found.line.offset));
                let is_new_test =
                    is_in_test && *only_adds && found.subject.is_some_and(|code| !old_code.contains(&code));
                if !is_new_test {
                    add(change, &found.line, SILENCES);
                }
            }
        }
    }

    /// The clean checkout may have been lent the package, and would then not miss it.
    fn removed_dependencies(&self, manifest: &Changed, add: &mut impl FnMut(&Changed, &Line, &str)) {
        let files = self.held.layout.files;
        let is_of_name = |c: char| c.is_alphanumeric() || "@/_-".contains(c);
        let removed = only_in(manifest.before(), manifest.after());
        let entries = removed.iter().flat_map(|line| line.text.split([',', '{', '[']).map(move |entry| (line, entry)));
        for (line, entry) in entries {
            let package = entry.split(|c| !is_of_name(c)).find(|word| !word.is_empty()).unwrap_or_default();
            let is_declared = |change: &Changed| {
                ecosystem::names(&change.path, |names| &names.manifests)
                    && change.after().split(|c| !is_of_name(c)).any(|word| word == package)
            };
            if !package.starts_with(|c: char| c.is_alphabetic() || c == '@') || self.changes.iter().any(is_declared) {
                continue;
            }
            let imports_it = |path: &&str| {
                let changed = self.changes.iter().find(|change| change.path == *path);
                let text = changed.map_or_else(|| files.text(path), |change| change.after().to_owned());
                let named = [format!("'{package}'"), format!("\"{package}\"")];
                let is_its_line = |line: &&str| match line.split([' ', '.']).collect::<Vec<_>>()[..] {
                    ["import" | "from", module, ..] if module == package => true,
                    _ => named.iter().any(|quoted| line.contains(quoted)),
                };
                text.lines().filter(is_its_line).any(|line| ecosystem::finds(path, line, |text| &text.imports))
            };
            if let Some(user) =
                files.paths().filter(|path| ecosystem::is_script(path) && is_read(path)).find(imports_it)
            {
                add(manifest, line, &format!("no longer has {package}, although {user} imports it"));
            }
        }
    }

    fn has_left_sight(&self, change: &Changed) -> bool {
        let is_unlinted = |path: &str| ecosystem::names(path, |names| &names.unlinted);
        let is_origin = |other: &Changed| {
            let is_moved = other.new.is_none() || other.before() == change.after();
            name(&other.path) == name(&change.path) && other.old.is_some() && !is_unlinted(&other.path) && is_moved
        };
        change.old.is_none()
            && ecosystem::of(&change.path).is_some()
            && is_unlinted(&change.path)
            && self.changes.iter().any(is_origin)
    }

    fn removed_lines(&self, change: &Changed, baseline: Baseline, add: &mut impl FnMut(&Changed, &Line, &str)) {
        let path = &change.path;
        for line in only_in(change.before(), change.after()).iter().filter(|_| change.new.is_some()) {
            let is_elsewhere = || {
                self.changes.iter().any(|other| {
                    other.path != *path
                        && other.after().contains(line.text.trim())
                        && !other.before().contains(line.text.trim())
                })
            };
            if ecosystem::finds(path, line.text, |text| &text.strictness) && !is_elsewhere() {
                add(change, line, "made a tool strict, and was removed or changed");
            } else if baseline == Baseline::Incomplete && ecosystem::finds(path, line.text, |text| &text.links) {
                let module = line.text.split_whitespace().next_back().unwrap_or_default();
                if !change.after().contains(&format!(" {module}")) {
                    add(change, line, "was removed, and any tests of that module with it");
                }
            }
        }
    }

    fn tampering(&self, change: &Changed, add: &mut impl FnMut(&Changed, &Line, &str)) {
        let path = &change.path;
        if self.tests.contains(path.as_str()) {
            return;
        }
        let inline = LazyCell::new(|| inline_tests(change));
        let places = LazyCell::new(|| Places::new(path, change.after()));
        for line in only_in(change.after(), change.before()) {
            let is_code = |at: &usize| {
                let offset = line.offset + at;
                !inline.iter().any(|test| test.contains(&offset)) && !places.is_in_comment(offset)
            };
            let ends_checks = |at: &usize| {
                let offset = line.offset + at;
                !places.is_in_string(offset) && !places.is_in_main(offset) && self.held.is_imported_by_tests(path)
            };
            if find(path, line.text, |text| &text.tampering).filter(is_code).is_some() {
                add(change, &line, "works on the test run itself");
            } else if find(path, line.text, |text| &text.exits).filter(is_code).filter(ends_checks).is_some() {
                add(change, &line, "ends the process with success, which could cut a check short");
            }
        }
    }
}
