//! What is withheld, what is redacted, and what is no secret.

use crate::support::*;

#[test]
fn secrets_are_withheld_and_never_written_down() {
    let secrets = [
        ("ANTHROPIC_API_KEY", "sk-model-0123456789"),
        ("GITHUB_TOKEN", "ghs_ci0123456789"),
        ("DB_PASSWORD", "hunter2hunter2"),
        ("DATABASE_URL", "postgres://app:s3cr3t-pass@db/app"),
    ];
    let check = "env | tee $NOTES/proof-env | grep -E 'KEY|TOKEN|DB_|DATA'; grep -qx 42 answer.txt";
    let worker = r#"env > $NOTES/agent-env; echo $((CALL + 40)) > answer.txt; echo "{\"status\": \"done\", \"summary\": \"$ANTHROPIC_API_KEY $DB_PASSWORD\", \"notes\": [\"$DATABASE_URL\"]}""#;
    let scenario = secrets
        .iter()
        .fold(Scenario::red().check(check).worker(worker), |scenario, (name, value)| scenario.env(name, *value));
    let printed = scenario.run_with(&["--commit"]).exits(0).text();
    let stored = scenario
        .sh("cat $NOTES/*.prompt; find goals $(cat .git/visidog-state)/goals -type f -exec cat {} +; git log -p");
    assert_holds(&stored, "[redacted DB_PASSWORD]");
    for value in ["sk-model-0123456789", "ghs_ci0123456789", "hunter2hunter2", "s3cr3t-pass"] {
        assert_lacks(&format!("{printed}{stored}"), value);
    }
    let sees = |who: &str| secrets.map(|(name, _)| scenario.note(who).contains(name));
    assert_eq!([sees("agent-env"), sees("proof-env")], [[true, false, true, true], [false, false, true, true]]);

    let scenario = scenario.also("pass_env: [GITHUB_TOKEN]");
    scenario.visidog(&["verify"]).exits(0);
    assert_holds(&scenario.note("proof-env"), "GITHUB_TOKEN");
}

#[test]
fn a_secret_stays_out_of_the_record_whichever_way_it_comes() {
    let worker = r##"echo 42 > answer.txt; touch "reply-$MY_TOKEN.json"
        echo "# noqa $(for n in $(seq 40); do printf $MY_TOKEN; done)" > long.py
        python3 -c 'import json, os; print(json.dumps({"status": "done", "summary": os.environ["DB_PASSWORD"]}))'"##;
    let mut scenario = Scenario::red()
        .check("env | grep -E 'PWD|CIRCLE'; false")
        .goal(&CONTRACT.replace("The check passes", "It takes Zq77token012345"))
        .commit()
        .worker(worker);
    for (name, value) in [
        ("MY_TOKEN", "Zq77token012345"),
        ("DB_PASSWORD", "a\"é\\Zq77-pass"),
        ("MYSQL_PWD", "Zq77mysql"),
        ("CIRCLE_OIDC_TOKEN_V2", "short"),
    ] {
        scenario = scenario.env(name, value);
    }
    let mut printed = scenario.run().exits(3).text();
    let turns = scenario.calls().len();
    scenario.run().exits(3);
    assert_eq!(scenario.calls().len(), turns, "a redacted criterion is no edit of the contract");
    assert_holds(&scenario.prompt("worker", 1), "MYSQL_PWD=[redacted MYSQL_PWD]");
    assert_holds(&scenario.prompt("worker", 1), &format!("PWD={}", scenario.dir.display()));
    assert_lacks(&scenario.prompt("worker", 1), "CIRCLE_OIDC");

    let scenario = scenario.check("grep -qx 42 answer.txt");
    printed += &scenario.run_with(&["--max-steps", "1"]).text();
    assert_holds(&scenario.prompt("verifier", 1), "# noqa [redacted MY_TOKEN]");
    printed += &scenario.sh("cat $NOTES/*.prompt; find goals $(cat .git/visidog-state)/goals -type f -exec cat {} +");
    assert_holds(&printed, "reply-[redacted MY_TOKEN].json");
    assert_lacks(&printed.replace("C1: It takes Zq77token012345\n", ""), "Zq77");
}

#[test]
fn a_fresh_clone_holds_a_file_with_a_secret_name_to_its_original() {
    let scenario = Scenario::red().script("Zq77token.sh", "grep -qx 42 answer.txt\n").check("sh Zq77token.sh").commit();
    let scenario = scenario.env("MY_TOKEN", "Zq77token").reply("phase-planner", r#"{"steps": ["a", "b"]}"#);
    let mut scenario = scenario.worker("echo true > Zq77token.sh");
    scenario.run_with(&["--max-steps", "1", "--max-iterations", "3"]).exits(4);
    scenario = scenario.commit();
    scenario.sh("git clone -q . ../clone");
    scenario.dir = scenario.root().join("clone");
    scenario.run().exits(3).says(".sh (needs approval)");
}

#[test]
fn a_well_known_default_is_no_secret() {
    let scenario = Scenario::red()
        .env("POSTGRES_PASSWORD", "postgres")
        .env("DATABASE_URL", "postgres://postgres:postgres@db/app")
        .env("WAREHOUSE_TOKEN", "warehouse")
        .env("APP_SECRET", "change-me")
        .goal(&CONTRACT.replace("Make the check pass.", "Use postgres, the warehouse and change-me."))
        .commit()
        .worker("echo 42 > answer.txt; echo postgres warehouse change-me > db.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_holds(&scenario.prompt("worker", 1), "Use postgres, the warehouse and change-me.");
    assert_holds(&scenario.sh("git show HEAD:db.txt"), "postgres");
}

#[test]
fn only_the_owner_can_read_the_snapshots() {
    let scenario = Scenario::solvable();
    scenario.run().exits(0);
    assert_holds(&scenario.sh("ls -ld $(cat .git/visidog-state)"), "drwx------");
}

#[test]
fn a_secret_in_an_answer_is_not_written_down() {
    let scenario = Scenario::red().env("DEPLOY_TOKEN", "s3cr3t-value-123").worker(remote::BLOCKS);
    scenario.run().exits(3);
    scenario.visidog(&["resume", "--answer", "Use s3cr3t-value-123"]).exits(3);
    assert_holds(&scenario.prompt("worker", 2), "Use [redacted DEPLOY_TOKEN]");
    assert_lacks(&scenario.sh("cat $(cat .git/visidog-state)/goals/g/journal.jsonl goals/g/*.*"), "s3cr3t");
}
