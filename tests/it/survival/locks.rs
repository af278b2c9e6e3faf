//! One runner to a work tree, and how `stop` finds it.

use std::process::Child;

use crate::support::*;

/// A run whose worker has begun, and will not end by itself.
fn start_hanging(scenario: Scenario, arguments: &[&str]) -> (Scenario, Child) {
    let scenario = scenario.worker("echo $$ > $NOTES/up; sleep 600");
    let runner = scenario.spawn(arguments);
    scenario.await_note("up");
    (scenario, runner)
}

#[test]
fn a_folder_with_no_repository_has_one_runner_wherever_state_is_kept() {
    let (scenario, runner) = start_hanging(Scenario::empty().check("false").goal(CONTRACT), &["run"]);
    let second =
        Ran::of(scenario.command(&["run", "--deadline", "9s"]).env("XDG_STATE_HOME", scenario.home.join("other")));
    scenario.visidog(&["stop"]).exits(0);
    Ran::wait_for(runner).exits(5);
    second.exits(6).says("XDG_STATE_HOME");
}

#[test]
fn stop_leaves_another_projects_goal_of_the_same_name_alone() {
    let scenario = Scenario::empty().check("false").goal(CONTRACT);
    scenario.sh("mkdir a; mv goal* a; cp -R a b");
    let (scenario, runner) = start_hanging(scenario.commit(), &["-C", "a", "run"]);
    let other = scenario.visidog(&["-C", "b", "stop", "g"]);
    assert_eq!(scenario.visidog(&["-C", "a", "status", "--json"]).json()["status"], "ACTIVE");
    scenario.visidog(&["-C", "a", "stop", "g"]).exits(0);
    Ran::wait_for(runner).exits(5);
    other.exits(2).says("/a stop");
}

#[cfg(target_os = "linux")]
#[test]
fn a_stop_that_the_journal_has_no_room_for_is_kept() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let (scenario, runner) = start_hanging(Scenario::red(), &["run"]);
    prlimit(Some(Pid::from_child(&runner)), Resource::Fsize, Rlimit { current: Some(512), maximum: Some(512) })
        .unwrap();
    scenario.visidog(&["stop"]).exits(0);
    Ran::wait_for(runner).exits(3).says("could not save");
    let scenario = scenario.worker("echo 42 > answer.txt");
    scenario.run().exits(5);
    scenario.visidog(&["resume"]).exits(0);
}
