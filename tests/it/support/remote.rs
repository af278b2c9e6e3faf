//! A bare repository as the scenario's remote, and fresh clones of it as CI makes them.

use super::Scenario;
use super::forge::{Forge, TOKEN};

impl Scenario {
    pub fn with_remote(self) -> Self {
        self.sh(r#"git init -q --bare -b main ../remote.git; git remote add origin "file://$PWD/../remote.git"; git push -q origin main"#);
        self
    }

    pub fn with_forge(self, forge: &Forge) -> Self {
        self.with_remote()
            .env("GITHUB_API_URL", &forge.url)
            .env("GITHUB_REPOSITORY", "acme/widgets")
            .env("GITHUB_TOKEN", TOKEN)
    }

    /// Replaces the project with a shallow clone of the default branch.
    pub fn next_machine(&self) {
        self.sh(r#"cd ..; rm -rf project; git clone -q --depth 1 "file://$PWD/remote.git" project"#);
    }

    /// Runs git in the remote.
    #[track_caller]
    pub fn remote(&self, arguments: &str) -> String {
        self.sh(&format!("git -C ../remote.git {arguments}"))
    }

    /// Runs bash in a full clone, as a colleague would, and pushes the branch that it ends on.
    #[track_caller]
    pub fn colleague(&self, bash: &str) {
        self.sh(&format!(
            "cd ..; rm -rf other; git clone -q remote.git other; cd other; {bash}; git push -q origin HEAD"
        ));
    }

    /// Three steps, of which the last makes the goal green.
    pub fn three_steps(self) -> Self {
        self.reply("phase-planner", r#"{"steps": ["Write one", "Write two", "Write the answer"]}"#)
            .worker(r#"if [ ! -e one.txt ]; then echo 1 > one.txt; elif [ ! -e two.txt ]; then echo 2 > two.txt; else echo 42 > answer.txt; fi"#)
    }
}

/// A worker that needs a person.
pub const BLOCKS: &str =
    r#"echo '{"status": "blocked", "blocker": {"reason": "Which number?", "options": ["Use 42"]}}'"#;
