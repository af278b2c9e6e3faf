//! Tests that moved while code beside them, or in the folder above, moved too. Put back, they would not find that
//! code. Any other renamed test is run under its old name, where the runner is sure to find it.

use std::collections::{HashMap, HashSet};

use super::change::{Change, Pool, extension, folder, name};
use super::layout::is_code;

#[derive(Default)]
pub struct Moves<'a> {
    /// The paths that stay as they are: each that a test left, and each where one arrived unchanged.
    pub settled: HashSet<&'a str>,
    /// Where a test arrived changed, with the original that is to run there.
    pub edited: HashMap<&'a str, &'a Change<'a>>,
}

impl<'a> Moves<'a> {
    pub fn of(tests: &[&'a Change<'a>], product: &[&'a Change<'a>]) -> Moves<'a> {
        let code = || product.iter().filter(|change| is_code(change.path));
        let left: HashSet<&str> = code().filter(|change| change.is_gone()).map(|change| folder(change.path)).collect();
        let entered: HashSet<&str> = code().filter(|change| change.is_new).map(|change| folder(change.path)).collect();
        let near = |folders: &HashSet<&str>, path: &str| {
            folders.contains(folder(path)) || folders.contains(folder(folder(path)))
        };
        let arrivals = || tests.iter().filter(|test| test.is_new && !left.is_empty() && near(&entered, test.path));
        let departures = || tests.iter().filter(|test| near(&left, test.path) && !test.is_new && test.is_gone());
        let mut moves = Moves::default();

        let mut by_text: HashMap<(&str, &str), Vec<&str>> = HashMap::new();
        arrivals().for_each(|test| by_text.entry((extension(test.path), test.after())).or_default().push(test.path));
        for test in departures() {
            if let Some(arrival) = by_text.get_mut(&(extension(test.path), test.before())).and_then(Vec::pop) {
                moves.settled.extend([test.path, arrival]);
            }
        }

        let mut by_name: HashMap<&str, Vec<&Change>> = HashMap::new();
        for test in arrivals().filter(|test| !moves.settled.contains(test.path) && !test.exempt) {
            by_name.entry(name(test.path)).or_default().push(test);
        }
        for test in departures() {
            let Some(namesakes) = by_name.get_mut(name(test.path)).filter(|_| !moves.settled.contains(test.path))
            else {
                continue;
            };
            if let Some(at) = namesakes.iter().position(|arrival| has_grown(test.before(), arrival.after())) {
                moves.edited.insert(namesakes.swap_remove(at).path, test);
                moves.settled.insert(test.path);
            }
        }
        moves
    }
}

/// A test that lost a line, such as an import, may not work in the new place as it was written. Go's list of imports
/// takes another form when it grows.
fn has_grown(before: &str, after: &str) -> bool {
    fn bare(line: &str) -> &str {
        line.trim().strip_prefix("import ").unwrap_or(line.trim())
    }
    let mut lines = Pool::of(after.lines().map(bare));
    before.lines().map(bare).all(|line| line.is_empty() || lines.take(&line))
}
