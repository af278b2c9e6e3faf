//! How the test for a gain does on simulated noise.

use crate::support::noise::Simulation;
use crate::{heading, row};

const CHANGES: usize = 10_000;

pub fn run() {
    heading(&["True change, under 3% noise", "Kept, of 10,000", "Runs of the scorer"]);
    for (name, gain) in [
        ("20% worse", -0.2),
        ("None", 0.0),
        ("2% better", 0.02),
        ("5% better", 0.05),
        ("10% better", 0.1),
        ("50% better", 0.5),
    ] {
        let outcome = Simulation { gain, ..Default::default() }.run(CHANGES);
        row(&[name.into(), outcome.kept.to_string(), format!("{:.1}", outcome.mean_runs)]);
    }
}
