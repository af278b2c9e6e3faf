//! The agent that needs nothing installed: it talks to a model's API and runs the tools itself.

mod endpoint;
mod format;
mod history;
mod http;
mod tool_loop;
mod tools;
mod wire;

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Agent, Failure, FailureKind, Reply, Turn};
use crate::config::{ApiAgent, Price};
use endpoint::Endpoint;
pub use endpoint::is_detected;

pub struct Builtin {
    endpoint: Endpoint,
}

impl Builtin {
    pub fn new(spec: &ApiAgent, model: Option<&str>, prices: &BTreeMap<String, Price>) -> Result<Self> {
        Ok(Builtin { endpoint: Endpoint::new(spec, model, prices)? })
    }
}

impl Agent for Builtin {
    fn name(&self) -> String {
        self.endpoint.name.clone()
    }

    fn account(&self) -> String {
        let endpoint = &self.endpoint;
        if endpoint.needs_key || endpoint.key().is_some() {
            format!("an API key, paid per token ({})", endpoint.key_variable)
        } else {
            "no account, as no key is set".into()
        }
    }

    fn knows_cost(&self) -> bool {
        self.endpoint.price.is_some() || self.endpoint.url.host_str() == Some("openrouter.ai")
    }

    fn counts_tokens(&self) -> bool {
        true
    }

    fn take_turn(&self, turn: &Turn) -> Reply {
        if let Some(cause) = self.why_unavailable() {
            return Reply::failed(Failure::new(FailureKind::Unusable, cause));
        }
        let reply = tool_loop::run(&self.endpoint, turn);
        let remedy = match &reply.failure {
            Some(failure) if failure.message.contains(wire::WORKSPACE_HEADER) => {
                format!("Set {}.", wire::WORKSPACE_VARIABLE)
            }
            _ => format!("Check the key in {}, its credit, `model` and `base_url`.", self.endpoint.key_variable),
        };
        Reply { failure: reply.failure.map(|failure| failure.for_display(turn, &remedy)), ..reply }
    }

    fn why_unavailable(&self) -> Option<String> {
        let endpoint = &self.endpoint;
        if endpoint.needs_key && endpoint.key().is_none() {
            return Some(format!("The agent {} has no API key. Set {}.", endpoint.name, endpoint.key_variable));
        }
        None
    }
}
