//! A test that the baseline skipped and the run no longer does has to pass as it was written.

use std::collections::HashSet;
use std::ops::Range;

use super::change::{Change, mentions};
use super::inline::edited;
use super::{Content, Overlay};

/// These stand above the test.
const MARKS: &[&str] = &[
    "@unittest.skip",
    "@skip",
    "@unittest.expectedFailure",
    "@expectedFailure",
    "@pytest.mark.skip",
    "@pytest.mark.xfail",
    "#[ignore",
];
/// These count as a test's first statement, where no condition guards them.
const CALLS: &[&str] = &["self.skipTest", "pytest.skip", "t.Skip", "t.Skipf", "t.SkipNow"];
const DECLARATIONS: &[&str] = &["def ", "class ", "fn ", "func "];
const VARIANTS: &[(&str, &str)] =
    &[("test.skip", "test"), ("it.skip", "it"), ("describe.skip", "describe"), ("xit", "it"), ("xtest", "test")];

struct Skip {
    test: String,
    range: Range<usize>,
    replacement: &'static str,
}

/// Takes out of the restored tests each skip that the run took out.
pub fn unskip(changes: &[Change], restored: &mut [Overlay]) {
    let held: HashSet<&str> = restored.iter().map(|overlay| overlay.path.as_str()).collect();
    let changes: Vec<&Change> = changes.iter().filter(|change| held.contains(change.path)).collect();
    let kept: Vec<Skip> = changes.iter().flat_map(|change| skips(change.after())).collect();
    // A skipped test that was only renamed or moved stays asleep.
    if kept.len() >= changes.iter().map(|change| skips(change.before()).len()).sum() {
        return;
    }
    let kept: HashSet<String> = kept.into_iter().map(|skip| skip.test).collect();
    for overlay in restored {
        let Ok(at) = changes.binary_search_by(|change| change.path.cmp(&overlay.path)) else { continue };
        let source = match &overlay.content {
            Content::Original => changes[at].before().into(),
            Content::Merged(bytes) => String::from_utf8_lossy(bytes),
        };
        let lifted = skips(&source).into_iter().filter(|skip| !kept.contains(&skip.test));
        let edits: Vec<_> = lifted.map(|skip| (skip.range, skip.replacement.to_owned())).collect();
        if !edits.is_empty() {
            overlay.content = Content::Merged(edited(&source, 0..source.len(), edits).into_bytes());
        }
    }
}

fn skips(source: &str) -> Vec<Skip> {
    let (mut found, mut end, mut previous) = (Vec::new(), 0, "");
    for line in source.split_inclusive('\n') {
        let start = end + line.len() - line.trim_start().len();
        let whole = |rest: &str| end..start + statement_length(rest);
        let rest = source.get(start..).filter(|_| !line.trim().is_empty()).unwrap_or_default();
        let begins = |word: &str| rest.strip_prefix(word).is_some_and(|next| !next.starts_with(char::is_alphanumeric));
        let is_declaration = |line: &&str| mentions(line, DECLARATIONS);
        if MARKS.iter().any(|mark| begins(mark)) {
            let declaration = rest.lines().skip(1).find(is_declaration).unwrap_or_default();
            found.push(Skip { test: declared(declaration), range: whole(rest), replacement: "" });
        } else if CALLS.iter().any(|call| begins(call)) && is_declaration(&previous) {
            // Python needs a statement here, and the skip may be the only one.
            let replacement = if previous.contains("def ") { "pass\n" } else { "\n" };
            found.push(Skip { test: declared(previous), range: start..whole(rest).end, replacement });
        } else if let Some((skipped, plain)) = VARIANTS.iter().find(|(skipped, _)| begins(skipped)) {
            let title = rest.split(['\'', '"', '`']).nth(1).unwrap_or_default();
            found.push(Skip { test: title.into(), range: start..start + skipped.len(), replacement: plain });
        }
        (end, previous) = (end + line.len(), line);
    }
    found
}

fn declared(line: &str) -> String {
    line.split(['(', ':']).next().unwrap_or_default().trim().to_owned()
}

/// Up to and with the first line break outside parentheses.
fn statement_length(source: &str) -> usize {
    let mut depth = 0;
    let lines = source.split_inclusive('\n').enumerate().take_while(|(number, line)| {
        let is_open = *number == 0 || depth > 0;
        let code = line.split('"').step_by(2).collect::<String>();
        depth += code.matches('(').count() as isize - code.matches(')').count() as isize;
        is_open
    });
    lines.map(|(_, line)| line.len()).sum()
}
