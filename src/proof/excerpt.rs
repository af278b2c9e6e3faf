//! The part of a proof's output that explains a failure, and a fingerprint of that failure.

use xxhash_rust::xxh3::xxh3_64;

use crate::text::{clip, count};

/// Marks of a line that states a failure, in lower case.
const TROUBLE: &[&str] =
    &["error", "fail", "panic", "assert", "expected", "exception", "traceback", "not ok", "fatal", "✖", "✕", "●", "×"];
/// How lines start that mention trouble only in the name of a test that is fine.
const FINE: &[&str] = &["ok ", "✔", "✓", "--- pass", "=== run", "# subtest", "pass ", "compiling ", "checking "];
/// Lines kept around one that states a failure. The values that differ usually follow it.
const BEFORE: usize = 2;
const AFTER: usize = 8;
/// Room for one note such as `[… 1200 lines cut …]`.
const NOTE: usize = 28;

/// At most `max_chars` characters: the first failures with their surroundings, and the closing summary.
pub fn telling(output: &str, max_chars: usize) -> String {
    let output = output.trim_end().trim_start_matches('\n');
    if output.chars().nth(max_chars).is_none() {
        return output.to_owned();
    }
    let lines: Vec<&str> = output.lines().collect();
    let width = (max_chars.saturating_sub(3 * NOTE) / lines.len().min(6)).max(NOTE);
    let mut choice = Choice { lines: &lines, kept: vec![false; lines.len()], width, spent: NOTE };
    let last_first = || (0..lines.len()).rev();
    choice.keep(last_first().take(AFTER), max_chars / 4);
    for (at, _) in lines.iter().enumerate().filter(|(_, line)| states_failure(line)) {
        let after = (at..lines.len()).take(AFTER + 1);
        if !(choice.keep(after, max_chars) && choice.keep((0..at).rev().take(BEFORE), max_chars)) {
            break;
        }
    }
    choice.keep(last_first(), max_chars);
    clip(&choice.render(), max_chars)
}

/// The one line that says most about a failure.
pub fn headline(output: &str) -> &str {
    let lines = || output.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    // The last one that states a failure is a runner's summary of it, unless it only counts.
    let is_count = |line: &&str| line.split(' ').take(2).any(|word| word.parse::<u32>().is_ok());
    lines().rfind(|line| states_failure(line) && !is_count(line)).or(lines().next()).unwrap_or_default()
}

struct Choice<'a> {
    lines: &'a [&'a str],
    kept: Vec<bool>,
    width: usize,
    spent: usize,
}

impl Choice<'_> {
    /// Keeps lines until `limit` would be passed, and says whether all of them fitted.
    fn keep(&mut self, wanted: impl Iterator<Item = usize>, limit: usize) -> bool {
        for at in wanted {
            let is_kept = |at: usize| self.kept.get(at) == Some(&true);
            let Some(line) = self.lines.get(at).filter(|_| !is_kept(at)) else { continue };
            let opens_gap = !is_kept(at + 1) && !is_kept(at.wrapping_sub(1));
            let cost = line.chars().take(self.width).count() + 1 + if opens_gap { NOTE } else { 0 };
            if self.spent + cost > limit {
                return false;
            }
            self.spent += cost;
            self.kept[at] = true;
        }
        true
    }

    fn render(&self) -> String {
        let marked: Vec<_> = self.lines.iter().zip(&self.kept).collect();
        let stretches = marked.chunk_by(|a, b| a.1 == b.1).map(|stretch| match stretch.first() {
            Some((_, true)) => stretch.iter().map(|(line, _)| narrow(line, self.width)).collect::<Vec<_>>().join("\n"),
            _ => format!("[… {} cut …]", count(stretch.len(), "line")),
        });
        stretches.collect::<Vec<_>>().join("\n")
    }
}

/// Both ends of a line that is too wide.
fn narrow(line: &str, width: usize) -> String {
    const CUT: &str = " [… cut …] ";
    let length = line.chars().count();
    if length <= width {
        return line.to_owned();
    }
    let half = width.saturating_sub(CUT.len()) / 2;
    line.chars().take(half).chain(CUT.chars()).chain(line.chars().skip(length - half)).collect()
}

fn states_failure(line: &str) -> bool {
    let lower = line.trim().to_ascii_lowercase();
    let fine = FINE.iter().any(|start| lower.starts_with(start)) || lower.ends_with(" ok") || line.contains(" PASSED");
    line.starts_with("E  ") || !fine && TROUBLE.iter().any(|word| lower.contains(word))
}

/// A short hash that is equal for two runs that failed in the same way.
pub fn signature(output: &str) -> String {
    // A sum does not depend on the order in which parallel tests printed their lines.
    let lines = output.lines().map(steady).filter(|line| !line.is_empty());
    format!("{:016x}", lines.map(|line| xxh3_64(line.as_bytes())).fold(0, u64::wrapping_add))
}

/// A line without the words that differ from run to run.
/// `a.py` of `a.py:12:5:`.
fn without_position(word: &str) -> &str {
    let is_position = |at: &usize| word[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    let end = word.match_indices(':').map(|(at, _)| at).find(is_position);
    end.filter(|end| word[..*end].contains(['.', '/'])).map_or(word, |end| &word[..end])
}

fn steady(line: &str) -> String {
    let line = line.trim();
    if ["Compiling ", "Checking ", "Finished ", "Blocking ", "Downloaded "].iter().any(|start| line.starts_with(start))
    {
        return String::new();
    }
    let separator = |c: char| c.is_whitespace() || "()[]{}<>,;='\"".contains(c);
    let mut words = line.split(separator).filter(|word| !word.is_empty()).peekable();
    let mut kept = String::new();
    let mut previous = "";
    while let Some(word) = words.next() {
        let numeric = word.starts_with(|c: char| c.is_ascii_digit());
        if numeric && words.next_if(|next| is_time_unit(next)).is_some() {
            continue;
        }
        let label = previous.trim_matches([':', '-']).to_ascii_lowercase();
        let labelled =
            ["line", "pid", "process", "goroutine", "seed", "duration_ms", "elapsed", "port"].contains(&label.as_str());
        // Rust's panics name the thread's id, and progress depends on the order of the tests.
        // A compiler numbers the lines that it quotes.
        let incidental = matches!(words.peek(), Some(&"panicked" | &"|")) || word.ends_with('%');
        if !(numeric && (labelled || incidental || is_moment(word)) || is_address(word) || word.starts_with("node:")) {
            let temporary = ["/tmp/", "/var/folders/", "/.tmp"].iter().any(|folder| word.contains(folder));
            let name = word.rsplit('/').next().filter(|name| name.contains('.') && !name.contains("tmp"));
            kept.push_str(without_position(if temporary { name.unwrap_or_default() } else { word }));
            kept.push(' ');
        }
        previous = word;
    }
    kept
}

fn is_time_unit(word: &str) -> bool {
    ["ns", "µs", "us", "ms", "s", "sec", "secs", "seconds", "min"].contains(&word.trim_end_matches(['.', ':']))
}

/// A duration such as `1m3.5s`, a time of day or a date.
fn is_moment(word: &str) -> bool {
    let shape: String = word.chars().take(10).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    is_time_unit(word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.'))
        || word.ends_with('s') && ["0m0", "00m0"].iter().any(|start| shape.starts_with(start))
        || ["0:00:00", "00:00:00", "0000-00-00", "0000/00/00"].iter().any(|start| shape.starts_with(start))
}

/// Shorter hexadecimal numbers are more likely to be values under test.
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
        let excerpt = telling(&format!("{}{failure}{}999 passed; 1 failed", noise(0), noise(500)), 800);
        assert!(excerpt.contains(failure) && excerpt.ends_with("999 passed; 1 failed"), "{excerpt}");
        assert!(excerpt.starts_with("[… 498 lines cut …]"), "{excerpt}");
    }

    #[test]
    fn the_limit_holds_for_every_shape() {
        let outputs = ["é".repeat(5000), "error\n".repeat(900), format!("error: {}\n", "x".repeat(700)).repeat(9)];
        for (output, limit) in outputs.iter().flat_map(|output| [0, 1, 30, 100, 2000].map(|limit| (output, limit))) {
            assert!(telling(output, limit).chars().count() <= limit.max(1));
        }
        let wide = telling(&format!("start{}end", "x".repeat(1 << 20)), 200);
        assert!(wide.starts_with("start") && wide.ends_with("end") && wide.contains("cut"), "{wide}");
        assert_eq!(telling("short\n", 100), "short");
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
        same.iter().for_each(|(a, b)| assert_eq!(signature(a), signature(b), "{a}"));
        let different =
            [("2 failed in 0.1s", "1 failed in 0.1s"), ("3 != 4", "5 != 4"), ("got 0x1f", "got 0x2f"), ("a\na", "a")];
        different.iter().for_each(|(a, b)| assert_ne!(signature(a), signature(b), "{a}"));
    }
}
