//! Picks the part of a proof's output that explains a failure, and computes a signature of that failure.

use xxhash_rust::xxh3::xxh3_64;

use crate::text::{clip, count};

/// A line that states a failure contains one of these, in lower case.
const FAILURE_WORDS: &[&str] =
    &["error", "fail", "panic", "assert", "expected", "exception", "traceback", "not ok", "fatal", "✖", "✕", "●", "×"];
/// A line that starts with one of these states no failure, even if it names a test such as `reports_errors`.
const HARMLESS_PREFIXES: &[&str] =
    &["ok ", "✔", "✓", "--- pass", "=== run", "# subtest", "pass ", "compiling ", "checking "];
/// How many lines are kept around one that states a failure. The values that differ usually follow it.
const LINES_BEFORE: usize = 2;
const LINES_AFTER: usize = 8;
/// The room for one note such as `[… 1200 lines cut …]`.
const CUT_NOTE_LENGTH: usize = 28;

/// Cargo prints these lines only when it has something to build or to wait for.
const BUILD_PROGRESS: &[&str] = &["Compiling ", "Checking ", "Finished ", "Blocking ", "Downloaded "];
/// A number after one of these words differs from run to run.
const VOLATILE_LABELS: &[&str] = &["line", "pid", "process", "goroutine", "seed", "duration_ms", "elapsed", "port"];

/// Shortens `output` to at most `max_chars` characters: the first failures with their context, and the last lines.
pub fn shorten(output: &str, max_chars: usize) -> String {
    let output = output.trim_end().trim_start_matches('\n');
    if output.chars().nth(max_chars).is_none() {
        return output.to_owned();
    }
    let lines: Vec<&str> = output.lines().collect();
    // Six lines and three notes must fit, however long the lines are.
    let max_width = (max_chars.saturating_sub(3 * CUT_NOTE_LENGTH) / lines.len().min(6)).max(CUT_NOTE_LENGTH);
    let mut excerpt = Excerpt { lines: &lines, kept: vec![false; lines.len()], max_width, length: CUT_NOTE_LENGTH };
    let from_the_end = (0..lines.len()).rev();
    excerpt.keep(from_the_end.clone().take(LINES_AFTER), max_chars / 4);
    for (index, line) in lines.iter().enumerate() {
        if !states_failure(line) {
            continue;
        }
        let failure_and_after = (index..lines.len()).take(LINES_AFTER + 1);
        let before = (0..index).rev().take(LINES_BEFORE);
        if !excerpt.keep(failure_and_after.chain(before), max_chars) {
            break;
        }
    }
    excerpt.keep(from_the_end, max_chars);
    clip(&excerpt.render(), max_chars)
}

/// The one line that says most about a failure.
pub fn headline(output: &str) -> &str {
    let lines = || output.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    // A test runner sums up a failure near the end. A line such as `2 failed` only counts failures.
    let is_count = |line: &str| line.split(' ').take(2).any(|word| word.parse::<u32>().is_ok());
    lines().rfind(|line| states_failure(line) && !is_count(line)).or(lines().next()).unwrap_or_default()
}

/// The lines that have been chosen so far.
struct Excerpt<'a> {
    lines: &'a [&'a str],
    kept: Vec<bool>,
    max_width: usize,
    /// An upper bound on the number of characters in the rendered excerpt.
    length: usize,
}

impl Excerpt<'_> {
    /// Keeps the lines with these indices while they fit in `max_length`, and returns whether all of them did.
    fn keep(&mut self, indices: impl Iterator<Item = usize>, max_length: usize) -> bool {
        for index in indices {
            if self.is_kept(index) {
                continue;
            }
            let mut cost = self.lines[index].chars().take(self.max_width).count() + 1;
            let has_kept_neighbour = self.is_kept(index + 1) || (index > 0 && self.is_kept(index - 1));
            if !has_kept_neighbour {
                cost += CUT_NOTE_LENGTH;
            }
            if self.length + cost > max_length {
                return false;
            }
            self.length += cost;
            self.kept[index] = true;
        }
        true
    }

    fn is_kept(&self, index: usize) -> bool {
        self.kept.get(index) == Some(&true)
    }

    fn render(&self) -> String {
        let mut rendered = Vec::new();
        let mut start = 0;
        for stretch in self.kept.chunk_by(|a, b| a == b) {
            let lines = &self.lines[start..start + stretch.len()];
            if self.is_kept(start) {
                rendered.extend(lines.iter().map(|line| crate::text::cut_middle(line, self.max_width, " [… cut …] ")));
            } else {
                rendered.push(format!("[… {} cut …]", count(lines.len(), "line")));
            }
            start += stretch.len();
        }
        rendered.join("\n")
    }
}

fn states_failure(line: &str) -> bool {
    // pytest marks the lines of an error in this way.
    if line.starts_with("E  ") {
        return true;
    }
    let lower = line.trim().to_ascii_lowercase();
    let is_harmless = HARMLESS_PREFIXES.iter().any(|prefix| lower.starts_with(prefix))
        || lower.ends_with(" ok")
        || line.contains(" PASSED");
    !is_harmless && FAILURE_WORDS.iter().any(|word| lower.contains(word))
}

/// A short hash that is equal for two runs that failed in the same way.
pub fn signature(output: &str) -> String {
    // A sum does not depend on the order in which parallel tests printed their lines.
    let lines = output.lines().map(without_volatile_words).filter(|line| !line.is_empty());
    format!("{:016x}", lines.map(|line| xxh3_64(line.as_bytes())).fold(0, u64::wrapping_add))
}

/// Removes the words that differ from run to run, such as times, addresses and line numbers.
fn without_volatile_words(line: &str) -> String {
    let line = line.trim();
    if BUILD_PROGRESS.iter().any(|prefix| line.starts_with(prefix)) {
        return String::new();
    }
    let is_separator = |c: char| c.is_whitespace() || "()[]{}<>,;='\"".contains(c);
    let mut words = line.split(is_separator).filter(|word| !word.is_empty()).peekable();
    let mut kept = String::new();
    let mut previous = "";
    while let Some(word) = words.next() {
        let is_numeric = word.starts_with(|c: char| c.is_ascii_digit());
        if is_numeric && words.next_if(|next| is_time_unit(next)).is_some() {
            continue;
        }
        let is_volatile = (is_numeric && is_volatile_number(word, previous, words.peek().copied()))
            || is_address(word)
            || word.starts_with("node:");
        if !is_volatile {
            kept.push_str(without_position(without_temporary_folder(word)));
            kept.push(' ');
        }
        previous = word;
    }
    kept
}

fn is_volatile_number(number: &str, previous_word: &str, next_word: Option<&str>) -> bool {
    let label = previous_word.trim_matches([':', '-']).to_ascii_lowercase();
    let is_thread_id = next_word == Some("panicked");
    // A compiler numbers the lines that it quotes: `12 | let x`.
    let is_line_number = next_word == Some("|");
    // A percentage of progress depends on the order of the tests.
    let is_progress = number.ends_with('%');
    VOLATILE_LABELS.contains(&label.as_str()) || is_thread_id || is_line_number || is_progress || is_time(number)
}

/// Turns `/tmp/a1/x.py` into `x.py`, and a path whose last part is random too into nothing.
fn without_temporary_folder(word: &str) -> &str {
    if !["/tmp/", "/var/folders/", "/.tmp"].iter().any(|folder| word.contains(folder)) {
        return word;
    }
    let name = word.rsplit('/').next().unwrap_or_default();
    if name.contains('.') && !name.contains("tmp") { name } else { "" }
}

/// Turns `a.py:12:5:` into `a.py`.
fn without_position(word: &str) -> &str {
    let starts_position = |colon: &usize| word[colon + 1..].starts_with(|c: char| c.is_ascii_digit());
    match word.match_indices(':').map(|(colon, _)| colon).find(starts_position) {
        Some(colon) if word[..colon].contains(['.', '/']) => &word[..colon],
        _ => word,
    }
}

fn is_time_unit(word: &str) -> bool {
    ["ns", "µs", "us", "ms", "s", "sec", "secs", "seconds", "min"].contains(&word.trim_end_matches(['.', ':']))
}

/// Whether the word is a duration such as `1m3.5s`, a time of day or a date.
fn is_time(word: &str) -> bool {
    let shape: String = word.chars().take(10).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let has_shape = |shapes: &[&str]| shapes.iter().any(|start| shape.starts_with(start));
    let has_one_unit = is_time_unit(word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.'));
    let has_minutes_and_seconds = word.ends_with('s') && has_shape(&["0m0", "00m0"]);
    has_one_unit || has_minutes_and_seconds || has_shape(&["0:00:00", "00:00:00", "0000-00-00", "0000/00/00"])
}

/// Whether the word is a memory address or a random id. A short hexadecimal number is more likely a value under test.
fn is_address(word: &str) -> bool {
    let is_random_id =
        word.len() >= 32 && word.trim_end_matches([':', '.']).chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    word.strip_prefix("0x").is_some_and(|digits| digits.len() > 8) || is_random_id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failure_and_the_summary_outlast_the_noise() {
        let noise =
            |from: usize| (from..from + 500).map(|n| format!("test errors::case_{n} ... ok\n")).collect::<String>();
        let failure = "assertion `left == right` failed\n  left: 3\n right: 4\n";
        let excerpt = shorten(&format!("{}{failure}{}999 passed; 1 failed", noise(0), noise(500)), 800);
        assert!(excerpt.contains(failure) && excerpt.ends_with("999 passed; 1 failed"), "{excerpt}");
        assert!(excerpt.starts_with("[… 498 lines cut …]"), "{excerpt}");
    }

    #[test]
    fn the_limit_holds_for_every_shape() {
        let outputs = ["é".repeat(5000), "error\n".repeat(900), format!("error: {}\n", "x".repeat(700)).repeat(9)];
        for (output, limit) in outputs.iter().flat_map(|output| [0, 1, 30, 100, 2000].map(|limit| (output, limit))) {
            assert!(shorten(output, limit).chars().count() <= limit.max(1));
        }
        let wide = shorten(&format!("start{}end", "x".repeat(1 << 20)), 200);
        assert!(wide.starts_with("start") && wide.ends_with("end") && wide.contains("cut"), "{wide}");
        assert_eq!(shorten("short\n", 100), "short");
    }

    #[test]
    fn a_signature_ignores_what_differs_between_runs_of_one_failure() {
        let same = [
            ("a failed\nb failed in 0.31s", "b failed in 12.5s\na failed"),
            ("Time: 0.513 s\n# duration_ms 246.3", "Time: 1.2 s\n# duration_ms 11"),
            ("2027-01-01T02:51:26Z <A at 0x7f3a2c0d1e50>", "2027-01-02T03:00:00Z <A at 0x7f99aa0d1000>"),
            ("thread 'bad' (12071) panicked, pid=4", "thread 'bad' (9) panicked, pid=77"),
            ("File \"/tmp/a1/x.py\" in /tmp/tmpq8", "File \"/tmp/b2/x.py\" in /tmp/tmpz1"),
        ];
        for (a, b) in same {
            assert_eq!(signature(a), signature(b), "{a}");
        }
        let different =
            [("2 failed in 0.1s", "1 failed in 0.1s"), ("3 != 4", "5 != 4"), ("got 0x1f", "got 0x2f"), ("a\na", "a")];
        for (a, b) in different {
            assert_ne!(signature(a), signature(b), "{a}");
        }
    }
}
