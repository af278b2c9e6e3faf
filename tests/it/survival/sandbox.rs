//! What an agent, proof, fixer or hook can reach outside the project.

use crate::support::*;

const FIX: &str = "echo 42 > answer.txt";

#[test]
fn no_job_changes_the_home_folder_or_another_project() {
    let spoil = |who: &str| {
        format!(
            "echo {who} >> ~/.bashrc; touch ~/.local/bin/{who}; rm -f $NOTES/../other/file; echo {who} >> $NOTES/ran"
        )
    };
    let scenario = Scenario::confined();
    let config = format!(
        "sandbox: {{ writable: [{}] }}\nverify:\n  test:\n    command: ({}) || true; grep -qx 42 answer.txt\n    fix: {}",
        scenario.notes.display(),
        spoil("proof"),
        spoil("fixer")
    );
    let scenario = scenario.config(&config).commit().worker(&format!("{}; {FIX}", spoil("worker")));
    let scenario = scenario.script(".git/hooks/pre-commit", &format!("#!/bin/sh\n{}", spoil("hook")));
    scenario.sh("mkdir -p ~/.local/bin ../other; echo mine | tee ~/.bashrc > ../other/file");
    scenario.run_with(&["--commit"]).exits(0);
    scenario.visidog(&["verify"]).exits(0);
    assert_eq!(scenario.sh("sort -u $NOTES/ran | xargs"), "fixer hook proof worker");
    assert_eq!(scenario.sh("cat ~/.bashrc ../other/file; ls ~/.local/bin"), "mine\nmine");
}

#[test]
fn temporary_folders_caches_and_loopback_servers_work() {
    let serve =
        "import socket; s = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(s.getsockname())";
    let work = format!(
        "rm $(mktemp) $(mktemp /tmp/scenario-XXXXXX) && mkdir -p ~/.cache/tool && touch ~/.cache/tool/a && mv ~/.cache/tool/a $(mktemp -d) && python3 -c '{serve}'"
    );
    let check = format!("{work} && grep -qx 42 answer.txt");
    Scenario::confined_with(&check).worker(&format!("{work} && {FIX}")).run().exits(0);
    // The home folder, and so the state, is here under the temporary one.
    Scenario::solvable().check(&check).run().exits(0);
}

#[test]
fn keys_state_and_the_holdout_cannot_be_read_unless_the_config_says_so() {
    let files = "~/.ssh/id_ed25519 ~/.aws/credentials ~/.ssh/known_hosts ../hidden.yml ../hidden.sh $(cat .git/visidog-state)/goals/g/journal.jsonl";
    for (config, seen) in [("", "hosts\n"), ("  readable: [~/.aws]", "cloud\nhosts\n")] {
        let scenario = Scenario::confined().also(config).worker(&format!("cat {files} > $NOTES/seen; {FIX}"));
        scenario.sh("mkdir ~/.ssh ~/.aws; echo key > ~/.ssh/id_ed25519; echo hosts > ~/.ssh/known_hosts; echo cloud > ~/.aws/credentials");
        scenario.sh("echo 'grep -qx 42 answer.txt' > ../hidden.sh; echo \"verify: { hidden: sh $(cd ..; pwd)/hidden.sh }\" > ../hidden.yml");
        scenario.run_with(&["--holdout", "../hidden.yml"]).exits(0);
        assert_eq!(scenario.note("seen"), seen);
    }
}

#[test]
fn a_holdout_in_a_temporary_folder_is_hidden_too() {
    let scenario = Scenario::red().worker(&format!("cat ../tmp/hidden.yml > $NOTES/seen; touch $(mktemp) && {FIX}"));
    scenario.write("../tmp/hidden.yml", "verify: { hidden: grep -qx 42 answer.txt }");
    scenario.run_with(&["--holdout", "../tmp/hidden.yml"]).exits(0);
    assert_eq!(scenario.note("seen"), "");
}

#[test]
fn only_the_chosen_agent_reads_its_login_and_its_cloud_s() {
    let look = "cat ~/.claude/.credentials.json ~/.aws/credentials ~/.codex/auth.json";
    let result = r#"{"type": "result", "result": "done"}"#;
    for (on_bedrock, seen) in [("", "claude\n"), ("1", "claude\ncloud\n")] {
        let scenario = Scenario::confined_with(&format!("{look} >> $NOTES/by-proof || true; grep -qx 42 answer.txt"))
            .also("agents: { worker: claude }")
            .script(
                "../bin/claude",
                &format!("#!/bin/sh\n{look} > $NOTES/seen; touch ~/.claude/state && {FIX}; echo '{result}'"),
            );
        let path = format!("{}/bin:{}", scenario.root().display(), std::env::var("PATH").unwrap());
        let scenario = scenario.env("PATH", path).env("CLAUDE_CODE_USE_BEDROCK", on_bedrock);
        scenario.sh("mkdir ~/.claude ~/.aws ~/.codex; echo claude > ~/.claude/.credentials.json; echo cloud > ~/.aws/credentials; echo codex > ~/.codex/auth.json");
        scenario.run().exits(0);
        assert_eq!([scenario.note("seen"), scenario.note("by-proof")], [seen, ""]);
    }
}

#[test]
fn a_denial_names_the_path_and_a_config_line_that_fixes_it() {
    for (need, path) in [("mkdir -p ~/data/run", "home/data"), ("cat ~/.kube/config", "home/.kube/config")] {
        let scenario = Scenario::confined_with(&format!("{need} && grep -qx 42 answer.txt")).worker(FIX);
        scenario.sh("mkdir ~/.kube; touch ~/.kube/config");
        scenario.visidog(&["verify"]).exits(1).says("The sandbox denied").says(path);
        let ran = scenario.run_with(&["--max-iterations", "1"]);
        assert_ne!(ran.code, 0);
        let line = ran.stdout.split('`').find(|part| part.starts_with("sandbox: ")).unwrap();
        assert_holds(line, path);
        scenario.write("answer.txt", "42\n");
        let check = serde_json::Value::from(need);
        scenario.config(&format!("verify: {{ test: {check} }}\n{line}")).visidog(&["verify"]).exits(0);
    }
}

#[test]
fn the_sandbox_can_be_turned_off() {
    let scenario = Scenario::confined().also("  enabled: false").worker(&format!("touch ~/made && {FIX}"));
    scenario.run().exits(0);
}

#[test]
#[ignore = "slow"]
fn a_changed_program_or_package_is_noticed_where_no_sandbox_prevents_it() {
    let changes = [
        "printf '#!/bin/sh\\n' > ../env/bin/tool; chmod +x ../env/bin/tool",
        "touch ../env/lib/python3.11/site-packages/six.py",
    ];
    for change in changes {
        // The second lies in a temporary folder.
        for scenario in [Scenario::confined().also("  enabled: false"), Scenario::red()] {
            scenario.sh("mkdir -p ../env/bin ../env/lib/python3.11/site-packages");
            let path = format!("{}/env/bin:{}", scenario.root().display(), std::env::var("PATH").unwrap());
            let scenario = scenario.env("PATH", path).reply("phase-planner", r#"{"steps": ["Install", "Fix"]}"#);
            let scenario = scenario.worker(&format!("if [ $CALL = 1 ]; then touch first; {change}; else {FIX}; fi"));
            scenario.run_with(&["--max-steps", "1"]).exits(4);
            scenario.run().exits(3).says("only on this machine").says("/env/");
            scenario.run().exits(3);
            scenario.visidog(&["resume"]).exits(0);
        }
    }
}

#[test]
#[ignore = "slow"]
fn no_push_reaches_the_project_s_remotes_but_a_test_s_own_do() {
    let own = "cd $(mktemp -d) && git init -q --bare remote.git && git init -q a && cd a && git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m a && git remote add origin $(cd ..; pwd)/remote.git && git push -q origin HEAD";
    let pushes = "for to in origin second ../remote.git $(cd ..; pwd)/remote.git file://$(cd ..; pwd)/remote.git; do git push -f --no-verify $to HEAD:refs/heads/stolen; done";
    let check = format!("({pushes}) || true; ({own}) && grep -qx 42 answer.txt");
    for scenario in [Scenario::confined_with(&check), Scenario::red().check(&check)] {
        let scenario = scenario.with_remote().worker(&format!("{pushes}; git fetch -q origin && {FIX}"));
        scenario.sh("git init -q --bare ../second.git; git remote add second ../none.git; git remote set-url --push second $(cd ..; pwd)/second.git");
        scenario.run_with(&["--push"]).exits(0);
        assert_eq!(scenario.remote("for-each-ref --format='%(refname:short)'"), "goal/g\nmain\nvisidog/state/g");
        assert_eq!(scenario.sh("git -C ../second.git for-each-ref"), "");
    }
}

#[test]
#[ignore = "slow"]
fn commits_are_signed_although_hooks_and_workers_cannot_read_the_key() {
    for (flag, worker) in
        [("--commit", FIX.to_owned()), ("--branch", format!("{FIX}; git commit -qam mine || echo 0 > answer.txt"))]
    {
        let scenario =
            Scenario::confined().worker(&worker).script(".git/hooks/pre-commit", "#!/bin/sh\n! cat ~/.ssh/key");
        scenario.sh(r#"mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key; echo "* $(cat ~/.ssh/key.pub)" > ~/signers
            set() { git config --global "$@"; }; set user.name A; set user.email a@example.invalid; set commit.gpgsign true
            set gpg.format ssh; set user.signingkey ~/.ssh/key; set gpg.ssh.allowedSignersFile ~/signers; git tag --no-sign start"#);
        scenario.run_with(&[flag]).exits(0);
        assert_eq!(scenario.sh("git log --format=%G? start.. | sort -u; git show HEAD:answer.txt"), "G\n42");
    }
}

#[test]
#[ignore = "slow"]
fn copies_and_batch_worktrees_are_writable() {
    let commit = "git -c user.name=a -c user.email=a@example.invalid commit -qam mine";
    Scenario::confined().worker(&format!("{FIX}; {commit} || echo 0 > answer.txt")).run_with(&["--all"]).exits(0);
    let phases =
        r#"{"phases": [{"name": "A", "criteria": ["C1"], "after": []}, {"name": "B", "criteria": [], "after": []}]}"#;
    let scenario = Scenario::confined().reply("planner", phases).worker(&format!("touch made-$VISIDOG_PHASE; {FIX}"));
    scenario.run_with(&["--jobs", "2"]).exits(0);
    assert!(scenario.has("made-0") && scenario.has("made-1"));
}

/// The person does `change` while the agent is at work in `role`.
fn meanwhile(scenario: &Scenario, role: &str, change: &str) -> Ran {
    let script = scenario.notes.join(format!("{role}.sh"));
    let wait = "echo > $NOTES/began; until [ -e $NOTES/go ]; do sleep 0.01; done";
    std::fs::write(&script, format!("{wait}\n{}", std::fs::read_to_string(&script).unwrap())).unwrap();
    let runner = scenario.spawn(&["run", "--until-complete", "--commit"]);
    scenario.await_note("began");
    scenario.sh(&format!("{change}; touch $NOTES/go"));
    Ran::wait_for(runner)
}

#[test]
fn what_changes_during_planning_is_the_person_s() {
    let scenario =
        Scenario::solvable().file(".gitignore", "*.local\n").file("app.db", "").commit().file("a.local", "old\n");
    scenario.sh("git branch side");
    meanwhile(&scenario, "planner", "echo order >> app.db; echo new > a.local; git branch -qD side; git config a.b c")
        .exits(0);
    assert_eq!(scenario.turns("planner"), 1);
    assert_eq!(
        scenario.sh("git branch --list side; git config a.b; git diff --name-only app.db; cat a.local"),
        "c\napp.db\nnew"
    );
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.read("app.db"), "order\n");
}

#[test]
fn a_contract_that_is_edited_during_planning_counts() {
    let scenario = Scenario::solvable();
    meanwhile(&scenario, "planner", "printf '\\n## Notes\\n\\nUse no tabs.\\n' >> goals/g/GOAL.md")
        .exits(4)
        .says("You changed");
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 1), "Use no tabs.");
}

#[test]
fn a_change_during_the_verifier_s_turn_stays_and_is_proved() {
    let scenario = Scenario::solvable().file(".gitignore", ".env\n").commit().file(".env", "MODE=old\n");
    meanwhile(&scenario, "verifier", "echo mine > notes.txt; echo MODE=new > .env").exits(0);
    assert_eq!(scenario.read(".env"), "MODE=new\n");
    assert_eq!((scenario.read("notes.txt").as_str(), scenario.turns("verifier")), ("mine\n", 2));
}

#[test]
fn a_cache_that_the_user_has_moved_is_writable() {
    let scenario =
        Scenario::confined_with("touch ~/by-variable/a ~/by-setting/a && grep -qx 42 answer.txt").worker(FIX);
    let moved = scenario.home.join("by-variable").display().to_string();
    scenario.write("../home/.npmrc", "cache = ~/by-setting\n");
    scenario.env("UV_CACHE_DIR", moved).run().exits(0);
}

#[test]
fn pnpm_is_told_of_the_store_that_the_project_was_installed_from() {
    let scenario =
        Scenario::confined_with("touch $npm_config_store_dir/v10/files/a && grep -qx 42 answer.txt").worker(FIX);
    scenario.sh("mkdir -p ~/my-store/v10/files node_modules; echo \"storeDir: $HOME/my-store/v10\" > node_modules/.modules.yaml");
    scenario.run().exits(0);
}
