//! Any program as an agent: the prompt goes to its stdin, and its stdout is the reply.

use std::path::{Path, PathBuf};

use super::failure::last_words;
use super::{Agent, Failure, FailureKind, Reply, Turn, name_of};
use crate::config::{CommandAgent, Effort};
use crate::process::{Ending, Job, Output, WORK_TREE_VARIABLE};
use crate::text::one_line;

pub struct Command(pub CommandAgent);

impl Agent for Command {
    fn name(&self) -> String {
        name_of("command", [one_line(&self.0.line, 200)], self.0.effort)
    }

    fn account(&self) -> String {
        "whatever the command uses".into()
    }

    fn knows_cost(&self) -> bool {
        false
    }

    fn counts_tokens(&self) -> bool {
        false
    }

    /// Such a program is often a wrapper around one of the CLIs.
    fn own_paths(&self) -> Vec<PathBuf> {
        super::cli::paths_of_all()
    }

    fn take(&self, turn: &Turn) -> Reply {
        let mut shell = Job::shell(&self.line_for(turn), turn.dir);
        shell.env.push(("VISIDOG_EFFORT".into(), self.0.effort.map_or("", Effort::name).into()));
        let job = turn.equip(Job { input: turn.prompt.into(), sees_model_keys: true, idle: turn.idle, ..shell });
        let present = |failure: Failure| failure.presented(turn, "Install it, or correct `command` in the config.");
        match turn.host.run(&job) {
            Ok(output) => Reply {
                failure: self.failure(&output, turn).map(present),
                transcript: output.text(),
                text: output.stdout,
                ..Reply::default()
            },
            Err(error) => {
                let failure = Failure::new(FailureKind::Failed, format!("{error:#}"));
                Reply { failure: Some(present(failure)), ..Reply::default() }
            }
        }
    }
}

impl Command {
    /// A copy of the tree lacks a program or script that git ignores, so there it is named by its path in the work tree.
    fn line_for(&self, turn: &Turn) -> String {
        let work_tree =
            turn.env.iter().find(|(name, _)| name == WORK_TREE_VARIABLE).map(|(_, folder)| Path::new(folder));
        let located = |word: &str| {
            let original = work_tree?.join(word);
            let is_missing = original.is_file() && !turn.dir.join(word).exists();
            shlex::try_quote(original.to_str().filter(|_| is_missing)?).ok().map(String::from)
        };
        let mut words: Vec<String> = self.0.line.splitn(3, ' ').map(String::from).collect();
        words.iter_mut().take(2).for_each(|word| *word = located(word).unwrap_or(word.clone()));
        words.join(" ")
    }

    fn failure(&self, output: &Output, turn: &Turn) -> Option<Failure> {
        let Ending::Exited(code @ 1..) = output.ending else {
            return Failure::of_ending(output.ending, turn, turn.idle);
        };
        let said = last_words(output, turn);
        Some(match code {
            126 | 127 if self.could_not_start(&output.stderr) => {
                Failure::new(FailureKind::Unusable, format!("the agent command cannot be run: {said}"))
            }
            _ if said.is_empty() => Failure::new(FailureKind::Failed, format!("the agent exited with code {code}")),
            _ => Failure::new(FailureKind::Failed, format!("the agent exited with code {code}: {said}")),
        })
    }

    /// A script that ran and then missed some tool also exits 127, but the complaint is then the
    /// script's (`./agent.sh: line 3: jq: …`) and not the shell's about a word of the command line.
    fn could_not_start(&self, stderr: &str) -> bool {
        let words = shlex::split(&self.0.line).unwrap_or_default();
        stderr.lines().any(|line| {
            let mut parts = line.split(": ").filter(|part| !part.starts_with("line "));
            let speaker = parts.next().unwrap_or("");
            let subject = parts.next().unwrap_or("");
            match speaker {
                "/bin/bash" | "/bin/sh" | "/usr/bin/env" | "env" => true,
                "bash" | "sh" => words.iter().any(|word| word == subject),
                _ => false,
            }
        })
    }
}
