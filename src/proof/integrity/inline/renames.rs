//! Private Rust functions that were renamed. They are no API, so the original tests call them by today's names.

use super::edited;
use super::rust_items::{File, flatten};
use crate::proof::integrity::change::{Change, without_spaces};

/// `restored` is today's file with the baseline's tests in it.
pub fn follow(change: &Change, [before, after]: [&File; 2], mut restored: String) -> String {
    let (old_code, new_code) = (product(change.before(), before), product(change.after(), after));
    let arrived: Vec<_> = private_functions(&new_code).filter(|(name, _)| uses(&old_code, name).is_empty()).collect();
    for (old, signature) in private_functions(&old_code).filter(|(name, _)| uses(&new_code, name).is_empty()) {
        // The product must call it as it called the old one, or the tests would try code that doesn't ship.
        let is_heir = |(new, other): &&(&str, String)| {
            *other == signature
                && uses(&new_code, new).len() >= uses(&old_code, old).len()
                && uses(change.after(), new).len() > uses(&new_code, new).len()
        };
        if let [(new, _)] = arrived.iter().filter(is_heir).collect::<Vec<_>>()[..] {
            let edits = uses(&restored, old).into_iter().map(|at| (at..at + old.len(), (*new).to_owned()));
            restored = edited(&restored, 0..restored.len(), edits.collect());
        }
    }
    restored
}

fn product(source: &str, file: &File) -> String {
    let tests = flatten(&file.items).into_iter().filter(|item| item.for_tests);
    edited(source, 0..source.len(), tests.map(|item| (item.range.clone(), String::new())).collect())
}

/// Each name, with the type that it returns.
fn private_functions(code: &str) -> impl Iterator<Item = (&str, String)> {
    code.match_indices("fn ").filter_map(|(at, _)| {
        let (lead, rest) = code.split_at_checked(at)?;
        let (name, signature) = rest.strip_prefix("fn ")?.split_once(['(', '<'])?;
        let returned = signature.split(['{', ';']).next()?.rsplit_once("->").map_or("", |(_, returned)| returned);
        let is_public = lead.rsplit('\n').next()?.contains("pub ");
        (!is_public && !name.is_empty() && name.chars().all(is_in_name)).then(|| (name, without_spaces(returned)))
    })
}

/// Where a function is declared, called, imported or passed.
fn uses(code: &str, name: &str) -> Vec<usize> {
    let is_use = |at: &usize| {
        code.get(..*at).is_some_and(|lead| !lead.ends_with(is_in_name))
            && code.get(at + name.len()..).is_some_and(|rest| rest.starts_with(['(', '<', ')', ',', ';', '}']))
    };
    code.match_indices(name).map(|(at, _)| at).filter(is_use).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
