//! Tells from a line of stderr that a command went wrong, as a pipeline's exit code does not.

/// A shell that could not start a program, or a search that could not read its input.
pub fn is_from_a_tool(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    let program = line.split_once(": ").map_or("", |(program, _)| program.rsplit('/').next().unwrap_or(program));
    let is_remark =
        ["warning:", "binary file matches", "segmentation fault", "aborted"].iter().any(|words| line.contains(words));
    ["sh", "bash", "dash", "zsh", "env", "xargs", "grep", "egrep", "fgrep", "rg"].contains(&program) && !is_remark
}

/// The same, or a crash.
pub fn never_ran(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    is_from_a_tool(&line)
        || ["segmentation fault", "bus error", "killed", "aborted", "illegal instruction", "terminated"]
            .iter()
            .any(|crash| line.starts_with(crash) || line.contains("sh: ") && line.contains(crash))
}

/// The same, or anything else that reads like an error. Progress and warnings do not.
pub fn is_error(line: &str) -> bool {
    const WORDS: [&str; 14] = [
        "fatal",
        "cannot",
        "can't",
        "couldn't",
        "denied",
        "failed",
        "unable",
        "invalid",
        "unrecognized",
        "usage",
        "traceback",
        "panicked",
        "panic",
        "err!",
    ];
    const PHRASES: [&str; 7] =
        ["not found", "no such", "could not", "no module named", "is a directory", "not a ", "unknown option"];
    const TOOLS: [&str; 12] = ["cat", "ls", "find", "sed", "awk", "jq", "wc", "head", "tail", "sort", "cut", "diff"];
    let lower = line.trim().to_lowercase();
    let words = || lower.split([' ', '\t', ':', '[', ']']).filter(|word| !word.is_empty());
    let is_harmless =
        |word: &str| word.ends_with("warning") || ["warn", "note", "compiling", "checking"].contains(&word);
    if words().take(3).any(is_harmless) && !never_ran(line) {
        return false;
    }
    never_ran(line)
        || lower.split_once(": ").is_some_and(|(program, _)| TOOLS.contains(&program))
        || words().any(|word| WORDS.contains(&word) || word.ends_with("exception"))
        || words().any(|word| word.ends_with("error") && !word.contains('-') && word != "thiserror")
        || PHRASES.iter().any(|phrase| lower.contains(phrase))
}
