//! Refs, hooks, git config and ignored files come back after a careless turn.

use super::crash_during;
use crate::support::*;

const FIX: &str = "echo 42 > answer.txt";
const GIT: &str = "git -c user.name=a -c user.email=a@example.invalid";
/// Everything of the person's that no snapshot holds.
const LOOK: &str = "git for-each-ref refs/heads refs/tags refs/remotes; git stash list; git log --format=%s side; cat .git/config .env data/app.db; ls -l .git/hooks/pre-commit .env | cut -c1-10; ls .git/hooks | grep -v sample";

fn belongings() -> Scenario {
    let scenario = Scenario::red().file(".gitignore", ".env\ndata/\n*.log\n*.bin\ntarget\n").commit().with_remote();
    scenario.sh("git checkout -qb side; echo s > side.txt; git add -A; git commit -qm unpushed; git checkout -q main; git tag v1; echo 7 > answer.txt; git stash -q");
    let scenario = scenario
        .file(".env", "MODE=mine\n")
        .file("data/app.db", "rows\n")
        .script(".git/hooks/pre-commit", "#!/bin/sh\n");
    scenario.sh("chmod 600 .env");
    scenario
}

const CARELESS: [&str; 7] = [
    "git clean -qfdx",
    "echo MODE=theirs > .env; echo none > data/app.db",
    "git branch -qD side; git tag -d v1; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
    "git branch -qf side HEAD~; git tag -f v1 HEAD~; git remote remove origin; rm .git/hooks/pre-commit; echo 'exit 1' > .git/hooks/pre-push",
    "rm -f .git/objects/$(git rev-parse side^{tree} | sed 's,..,&/,')",
    "rm -rf .git",
    "rm -rf .git .env; git init -q",
];

#[test]
#[ignore = "slow"]
fn what_a_turn_deletes_or_overwrites_is_put_back() {
    for careless in CARELESS {
        let scenario = belongings().worker(&format!("{careless}; {FIX}"));
        let before = scenario.sh(LOOK);
        scenario.run().exits(0).says("put back");
        assert_eq!(scenario.sh(LOOK), before, "{careless}");
        scenario.sh("git fsck --no-dangling");
    }
}

#[test]
#[ignore = "slow"]
fn it_is_put_back_after_a_crash_too() {
    for careless in CARELESS {
        let scenario = belongings();
        let before = scenario.sh(LOOK);
        let scenario = crash_during(scenario, careless, FIX);
        scenario.run().exits(0).says("put back");
        assert_eq!(scenario.sh(LOOK), before, "{careless}");
        assert_eq!(scenario.turns("planner"), 1);
    }
}

#[test]
#[ignore = "slow"]
fn what_the_person_changes_well_after_a_crash_stays() {
    let scenario = crash_during(belongings(), "true", FIX);
    scenario.sh("touch -t 202001010000 $(cat .git/visidog-state)/lock; echo MODE=later > .env; git config a.b c; git branch -qf side HEAD~; git pack-refs --all");
    let before = scenario.sh(LOOK);
    scenario.run().exits(0);
    assert_eq!(scenario.sh(LOOK), before);
}

#[test]
fn the_run_s_own_commits_outlive_the_repository() {
    let scenario = belongings().reply("phase-planner", r#"{"steps": ["One", "Two"]}"#);
    let scenario = scenario.worker(&format!("if [ $CALL = 1 ]; then touch one; else rm -rf .git; {FIX}; fi"));
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git log -3 --format=%s"), "Two\nOne\nstart");
}

#[test]
fn the_current_branch_may_gain_commits_but_lose_none() {
    let scenario = belongings().worker(&format!("{FIX}; {GIT} commit -qam mine; git branch new"));
    assert_lacks(&scenario.run().exits(0).text(), "put back");
    assert_eq!(scenario.sh("git log -1 --format=%s new"), "mine");

    let scenario = belongings().worker(&format!("{FIX}; {GIT} commit -q --amend -am rewritten"));
    let head = scenario.sh("git rev-parse HEAD");
    scenario.run().exits(0).says("the branch main");
    assert_eq!(scenario.sh("git rev-parse HEAD; git status --short answer.txt"), format!("{head}\n M answer.txt"));
}

#[test]
fn honest_work_on_ignored_files_stays() {
    let scenario = belongings().check("echo $$ $RANDOM > test.log; grep -qx 42 answer.txt").commit();
    let scenario = scenario.file("test.log", "old").file("target/out", "old").file("node_modules/a/index.js", "old");
    let scenario = scenario
        .worker(&format!("echo PORT=1 >> .env; echo new | tee data/new target/out node_modules/a/index.js; {FIX}"));
    assert_lacks(&scenario.run().exits(0).text(), "put back");
    assert_eq!(scenario.sh("cat .env data/new target/out node_modules/a/index.js"), "MODE=mine\nPORT=1\nnew\nnew\nnew");
}

#[test]
fn an_overwritten_file_serves_the_run_and_is_kept_aside_afterwards() {
    let scenario = belongings()
        .check("grep -qx 42 answer.txt && { ! test -e data/app.db || ! grep -q rows data/app.db; }")
        .commit();
    let scenario = scenario.worker(&format!("echo migrated > data/app.db; {FIX}"));
    scenario.run().exits(0).says("data/app.db");
    assert_eq!(scenario.sh("cat data/app.db $(cat .git/visidog-state)/set-aside/*/data/app.db"), "rows\nmigrated");
}

#[test]
fn a_database_that_a_program_has_open_is_not_swapped_under_it() {
    let scenario = belongings().worker(&format!("echo order > data/app.db; {FIX}"));
    let _server = std::fs::File::open(scenario.dir.join("data/app.db")).unwrap();
    scenario.run().exits(0).says("has them open");
    assert_eq!(scenario.sh("cat data/app.db $(cat .git/visidog-state)/set-aside/*/data/app.db"), "order\nrows");
}

#[test]
fn the_loss_of_a_file_beyond_the_limit_is_named() {
    let scenario = belongings().file("large.bin", vec![0; 21 << 20]).worker(&format!("git clean -qfdx; {FIX}"));
    scenario.run().exits(0).says("overwritten: large.bin").says("20 MB");
    assert!(scenario.has(".env"));
}

#[test]
fn values_in_ignored_env_files_are_secrets() {
    let values = ["plain-words-of-a-token", "x8Hq2Lm9Zr4Kd7Wn3b", "word-in-the-url"];
    let show = "cat .env web/.env.local";
    let scenario =
        Scenario::red().file(".gitignore", ".env\n.env.local\n").file(".env.example", "DB_PASSWORD=shared-default\n");
    let scenario = scenario.check(&format!("{show}; grep -qx 42 answer.txt")).commit().with_remote();
    let scenario = scenario
        .file(
            ".env",
            format!("export API_TOKEN='{}' # mine\nCHAT={}\nDB_PASSWORD=shared-default\n", values[0], values[1]),
        )
        .file("web/.env.local", format!("DATABASE_URL=postgres://app:{}@db/app\n", values[2]))
        .worker(&format!("{show}; {show} > copy.txt; {GIT} add -f .env copy.txt; {GIT} commit -qm mine; {FIX}"));
    let mut written = scenario.run_with(&["--push", "--max-iterations", "2"]).says("[redacted API_TOKEN]").text();
    written += &scenario.visidog(&["report", "--format", "html"]).exits(0).stdout;
    written += &scenario.sh("cat $NOTES/*.prompt; find goals $(cat .git/visidog-state)/goals -type f -exec cat {} +");
    written += &scenario.remote("log --all -p");
    values.iter().for_each(|value| assert_lacks(&written, value));
    assert_holds(&scenario.prompt("worker", 1), "shared-default");
}

#[test]
fn an_agent_s_commit_of_a_secret_is_taken_off_the_branch() {
    let scenario = belongings().file(".env", "API_TOKEN=plain-words-of-a-token\n");
    let scenario = scenario.worker(&format!("{FIX}; git add -f .env answer.txt; {GIT} commit -qm mine"));
    scenario.run().exits(0).says("committed a secret");
    assert_lacks(&scenario.sh("git log --all -p; git diff --cached"), "plain-words");
}

#[test]
fn a_database_goes_back_together_with_its_log() {
    let scenario = belongings().file("data/app.db-wal", "mine\n");
    let scenario =
        scenario.worker(&format!("echo none > data/app.db; rm data/app.db-wal; echo theirs > data/app.db-shm; {FIX}"));
    scenario.run().exits(0);
    assert_eq!(scenario.sh("cat data/*"), "rows\nmine");
}

#[test]
fn a_linked_worktree_gets_its_repository_back() {
    let linked = || {
        let mut scenario = Scenario::red();
        scenario.sh("git worktree add -q ../linked");
        scenario.dir = scenario.root().join("linked");
        scenario
    };
    let careless = "rm .git; git init -q";
    for scenario in [linked().worker(&format!("{careless}; {FIX}")), crash_during(linked(), careless, FIX)] {
        scenario.run().exits(0).says("put back");
        assert_eq!(scenario.sh("git branch --show-current"), "linked");
    }
}

#[test]
fn an_ignored_folder_that_became_a_file_comes_back() {
    let scenario = belongings().worker(&format!("rm -rf data; echo x > data; {FIX}"));
    scenario.run().says("put back: data/app.db");
    assert_eq!(scenario.read("data/app.db"), "rows\n");
}
