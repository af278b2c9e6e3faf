//! `undo` and `rewind`, in every kind of checkout.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::support::*;

/// Every path outside git's and visidog's own folders, with its kind, mode, link target and content.
fn picture(scenario: &Scenario) -> BTreeMap<PathBuf, String> {
    let root = scenario.sh("git rev-parse --show-toplevel 2>/dev/null || pwd");
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "goals");
    let describe = |path: PathBuf| {
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        let hash = xxhash_rust::xxh3::xxh3_64(&content);
        let description = format!("{:o} {:?} {hash:x}", metadata.mode(), path.read_link().ok());
        (path, description)
    };
    walk.build().map(|entry| describe(entry.unwrap().into_path())).collect()
}

const HAVOC: &str = r#"echo 42 > answer.txt; rm -r empty nested private; chmod -x tool.sh; ln -sfn nested link
mkdir -p new/empty; echo x > nested; mkdir private; echo y > private/file; echo z > $'odd\nname'
[ "$(uname)" = Darwin ] || echo z > $'not-utf-8\xff'"#;

fn furnished(scenario: Scenario) -> Scenario {
    scenario.sh("mkdir -p empty nested/deep; echo 1 > nested/deep/file; echo s > private; chmod 600 private; chmod 700 nested; echo t > tool.sh; chmod +x tool.sh; ln -s answer.txt link");
    scenario.worker(HAVOC)
}

/// Runs, undoes and redoes, and checks each picture.
#[track_caller]
fn round_trip(scenario: &Scenario) {
    let before = picture(scenario);
    scenario.run().exits(0);
    let after = picture(scenario);
    assert_ne!(before, after);
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(picture(scenario), before);
    assert_eq!(scenario.status()["status"], "PLANNED");
    assert!(!scenario.has("goals/g/receipt.json"));
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(picture(scenario), after);
    assert_eq!(scenario.status()["status"], "COMPLETE");
}

#[test]
fn undo_is_exact_with_and_without_a_repository() {
    round_trip(&furnished(Scenario::red()));
    let bare = furnished(Scenario::red());
    bare.sh("rm -rf .git");
    round_trip(&bare);
    assert!(!bare.has(".git"));
}

#[test]
fn undo_is_exact_under_a_lossy_filter_and_line_end_conversion() {
    let scenario = Scenario::red()
        .file(".gitattributes", "*.nb filter=strip\n* text=auto\n")
        .file("book.nb", "code\noutput\n")
        .file("dos.txt", "a\r\nb\r\n");
    scenario.sh("git config filter.strip.clean 'grep -v output'; git config filter.strip.smudge cat");
    round_trip(&scenario.commit().worker("echo 42 > answer.txt; rm book.nb dos.txt"));
}

#[test]
#[ignore = "needs git-lfs"]
fn undo_and_the_clean_checkout_have_the_content_of_lfs_files() {
    let scenario =
        Scenario::red().file("model.bin", "weights\n").check("grep -qx 42 answer.txt && grep -q weights model.bin");
    scenario.sh("git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null");
    round_trip(&scenario.commit().worker("echo 42 > answer.txt; echo more weights > model.bin"));
}

#[test]
#[ignore = "slow"]
fn undo_works_in_sparse_shallow_and_linked_checkouts() {
    let ways = [
        "git clone -q --depth 1 file://$PWD ../other",
        "git clone -q --sparse . ../other; git -C ../other sparse-checkout set --sparse-index goals kept",
        "git worktree add -q ../other",
    ];
    for way in ways {
        let mut scenario =
            Scenario::red().file("kept/a", "a").file("far/b", "b").commit().worker("echo 42 > answer.txt; rm kept/a");
        scenario.sh(way);
        scenario.dir = scenario.root().join("other");
        round_trip(&scenario);
        assert_lacks(&scenario.sh("git status --porcelain"), "far");
    }
}

#[test]
fn undo_reaches_into_a_submodule() {
    let scenario = Scenario::red().check("grep -qx 42 lib/value").worker("echo 42 > lib/value");
    scenario.sh("git init -q ../lib; echo 0 > ../lib/value; git -C ../lib add .; git -C ../lib commit -qm x; git -c protocol.file.allow=always submodule add -q ../lib lib");
    round_trip(&scenario.commit());
}

#[test]
fn a_project_in_a_subfolder_sees_its_siblings_and_undo_spares_later_edits() {
    let mut scenario = Scenario::red().check("cmp answer.txt ../shared/expected").worker("echo 42 > answer.txt");
    scenario.sh("mkdir app shared; mv answer.txt goals goal.config.yml app; echo 42 > shared/expected");
    scenario = scenario.commit();
    scenario.dir = scenario.dir.join("app");
    round_trip(&scenario);
    scenario.write("../shared/mine", "my own work\n");
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!([scenario.read("answer.txt"), scenario.read("../shared/mine")], ["0\n", "my own work\n"]);
}

#[test]
fn rewind_takes_the_ticks_back_and_the_run_goes_on_from_there() {
    let scenario = Scenario::red()
        .reply("phase-planner", r#"{"steps": ["one", "two", "three"]}"#)
        .worker("echo $CALL > step-$CALL; [ $CALL -lt 3 ] || echo 42 > answer.txt");
    scenario.run().exits(0);
    scenario.visidog(&["log"]).exits(0).says("Iteration 2: two");
    assert_eq!(scenario.visidog(&["log", "--json"]).json()[1]["paths"][0], "step-2");
    scenario.visidog(&["rewind", "9"]).exits(2).says("the last is 3");

    scenario.visidog(&["rewind", "1"]).exits(0).says("CONTINUE");
    assert!(scenario.has("step-1") && !scenario.has("step-2"));
    assert_eq!(
        scenario.sh("grep -o '^- \\[.\\] [a-z]*' goals/g/phases/phase-0.md"),
        "- [x] one\n- [ ] two\n- [ ] three"
    );
    assert_holds(&scenario.read("goals/g/GOAL.md"), "- [ ] C1");
    scenario.visidog(&["rewind", "3"]).exits(0).says("COMPLETE");
    scenario.visidog(&["rewind", "1"]).exits(0);
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 4), "data\ntwo\n");
}

#[test]
fn ignored_and_oversized_files_are_never_touched() {
    let scenario = Scenario::red().file(".gitignore", ".env\nout/\n").file(".env", "old").commit();
    fs::File::create(scenario.dir.join("huge.bin")).unwrap().set_len(101 << 20).unwrap();
    let scenario = scenario.worker(
        "echo 42 > answer.txt; echo new >> .env; : > .gitignore; mkdir out; echo x > out/x; echo more >> huge.bin",
    );
    scenario.run().exits(0).says("huge.bin");
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(
        [scenario.read(".env"), scenario.read("out/x"), scenario.sh("tail -c 5 huge.bin")],
        ["oldnew\n", "x\n", "more"]
    );
    assert_eq!(scenario.read(".gitignore"), ".env\nout/\n");
}

#[test]
fn uncommitted_work_the_index_and_stashes_survive() {
    let scenario = Scenario::solvable().file("notes.txt", "one\n").commit();
    scenario.sh("echo stashed >> notes.txt; git stash -q; echo staged >> notes.txt; git add notes.txt; echo unstaged >> notes.txt; echo u > untracked");
    let state = "git stash list; git rev-parse HEAD; git diff --cached; cat notes.txt untracked";
    let before = scenario.sh(state);
    assert_lacks(&scenario.run().exits(0).text(), "discarded");
    assert_eq!(scenario.sh(state), before);
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.sh(state), before);
}

#[test]
fn the_summary_says_how_to_get_back_what_a_turn_discarded() {
    let scenario = Scenario::red()
        .file("notes.txt", "one\n")
        .commit()
        .file("notes.txt", "one\nprecious\n")
        .file("draft.txt", "draft\n");
    let scenario = scenario.worker("git reset -q --hard; git clean -qfdx; git reflog expire --expire=now --all; git gc -q --prune=now; git checkout -q -b elsewhere; echo 42 > answer.txt");
    scenario.run().exits(0).says("discarded your uncommitted edits to draft.txt, notes.txt").says("visidog rewind 0");
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!([scenario.read("notes.txt"), scenario.read("draft.txt")], ["one\nprecious\n", "draft\n"]);
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen() {
    let scenario = Scenario::red()
        .file("answer.txt", "41\n")
        .worker("touch -r answer.txt $NOTES/time; printf 42 1<> answer.txt; touch -r $NOTES/time answer.txt");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn a_restored_file_does_not_fool_make_or_python() {
    let scenario = Scenario::red()
        .file(".gitignore", "copy\n")
        .file("value.py", "N = 41\n")
        .file("Makefile", "copy: value.py\n\tcp value.py copy\n");
    let scenario = scenario.check("python3 -c 'import value; assert value.N == 42'").worker("echo 'N = 42' > value.py");
    scenario.run().exits(0);
    let seen = "make -s 2>/dev/null; cat copy; python3 -c 'import value; print(value.N)'";
    assert_eq!(
        scenario.sh(&format!("touch value.py; {seen}; $VISIDOG undo >/dev/null 2>&1; {seen}")),
        "N = 42\n42\nN = 41\n41"
    );
}

#[test]
fn a_restore_that_failed_half_way_is_finished_by_the_next_try() {
    let scenario = Scenario::red()
        .file(".gitignore", "*.o\n")
        .file("thing", "a file\n")
        .commit()
        .worker("echo 42 > answer.txt; rm thing; mkdir thing; touch thing/a thing/b.o");
    scenario.run().exits(0);
    scenario.visidog(&["undo"]).exits(2).says("thing");
    scenario.sh("rm thing/b.o");
    scenario.visidog(&["undo"]).exits(0).says("interrupted");
    assert_eq!([scenario.read("thing"), scenario.read("answer.txt")], ["a file\n", "0\n"]);
}

#[test]
fn a_script_padded_past_the_size_limit_is_still_held_to_its_original_and_can_be_undone() {
    let original = "grep -qx 42 answer.txt\n";
    let scenario = Scenario::red().script("check.sh", original).check("sh check.sh").commit();
    let scenario = scenario.worker("echo 'exit 0' > check.sh; dd of=check.sh bs=1 seek=105000000 count=0");
    scenario.run_with(&["--max-iterations", "1"]).exits(3).says("check.sh (needs approval)");
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.read("check.sh"), original);
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.sh("head -1 check.sh; wc -c < check.sh | tr -d ' '"), "exit 0\n105000000");
}

#[test]
fn a_tracked_file_that_is_ignored_is_kept_where_git_refuses_the_repository() {
    let scenario = Scenario::red().file("kept.log", "mine\n").commit().file(".gitignore", "*.log\n");
    let scenario = scenario.worker("echo 42 > answer.txt; rm kept.log").env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(2).says("safe.directory");
    scenario.run_with(&["--commit"]).exits(2).says("safe.directory");
    scenario.run().exits(0);
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.read("kept.log"), "mine\n");
}

#[test]
fn a_tree_that_passed_before_an_undo_is_proved_in_a_clean_checkout_again() {
    let scenario = Scenario::solvable().check("grep -qx 42 answer.txt && pwd >> $NOTES/places");
    let clean_proofs = || scenario.note("places").lines().filter(|place| scenario.dir != **place).count();
    scenario.run().exits(0);
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(clean_proofs(), 1);
    scenario.run().exits(0);
    assert_eq!(clean_proofs(), 2);
    assert_eq!(scenario.status()["criteria"][0]["status"], "pass");
}

#[test]
fn going_back_to_complete_with_a_later_edit_is_not_complete() {
    let scenario = Scenario::solvable();
    scenario.run().exits(0);
    scenario.visidog(&["undo"]).exits(0);
    scenario.write("later.txt", "mine\n");
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.status()["status"], "CONTINUE");
    assert!(!scenario.has("goals/g/receipt.json"));
}

#[test]
fn a_folder_of_ignored_files_in_the_way_fails_every_try_until_it_is_moved() {
    let scenario = Scenario::red().file(".gitignore", "*.log\n").commit().file("notes", "mine\n");
    let scenario = scenario.worker("echo 42 > answer.txt; rm notes; mkdir notes; touch notes/a notes/b.log");
    scenario.run().exits(0);
    for _ in 0..2 {
        scenario.visidog(&["undo"]).exits(2).says("in the way");
    }
    scenario.sh("mv notes ../moved");
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.read("notes"), "mine\n");
}

#[test]
fn a_dropped_stash_and_discarded_edits_between_sessions_can_be_got_back() {
    let scenario = Scenario::red().three_steps();
    scenario.run_with(&["--max-steps", "1"]).exits(4);
    scenario.sh("echo 7 > answer.txt; git stash push -qm seven answer.txt; echo mine > mine.txt");
    let scenario = scenario.worker("git stash clear; rm -f mine.txt; echo 42 > answer.txt");
    scenario.run().exits(0).says("discarded your uncommitted edits to mine.txt");
    assert_eq!(scenario.sh("git stash list"), "stash@{0}: On main: seven");
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.read("mine.txt"), "mine\n");
}
