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
/// A loss needs less proof than a gain, since a wrong rollback passes nothing.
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
