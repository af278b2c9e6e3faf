//! The agent that needs nothing installed: it talks to a model's API and runs the tools itself.

mod history;
mod http;
mod session;
mod tools;
mod wire;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use reqwest::Url;

use super::{Agent, Failure, FailureKind, Reply, Turn, name_of, variable};
use crate::config::{Api, ApiAgent, Effort, OpenAiWire, Price};
use wire::{Dialect, Key, Wire};

/// Anthropic's SDKs send this as a bearer token, as gateways want it.
const TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

struct Provider {
    name: &'static str,
    url: &'static str,
    url_variable: &'static str,
    key_variable: &'static str,
    model: &'static str,
}

fn provider(api: Api) -> Provider {
    match api {
        Api::Anthropic => Provider {
            name: "anthropic",
            url: "https://api.anthropic.com",
            url_variable: "ANTHROPIC_BASE_URL",
            key_variable: "ANTHROPIC_API_KEY",
            model: "claude-sonnet-5-6",
        },
        Api::OpenAi => Provider {
            name: "openai",
            url: "https://api.openai.com/v1",
            url_variable: "OPENAI_BASE_URL",
            key_variable: "OPENAI_API_KEY",
            model: "gpt-6.2-sol",
        },
    }
}

pub fn is_detected(api: Api) -> bool {
    variable(usual_key_variable(api)).is_some()
}

fn usual_key_variable(api: Api) -> &'static str {
    let key = provider(api).key_variable;
    let only_token = api == Api::Anthropic && variable(key).is_none() && variable(TOKEN_VARIABLE).is_some();
    if only_token { TOKEN_VARIABLE } else { key }
}

pub struct Builtin {
    name: String,
    model: String,
    effort: Option<Effort>,
    url: Url,
    key_variable: String,
    needs_key: bool,
    price: Option<Price>,
    /// What the server has turned out to accept, kept so that each turn need not find out again.
    dialect: Mutex<Dialect>,
}

impl Builtin {
    pub fn new(spec: &ApiAgent, model: Option<&str>, prices: &BTreeMap<String, Price>) -> Result<Self> {
        let provider = provider(spec.api);
        let source = if spec.base_url.is_some() { "`base_url`" } else { provider.url_variable };
        let address = spec.base_url.clone().or_else(|| variable(provider.url_variable));
        let url = Url::parse(address.as_deref().unwrap_or(provider.url))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .with_context(|| format!("{source} must be an http or https URL, such as {}", provider.url))?;
        let is_official = url.as_str().trim_end_matches('/') == provider.url;
        let wire = match (spec.api, spec.wire) {
            (Api::Anthropic, _) => Wire::Anthropic,
            (Api::OpenAi, Some(OpenAiWire::Responses)) => Wire::Responses,
            // OpenAI's current models reason and call tools together only there. Other servers often lack it.
            (Api::OpenAi, None) if is_official => Wire::Responses,
            (Api::OpenAi, _) => Wire::Chat,
        };
        let model = model.unwrap_or(provider.model);
        let key_variable = spec.api_key_env.as_deref().unwrap_or(usual_key_variable(spec.api));
        // A fallback may differ only in its server or key.
        let server = (!is_official).then(|| format!(" at {}", url.origin().ascii_serialization()));
        let key = (key_variable != provider.key_variable).then(|| key_variable.to_owned());
        Ok(Builtin {
            name: name_of(
                provider.name,
                [model.to_owned() + &server.unwrap_or_default()].into_iter().chain(key),
                spec.effort,
            ),
            model: model.into(),
            effort: spec.effort,
            url,
            key_variable: key_variable.into(),
            needs_key: is_official || spec.api_key_env.is_some(),
            price: prices.get(model).or(prices.get(provider.name)).copied(),
            dialect: Mutex::new(Dialect::new(wire, model)),
        })
    }

    fn key(&self) -> Option<Key> {
        variable(&self.key_variable).map(|value| Key { value, is_token: self.key_variable == TOKEN_VARIABLE })
    }

    fn dialect(&self) -> std::sync::MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Agent for Builtin {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn account(&self) -> String {
        match self.needs_key || variable(&self.key_variable).is_some() {
            true => format!("an API key, paid per token ({})", self.key_variable),
            false => "no account, as no key is set".into(),
        }
    }

    fn knows_cost(&self) -> bool {
        self.price.is_some() || self.url.host_str() == Some("openrouter.ai")
    }

    fn counts_tokens(&self) -> bool {
        true
    }

    fn take(&self, turn: &Turn) -> Reply {
        if let Some(cause) = self.unavailable() {
            return Reply { failure: Some(Failure::new(FailureKind::Unusable, cause)), ..Reply::default() };
        }
        let reply = session::run(self, turn);
        let remedy = match &reply.failure {
            Some(failure) if failure.message.contains(wire::WORKSPACE_HEADER) => {
                format!("Set {}.", wire::WORKSPACE_VARIABLE)
            }
            _ => format!("Check the key in {}, its credit, `model` and `base_url`.", self.key_variable),
        };
        Reply { failure: reply.failure.map(|failure| failure.presented(turn, &remedy)), ..reply }
    }

    fn unavailable(&self) -> Option<String> {
        let Builtin { name, key_variable, .. } = self;
        (self.needs_key && variable(key_variable).is_none())
            .then(|| format!("The agent {name} has no API key. Set {key_variable}."))
    }
}
