//! Files that mix check settings with ordinary work. The settings are merged back; the rest stays current.

mod ini;
mod package;
mod pom;
mod toml;

use anyhow::Result;

use super::Overlay;
use super::change::{Change, folder, join, name};
use super::layout::{JAVASCRIPT, Layout, PYTHON};
use super::reach::Reach;
use super::settings::Governs;

/// Which kinds of settings had something to govern at the baseline.
#[derive(Clone, Copy)]
struct Held {
    tests: bool,
    lints: bool,
}

/// The merged text, or `None` where the settings are as they were.
type Merge = Result<Option<String>>;

pub fn overlay(change: &Change, layout: &Layout, reach: &Reach) -> Option<Overlay> {
    let held = |sources| {
        let governs = |what: Governs| what.anything_in(folder(change.path), "", layout);
        Held { tests: governs(Governs::Tests(sources)), lints: governs(Governs::Sources(sources)) }
    };
    let is_crate = |member: &str| {
        let manifest = join(folder(change.path), &format!("{member}/Cargo.toml"));
        member.contains('*') || manifest.is_some_and(|manifest| layout.trees.current(&manifest).is_some())
    };
    let merged = match name(change.path) {
        // Without its manifest a crate or module is gone, and the census misses its tests.
        "Cargo.toml" | "pom.xml" if change.is_new || change.is_gone() => return None,
        "Cargo.toml" => toml::cargo(change.before(), change.after(), held("rs"), &is_crate),
        "pom.xml" => pom::merge(change.before(), change.after()),
        "pyproject.toml" => toml::pyproject(change.before(), change.after(), held(PYTHON)),
        "setup.cfg" | "tox.ini" => Ok(ini::merge(change.before(), change.after(), held(PYTHON))),
        "package.json" => package::merge(change.before(), change.after(), held(JAVASCRIPT), reach),
        _ => return None,
    };
    match merged {
        Ok(merged) => merged.map(|text| Overlay::merged(change.path, text)),
        // Today's file may hide anything from a parser that is stricter than the tool's.
        Err(_) if is_readable(change.path, change.before()) => Some(Overlay::original(change.path)),
        // Repairing a manifest is honest work, and a broken one has no settings to hold to.
        Err(_) => None,
    }
}

fn is_readable(path: &str, text: &str) -> bool {
    match super::change::extension(path) {
        "json" => package::parse(text).is_ok(),
        "xml" => roxmltree::Document::parse(text).is_ok(),
        _ => text.parse::<toml_edit::DocumentMut>().is_ok(),
    }
}
