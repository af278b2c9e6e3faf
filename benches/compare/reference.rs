//! The reference goal: three independent phases of four steps, three parallel checks, and a turn
//! that takes twice as long as a check.

use crate::support::Scenario;
use crate::{heading, median, ms, row, time};

const CHECK: &str = "0.25";
const TURN: &str = "0.5";

const CRITERIA: &str =
    r#""criteria": [{"text": "0", "check": "c0"}, {"text": "1", "check": "c1"}, {"text": "2", "check": "c2"}]"#;
const STEPS: &str = r#""steps": ["1", "2", "3", "4"]"#;

/// With `plans_at_once`, intake gives the whole plan, as its prompt asks.
fn scenario(plans_at_once: bool) -> Scenario {
    let steps = if plans_at_once { format!(", {STEPS}") } else { String::new() };
    let phase =
        |number: usize| format!(r#"{{"name": "{number}", "criteria": ["C{}"], "after": []{steps}}}"#, number + 1);
    let phases = format!(r#""phases": [{}]"#, [0, 1, 2].map(phase).join(", "));
    let intake = if plans_at_once { format!("{{{CRITERIA}, {phases}}}") } else { format!("{{{CRITERIA}}}") };
    let check =
        |number| format!("  c{number}: {{ command: sleep {CHECK}; test -f part-{number}-4, parallel: true }}\n");
    let thinks = |reply: &str| format!("sleep {TURN}; echo '{reply}'");
    let scenario = Scenario::empty().config(&format!("verify:\n{}", (0..3).map(check).collect::<String>()));
    crate::populate(&scenario, "src", 100);
    scenario
        .commit()
        .role("intake", &thinks(&intake))
        .role("planner", &thinks(&format!("{{{phases}}}")))
        .role("phase-planner", &thinks(&format!("{{{STEPS}}}")))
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
    let shell = scenario(false);
    let baseline = time(shell.program("bash").args(["-c", &serial_protocol(&shell)]), 0);
    row(&["goal-mode's protocol as a shell loop".into(), ms(baseline), shell.calls().len().to_string(), "1.0x".into()]);
    for (plans_at_once, jobs) in [(false, "1"), (true, "1"), (true, "3")] {
        let mut turns = 0;
        let took = median(3, || {
            let scenario = scenario(plans_at_once);
            let took = time(
                &mut scenario.command(&["run", "--until-complete", "--objective", "Build three parts", "--jobs", jobs]),
                0,
            );
            turns = scenario.calls().len();
            took
        });
        row(&[
            if plans_at_once {
                format!("visidog, `--jobs {jobs}`")
            } else {
                "visidog, with an agent that plans in three stages".into()
            },
            ms(took),
            turns.to_string(),
            format!("{:.1}x", baseline.div_duration_f64(took)),
        ]);
    }
}
