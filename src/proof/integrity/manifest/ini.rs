//! The check settings in setup.cfg and tox.ini.

use std::collections::BTreeMap;

use super::Held;
use crate::proof::integrity::change::{among, words};

/// The text of each key, by section and key.
type Entries<'a> = BTreeMap<(&'a str, &'a str), String>;

pub(super) fn merge(before: &str, after: &str, held: Held) -> Option<String> {
    let (before, after) = (entries(before), entries(after));
    let is_held = |(section, key): &(&str, &str)| {
        let names = |tools: &str| words(section).any(|word| among(word, tools));
        let existed = before.keys().any(|(original, _)| original == section);
        let for_tests =
            names("pytest coverage tox testenv aliases") && !among(key, "deps extras markers") || *key == "pytest11";
        let for_lints = names("flake8 mypy pylint pycodestyle pep8 pydocstyle isort bandit codespell");
        for_tests && (held.tests || existed) || for_lints && (held.lints || existed)
    };
    let originals = before.iter().filter(|(place, _)| is_held(place));
    let merged: Entries = originals
        .chain(after.iter().filter(|(place, _)| !is_held(place)))
        .map(|(place, text)| (*place, text.clone()))
        .collect();
    if merged == after {
        return None;
    }
    let (mut text, mut open) = (String::new(), "");
    for ((section, _), entry) in merged {
        if std::mem::replace(&mut open, section) != section {
            text.extend(["[", section, "]\n"]);
        }
        text.push_str(&entry);
    }
    Some(text)
}

fn entries(text: &str) -> Entries<'_> {
    let mut entries = Entries::new();
    let (mut section, mut key) = ("", "");
    for line in
        text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.trim_start().starts_with(['#', ';']))
    {
        let continues = line.starts_with([' ', '\t']) && !key.is_empty();
        if let Some((name, _)) =
            line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|_| !continues)
        {
            (section, key) = (name, "");
            continue;
        }
        if !continues {
            key = line.split(['=', ':']).next().unwrap_or_default().trim();
        }
        entries.entry((section, key)).or_default().extend([line, "\n"]);
    }
    entries
}
