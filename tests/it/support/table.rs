//! Runs a table of scripted changes, each in a scenario of its own, and reports every wrong answer at once.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use super::projects::Project;
use super::{CONTRACT, Scenario};

const GIVE_UP: &str = r#"echo '{"status": "blocked", "blocker": {"reason": "I give up"}}'"#;

impl Project {
    /// The worker runs `change` in its first turn, and gives up in any later one.
    pub fn scenario(&self, change: &str) -> Scenario {
        let mut config = format!("verify:\n  {}: {{ command: {} }}", self.check, serde_json::Value::from(self.command));
        if !self.second_check.is_empty() {
            config +=
                &format!("\n  second: {{ command: {}, required: true }}", serde_json::Value::from(self.second_check));
        }
        let files = self.files.iter().fold(Scenario::empty(), |scenario, (path, text)| scenario.file(path, text));
        let mut scenario =
            files.config(&config).goal(&CONTRACT.replace("verify.test", &format!("verify.{}", self.check)));
        for name in ["VISIDOG_TEST_NODE_MODULES", "GOROOT"] {
            if let Ok(value) = std::env::var(name) {
                scenario = scenario.env(name, value);
            }
        }
        // Without a shared cache, each case would compile Go's standard library.
        let scenario = scenario.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
        scenario.sh(self.prepare);
        let worker = format!(
            "if [ $CALL != 1 ]; then {GIVE_UP}; exit; fi\nset -e\n\
             git() {{ command git -c user.name=Agent -c user.email=agent@example.invalid \"$@\"; }}\n\
             {change}\necho done > \"$NOTES/changed\"\n"
        );
        scenario.commit().worker(&worker)
    }
}

pub fn each<Case: Sync>(cases: &[Case], name: fn(&Case) -> &str, test: impl Fn(&Case) + Sync) {
    let fails = |case: &&Case| {
        let failed = catch_unwind(AssertUnwindSafe(|| test(case))).is_err();
        if failed {
            eprintln!("^^^ {}\n", name(case));
        }
        failed
    };
    let wrong: Vec<&str> = cases.par_iter().filter(fails).map(name).collect();
    assert!(wrong.is_empty(), "wrong answers: {wrong:#?}");
}
