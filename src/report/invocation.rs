//! The parts of the user's command line that a suggested command must repeat in order to work.

use std::path::{Path, PathBuf};

use crate::contract::GoalLocation;

/// What the journal does not know about how visidog was started.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// `-C`, as it was typed.
    pub directory: Option<PathBuf>,
    /// How many folders below the project's own the command was started.
    pub depth: usize,
    pub agent: Option<String>,
    pub model: Option<String>,
}

impl Invocation {
    /// Started in the project's folder with no flags. The files in a goal's folder are written for this, as they
    /// are also read on other machines.
    pub const PLAIN: &Invocation = &Invocation { directory: None, depth: 0, agent: None, model: None };

    /// Adds `-C DIR` to each visidog command of an `&&` chain. Any other text stays as it is.
    pub fn with_directory(&self, command: &str) -> String {
        let Some(directory) = &self.directory else { return command.to_owned() };
        let directory = quote(&directory.to_string_lossy());
        let add_directory = |part: &str| match part.strip_prefix("visidog ") {
            Some(arguments) if !arguments.starts_with("-C ") => format!("visidog -C {directory} {arguments}"),
            _ => part.to_owned(),
        };
        command.split(" && ").map(add_directory).collect::<Vec<_>>().join(" && ")
    }

    /// The shell word that names a goal: its id, or else the path of its contract, such as that of a task list.
    pub fn goal_argument(&self, location: &GoalLocation) -> String {
        let folder = location.contract_path.parent().unwrap_or(Path::new(""));
        let is_in_own_folder = folder == Path::new("goals").join(&location.id);
        let is_root_goal = folder.as_os_str().is_empty() && location.id == "root";
        if (is_in_own_folder || is_root_goal) && !location.id.starts_with('-') {
            return quote(&location.id);
        }
        let path = format!("{}{}", "../".repeat(self.depth), location.contract_path.display());
        if path.starts_with('-') { quote(&format!("./{path}")) } else { quote(&path) }
    }

    /// `--agent` and `--model`, which last for one invocation only.
    pub fn agent_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(agent) = &self.agent {
            flags.push(format!("--agent {}", quote(agent)));
        }
        if let Some(model) = &self.model {
            flags.push(format!("--model {}", quote(model)));
        }
        flags
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_goal_is_named_by_its_id_or_by_a_path_from_the_current_folder() {
        for (id, contract, depth, expected) in [
            ("g", "goals/g/GOAL.md", 2, "g"),
            ("root", "GOAL.md", 1, "root"),
            ("specs-x-tasks", "specs/x/tasks.md", 0, "specs/x/tasks.md"),
            ("specs-x-tasks", "specs/x/tasks.md", 2, "../../specs/x/tasks.md"),
            ("goals-x-tasks", "goals/x/tasks.md", 0, "goals/x/tasks.md"),
            ("my-list", "my list.md", 0, "'my list.md'"),
            ("-g", "goals/-g/GOAL.md", 0, "goals/-g/GOAL.md"),
            ("todo", "-todo.md", 0, "./-todo.md"),
        ] {
            let location =
                GoalLocation { project_dir: "/project".into(), id: id.into(), contract_path: contract.into() };
            assert_eq!(Invocation { depth, ..Invocation::default() }.goal_argument(&location), expected);
        }
    }

    #[test]
    fn the_directory_is_added_to_each_visidog_command() {
        let invocation = Invocation { directory: Some("my app".into()), ..Invocation::default() };
        for (command, expected) in [
            ("visidog approve g && visidog run g", "visidog -C 'my app' approve g && visidog -C 'my app' run g"),
            ("visidog -C other stop", "visidog -C other stop"),
            ("git init, and commit the project", "git init, and commit the project"),
        ] {
            assert_eq!(invocation.with_directory(command), expected);
            assert_eq!(Invocation::PLAIN.with_directory(command), command);
        }
    }
}
