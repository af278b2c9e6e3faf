//! Works out the server, model and key that the built-in agent uses, from the config and the environment.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use reqwest::Url;

use super::format::WireFormat;
use super::wire::{Dialect, Key};
use crate::agent::interface::agent_name;
use crate::config::{Api, ApiAgent, Effort, OpenAiWire, Price};
use crate::process::variable;

/// Anthropic's SDKs send this as a bearer token, as gateways want it.
const TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

/// A provider's defaults.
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

/// Whether the environment has a key for this API.
pub fn is_detected(api: Api) -> bool {
    variable(default_key_variable(api)).is_some()
}

fn default_key_variable(api: Api) -> &'static str {
    let key = provider(api).key_variable;
    let only_token = api == Api::Anthropic && variable(key).is_none() && variable(TOKEN_VARIABLE).is_some();
    if only_token { TOKEN_VARIABLE } else { key }
}

pub struct Endpoint {
    /// The agent's name.
    pub name: String,
    pub model: String,
    pub effort: Option<Effort>,
    pub url: Url,
    pub key_variable: String,
    pub needs_key: bool,
    pub price: Option<Price>,
    /// What the server has turned out to accept, kept so that each turn need not find out again.
    dialect: Mutex<Dialect>,
}

impl Endpoint {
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
            (Api::Anthropic, _) => WireFormat::Anthropic,
            (Api::OpenAi, Some(OpenAiWire::Responses)) => WireFormat::Responses,
            // OpenAI's current models can reason and call tools only in the Responses API. Other servers often lack it.
            (Api::OpenAi, None) if is_official => WireFormat::Responses,
            (Api::OpenAi, _) => WireFormat::Chat,
        };
        let model = model.unwrap_or(provider.model);
        let key_variable = spec.api_key_env.as_deref().unwrap_or(default_key_variable(spec.api));
        // Two agents in a fallback order may differ only in their server or key, so the name shows those.
        let mut details = Vec::new();
        if is_official {
            details.push(model.to_owned());
        } else {
            details.push(format!("{model} at {}", url.origin().ascii_serialization()));
        }
        if key_variable != provider.key_variable {
            details.push(key_variable.to_owned());
        }
        Ok(Endpoint {
            name: agent_name(provider.name, details, spec.effort),
            model: model.into(),
            effort: spec.effort,
            url,
            key_variable: key_variable.into(),
            needs_key: is_official || spec.api_key_env.is_some(),
            price: prices.get(model).or(prices.get(provider.name)).copied(),
            dialect: Mutex::new(Dialect::new(wire, model)),
        })
    }

    pub fn key(&self) -> Option<Key> {
        variable(&self.key_variable).map(|value| Key { value, is_token: self.key_variable == TOKEN_VARIABLE })
    }

    pub fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
