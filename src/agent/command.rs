//! Runs any program as an agent: the prompt goes to its stdin, and its stdout is the reply.

use std::path::{Path, PathBuf};

use super::failure::output_tail;
use super::interface::agent_name;
use super::{Agent, Failure, FailureKind, Reply, Turn};
use crate::config::{CommandAgent, Effort};
use crate::process::{Job, JobEnding, Output, WORK_TREE_VARIABLE};
use crate::text::one_line;

pub struct Command(pub CommandAgent);

impl Agent for Command {
    fn name(&self) -> String {
        agent_name("command", vec![one_line(&self.0.command, 200)], self.0.effort)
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
    fn state_paths(&self) -> Vec<PathBuf> {
        super::cli::login_paths_of_all()
    }

    fn take_turn(&self, turn: &Turn) -> Reply {
        let mut shell = Job::shell(&self.command_line(turn), turn.dir);
        shell.env.push(("VISIDOG_EFFORT".into(), self.0.effort.map_or("", Effort::name).into()));
        let job = turn.configure(Job {
            input: turn.prompt.into(),
            sees_model_keys: true,
            idle_limit: turn.idle_limit,
            ..shell
        });
        let for_display =
            |failure: Failure| failure.for_display(turn, "Install it, or correct `command` in the config.");
        match turn.host.run(&job) {
            Ok(output) => Reply {
                failure: self.failure(&output, turn).map(for_display),
                transcript: output.text(),
                text: output.stdout,
                ..Reply::default()
            },
            Err(error) => Reply::failed(for_display(Failure::new(FailureKind::Failed, format!("{error:#}")))),
        }
    }
}

impl Command {
    /// The configured command line. A copy of the tree lacks a program or script that git ignores, so there the first
    /// two words, as in `python agent.py`, may become paths into the work tree.
    fn command_line(&self, turn: &Turn) -> String {
        let Some((_, work_tree)) = turn.env.iter().find(|(name, _)| name == WORK_TREE_VARIABLE) else {
            return self.0.command.clone();
        };
        let mut words: Vec<String> = self.0.command.splitn(3, ' ').map(String::from).collect();
        for word in words.iter_mut().take(2) {
            let original = Path::new(work_tree).join(&*word);
            if original.is_file()
                && !turn.dir.join(&*word).exists()
                && let Ok(quoted) = shlex::try_quote(&original.to_string_lossy())
            {
                *word = quoted.into_owned();
            }
        }
        words.join(" ")
    }

    fn failure(&self, output: &Output, turn: &Turn) -> Option<Failure> {
        let JobEnding::Exited(code @ 1..) = output.ending else {
            return Failure::from_ending(output.ending, turn, turn.idle_limit);
        };
        let tail = output_tail(output, turn);
        Some(match code {
            126 | 127 if self.could_not_start(&output.stderr) => {
                Failure::new(FailureKind::Unusable, format!("the agent command cannot be run: {tail}"))
            }
            _ if tail.is_empty() => Failure::new(FailureKind::Failed, format!("the agent exited with code {code}")),
            _ => Failure::new(FailureKind::Failed, format!("the agent exited with code {code}: {tail}")),
        })
    }

    /// Whether the shell itself could not run the command. A script that ran and then missed some tool also exits
    /// 127, but its error starts with the script's name: `./agent.sh: line 3: jq: …`.
    fn could_not_start(&self, stderr: &str) -> bool {
        let words = shlex::split(&self.0.command).unwrap_or_default();
        stderr.lines().any(|line| {
            let mut parts = line.split(": ").filter(|part| !part.starts_with("line "));
            let reporter = parts.next().unwrap_or("");
            let subject = parts.next().unwrap_or("");
            match reporter {
                "/bin/bash" | "/bin/sh" | "/usr/bin/env" | "env" => true,
                "bash" | "sh" => words.iter().any(|word| word == subject),
                _ => false,
            }
        })
    }
}
