//! Where the runner's state lives, and that it is found again.

use super::crash_during;
use crate::support::*;

/// A finished run, whose start only the snapshots can bring back.
fn finished(scenario: Scenario) -> Scenario {
    let scenario = scenario.file("draft.txt", "mine\n").worker("rm draft.txt; echo 42 > answer.txt");
    scenario.run().exits(0);
    scenario
}

#[track_caller]
fn assert_rewinds(scenario: &Scenario) {
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.read("draft.txt"), "mine\n");
}

fn without_repository() -> Scenario {
    Scenario::empty().file("answer.txt", "0\n").check("grep -qx 42 answer.txt").goal(CONTRACT)
}

#[test]
fn the_state_outlives_the_repository() {
    let scenario = finished(Scenario::red());
    assert!(scenario.state("").starts_with(scenario.home.join(".local/state/visidog").to_str().unwrap()));
    scenario.sh("rm -rf .git");
    assert_rewinds(&scenario);
}

#[test]
fn a_project_that_moves_finds_its_state() {
    let across_disks = "cp -Rp project moved; rm -rf project";
    for (scenario, how) in [
        (Scenario::red(), "mv project moved"),
        (without_repository(), "mv project moved"),
        (Scenario::red(), across_disks),
    ] {
        let mut scenario = finished(scenario);
        scenario.sh(&format!("cd ..; {how}"));
        scenario.dir = scenario.root().join("moved");
        assert_rewinds(&scenario);
    }
}

#[test]
#[ignore = "slow"]
fn a_project_that_moves_after_a_crash_is_recovered() {
    let mut scenario = crash_during(Scenario::red(), "rm -rf .git", "echo 42 > answer.txt");
    scenario.sh("cd ..; mv project moved");
    scenario.dir = scenario.root().join("moved");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.turns("planner"), 1);
}

#[test]
fn a_copy_of_a_project_has_a_state_of_its_own() {
    let mut scenario = finished(Scenario::red());
    let original = scenario.state("");
    scenario.sh("cp -Rp . ../copy");
    scenario.dir = scenario.root().join("copy");
    scenario.run().exits(0);
    assert_ne!(scenario.state(""), original);
}

#[test]
fn another_home_folder_finds_the_same_state() {
    let scenario = finished(Scenario::red());
    let elsewhere = scenario.root().join("tmp").display().to_string();
    assert_rewinds(&scenario.env("HOME", elsewhere));
}

#[test]
fn a_home_folder_that_cannot_be_written_works() {
    // Not even root can make a folder there.
    let scenario = finished(Scenario::red().env("HOME", "/dev/null"));
    assert_rewinds(&scenario);
    std::fs::remove_dir_all(scenario.state("")).unwrap();
}

/// Lays the state out as the first release did.
fn as_first_release(scenario: &Scenario) {
    scenario.sh(
        "mv $(cat .git/visidog-state) .git/visidog; rm -r .git/visidog-state .git/visidog/saved .git/visidog/owner",
    );
}

#[test]
fn the_first_release_s_state_is_moved_whole() {
    // Where there is a /dev/shm, it is another disk.
    let other_disk = tempfile::tempdir_in("/dev/shm").ok();
    for state_home in [""].into_iter().chain(other_disk.iter().flat_map(|folder| folder.path().to_str())) {
        let scenario = finished(Scenario::red());
        let (log, files) =
            (scenario.visidog(&["log", "--json"]).json()[0]["summary"].clone(), "find goals store -type f | sort");
        as_first_release(&scenario);
        let before = scenario.sh(&format!("cd .git/visidog; {files}"));
        let scenario = scenario.env("XDG_STATE_HOME", state_home);
        assert_eq!(scenario.visidog(&["log", "--json"]).json()[0]["summary"], log);
        assert!(!scenario.has(".git/visidog") && scenario.state("").starts_with(state_home));
        assert_eq!(scenario.sh(&format!("cd {}; {files}", scenario.state(""))), before);
        assert_rewinds(&scenario);
    }
}

#[test]
fn the_first_release_s_state_stays_while_its_runner_is_at_work() {
    let scenario = finished(Scenario::red());
    as_first_release(&scenario);
    let runner = std::fs::File::open(scenario.dir.join(".git/visidog/lock")).unwrap();
    runner.lock().unwrap();
    scenario.run().exits(6);
    assert!(scenario.has(".git/visidog/store"));
}

#[test]
#[ignore = "slow"]
fn snapshots_are_bounded_in_bytes() {
    // A hole takes no room in the store, so it is the number of versions that shows the bound.
    let write = "echo $CALL > large.bin; dd if=/dev/null of=large.bin bs=1 seek=70000000 2>/dev/null";
    let scenario = Scenario::red().check("cksum large.bin; false").worker(write);
    scenario.run_with(&["--max-steps", "6"]).exits(4);
    scenario.visidog(&["rewind", "2"]).exits(2).says("pruned");
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.sh("head -1 large.bin"), "5");
    scenario.visidog(&["rewind", "0"]).exits(0);
}
