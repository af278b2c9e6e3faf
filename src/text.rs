//! Small helpers for formatting text, and for writing files safely.

use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// At most `max` characters, the last of them an ellipsis if anything was cut.
pub fn clip(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        None => text.to_owned(),
        Some(_) => text.chars().take(max.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// One line of at most `max` characters, free of control characters.
pub fn one_line(text: &str, max: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    clip(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), max)
}

/// Removes control characters, and breaks up anything that a CI system would take for a workflow command.
pub fn printable_lines(text: &str) -> String {
    const ZERO_WIDTH_SPACE: char = '\u{200b}';
    let mut lines = Vec::new();
    for line in text.lines() {
        let mut line: String = line.chars().filter(|c| *c == '\t' || !c.is_control()).collect();
        if line.trim_start().starts_with("::") {
            line.insert(0, ZERO_WIDTH_SPACE);
        }
        lines.push(line.replace("##[", "##\u{200b}["));
    }
    lines.join("\n")
}

pub fn without_colours(text: String) -> String {
    // The library drops tabs along with the codes.
    if text.contains('\x1b') { strip_ansi_escapes::strip_str(text.replace('\t', "    ")) } else { text }
}

/// Whether a file's name suggests that it holds keys. Such a file is never shown, because redaction may not know the
/// values in it.
pub fn may_hold_keys(path: &str) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    [".env.", "id_rsa", "id_ecdsa", "id_ed25519"].iter().any(|start| name.starts_with(start))
        || [".env", ".envrc", ".pem", ".key", ".netrc", ".npmrc", ".pypirc"].iter().any(|end| name.ends_with(end))
}

/// A number with its noun: "1 step", "2 steps".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A number with thousands separators: "1,234,567".
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// A measured number. Unless it is whole, it is rounded to six significant digits.
pub fn figure(value: f64) -> String {
    if value.fract() == 0.0 {
        return value.to_string();
    }
    format!("{value:.5e}").parse().unwrap_or(value).to_string()
}

/// The first `max` items, and how many were left out: "a, b and 3 more".
pub fn list<S: AsRef<str>>(items: &[S], max: usize) -> String {
    let shown: Vec<&str> = items.iter().take(max).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(max) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Makes a folder that only the user can open. The runner's state holds copies of files that may be private.
pub fn make_private_folder(path: &Path) -> std::io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).recursive(true).create(path)
}

/// Replaces a file in one step, so that a crash or a full disk leaves the old or the new content.
/// A file that already holds `content` is left alone.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    if std::fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(TEMP_PREFIX)
            .permissions(std::fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        if let Ok(present) = std::fs::metadata(path) {
            file.as_file().set_permissions(present.permissions())?;
        }
        file.write_all(content)?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Starts the name of a half-written file, so that one left by a crash can be recognised.
pub const TEMP_PREFIX: &str = ".visidog-tmp-";

/// A template engine in which an unknown variable is an error, and a line that holds only a tag leaves no blank line.
pub fn templates() -> minijinja::Environment<'static> {
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    let mut syntax = minijinja::syntax::SyntaxConfig::builder();
    templates.set_syntax(
        syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build().unwrap_or_default(),
    );
    templates
}
