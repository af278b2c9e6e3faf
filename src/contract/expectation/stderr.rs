//! Recognises errors in a command's stderr, since a pipeline's exit code can hide them.

/// Whether a shell says that it could not start a program, or a search that it could not read its input.
pub fn is_tool_error(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    let program = line.split_once(": ").map_or("", |(program, _)| program.rsplit('/').next().unwrap_or(program));
    let is_other_message =
        ["warning:", "binary file matches", "segmentation fault", "aborted"].iter().any(|words| line.contains(words));
    ["sh", "bash", "dash", "zsh", "env", "xargs", "grep", "egrep", "fgrep", "rg"].contains(&program)
        && !is_other_message
}

/// Whether the line reports a tool error or a crash.
pub fn is_tool_error_or_crash(line: &str) -> bool {
    const CRASHES: [&str; 6] =
        ["segmentation fault", "bus error", "killed", "aborted", "illegal instruction", "terminated"];
    let line = line.trim().to_lowercase();
    let reports = |crash: &&str| line.starts_with(crash) || (line.contains("sh: ") && line.contains(crash));
    is_tool_error(&line) || CRASHES.iter().any(reports)
}

/// Whether the line reads like an error of any kind. Progress messages and warnings do not.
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
    if is_tool_error_or_crash(line) {
        return true;
    }
    if words().take(3).any(is_harmless) {
        return false;
    }
    lower.split_once(": ").is_some_and(|(program, _)| TOOLS.contains(&program))
        || words().any(|word| WORDS.contains(&word) || word.ends_with("exception"))
        || words().any(|word| word.ends_with("error") && !word.contains('-') && word != "thiserror")
        || PHRASES.iter().any(|phrase| lower.contains(phrase))
}
