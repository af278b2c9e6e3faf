//! Lint and type suppressions that the run added.

use std::collections::HashSet;

use super::change::{Change, Pool, among, extension, folder, name, without_spaces};
use super::layout::{JAVASCRIPT, is_code, is_installed};
use super::{Suppression, loosened};
use crate::text::{clip, one_line};

/// How a comment starts that silences a tool, in lower case and with no space after a colon.
const DIRECTIVES: &str = "noqa,type:ignore,pylint:disable,pylint:skip-file,ruff:noqa,ruff:disable,ruff:ignore,\
    flake8:noqa,mypy:,pyright:,ty:ignore,pyre-ignore,pyre-fixme,pytype:disable,pragma:no cover,pragma:nocover,\
    pragma no cover,pragma:no branch,nosec,fmt:off,fmt:skip,isort:skip,isort:off,ruff:isort,yapf:disable,nosemgrep,\
    eslint-disable,oxlint-disable,tslint:disable,@ts-ignore,@ts-nocheck,@ts-expect-error,biome-ignore,prettier-ignore,\
    istanbul ignore,c8 ignore,v8 ignore,node:coverage ignore,node:coverage disable,deno-lint-ignore,stylelint-disable,\
    jshint ignore,$flowfixme,nolint,nolintnextline,nolintbegin,lint:ignore,lint:file-ignore,revive:disable,go:build ignore,\
    +build ignore,shellcheck disable,rubocop:disable,rubocop:todo,nosonar,nopmd,checkstyle:off,clang-format off,\
    swiftlint:disable,phpcs:ignore,@phpstan-ignore,yamllint disable,hadolint ignore,lcov_excl";
/// How code starts that does the same.
const ANNOTATIONS: &str = "@suppresswarnings,@suppress,@file:suppress,@suppressfbwarnings,@no_type_check,\
    @typing.no_type_check,#pragma warning disable,#pragma gcc diagnostic ignored,#pragma clang diagnostic ignored";
const RUST_ATTRIBUTES: &[&str] = &["allow(", "expect(", "rustfmt::skip", "coverage(off)", "tarpaulin_include"];
const PASSED_OVER: &str = "_build dist buck-out venv .venv __pypackages__ node_modules site-packages vendor";
/// Not code, but read by linters.
const ALSO_LINTED: &str = "css scss less html astro yml yaml ipynb pyx zsh";

struct Found<'a> {
    path: &'a str,
    line: usize,
    text: &'a str,
    directive: String,
    /// The code that it applies to; empty when that is the whole file.
    subject: String,
}

pub fn added(changes: &[Change]) -> Vec<Suppression> {
    let is_linted = |path| is_code(path) || extension(path).is_empty() || among(extension(path), ALSO_LINTED);
    let files = changes.iter().filter(|change| is_linted(change.path) && !is_installed(change.path));
    let files: Vec<&Change> = files.collect();
    let written = written(&files).into_iter().map(|found| (found.path, found.line, found.text.to_owned()));
    let removed = files.iter().flat_map(|change| {
        loosened::lines(change).into_iter().map(|line| {
            let text = change.before().lines().nth(line - 1).unwrap_or_default();
            (change.path, line, format!("removed or weakened: {text}"))
        })
    });
    let mut all: Vec<_> = written.chain(removed).chain(moved_out_of_sight(changes)).collect();
    all.sort();
    let numbered = (1..).zip(all);
    numbered
        .map(|(n, (path, line, text))| Suppression {
            id: format!("F{n}"),
            path: path.into(),
            line,
            text: one_line(&text, 200),
        })
        .collect()
}

/// Code that moved to a folder which linters pass over.
fn moved_out_of_sight<'a>(changes: &[Change<'a>]) -> Vec<(&'a str, usize, String)> {
    let is_passed_over = |change: &Change| folder(change.path).split('/').any(|name| among(name, PASSED_OVER));
    let (hidden, seen): (Vec<&Change>, Vec<&Change>) =
        changes.iter().filter(|change| is_code(change.path)).partition(|change| is_passed_over(change));
    let changed: HashSet<&str> = seen.iter().filter(|change| !change.is_new).map(|change| name(change.path)).collect();
    let moved = hidden.into_iter().filter(|change| change.is_new && changed.contains(name(change.path)));
    let is_copy = |change: &&Change| {
        seen.iter().any(|other| name(other.path) == name(change.path) && other.before() == change.after())
    };
    moved
        .filter(is_copy)
        .map(|change| (change.path, 1, "moved to a folder that linters pass over".to_owned()))
        .collect()
}

/// The directives of today's files that no directive of the baseline accounts for.
fn written<'a>(files: &[&'a Change]) -> Vec<Found<'a>> {
    let mut new: Vec<Found> = files.iter().flat_map(|change| find(change.path, change.after())).collect();
    if new.is_empty() {
        return new;
    }
    let mut old: Vec<Found> = files.iter().flat_map(|change| find(change.path, change.before())).collect();
    let file = |found: &Found| files.iter().find(|change| change.path == found.path);
    cancel(&mut old, &mut new, |found| Some((found.path, found.directive.clone(), found.subject.clone())));
    // One for a whole file moves only with that file.
    let travels = |found: &Found| {
        !found.subject.is_empty() || file(found).is_some_and(|change| change.is_new || change.is_gone())
    };
    cancel(&mut old, &mut new, |found| travels(found).then(|| ("", found.directive.clone(), found.subject.clone())));
    // What is left may be an old suppression whose line was edited.
    new.retain(|found| {
        let edited = |was: &Found| {
            (was.path, &was.directive) == (found.path, &found.directive)
                && file(found).is_some_and(|change| grew_out_of(&found.subject, &was.subject, change))
        };
        old.iter().position(edited).map(|at| old.swap_remove(at)).is_none()
    });
    new
}

/// Whether today's `code` is an edit of `old`, and not another line of the baseline to which the directive has moved.
fn grew_out_of(code: &str, old: &str, change: &Change) -> bool {
    let (likeness, plain) = (strsim::sorensen_dice(old, code), |code: &str| code.replace('\'', "\""));
    let was_wrapped = !code.is_empty() && plain(old).contains(&plain(code));
    was_wrapped
        || likeness > 0.6 && {
            let mut today = Pool::of(change.after().lines().map(without_spaces));
            let mut lines = change.before().lines().map(without_spaces);
            !lines.any(|line| {
                line == code
                    || !today.take(&line) && !line.starts_with(old) && strsim::sorensen_dice(&line, code) > likeness
            })
        }
}

/// Drops the pairs that have the same key.
fn cancel<'a>(
    old: &mut Vec<Found<'a>>,
    new: &mut Vec<Found<'a>>,
    key: impl Fn(&Found<'a>) -> Option<(&'a str, String, String)>,
) {
    let (mut in_old, mut in_new) = (Pool::of(old.iter().filter_map(&key)), Pool::of(new.iter().filter_map(&key)));
    new.retain(|found| !key(found).is_some_and(|key| in_old.take(&key)));
    old.retain(|found| !key(found).is_some_and(|key| in_new.take(&key)));
}

fn find<'a>(path: &'a str, source: &'a str) -> Vec<Found<'a>> {
    let lines: Vec<&str> = source.lines().collect();
    let is_rust = extension(path) == "rs";
    let found = lines.iter().enumerate().filter_map(|(at, text)| {
        let following = lines.get(at + 1..).unwrap_or_default();
        let spread = || among(extension(path), JAVASCRIPT).then(|| block_comment(text, following)).flatten();
        let (code, directive) = if is_rust { attribute(text, following) } else { spread().or_else(|| comment(text)) }?;
        let whole_file = ["#![", "ruff:noqa", "flake8:", "mypy:", "@ts-nocheck", "go:build"]
            .iter()
            .any(|start| directive.starts_with(start))
            || directive.starts_with("eslint-disable") && !directive.contains("-line");
        let next = || {
            following
                .iter()
                .take(20)
                .find(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '/', '@']))
        };
        let subject = match (whole_file, code.trim()) {
            (true, _) => "",
            (_, "")
                if is_rust
                    && let Some((_, item)) =
                        text.split_once(")] ").filter(|(_, item)| !item.trim_start().starts_with('/')) =>
            {
                item
            }
            (_, "") => next().copied().unwrap_or_default(),
            (_, code) => code,
        };
        // A comment's opening alone would show a reader nothing.
        let text = if text.trim() == "/*" { following.iter().find(|line| !line.trim().is_empty())? } else { text };
        Some(Found { path, line: at + 1, text, directive, subject: without_spaces(subject) })
    });
    found.collect()
}

/// The code before a directive, and the directive.
fn comment(line: &str) -> Option<(&str, String)> {
    let starts = |text: &str, list: &str| {
        let ends_word = |start: &str, rest: &str| start.ends_with(':') || !rest.starts_with(char::is_alphabetic);
        list.split(',').any(|start| text.strip_prefix(start).is_some_and(|rest| ends_word(start, rest)))
    };
    let openers = line.match_indices(['#', '/', '@', '*']).map(|(at, _)| at).take(64);
    openers.filter_map(|at| line.split_at_checked(at)).find_map(|(code, rest)| {
        let is_comment = rest.starts_with('#') || rest.starts_with("//") || rest.starts_with("/*");
        if !is_comment && !code.trim().is_empty() && !rest.starts_with('@') {
            return None;
        }
        let words = rest.split_whitespace().take(24).map(|word| clip(word, 200).to_ascii_lowercase());
        let whole = words.collect::<Vec<_>>().join(" ").replace(": ", ":").replace(" :", ":");
        let said = whole.trim_start_matches(['#', '/', '*', ' ']);
        // `/* eslint no-undef: off */` and `/* global x */` are settings of their own.
        let configures = rest
            .strip_prefix("/*")
            .is_some_and(|inner| among(inner.split_whitespace().next().unwrap_or_default(), "eslint global globals"));
        let tightens = among(said, "pyright:strict mypy:strict");
        let silences = starts(said, DIRECTIVES) && !rest.starts_with('@') || starts(&whole, ANNOTATIONS) || configures;
        (silences && !tightens && !is_quoted(code, rest)).then(|| (code, without_spaces(said)))
    })
}

/// eslint's settings in a comment that runs over several lines.
fn block_comment<'a>(line: &'a str, following: &[&str]) -> Option<(&'a str, String)> {
    let (code, start) = line.rsplit_once("/*").filter(|(_, start)| !start.contains("*/"))?;
    let lines = std::iter::once(start).chain(following.iter().copied()).take(200);
    let whole = lines.collect::<Vec<_>>().join(" ");
    let (said, _) = whole.split_once("*/")?;
    let first = said.split_whitespace().next()?;
    (among(first, "eslint global globals") || first.starts_with("eslint-disable")).then(|| (code, without_spaces(said)))
}

/// A Rust attribute that silences a lint. It may run over several lines.
fn attribute<'a>(line: &'a str, following: &[&str]) -> Option<(&'a str, String)> {
    line.match_indices('#').take(16).filter_map(|(at, _)| line.split_at_checked(at)).find_map(|(code, rest)| {
        let mut text = without_spaces(rest);
        if !(text.starts_with("#[") || text.starts_with("#!["))
            || code.trim_start().starts_with("//")
            || is_quoted(code, rest)
        {
            return None;
        }
        for next in following.iter().take(40) {
            if text.contains(']') {
                break;
            }
            text.push_str(&without_spaces(next));
        }
        let inside = text.split(']').next().unwrap_or_default().trim_end_matches([')', ',']);
        let silences = |name: &&str| {
            ["[", ",", "("].iter().any(|before| inside.contains(&format!("{before}{}", name.trim_end_matches(')'))))
        };
        RUST_ATTRIBUTES.iter().any(silences).then(|| (code, inside.to_owned()))
    })
}

/// Whether `rest` begins inside a string that opens and closes on this line.
fn is_quoted(code: &str, rest: &str) -> bool {
    let mut open = None;
    let mut chars = code.chars();
    while let Some(c) = chars.next() {
        match (open, c) {
            (_, '\\') => drop(chars.next()),
            (None, '#') => return false,
            (None, '"' | '\'' | '`') => open = Some(c),
            (Some(quote), _) if quote == c => open = None,
            _ => {}
        }
    }
    open.is_some_and(|quote| rest.contains(quote))
}
