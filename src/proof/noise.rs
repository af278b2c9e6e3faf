//! Tells a real difference between two noisy numbers from chance, with as few runs as the case allows.
//!
//! The two are measured in turn, and Welch's t-test is applied at five fixed points. Each has a fifth of the error
//! rate, so a change that does nothing is found better at most once in 1,000 times, if the noise is about normal.

use anyhow::Result;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::contract::Target;

/// How often a change that does nothing may be found better.
const GAIN_ERROR_RATE: f64 = 0.001;
/// A loss needs less evidence than a gain, because a wrong rollback can't make a goal pass.
const LOSS_ERROR_RATE: f64 = 0.01;
/// A rounded number can repeat by chance. After this many equal runs it counts as free of noise.
const RUNS_TO_BE_STEADY: usize = 5;

/// A point at which the test is applied.
struct Checkpoint {
    /// How many runs each side has had by then.
    runs: usize,
    /// Below this t-value, more runs are not worth their time.
    min_t_to_continue: f64,
}

const CHECKPOINTS: [Checkpoint; 5] = [
    Checkpoint { runs: 3, min_t_to_continue: 0.0 },
    Checkpoint { runs: 5, min_t_to_continue: 0.5 },
    Checkpoint { runs: 8, min_t_to_continue: 1.0 },
    Checkpoint { runs: 12, min_t_to_continue: 2.0 },
    Checkpoint { runs: 20, min_t_to_continue: f64::INFINITY },
];

/// How a candidate's number compares with the reference's.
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
    /// The tree that is being judged.
    Candidate,
    /// The tree that it must beat.
    Reference,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub change: Change,
    /// The mean of the candidate's runs.
    pub candidate: f64,
    /// The mean of the reference's runs.
    pub reference: f64,
    /// How many runs each side had.
    pub runs: usize,
    /// Whether any run differed from the others of its side.
    pub is_noisy: bool,
}

/// Calls `measure` for each side until the difference is clear. Returns `None` if a run gave no number.
pub fn compare(target: Target, measure: &mut dyn FnMut(Side) -> Result<Option<f64>>) -> Result<Option<Comparison>> {
    let mut candidate_values = Vec::new();
    let mut reference_values = Vec::new();
    let mut comparison = None;
    for Checkpoint { runs, min_t_to_continue } in CHECKPOINTS {
        for round in candidate_values.len()..runs {
            // The sides take turns to go first, so that a machine which is warming up or slowing down favours neither.
            let order =
                if round % 2 == 0 { [Side::Candidate, Side::Reference] } else { [Side::Reference, Side::Candidate] };
            for side in order {
                let Some(value) = measure(side)? else { return Ok(None) };
                match side {
                    Side::Candidate => candidate_values.push(value),
                    Side::Reference => reference_values.push(value),
                }
            }
        }
        let candidate = mean(&candidate_values);
        let reference = mean(&reference_values);
        let gain = target.gain(candidate, reference);
        let (change, is_decided) = match welch_test(gain, &candidate_values, &reference_values) {
            None => (Change::of_gain(gain), gain <= 0.0 || runs >= RUNS_TO_BE_STEADY),
            Some(test) if test.p_value < GAIN_ERROR_RATE / CHECKPOINTS.len() as f64 => (Change::Better, true),
            Some(test) if 1.0 - test.p_value < LOSS_ERROR_RATE => (Change::Worse, true),
            Some(test) => (Change::Same, test.t < min_t_to_continue),
        };
        let is_noisy = varies(&candidate_values) || varies(&reference_values);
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

/// If all the values are equal, this returns exactly that value. Summing and dividing could round it.
pub fn mean(values: &[f64]) -> f64 {
    match values.first() {
        Some(first) if !varies(values) => *first,
        _ => values.mean(),
    }
}

struct TTest {
    t: f64,
    /// The chance that noise alone gives a gain this large.
    p_value: f64,
}

/// Both sides have the same number of runs. Returns `None` if neither has any noise.
fn welch_test(gain: f64, candidate: &[f64], reference: &[f64]) -> Option<TTest> {
    let runs = candidate.len() as f64;
    let variance_of_mean = |values: &[f64]| if varies(values) { values.variance() / runs } else { 0.0 };
    let a = variance_of_mean(candidate);
    let b = variance_of_mean(reference);
    let degrees_of_freedom = (runs - 1.0) * (a + b).powi(2) / (a * a + b * b);
    let t = gain / (a + b).sqrt();
    let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?;
    if t.is_finite() { Some(TTest { t, p_value: distribution.sf(t) }) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOWER: Target = Target { value: 0.0, is_lower_better: true, far_end: None };

    #[test]
    fn a_steady_number_needs_no_statistics() {
        for (candidate, change) in [(0.1, Change::Better), (0.3, Change::Same), (0.4, Change::Worse)] {
            let mut measure = |side| Ok(Some(if matches!(side, Side::Candidate) { candidate } else { 0.3 }));
            let comparison = compare(LOWER, &mut measure).unwrap().unwrap();
            assert_eq!((comparison.change, comparison.is_noisy, comparison.candidate), (change, false, candidate));
        }
    }
}
