//! A seeded simulation of the test for a gain, with 3% noise on a number that should be lower.

use statrs::distribution::{ContinuousCDF, Normal};
use visidog::contract::Target;
use visidog::proof::noise::{Change, Side, compare};

#[derive(Clone, Copy, Default)]
pub struct Simulation {
    /// The true gain of each change, as a fraction.
    pub gain: f64,
    /// Added to the number by each further run, as on a machine that warms up.
    pub drift: f64,
    pub is_rounded: bool,
}

pub struct Outcome {
    pub kept: usize,
    pub mean_runs: f64,
}

impl Simulation {
    pub fn run(self, changes: usize) -> Outcome {
        let mut draws = 0u64;
        let mut kept = 0;
        for _ in 0..changes {
            let mut level = 100.0;
            let mut measure = |side| {
                draws += 1;
                level += self.drift;
                let uniform = (xxhash_rust::xxh3::xxh3_64(&draws.to_le_bytes()) >> 11) as f64 / (1u64 << 53) as f64;
                let truth = if matches!(side, Side::Candidate) { level * (1.0 - self.gain) } else { level };
                let value = truth * (1.0 + 0.03 * Normal::standard().inverse_cdf(uniform));
                Ok(Some(if self.is_rounded { value.round() } else { value }))
            };
            let comparison =
                compare(Target { value: 0.0, is_lower_better: true, far_end: None }, &mut measure).unwrap().unwrap();
            kept += usize::from(comparison.change == Change::Better);
        }
        Outcome { kept, mean_runs: draws as f64 / changes as f64 }
    }
}
