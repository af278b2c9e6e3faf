//! One iteration with an instant agent and proof, beside a shell loop that commits.

use crate::support::CONTRACT;
use crate::{heading, instant_agent, median, ms, peak_memory, repository, row, time};

const WORK: &str = "echo $$ > src/m0/p0/f0.rs";
const CHECK: &str = "cat src/m0/p0/f0.rs; false";
const ITERATIONS: u32 = 30;

pub fn run() {
    heading(&["One iteration", "visidog", "Shell loop", "Ratio", "Peak memory"]);
    for (files, name) in [(100, "100"), (5_000, "5,000"), (50_000, "50,000")] {
        let steps: String = (0..200).map(|step| format!("- [ ] Step {step}\n")).collect();
        let scenario = instant_agent(repository(files), WORK, CHECK).goal(&format!("{CONTRACT}\n## Plan\n\n{steps}"));
        let run = |steps: u32| scenario.command(&["run", "--max-steps", &steps.to_string()]);
        let memory = peak_memory(&mut run(5), 4);
        // The difference of two runs leaves out what an invocation costs once.
        let ours = median(5, || time(&mut run(ITERATIONS + 1), 4).saturating_sub(time(&mut run(1), 4))) / ITERATIONS;

        let turn = format!(
            "bash -c '{WORK}'; bash -c '{CHECK}'; git add -A; git -c user.name=a -c user.email=a@b commit -qm step"
        );
        let shell = median(5, || {
            time(scenario.program("bash").args(["-c", &format!("for n in $(seq {ITERATIONS}); do {turn}; done")]), 0)
        }) / ITERATIONS;
        row(&[format!("{name} files"), ms(ours), ms(shell), format!("{:.2}x", ours.div_duration_f64(shell)), memory]);
    }
}
