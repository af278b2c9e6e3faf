//! Keeps a shell from hiding a missing program or a crash, as in `nosuch | wc -l`, `! nosuch` or `test -z "$(nosuch)"`.

/// Starts the line with which a substitution reports its exit code, which the shell would throw away.
const REPORT: &str = "a command substitution failed with exit ";

/// `command`, for the shell. Pass what it prints on stderr to [`masked_exit`].
pub fn unmasked(command: &str) -> String {
    // 141 is a writer whose reader had seen enough.
    let trap = |missing: &str, crashed: &str| {
        format!(
            r#"trap 'set -- "${{PIPESTATUS[@]}}"; for s; do case $s in 126|127) {missing};; 13[2-9]) {crashed};; esac; done' EXIT"#
        )
    };
    let mut script = String::new();
    if command.contains(['|', '!']) {
        // A crash alone may be what a `!` expects.
        script += &format!(r#"[ -z "${{BASH_VERSION-}}" ] || {}; "#, trap("exit $s", "[ $# = 1 ] || exit $s"));
    }
    let Some(watched) = watch_substitutions(command) else { return script + command };
    // Through a copy of stderr, which `2>/dev/null` leaves alone.
    let report = format!(r#"echo "{REPORT}$s" >&87"#);
    let watch = trap(&report, &report);
    format!(
        r#"{script}_watch() {{ :; }}; [ -z "${{BASH_VERSION-}}" ] || {{ exec 87>&2; _watch() {{ {watch}; }}; export -f _watch; }}; {watched}"#
    )
}

/// The exit code of a substitution whose program was missing or crashed.
pub fn masked_exit(stderr: &str) -> Option<i32> {
    // The code under test could print such a line too, so it can only ever report a failure.
    stderr.split(REPORT).skip(1).filter_map(|rest| rest.lines().next()?.parse().ok()).find(|code| *code >= 126)
}

/// `command` with a call of `_watch` at the start of each substitution, if it has any and its quoting is plain.
fn watch_substitutions(command: &str) -> Option<String> {
    // Each quote or bracket that is open: what closes it, where it began, and where its command begins.
    let mut open: Vec<(char, usize, Option<usize>)> = Vec::new();
    let (mut starts, mut chars) = (Vec::new(), command.char_indices());
    while let Some((at, c)) = chars.next() {
        let (closer, rest) = (open.last().map(|(closer, ..)| *closer), command.get(at + c.len_utf8()..)?);
        match c {
            _ if closer == Some(c) => {
                let (_, from, start) = open.pop()?;
                // After `x=$(a) || x=$(b)` or `x=$(a); test $? = 139`, the command sees the exit code itself.
                let is_assigned = command.get(..from)?.trim_end_matches('"').ends_with('=');
                let mut before = command.get(..from)?.rsplit(' ').skip(1);
                let is_tested = rest.trim_start_matches(['"', ' ']).starts_with("||")
                    || rest.contains("$?")
                    || before.next().is_some_and(|word| ["if", "elif", "while", "!"].contains(&word));
                let needs_last_code = command.get(from..at)?.contains("$?");
                starts.extend(start.filter(|_| !(is_assigned && is_tested || needs_last_code)));
            }
            _ if closer == Some('\'') => {}
            '\\' => drop(chars.next()),
            '`' => open.push(('`', at, Some(at + 1))),
            '$' | '<' if rest.starts_with('(') && (c == '$' || closer != Some('"')) => {
                chars.next();
                // `$((1))` and `$(< file)` run nothing.
                let runs = !rest.starts_with("((") && !rest.get(1..)?.trim_start().starts_with('<');
                open.push((')', at, runs.then_some(at + 2)));
            }
            _ if closer == Some('"') => {}
            '<' if rest.starts_with("<<") => drop(chars.nth(1)),
            // A here-document has quoting rules of its own.
            '<' if rest.starts_with('<') => return None,
            '#' if at == 0 || command.get(..at)?.ends_with(char::is_whitespace) => {
                chars.find(|(_, c)| *c == '\n');
            }
            '\'' | '"' => open.push((c, at, None)),
            '(' => open.push((')', at, None)),
            _ => {}
        }
    }
    starts.sort_unstable();
    let mut watched = command.to_owned();
    starts.iter().rev().for_each(|start| watched.insert_str(*start, "_watch; "));
    (open.is_empty() && !starts.is_empty()).then_some(watched)
}
