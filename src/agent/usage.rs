//! Counts the tokens that a turn uses, and what they cost.

use crate::config::Price;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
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

    /// An unknown cost adds nothing, and the sum is unknown only if both costs are.
    pub fn add(&mut self, other: &Usage) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        if let Some(cost) = other.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += cost;
        }
    }

    /// What was added to a running total since `earlier`. A total that went down has started again.
    pub(super) fn since(self, earlier: &Usage) -> Usage {
        let added = || {
            Some(Usage {
                input: self.input.checked_sub(earlier.input)?,
                cached: self.cached.checked_sub(earlier.cached)?,
                cache_write: self.cache_write.checked_sub(earlier.cache_write)?,
                output: self.output.checked_sub(earlier.output)?,
                cost_usd: self.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
            })
        };
        added().unwrap_or(self)
    }

    /// The size of the conversation, if this is the usage of one request.
    pub(super) fn context_tokens(&self) -> u64 {
        self.tokens().saturating_add(self.cached)
    }

    /// Adds the cost at `price`, unless the agent reported one. If no tokens were counted, the cost stays unknown.
    pub(super) fn priced(mut self, price: Option<&Price>) -> Usage {
        if self.cost_usd.is_none() && self.tokens() > 0 {
            self.cost_usd = price.map(|price| self.cost_at(price));
        }
        self
    }

    /// Reads `counts`. `fields` are the JSON pointers to input, cache reads, cache writes and output, in that order.
    pub(super) fn read(counts: &serde_json::Value, fields: [&str; 4]) -> Usage {
        let [input, cached, cache_write, output] =
            fields.map(|field| counts.pointer(field).and_then(serde_json::Value::as_u64).unwrap_or(0));
        Usage { input, cached, cache_write, output, cost_usd: None }
    }

    /// Like `read`, for providers whose count of input includes what the cache read and wrote.
    pub(super) fn read_inclusive(counts: &serde_json::Value, fields: [&str; 4]) -> Usage {
        let all = Usage::read(counts, fields);
        Usage { input: all.input.saturating_sub(all.cached).saturating_sub(all.cache_write), ..all }
    }

    /// Reads the `usage` of Anthropic's Messages API, whose stream repeats some counts and leaves out others.
    pub(super) fn update_from_anthropic(&mut self, counts: &serde_json::Value) {
        let fields = ["/input_tokens", "/cache_read_input_tokens", "/cache_creation_input_tokens", "/output_tokens"];
        let new = Usage::read(counts, fields);
        self.input = self.input.max(new.input);
        self.cached = self.cached.max(new.cached);
        self.cache_write = self.cache_write.max(new.cache_write);
        self.output = self.output.max(new.output);
    }

    pub(super) fn cost_at(&self, price: &Price) -> f64 {
        let parts = [
            (self.input, price.input),
            (self.cached, price.cached.unwrap_or(price.input * 0.1)),
            (self.cache_write, price.cache_write.unwrap_or(price.input * 1.25)),
            (self.output, price.output),
        ];
        parts.iter().map(|(tokens, per_million)| *tokens as f64 * per_million / 1e6).sum()
    }
}
