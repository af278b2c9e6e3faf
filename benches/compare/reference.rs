//! The reference goal: three independent phases of four steps, three parallel checks, and a turn
//! that takes twice as long as a check.

use crate::support::Scenario;
use crate::{heading, median, ms, row, time};

const CHECK: &str = "0.25";
const TURN: &str = "0.5";

fn scenario() -> Scenario {
    let check =
        |number| format!("  c{number}: {{ command: sleep {CHECK}; test -f part-{number}-4, parallel: true }}\n");
    let thinks = |reply: &str| format!("sleep {TURN}; echo '{reply}'");
    let scenario = Scenario::empty().config(&format!("verify:\n{}", (0..3).map(check).collect::<String>()));
    crate::populate(&scenario, "src", 100);
    scenario
        .commit()
        .role("intake", &thinks(r#"{"criteria": [{"text": "0", "check": "c0"}, {"text": "1", "check": "c1"}, {"text": "2", "check": "c2"}]}"#))
        .role("planner", &thinks(r#"{"phases": [{"name": "0", "criteria": ["C1"]}, {"name": "1", "criteria": ["C2"], "after": []}, {"name": "2", "criteria": ["C3"], "after": []}]}"#))
        .role("phase-planner", &thinks(r#"{"steps": ["1", "2", "3", "4"]}"#))
        .role("verifier", &thinks("GOAL_VERIFIED"))
        .worker(&format!("sleep {TURN}; touch part-$VISIDOG_PHASE-$(($(ls | grep -c part-$VISIDOG_PHASE) + 1))"))
}

/// goal-mode's protocol, with the same agent and checks and no work of its own.
fn serial_protocol(scenario: &Scenario) -> String {
    format!(
        r#"turn() {{ VISIDOG_ROLE=$1 {agent} < /dev/null; }}
checks() {{ red=0; for n in 0 1 2; do sleep {CHECK}; test -f part-$n-4 || red=1; done; return $red; }}
for role in intake planner phase-planner phase-planner phase-planner; do turn $role; done
for phase in 0 1 2; do for step in 1 2 3 4; do VISIDOG_PHASE=$phase turn worker; turn verifier; checks; done; done
turn verifier; checks"#,
        agent = scenario.agent_command()
    )
}

pub fn run() {
    heading(&["Reference goal", "Time to COMPLETE", "Agent turns", "Speed-up"]);
    let shell = scenario();
    let baseline = time(shell.program("bash").args(["-c", &serial_protocol(&shell)]), 0);
    row(&["goal-mode's protocol as a shell loop".into(), ms(baseline), shell.calls().len().to_string(), "1.0x".into()]);
    for jobs in ["1", "3"] {
        let mut turns = 0;
        let took = median(3, || {
            let scenario = scenario();
            let took = time(
                &mut scenario.command(&["run", "--until-complete", "--objective", "Build three parts", "--jobs", jobs]),
                0,
            );
            turns = scenario.calls().len();
            took
        });
        row(&[
            format!("visidog, `--jobs {jobs}`"),
            ms(took),
            turns.to_string(),
            format!("{:.1}x", baseline.div_duration_f64(took)),
        ]);
    }
}
