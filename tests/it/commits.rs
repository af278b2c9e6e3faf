//! `--commit`: a commit for each verified step, with the run's changes and nobody else's.

use crate::support::*;

#[test]
fn each_step_is_one_commit_without_any_git_identity() {
    let scenario = Scenario::red().three_steps();
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(
        scenario.sh("git log --format='%s by %an'"),
        "Write the answer by visidog\nWrite two by visidog\nWrite one by visidog\nstart by Test"
    );
    assert_eq!(scenario.sh("git diff --name-only HEAD~3 HEAD"), "answer.txt\none.txt\ntwo.txt");
    assert_eq!(scenario.sh("git status --porcelain -- . ':!goals'; git branch --show-current"), "main");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git rev-list --count HEAD"), "4");
}

#[test]
fn uncommitted_and_staged_work_stays_out_even_in_the_same_file() {
    let scenario = Scenario::solvable().file("long.txt", "a\nb\nc\nd\ne\nf\n").commit();
    let scenario = scenario
        .worker("echo 42 > answer.txt; sed -i.bak s/f/F/ long.txt; rm long.txt.bak; mkdir 'a b'; echo x > 'a b/[c]'");
    scenario.sh("printf 'A\\nb\\nc\\nd\\ne\\nf\\n' > long.txt; echo mine > staged.txt; git add staged.txt; echo mine > loose.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show HEAD:long.txt | tr -d '\\n'"), "abcdeF");
    assert_eq!(scenario.sh("git show --format= --name-only"), "a b/[c]\nanswer.txt\nlong.txt");
    assert_eq!(scenario.sh("git status --porcelain -- . ':!goals'"), " M long.txt\nA  staged.txt\n?? loose.txt");
}

#[test]
fn an_edit_between_sessions_stays_out_of_the_next_commit() {
    let scenario = Scenario::red().three_steps();
    scenario.run_with(&["--commit", "--max-steps", "1"]).exits(4);
    scenario.run_with(&["--max-steps", "1"]).exits(4);
    scenario.write("mine.txt", "mine\n");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git status --porcelain -- . ':!goals'"), "?? mine.txt");
}

#[test]
fn a_finished_run_can_be_committed_afterwards() {
    let scenario = Scenario::solvable();
    scenario.run().exits(0);
    scenario.write("mine.txt", "mine\n");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show --format= --name-only"), "answer.txt");
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn it_works_on_a_detached_shallow_checkout_and_on_no_commit_at_all() {
    let scenario = Scenario::solvable().commit().with_remote();
    scenario.next_machine();
    scenario.sh("git checkout -q --detach");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show HEAD:answer.txt main:answer.txt; git branch --show-current"), "42\n0");

    let scenario = Scenario::empty().check("grep -qx 42 answer.txt").goal(CONTRACT).worker("echo 42 > answer.txt");
    scenario.run_with(&["--commit"]).exits(2).says("no git repository");
    scenario.sh("git init -q");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git ls-tree -r --name-only HEAD"), "answer.txt");
}

#[test]
fn a_hooks_refusal_goes_back_to_the_worker() {
    let hook = "#!/bin/sh\n[ -e header.txt ] || { echo 'the header is missing'; exit 1; }\n";
    let scenario = Scenario::red()
        .script(".git/hooks/pre-commit", hook)
        .worker("echo 42 > answer.txt; [ $CALL = 1 ] || echo x > header.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_holds(&scenario.prompt("worker", 2), "the header is missing");
    assert_eq!(scenario.sh("git show --format= --name-only"), "answer.txt\nheader.txt");
}

#[test]
fn what_a_hook_reformats_ends_up_committed() {
    let hook = "#!/bin/sh\necho tidy > style.txt; git add style.txt\n";
    let scenario =
        Scenario::red().script(".git/hooks/pre-commit", hook).worker("echo 42 > answer.txt; echo untidy > style.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show HEAD:style.txt; git status --porcelain -- . ':!goals'"), "tidy");
}

#[test]
fn a_secret_is_never_committed() {
    let scenario = Scenario::red()
        .env("DEPLOY_TOKEN", "s3cr3t-value-123")
        .worker(r#"echo 42 > answer.txt; if [ $CALL = 1 ]; then echo "$DEPLOY_TOKEN" > conf; else rm conf; fi"#);
    scenario.run_with(&["--commit"]).exits(0);
    assert_holds(&scenario.prompt("worker", 2), "DEPLOY_TOKEN");
    assert_lacks(&scenario.sh("git log --all -p"), "s3cr3t");
}

#[test]
fn commits_stay_on_the_branch_that_the_run_began_on() {
    let scenario = Scenario::red().worker("git checkout -q main; echo 42 > answer.txt");
    scenario.sh("git checkout -q -b topic");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show topic:answer.txt main:answer.txt"), "42\n0");
}

#[test]
fn what_is_committed_is_what_git_does_not_ignore() {
    let scenario = Scenario::red().file(".gitignore", "*.{js,map}\n{{name}}/out\nq[\n.env\n").commit();
    scenario.sh("git config core.ignoreCase true");
    let files = "mkdir name '{{name}}'; touch a.js 'a.{js,map}' name/out '{{name}}/out' 'q[' .ENV";
    let scenario = scenario.worker(&format!("echo 42 > answer.txt; {files}"));
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git ls-files --cached --ignored --exclude-standard"), "");
    assert_eq!(scenario.sh("git ls-files --others --exclude-standard -- ':!goals' ':!goal.config.yml'"), "");
}

#[test]
#[ignore = "slow"]
fn a_hook_that_changes_the_tree_after_every_commit_blocks() {
    let scenario = Scenario::solvable()
        .file("stamp", "")
        .commit()
        .script(".git/hooks/post-commit", "#!/bin/sh\necho x >> stamp\n");
    scenario.run_with(&["--commit", "--deadline", "2m"]).exits(3).says("Changed last: stamp");
    scenario.sh("rm .git/hooks/post-commit");
    scenario.run_with(&["--commit"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn an_agents_commit_stands_only_if_it_is_the_proved_change_alone() {
    let committing = |bash: &str| {
        let scenario = Scenario::red().file("LICENSE", "ours\n").also("protect: [LICENSE]").commit();
        let identity = "git() { command git -c user.name=Agent -c user.email=a@example.invalid \"$@\"; }";
        let scenario = scenario.env("API_TOKEN", "s3cr3t-value-123").file("mine.txt", "mine\n");
        let scenario = scenario.worker(&format!("{identity}; echo 42 > answer.txt; {bash}"));
        scenario.run_with(&["--branch"]).exits(0);
        assert_eq!(scenario.sh("git log --format= --name-only -n 1 HEAD~; git rev-list --count HEAD"), "answer.txt\n4");
        assert_eq!(scenario.sh("git show HEAD:answer.txt; git status --porcelain -- . ':!goals'"), "42\n?? mine.txt");
        scenario.sh("git log -1 --format=%an HEAD~")
    };
    assert_eq!(committing("git commit -qm own answer.txt"), "Agent");
    for tainted in [
        "git add mine.txt; git commit -qm own mine.txt answer.txt",
        "echo theirs > LICENSE; git commit -qm own LICENSE answer.txt",
        "echo 41 > answer.txt; git commit -qm own answer.txt; echo 42 > answer.txt",
        "printf '\\0%s' $API_TOKEN > k; git add k; git commit -qm own k; git rm -q k; git commit -qm own k answer.txt",
    ] {
        assert_eq!(committing(tainted), "visidog", "{tainted}");
    }
}

#[test]
fn a_persons_edits_stay_out_when_the_run_moves_their_file() {
    let scenario = Scenario::red().file("old.txt", "one\n").commit().file("old.txt", "one\nmine\n");
    scenario.write("draft.txt", "mine too\n");
    let scenario = scenario.worker("echo 42 > answer.txt; mv old.txt new.txt; mv draft.txt final.txt");
    scenario.run_with(&["--commit"]).exits(0).says("in no commit: final.txt");
    assert_lacks(&scenario.sh("git log -p"), "mine");
}

#[test]
fn a_secret_is_not_committed_as_a_name_or_a_link() {
    for leak in ["touch $DEPLOY_TOKEN", "ln -s $DEPLOY_TOKEN link"] {
        let worker = format!("echo 42 > answer.txt; if [ $CALL = 1 ]; then {leak}; else rm -f link s3*; fi");
        let scenario = Scenario::red().env("DEPLOY_TOKEN", "s3cr3t-value-123").worker(&worker);
        scenario.run_with(&["--commit"]).exits(0);
        assert_lacks(&scenario.sh("git log -p"), "s3cr3t");
    }
}

#[test]
fn a_hook_that_checks_every_file_is_not_shown_the_runners() {
    let hook = "#!/bin/sh\n! grep -rl --exclude-dir=.git --exclude-dir=.hooks -e Criteria -e untidy .\n";
    let scenario = Scenario::red().file(".gitignore", ".hooks\n").commit().script(".hooks/pre-commit", hook);
    scenario.sh("git config core.hooksPath .hooks");
    let scenario = scenario.worker("echo 42 > answer.txt; if [ $CALL = 1 ]; then echo untidy; fi > style.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_holds(&scenario.prompt("worker", 2), "./style.txt");
    assert_eq!(scenario.sh("git show --format= --name-only; git status -s -- . ':!goals'"), "answer.txt\nstyle.txt");
}

#[test]
fn the_next_command_keeps_committing() {
    Scenario::red()
        .three_steps()
        .run_with(&["--commit", "--max-steps", "1"])
        .exits(4)
        .says("--until-complete --commit");
}

#[test]
fn other_commits_on_a_persons_own_branch_stay_and_are_built_upon() {
    let worker = "echo 41 > answer.txt; git add -A; git -c user.name=A -c user.email=a@example.invalid commit -qm own; echo 42 > answer.txt";
    let scenario = Scenario::red().worker(worker);
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show HEAD:answer.txt HEAD~:answer.txt"), "42\n41");
}

#[test]
fn what_a_hook_breaks_in_a_commit_is_fixed_in_another() {
    let hook = "#!/bin/sh\n[ -e .git/ran ] || { touch .git/ran; echo 7 > answer.txt; git add answer.txt; }\n";
    let scenario = Scenario::solvable().script(".git/hooks/pre-commit", hook);
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show HEAD:answer.txt"), "42");
}

#[test]
fn a_persons_unfinished_merge_is_not_concluded() {
    let scenario = Scenario::solvable();
    scenario.sh("git switch -qc side; touch a; git add a; git commit -qm a; git switch -q main; git merge -q --no-ff --no-commit side");
    scenario.run_with(&["--commit"]).exits(2).says("a merge is under way");
    scenario.sh("git merge --abort");
}

#[test]
fn a_narrower_sparse_checkout_is_no_deletion() {
    let scenario =
        Scenario::red().file("lib/a", "a\n").commit().worker("git sparse-checkout set goals; echo 42 > answer.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show --format= --name-only"), "answer.txt");
}

#[test]
fn the_worker_words_the_commit_and_is_shown_the_style_of_the_log() {
    let scenario = Scenario::red().three_steps();
    scenario.sh("git commit -q --amend -m 'feat(core): start'");
    let replies = r#"case $CALL in
        1) echo '{"status": "done", "commit": "feat(one): add it\n\nReaders need it."}' ;;
        2) echo 'Add the second file. It was missing.' ;;
        *) echo done ;;
    esac"#;
    let work = scenario.note("worker.sh");
    let scenario = scenario.worker(&format!("{work}\n{replies}"));
    scenario.run_with(&["--commit"]).exits(0);
    assert_holds(&scenario.prompt("worker", 1), "feat(core): start");
    let messages = scenario.sh("git log -3 --reverse --format=%B | grep -v -e '^$' -e Visidog-Goal");
    let expected = [
        "feat(one): add it\nReaders need it.",
        "chore: add the second file\nIt was missing.",
        "chore: write the answer\nThis changes answer.txt. It is for the goal \"Pass\".",
    ];
    assert_eq!(messages, expected.join("\n"));
}

#[test]
fn a_refused_message_is_written_again() {
    let hook = "#!/bin/sh\ngrep -q '^T-1 ' $1 || { echo 'name the ticket'; exit 1; }\n";
    let scenario = Scenario::red().script(".git/hooks/commit-msg", hook);
    let scenario = scenario
        .worker(r#"echo 42 > answer.txt; echo "{\"status\": \"done\", \"commit\": \"T-$((CALL - 1)) Answer\"}""#);
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git log -1 --format=%s; git status -s -- . ':!goals'"), "T-1 Answer");
}

#[test]
#[ignore = "slow"]
fn no_kill_lock_or_staged_edit_leaves_an_index_that_reverts_the_fix() {
    let persons_commit = "git commit -q --allow-empty -m mine; git show HEAD:answer.txt";
    let hook = "#!/bin/sh\necho > $NOTES/committed; exec sleep 600\n";
    let scenario = Scenario::solvable().script(".git/hooks/post-commit", hook);
    let mut runner = scenario.spawn(&["run", "--commit"]);
    scenario.await_note("committed");
    runner.kill().and_then(|()| runner.wait()).unwrap();
    assert_eq!(scenario.sh(&format!("rm .git/hooks/post-commit; {persons_commit}")), "42");

    let scenario = Scenario::red().worker("echo 42 > answer.txt; touch .git/index.lock");
    scenario.run_with(&["--commit"]).exits(3).says("index.lock");
    scenario.sh("rm .git/index.lock");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!((scenario.sh(persons_commit), scenario.turns("worker")), ("42".into(), 1));

    let scenario = Scenario::red().file("answer.txt", "a\nb\nc\n0\n").commit().file("answer.txt", "A\nb\nc\n0\n");
    scenario.sh("git add answer.txt");
    let scenario = scenario.worker("printf 'A\\nb\\nc\\n42\\n' > answer.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show HEAD:answer.txt"), "a\nb\nc\n42");
    assert_eq!(scenario.sh(persons_commit), "A\nb\nc\n42");
}

#[test]
#[ignore = "slow"]
fn a_signer_that_fails_or_waits_blocks_before_any_turn() {
    for (signer, said) in
        [("echo 'the key is locked' >&2; exit 2", "the key is locked"), ("exec sleep 600", "passphrase")]
    {
        let scenario =
            Scenario::solvable().script("../signer", &format!("#!/bin/sh\necho $$ > $NOTES/signer; {signer}\n"));
        scenario.sh("git config commit.gpgsign true; git config gpg.program $PWD/../signer");
        let deadline = if said == "passphrase" { "8s" } else { "10m" };
        scenario.run_with(&["--branch", "--deadline", deadline]).exits(3).says(said);
        assert!(scenario.calls().is_empty() && !is_running(&scenario.await_note("signer")));
    }
}

#[test]
#[ignore = "slow"]
fn a_signal_ends_a_git_filter_that_hangs() {
    let scenario = Scenario::red().worker("echo 42 > answer.txt; touch $NOTES/hang");
    let filter = "[ ! -e $NOTES/hang ] || { echo $$ > $NOTES/filter; exec sleep 600; }; cat";
    scenario
        .sh(&format!("git config filter.slow.clean '{filter}'; echo 'answer.txt filter=slow' > .git/info/attributes"));
    let runner = scenario.spawn(&["run", "--commit"]);
    let filter = scenario.await_note("filter");
    signal(runner.id(), "TERM");
    Ran::wait_for(runner).exits(143);
    assert!(!is_running(&filter) && !scenario.has(".git/index.lock"));
}
