//! A condition that is a bound: the number that a command gives, and where it should get to.

use regex::Regex;

use super::{Bound, Expectation, Rule, number, pattern};

/// A number to push.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    AtMost(f64),
    AtLeast(f64),
    Between(f64, f64),
    /// A change in percent from the baseline's number: negative for "lower".
    Relative(f64),
}

/// Where a number should get to from its baseline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub value: f64,
    pub is_lower_better: bool,
    /// The other end of a range, past which a number gets worse again.
    pub far_end: Option<f64>,
}

impl Metric {
    pub fn target(self, baseline: f64) -> Target {
        match self {
            Metric::AtMost(value) => Target { value, is_lower_better: true, far_end: None },
            Metric::AtLeast(value) => Target { value, is_lower_better: false, far_end: None },
            Metric::Between(low, high) if baseline > high => {
                Target { value: high, is_lower_better: true, far_end: Some(low) }
            }
            Metric::Between(low, high) => Target { value: low, is_lower_better: false, far_end: Some(high) },
            Metric::Relative(percent) => {
                let exact = baseline + baseline.abs() * percent / 100.0;
                // 10% higher than 0.1 is 0.11, and not a hair more.
                let value = format!("{exact:.12e}").parse().unwrap_or(exact);
                Target { value, is_lower_better: percent < 0.0, far_end: None }
            }
        }
    }
}

impl Target {
    /// How much better `value` is than `other`. It is negative if `value` is worse.
    pub fn gain(self, value: f64, other: f64) -> f64 {
        if let Some(far_end) = self.far_end {
            let middle = f64::midpoint(self.value, far_end);
            return (other - middle).abs() - (value - middle).abs();
        }
        if self.is_lower_better { other - value } else { value - other }
    }
}

impl Expectation {
    pub fn metric(&self) -> Option<Metric> {
        let limit = |side: char| {
            self.rules.iter().find_map(|rule| match rule {
                Rule::Number(Bound(sign, limit)) | Rule::Lines(Bound(sign, limit)) if sign.contains(side) => {
                    Some(*limit)
                }
                _ => None,
            })
        };
        let relative = self.rules.iter().find_map(|rule| match rule {
            Rule::Relative(percent) => Some(Metric::Relative(*percent)),
            _ => None,
        });
        relative.or(match (limit('>'), limit('<')) {
            (Some(low), Some(high)) => Some(Metric::Between(low, high)),
            (Some(low), None) => Some(Metric::AtLeast(low)),
            (None, Some(high)) => Some(Metric::AtMost(high)),
            (None, None) => None,
        })
    }

    /// The same condition, with each relative bound worked out from the baseline's number.
    pub fn against(&self, baseline: f64) -> Expectation {
        let mut expectation = self.clone();
        for rule in &mut expectation.rules {
            if let Rule::Relative(percent) = *rule {
                let target = Metric::Relative(percent).target(baseline);
                *rule = Rule::Number(Bound(if target.is_lower_better { "<=" } else { ">=" }, target.value));
            }
        }
        expectation
    }

    /// The number that the bound is about. `kept` is stdout and stderr, each whole or as its two ends.
    pub fn value(&self, kept: &[Vec<&str>; 2]) -> Option<f64> {
        self.metric()?;
        let plain = |text: &&str| crate::text::without_colours((*text).to_owned());
        let kept = kept.each_ref().map(|parts| parts.iter().map(plain).collect::<Vec<_>>());
        if let Some(picker) = self.picker() {
            return pick(&picker, &kept);
        }
        let [stdout] = kept[0].as_slice() else { return None };
        if self.bounds_a_number() { number(stdout.trim()) } else { Some(stdout.trim().lines().count() as f64) }
    }

    /// Whether a number lies within the bounds. It never does for a relative bound that has no baseline.
    pub fn accepts(&self, value: f64) -> bool {
        self.rules.iter().all(|rule| match rule {
            Rule::Number(bound) | Rule::Lines(bound) => bound.holds(value),
            Rule::Relative(_) => false,
            _ => true,
        })
    }

    /// The same condition with its bounds moved to `value`, to learn whether all the rest of it holds.
    pub fn moved_to(&self, value: f64) -> Expectation {
        let mut expectation = self.clone();
        let counts_lines = !self.bounds_a_number();
        for rule in &mut expectation.rules {
            match rule {
                Rule::Number(_) | Rule::Relative(_) => *rule = Rule::Number(Bound("=", value)),
                Rule::Lines(_) if counts_lines => *rule = Rule::Lines(Bound("=", value)),
                _ => {}
            }
        }
        expectation
    }

    /// As against a bound on how many lines are printed.
    fn bounds_a_number(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule, Rule::Number(_) | Rule::Relative(_)))
    }

    /// A pattern with one group, beside a bound, picks the number out of the output.
    pub(super) fn picker(&self) -> Option<Regex> {
        if !self.bounds_a_number() {
            return None;
        }
        self.rules.iter().find_map(|rule| match rule {
            Rule::Matches(source) => pattern(source).ok().filter(|pattern| pattern.captures_len() == 2),
            _ => None,
        })
    }
}

/// The number in the last match on stdout, else on stderr. A match that leaves the group out, as the second half of
/// `/Found (\d+) errors|All checks passed/` does, is 0.
pub(super) fn pick(picker: &Regex, kept: &[Vec<String>; 2]) -> Option<f64> {
    let found = kept.iter().find_map(|parts| picker.captures_iter(parts.last()?).last())?;
    match found.get(1) {
        Some(group) => number(group.as_str()),
        None => Some(0.0),
    }
}
