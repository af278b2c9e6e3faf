//! Tokens and money.

use serde::{Deserialize, Serialize};

use crate::config::Price;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input that was neither read from nor written to the provider's cache.
    pub input: u64,
    /// Input read from the cache.
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
    /// `None` is unknown, which is not zero.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// What counts against `max_tokens`: everything but cache reads, which repeat on every request.
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.output)
    }

    /// The cost is the sum of the known ones.
    pub fn add(&mut self, other: &Usage) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        if let Some(cost) = other.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += cost;
        }
    }

    pub fn cost_at(&self, price: &Price) -> f64 {
        let parts = [
            (self.input, price.input),
            (self.cached, price.cached.unwrap_or(price.input)),
            (self.cache_write, price.cache_write.unwrap_or(price.input)),
            (self.output, price.output),
        ];
        parts.iter().map(|(tokens, per_million)| *tokens as f64 * per_million / 1e6).sum()
    }
}
