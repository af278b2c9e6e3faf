//! A number that a goal must improve, and the value that it must reach.

/// The bound on a proof's number, as the contract states it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    AtMost(f64),
    AtLeast(f64),
    Between(f64, f64),
    /// A change in percent from the baseline's number: negative for "lower".
    Relative(f64),
}

/// The value that a metric must reach, worked out from its baseline.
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
                // Rounding removes floating-point error, so that 10% higher than 0.1 is exactly 0.11.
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
