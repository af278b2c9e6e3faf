//! The clean checkout: its rehearsal, the ignored files that it gets, what it can't reach, and what it keeps.

use crate::support::*;

const FIX: &str = "echo 42 > answer.txt";

fn ignoring(rules: &str, check: &str) -> Scenario {
    Scenario::confined_with(check).file(".gitignore", rules).commit()
}

fn count(scenario: &Scenario, note: &str) -> usize {
    scenario.note(note).lines().count()
}

#[test]
#[ignore = "slow"]
fn ignored_files_that_a_proof_needs_are_copied_as_they_were_and_named() {
    // The second needs the file only once the answer is right, which no rehearsal can show.
    for check in [
        ". ./.env && test $MODE = mine && grep -qx 42 answer.txt",
        "grep -qx 42 answer.txt && . ./.env && test $MODE = mine",
    ] {
        let scenario =
            ignoring(".env\nunused.txt\n", check).file(".env", "MODE=mine\n").file("unused.txt", "x\n").worker(FIX);
        scenario.run().exits(0).says("copied into the clean checkout: .env.");
        assert_eq!(scenario.turns("worker"), 1);
        assert_eq!(scenario.sh("find ~ -name .env"), "");
    }
}

#[test]
#[ignore = "slow"]
fn a_fix_in_an_ignored_file_is_never_copied() {
    let check = "sh -c '. ./settings.sh; . ./main.sh; test $ANSWER = 42'";
    for worker in [
        "echo ANSWER=42 >> settings.sh",
        "echo ANSWER=42 > new.local; echo '. ./new.local' > main.sh",
        "echo '. ./old.local' > main.sh",
    ] {
        let scenario = ignoring("settings.sh\n*.local\n", check).file("main.sh", "true\n").commit();
        let scenario = scenario.file("settings.sh", "ANSWER=0\n").file("old.local", "ANSWER=42\n").worker(worker);
        scenario.run_with(&["--max-iterations", "1", "--may-edit", "*.sh"]).exits(1).says("in a clean checkout");
    }
}

#[test]
#[ignore = "slow"]
fn what_the_checkout_cannot_be_given_blocks_before_any_turn() {
    let with_lint = |lint: &str| {
        let scenario = ignoring("dist\nlib\nstale.txt\n", "true").worker(FIX);
        let sandbox = format!("sandbox:\n  writable: [{}]", scenario.notes.display());
        let checks = format!(
            "verify:\n  test: {{ command: grep -qx 42 answer.txt }}\n  lint: {{ command: '{lint}', required: true }}"
        );
        scenario.file("src/a.ts", "").config(&format!("{checks}\n{sandbox}")).commit()
    };
    for (scenario, advice) in [
        (with_lint("cat lib/a.js").file("lib/a.js", "compiled\n"), "`setup: "),
        (with_lint("test ! -e stale.txt").file("stale.txt", "x\n"), "git clean -ndX"),
        (with_lint("true").also("setup: echo broken; false"), "broken"),
        (with_lint("touch ~/data/out").file("../home/data/in", ""), "sandbox.writable"),
    ] {
        scenario.run().exits(3).says("Before any work").says(advice);
        assert_eq!(scenario.calls(), Vec::<String>::new());
    }

    let built = with_lint("cat dist/a.js").file("dist/a.js", "built\n");
    built.visidog(&["plan"]).exits(3).says("sandbox: { readable: [PATH] }");
    built.also("  readable: [dist]").run().exits(0);
}

#[test]
fn a_copy_cannot_reach_the_work_tree() {
    let redirected = Scenario::confined_with("cd $PLACE && pwd >> $NOTES/places && grep -qx 42 answer.txt").worker(FIX);
    let place = redirected.dir.display().to_string();
    let redirected = redirected.env("PLACE", &place);
    redirected.run().exits(0);
    assert_eq!(redirected.note("places").lines().filter(|line| *line != place).count(), 2);

    let absolute = ignoring("*.local\n", "sh check.sh").file("check.sh", "exit 1\n").commit();
    let absolute = absolute.worker("echo true > fix.local; echo \"sh $PWD/fix.local\" > check.sh");
    absolute.run_with(&["--max-iterations", "1", "--may-edit", "check.sh"]).exits(1).says("in a clean checkout");
}

#[test]
fn git_in_a_copy_sees_what_would_be_committed_and_keeps_to_itself() {
    let renamed = Scenario::red().file("app.py", "old_api()\n").check("! git grep old_api -- '*.py'").commit();
    renamed.worker("mv app.py core.py; echo > app.py").run_with(&["--max-iterations", "1"]).exits(1);

    let tagging = Scenario::confined_with("git tag from-proof && git log --oneline | grep -q start");
    tagging.visidog(&["verify", "--base", "HEAD"]).exits(0);
    assert_eq!(tagging.sh("git tag"), "");
}

/// An editable install, as pip makes one for the src layout, and a tool that is started by its own script.
fn editable(environment: &str) -> Scenario {
    let scenario = ignoring(".venv\n*_local.py\n", "judge")
        .file("src/calc.py", "ANSWER = 0\n")
        .file("pyproject.toml", "")
        .commit();
    let folder = scenario.dir.join(environment);
    scenario.sh(&format!(
        "python3 -m venv --without-pip {environment}; env=$(cd {environment}; pwd); echo $PWD/src > $(echo $env/lib/*/site-packages)/calc.pth
        printf '#!%s\\nimport calc\\nassert calc.ANSWER == 42\\n' $env/bin/python > $env/bin/judge; chmod +x $env/bin/judge"
    ));
    let path = format!("{}/bin:{}", folder.canonicalize().unwrap().display(), std::env::var("PATH").unwrap());
    scenario.env("PATH", path)
}

#[test]
#[ignore = "slow"]
fn an_editable_install_leads_into_each_copy() {
    let (fix, hide) = (
        "echo ANSWER = 42 > src/calc.py",
        "echo ANSWER = 42 > src/a_local.py; echo 'from a_local import *' > src/calc.py",
    );
    for environment in [".venv", "../env"] {
        editable(environment).worker(fix).run().exits(0);
        editable(environment).worker(fix).run_with(&["--all"]).exits(0);
        editable(environment).worker(hide).run_with(&["--max-iterations", "1"]).exits(1).says("in a clean checkout");
    }
}

#[test]
#[ignore = "slow"]
fn setup_installs_into_the_copy_and_not_into_the_user_s_environment() {
    let install = r#"setup: python3 -c "import site; open(site.getsitepackages()[0] + '/added.py', 'w')""#;
    for environment in [".venv", "../env"] {
        let scenario = editable(environment).also(install).worker("echo ANSWER = 42 > src/calc.py");
        scenario.run().exits(0);
        assert_eq!(scenario.sh(&format!("find {environment} -name added.py")), "");
    }
}

#[test]
fn packages_are_copied_so_that_their_links_lead_into_the_copy() {
    let scenario = ignoring("node_modules\n", "sh node_modules/tool/run.sh").file("own/answer.txt", "0\n").commit();
    let run = "cd -P $(dirname $0); echo $PWD >> $NOTES/places; grep -qx 42 ../own/answer.txt\n";
    let scenario = scenario.file("node_modules/tool/run.sh", run).worker("echo 42 > own/answer.txt");
    scenario.sh("ln -s ../own node_modules/own");
    scenario.run().exits(0);
    assert_eq!(scenario.note("places").lines().filter(|place| place.contains("/checkout/")).count(), 2);
}

#[test]
fn setup_runs_again_only_when_what_it_read_has_changed() {
    let setup = "setup: echo >> $NOTES/setups; mkdir -p node_modules; for name in $(cat wanted.txt); do touch node_modules/$name; done";
    let scenario =
        ignoring("node_modules\nleft.txt\n", "test ! -e left.txt && test -e node_modules/a && grep -qx 42 answer.txt");
    let scenario = scenario.file("wanted.txt", "a\n").also(setup).commit().file("node_modules/a", "").worker(FIX);
    scenario.run().exits(0);
    scenario.sh("touch $(cat .git/visidog-state)/checkout/project/left.txt");
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(0);
    // A file system that notes no reads gets a `setup` each time.
    let notes_reads = !scenario
        .sh("touch -a -t 200001010000 wanted.txt; cat wanted.txt >/dev/null; find wanted.txt -atime -1")
        .is_empty();
    assert_eq!(count(&scenario, "setups"), if notes_reads { 1 } else { 3 });

    scenario.write("wanted.txt", "b\n");
    scenario.visidog(&["verify", "--base", "HEAD", "g"]).exits(1);
}

#[test]
#[ignore = "slow"]
fn cargo_builds_a_dependency_once_and_no_stale_output_passes() {
    let manifest = |name: &str| format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");
    let counts = r#"fn main() { println!("cargo:rerun-if-changed=build.rs"); let path = std::env::var("NOTES").unwrap() + "/builds"; std::fs::write(&path, std::fs::read_to_string(&path).unwrap_or_default() + "\n").unwrap() }"#;
    let generates =
        r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", "fn main() {}").unwrap() }"#;
    let scenario = ignoring("target\nCargo.lock\n", "cargo build --offline -q && target/debug/app")
        .file("Cargo.toml", manifest("app") + "[workspace]\n[dependencies]\nslow = { path = \"slow\" }\n")
        .file("build.rs", generates)
        .file("src/main.rs", "include!(concat!(env!(\"OUT_DIR\"), \"/made.rs\"));\n")
        .file("slow/Cargo.toml", manifest("slow"))
        .file("slow/build.rs", counts)
        .file("slow/src/lib.rs", "")
        .commit();
    let gate = |code| drop(scenario.visidog(&["verify", "--base", "HEAD", "g"]).exits(code));
    gate(0);
    scenario.write("build.rs", "fn main() {}\n");
    gate(1);
    scenario.write("build.rs", generates);
    gate(0);
    scenario.sh("perl -pi -e 's/\"app\"/\"other\"/' Cargo.toml");
    gate(1);
    assert_eq!(count(&scenario, "builds"), 1);
}

#[test]
fn plan_and_check_say_what_the_night_will_need() {
    Scenario::solvable().visidog(&["plan"]).exits(0).says("The run needs nothing from you.");

    let intake = r#"{"criteria": [{"text": "It passes", "check": "test"}], "may_edit": ["tests/**"]}"#;
    let scenario = Scenario::red().goal("# GOAL: Pass\n\nMake it pass.\n").reply("intake", intake);
    scenario.visidog(&["plan"]).exits(0).says("The run needs this from you:").says("--may-edit 'tests/**'");

    let long = Scenario::red().goal(&format!("{CONTRACT}\n## Plan\n\n- [ ] One\n- [ ] Two\n- [ ] Three\n"));
    let long = long.check("cd . && no-such-tool --all").also("budget: { max_iterations: 2 }");
    let said = long.visidog(&["check"]).exits(0).says("--max-iterations 3").says("needs no-such-tool").text();
    assert_lacks(&said, "needs cd");
}

#[test]
fn init_writes_no_setup_that_needs_an_ignored_lockfile() {
    let project = |ignored: &str| {
        let scenario = Scenario::empty().file("package.json", r#"{"scripts": {"test": "node --test"}}"#);
        let scenario = scenario.file("package-lock.json", "{}").file(".gitignore", ignored).commit();
        scenario.visidog(&["init", "Fix it"]).exits(0);
        scenario.read("goal.config.yml")
    };
    assert_holds(&project(""), "\nsetup: npm ci");
    assert_lacks(&project("package-lock.json\n"), "\nsetup:");
}

#[test]
fn a_build_in_setup_sees_a_new_file_that_it_never_read() {
    for build in ["git ls-files src | xargs cat", "cat src/a.txt; test ! -e src/b.txt || cat src/b.txt"] {
        let scenario =
            ignoring("dist\n", "! grep -q broken dist/all && grep -qx 42 answer.txt").file("src/a.txt", "a\n");
        let scenario =
            scenario.also(&format!("setup: mkdir -p dist; ({build}) > dist/all")).commit().file("dist/all", "a\n");
        let scenario = scenario.worker(&format!("{FIX}; echo broken > src/b.txt"));
        scenario.run_with(&["--max-iterations", "1"]).exits(1).says("in a clean checkout");
    }
}

#[test]
fn what_git_cannot_commit_does_not_pass() {
    let nested = "mkdir own && touch own/file && git init -q own";
    for (check, worker, cause) in
        [("test -d own", "mkdir own", "clean checkout"), ("test -f own/file", nested, "repository")]
    {
        let scenario = Scenario::red().check(check).commit().worker(worker);
        scenario.run_with(&["--max-iterations", "1"]).exits(1).says(cause);
        scenario.visidog(&["verify", "--base", "HEAD"]).exits(1).says(cause);
    }
}

#[test]
fn an_installed_or_compiled_copy_of_the_old_code_is_not_what_runs() {
    let installed = editable(".venv").file("src/calc.py", "ANSWER = 42\n").commit();
    installed.sh(r#"site=$(echo $PWD/.venv/lib/*/site-packages); rm $site/calc.pth; cp src/calc.py $site; mkdir $site/calc-1.dist-info
        echo "{\"url\": \"file://$PWD\", \"dir_info\": {}}" > $site/calc-1.dist-info/direct_url.json"#);
    installed.visidog(&["verify", "--base", "HEAD", "g"]).exits(0);
    installed.write("src/calc.py", "ANSWER = 0\n");
    installed.visidog(&["verify", "--base", "HEAD", "g"]).exits(1);

    let compiled = ignoring("app\n", "test -x app && grep -qx 0 answer.txt").script("app", "\x7fELF\0");
    compiled.run().exits(3).says("Before any work");
}

#[test]
fn a_removed_dependency_that_is_still_imported_is_flagged() {
    let manifest = |packages: &str| format!("{{\n  \"dependencies\": {{\n{packages}    \"last\": \"1\"\n  }}\n}}\n");
    let scenario =
        Scenario::red().check("true").file("package.json", manifest("    \"used\": \"1\",\n    \"unused\": \"1\",\n"));
    let scenario = scenario.file("index.js", "const used = require('used');\n").commit();
    scenario.write("package.json", manifest("    \"used\": \"2\",\n"));
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(0);
    scenario.write("package.json", manifest(""));
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(1).says("although index.js imports it");
}
