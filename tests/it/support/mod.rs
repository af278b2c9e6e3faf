//! A scenario: a small project, a scripted `command` agent, and the binary run on them.

#![allow(dead_code, reason = "each test file uses its own part")]

pub mod forge;
pub mod model;
pub mod noise;
pub mod projects;
pub mod remote;
pub mod table;
pub mod talker;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_visidog");

/// A goal whose one criterion is the `test` check.
pub const CONTRACT: &str = "# GOAL: Pass\n\n## Objective\n\nMake the check pass.\n\n## Completion Criteria\n\n- [ ] C1: The check passes\n\n## Evidence Required\n\n| Criterion | Verification command |\n|---|---|\n| C1 | `verify.test` |\n";

/// A verifier's reply where no command shows the objective.
pub const OBJECTIVE_MET: &str = r#"{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "objective", "satisfied": true, "evidence": "calc.py:2 does it"}]}"#;

/// Logs each call, keeps each prompt, and hands over to the role's script. `$CALL` counts the role's
/// calls from 1, and `$NOTES` is a folder outside the project that any turn may write to.
///
/// Two functions stand in for GNU tools that macOS lacks. `edit SCRIPT FILE` is `sed -i`. `detach COMMAND…` starts a
/// command in a session of its own, and prints its pid.
const AGENT: &str = r#"#!/bin/bash
NOTES="$(cd "$(dirname "$0")" && pwd)"
echo "$VISIDOG_ROLE" >> "$NOTES/calls"
CALL=$(grep -cx -- "$VISIDOG_ROLE" "$NOTES/calls")
# Turns that begin together may have counted each other.
set -C
until true 2>/dev/null > "$NOTES/$VISIDOG_ROLE-$CALL.prompt" || [ $CALL = 1 ]; do CALL=$((CALL - 1)); done
set +C
PROMPT="$NOTES/$VISIDOG_ROLE-$CALL.prompt"
cat > "$PROMPT"
edit() { local text; text=$(sed "$1" "$2") && printf '%s\n' "$text" > "$2"; }
detach() { python3 -I -c 'import subprocess as s, sys; print(s.Popen(sys.argv[1:], stdout=s.DEVNULL, start_new_session=True).pid)' "$@"; }
source "$NOTES/$VISIDOG_ROLE.sh"
"#;

pub struct Scenario {
    scratch: TempDir,
    /// The project's folder.
    pub dir: PathBuf,
    /// Outside the project: the agent's scripts, calls and prompts.
    pub notes: PathBuf,
    pub home: PathBuf,
    env: Vec<(String, String)>,
}

impl Scenario {
    /// An empty folder with no repository. The agent plans one phase of one step, does nothing, and agrees.
    pub fn empty() -> Self {
        Scenario::empty_in(&std::env::temp_dir())
    }

    /// [`Self::empty`] outside the temporary folders, in which every job may write.
    pub fn outside_temp() -> Self {
        let temporary: Vec<PathBuf> = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()]
            .iter()
            .flat_map(|temp| temp.canonicalize())
            .collect();
        let places = [PathBuf::from(env!("CARGO_TARGET_TMPDIR"))].into_iter().chain(std::env::home_dir());
        let mut places = places.flat_map(|folder| folder.canonicalize());
        let parent = places.find(|folder| !temporary.iter().any(|temp| folder.starts_with(temp))).unwrap();
        // It may lie in this project's own repository.
        Scenario::empty_in(&parent).env("GIT_CEILING_DIRECTORIES", parent.to_string_lossy())
    }

    /// [`Self::red`] where the sandbox has its full effect. Only `$NOTES` is opened, in the config's last lines.
    pub fn confined() -> Self {
        Scenario::confined_with("grep -qx 42 answer.txt")
    }

    pub fn confined_with(check: &str) -> Self {
        let scenario = Scenario::outside_temp();
        let sandbox = format!("sandbox:\n  writable: [{}]", scenario.notes.display());
        scenario.file("answer.txt", "0\n").check(check).also(&sandbox).goal(CONTRACT).commit()
    }

    fn empty_in(parent: &Path) -> Self {
        let scratch = tempfile::Builder::new().prefix("scenario-").tempdir_in(parent).unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let [dir, notes, home, _] = ["project", "notes", "home", "tmp"]
            .map(|name| root.join(name))
            .map(|path| fs::create_dir(&path).map(|()| path).unwrap());
        write_executable(&notes.join("agent.sh"), AGENT);
        Scenario { scratch, dir, notes, home, env: Vec::new() }
            .reply("intake", r#"{"criteria": [{"text": "The check passes", "check": "test"}]}"#)
            .reply("planner", r#"{"phases": [{"name": "Do it", "criteria": ["C1"]}]}"#)
            .reply("phase-planner", r#"{"steps": ["Make the check pass"]}"#)
            .worker("true")
            .reply("verifier", "GOAL_VERIFIED")
    }

    /// A repository with the goal `g`, which is red until `answer.txt` holds 42.
    pub fn red() -> Self {
        Scenario::empty().file("answer.txt", "0\n").check("grep -qx 42 answer.txt").goal(CONTRACT).commit()
    }

    /// [`Self::red`] with a worker that fixes it.
    pub fn solvable() -> Self {
        Scenario::red().worker("echo 42 > answer.txt")
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn script(self, path: &str, content: &str) -> Self {
        write_executable(&self.dir.join(path), content);
        self
    }

    pub fn goal(self, contract: &str) -> Self {
        self.file("goals/g/GOAL.md", contract)
    }

    /// The config: the scripted agent, then `yaml`.
    pub fn config(self, yaml: &str) -> Self {
        let config = format!("agent: {{ command: {} }}\n{yaml}\n", self.agent_command());
        self.file("goal.config.yml", config)
    }

    pub fn agent_command(&self) -> String {
        self.notes.join("agent.sh").display().to_string()
    }

    /// A config whose only check is named `test`.
    pub fn check(self, command: &str) -> Self {
        self.config(&format!("verify:\n  test: {{ command: {} }}", Value::from(command)))
    }

    /// Adds lines to the config.
    pub fn also(self, yaml: &str) -> Self {
        let config = format!("{}{yaml}\n", self.read("goal.config.yml"));
        self.file("goal.config.yml", config)
    }

    /// What the agent does in `role`, as bash that runs in the project.
    pub fn role(self, role: &str, bash: &str) -> Self {
        fs::write(self.notes.join(format!("{role}.sh")), bash).unwrap();
        self
    }

    pub fn reply(self, role: &str, text: &str) -> Self {
        self.role(role, &format!("cat <<'REPLY'\n{text}\nREPLY\n"))
    }

    pub fn worker(self, bash: &str) -> Self {
        self.role("worker", bash)
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Commits everything, making the repository first if there is none.
    pub fn commit(self) -> Self {
        self.sh("git rev-parse --git-dir >/dev/null 2>&1 || git init -q -b main; git add -A && git commit -q --allow-empty -m start");
        self
    }

    /// The path of something in the runner's state. The project must have run, and be a repository.
    #[track_caller]
    pub fn state(&self, path: &str) -> String {
        format!("{}/{path}", self.read(".git/visidog-state"))
    }

    pub fn root(&self) -> &Path {
        self.notes.parent().unwrap_or(self.scratch.path())
    }

    /// A program in the project's folder, with an environment that holds nothing of the machine's but its tools.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().stdin(Stdio::null());
        let real_home = std::env::home_dir().unwrap_or_default();
        for (name, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")] {
            command.env(name, std::env::var_os(name).unwrap_or_else(|| real_home.join(folder).into()));
        }
        command.env("PATH", search_path()).env("HOME", &self.home).env("TMPDIR", self.root().join("tmp"));
        command.env("NOTES", &self.notes).env("GIT_CONFIG_NOSYSTEM", "1").env("LANG", "C.UTF-8");
        command.envs(self.env.iter().cloned());
        command
    }

    /// Runs bash in the project as its owner would, and gives what it printed.
    #[track_caller]
    pub fn sh(&self, bash: &str) -> String {
        let mut command = self.program("bash");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Test").env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        Ran::of(command.env("VISIDOG", BINARY).args(["-ec", bash])).exits(0).stdout.trim_end().to_owned()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    pub fn visidog(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// `visidog run --until-complete`.
    pub fn run(&self) -> Ran {
        self.run_with(&[])
    }

    pub fn run_with(&self, flags: &[&str]) -> Ran {
        self.visidog(&[&["run", "--until-complete"], flags].concat())
    }

    /// Starts the binary and leaves it running.
    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.visidog(&["status", "--json"]).exits(0).json()
    }

    /// The role of each turn so far.
    pub fn calls(&self) -> Vec<String> {
        self.note("calls").lines().map(String::from).collect()
    }

    pub fn turns(&self, role: &str) -> usize {
        self.calls().iter().filter(|call| *call == role).count()
    }

    /// The prompt of a role's `call`th turn, from 1.
    #[track_caller]
    pub fn prompt(&self, role: &str, call: usize) -> String {
        fs::read_to_string(self.notes.join(format!("{role}-{call}.prompt"))).unwrap()
    }

    /// A file in `$NOTES`; empty if it is not there.
    pub fn note(&self, name: &str) -> String {
        fs::read_to_string(self.notes.join(name)).unwrap_or_default()
    }

    /// Waits until a script has written a line to a file in `$NOTES`.
    #[track_caller]
    pub fn await_note(&self, name: &str) -> String {
        eventually(name, || self.note(name).ends_with('\n'));
        self.note(name).trim().to_owned()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn read_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.dir.join(path).symlink_metadata().is_ok()
    }
}

/// A finished command.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        command.output().unwrap().into()
    }

    pub fn wait_for(child: Child) -> Ran {
        child.wait_with_output().unwrap().into()
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "wrong exit code:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_holds(&self.text(), part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.text()))
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Ran {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
}

/// Compares with a file in `tests/it/snapshots`, or writes that file under `VISIDOG_UPDATE_SNAPSHOTS`.
#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/snapshots").join(name);
    if std::env::var_os("VISIDOG_UPDATE_SNAPSHOTS").is_some() {
        fs::write(&file, text).unwrap();
    }
    assert_eq!(text, fs::read_to_string(&file).unwrap(), "{name} has changed");
}

/// Waits for something that another process will do. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(120), "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn signal(pid: u32, name: &str) {
    assert!(Command::new("bash").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
}

/// A zombie that nobody has collected yet is not running.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// PATH, with Python's own folder first. A version manager's shim takes ten times as long to start as Python does.
fn search_path() -> &'static OsString {
    static PATH: OnceLock<OsString> = OnceLock::new();
    PATH.get_or_init(|| {
        let python = Ran::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])).exits(0).stdout;
        let python_folder = Path::new(python.trim_end()).parent().unwrap().to_owned();
        let mut folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        if !folders.contains(&python_folder) {
            folders.insert(0, python_folder);
        }
        std::env::join_paths(folders).unwrap()
    })
}

fn write_executable(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Written by a child: a file that this process has open while another test forks can't be executed.
    let mut writer = Command::new("sh").args(["-c", "cat > \"$0\""]).arg(path).stdin(Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(&mut writer.stdin.take().unwrap(), content.as_bytes()).unwrap();
    assert!(writer.wait().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
