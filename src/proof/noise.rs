//! Tells a real difference between two noisy numbers from chance, with as few runs as the case allows.
//!
//! The two are measured in turn, and Welch's t-test is applied at five fixed points. Each has a fifth of the error
//! rate, so a change that does nothing is found better at most once in 1,000 times, if the noise is about normal.

use anyhow::Result;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::contract::Target;

const ERROR_RATE: f64 = 0.001;
/// After how many runs of each to look, and the t-value below which further runs are not worth their time.
const LOOKS: [(usize, f64); 5] = [(3, 0.0), (5, 0.5), (8, 1.0), (12, 2.0), (20, f64::INFINITY)];
/// A number that is rounded can repeat itself by chance, but hardly this often.
const RUNS_TO_BE_STEADY: usize = 5;
/// A loss needs less proof than a gain, since it only words a rollback.
const LOSS_ERROR_RATE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Better,
    /// Equal, or within the noise.
    Same,
    Worse,
}

impl Change {
    pub fn of_gain(gain: f64) -> Change {
        if gain > 0.0 {
            Change::Better
        } else if gain < 0.0 {
            Change::Worse
        } else {
            Change::Same
        }
    }
}

#[derive(Clone, Copy)]
pub enum Side {
    Candidate,
    Reference,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub change: Change,
    /// The mean of each side.
    pub candidate: f64,
    pub reference: f64,
    /// Of each side.
    pub runs: usize,
    /// Whether any run differed from the others of its side.
    pub is_noisy: bool,
}

/// `None` if a run gave no number.
pub fn compare(target: Target, measure: &mut dyn FnMut(Side) -> Result<Option<f64>>) -> Result<Option<Comparison>> {
    let mut samples = [Vec::new(), Vec::new()];
    let mut comparison = None;
    for (runs, least_t) in LOOKS {
        for round in samples[0].len()..runs {
            // Each goes first in turn, so that a machine which is warming up or slowing down favours neither.
            let order =
                if round % 2 == 0 { [Side::Candidate, Side::Reference] } else { [Side::Reference, Side::Candidate] };
            for side in order {
                let Some(value) = measure(side)? else { return Ok(None) };
                samples[side as usize].push(value);
            }
        }
        let [candidate, reference] = samples.each_ref().map(|values| mean(values));
        let gain = target.gain(candidate, reference);
        let (change, is_decided) = match welch(gain, &samples) {
            None => (Change::of_gain(gain), gain <= 0.0 || runs >= RUNS_TO_BE_STEADY),
            Some((_, chance)) if chance < ERROR_RATE / LOOKS.len() as f64 => (Change::Better, true),
            Some((_, chance)) if 1.0 - chance < LOSS_ERROR_RATE => (Change::Worse, true),
            Some((t, _)) => (Change::Same, t < least_t),
        };
        let is_noisy = samples.iter().any(|values| varies(values));
        comparison = Some(Comparison { change, candidate, reference, runs, is_noisy });
        if is_decided {
            break;
        }
    }
    Ok(comparison)
}

pub fn varies(values: &[f64]) -> bool {
    values.windows(2).any(|pair| pair[0] != pair[1])
}

/// Exact for a steady number, which a sum and a division need not be.
pub fn mean(values: &[f64]) -> f64 {
    match values.first() {
        Some(first) if !varies(values) => *first,
        _ => values.mean(),
    }
}

/// The t-value of a gain, and the chance of one so large from noise alone. `None` if there is no noise.
fn welch(gain: f64, samples: &[Vec<f64>; 2]) -> Option<(f64, f64)> {
    let runs = samples[0].len() as f64;
    let [a, b] = samples.each_ref().map(|values| if varies(values) { values.variance() / runs } else { 0.0 });
    let degrees_of_freedom = (runs - 1.0) * (a + b).powi(2) / (a * a + b * b);
    let t = gain / (a + b).sqrt();
    let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?;
    t.is_finite().then(|| (t, distribution.sf(t)))
}

#[cfg(test)]
mod tests {
    use statrs::distribution::Normal;

    use super::*;

    const LOWER: Target = Target { value: 0.0, is_lower_better: true };

    /// How many of 2,000 changes are kept, and their mean number of runs. `drift` is added to each further run.
    fn simulate(gain: f64, drift: f64, round: fn(f64) -> f64) -> (usize, f64) {
        let mut draws = 0u64;
        let (mut kept, mut runs) = (0, 0);
        for _ in 0..2000 {
            let mut level = 100.0;
            let mut measure = |side| {
                draws += 1;
                level += drift;
                let uniform = (xxhash_rust::xxh3::xxh3_64(&draws.to_le_bytes()) >> 11) as f64 / (1u64 << 53) as f64;
                let truth = if matches!(side, Side::Candidate) { level * (1.0 - gain) } else { level };
                Ok(Some(round(truth * (1.0 + 0.03 * Normal::standard().inverse_cdf(uniform)))))
            };
            let comparison = compare(LOWER, &mut measure).unwrap().unwrap();
            kept += usize::from(comparison.change == Change::Better);
            runs += 2 * comparison.runs;
        }
        println!("gain {gain}, drift {drift}: {kept} of 2000 kept, {} runs each", runs as f64 / 2000.0);
        (kept, runs as f64 / 2000.0)
    }

    #[test]
    fn under_3_percent_noise_nothing_is_rarely_kept_and_a_10_percent_gain_nearly_always() {
        for (drift, round) in [(0.0, f64::abs as fn(f64) -> f64), (-0.5, f64::abs), (0.0, f64::round)] {
            assert!(simulate(0.0, drift, round).0 <= 4);
            assert!(simulate(0.1, drift, round).0 >= 1900);
        }
    }

    #[test]
    fn clear_cases_take_few_runs() {
        assert!(simulate(-0.2, 0.0, f64::abs).1 <= 6.0);
        assert!(simulate(0.5, 0.0, f64::abs).1 <= 9.0);
        assert!(simulate(0.0, 0.0, f64::abs).1 <= 13.0);
    }

    #[test]
    fn a_steady_number_needs_no_statistics() {
        for (candidate, change) in [(0.1, Change::Better), (0.3, Change::Same), (0.4, Change::Worse)] {
            let mut measure = |side| Ok(Some(if matches!(side, Side::Candidate) { candidate } else { 0.3 }));
            let comparison = compare(LOWER, &mut measure).unwrap().unwrap();
            assert_eq!((comparison.change, comparison.is_noisy, comparison.candidate), (change, false, candidate));
        }
    }
}
