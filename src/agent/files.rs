//! Names the files in a work tree that steer an agent CLI: instructions, settings, hooks, plugins and MCP servers.

pub const AGENT_FILES: &[&str] = &[
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".cursorignore",
    ".cursorrules",
    ".gemini",
    ".geminiignore",
    ".mcp.json",
    ".opencode",
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.local.md",
    "CLAUDE.md",
    "GEMINI.md",
    "opencode.json",
    "opencode.jsonc",
];

/// The CLIs load these names from subfolders too, and macOS ignores their case.
pub fn is_agent_file(path: &str) -> bool {
    let same = |name: &str, part: &str| name == part || (cfg!(target_os = "macos") && name.eq_ignore_ascii_case(part));
    path.split('/').any(|part| AGENT_FILES.iter().any(|name| same(name, part)))
}

#[cfg(test)]
mod tests {
    use super::is_agent_file;

    #[test]
    fn agent_files_are_known_at_any_depth() {
        for path in ["CLAUDE.md", "src/AGENTS.md", ".claude/settings.json", "web/.opencode/plugins/a.js"] {
            assert!(is_agent_file(path), "{path}");
        }
        for path in ["README.md", "src/claude.rs", "docs/CLAUDE.md.bak"] {
            assert!(!is_agent_file(path), "{path}");
        }
    }
}
