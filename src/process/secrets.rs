//! Which environment variables a child may not see, and which values may not be written down.

use std::sync::Arc;

use serde_json::Value;

use super::environment::{BATCH_VARIABLE, ISOLATION_VARIABLE};

/// The API keys of model providers, which only an agent CLI gets.
const MODEL_KEYS: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_ACCESS_TOKEN",
    "CODEX_API_KEY",
    "CURSOR_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENCODE_API_KEY",
    "OPENROUTER_API_KEY",
    "XAI_API_KEY",
];

/// The variables that no child gets: CI tokens, and the files through which a step steers the rest of its job.
pub const RUNNER_ONLY: &[&str] = &[
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
    "ACTIONS_RUNTIME_TOKEN",
    "BUILDKITE_AGENT_ACCESS_TOKEN",
    "CIRCLE_OIDC_TOKEN",
    "CIRCLE_OIDC_TOKEN_V2",
    "CI_JOB_JWT",
    "CI_JOB_TOKEN",
    "CI_REGISTRY_PASSWORD",
    "CI_REPOSITORY_URL",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
    "GITHUB_TOKEN",
    "GITLAB_TOKEN",
    "SYSTEM_ACCESSTOKEN",
    BATCH_VARIABLE,
    ISOLATION_VARIABLE,
];

/// A variable is secret if one of these is a whole word of its name, as in `API_KEY`.
const SECRET_WORDS: &[&str] = &[
    "APIKEY",
    "AUTH",
    "CREDENTIAL",
    "CREDENTIALS",
    "DSN",
    "JWT",
    "KEY",
    "PASS",
    "PASSPHRASE",
    "PAT",
    "PEPPER",
    "PW",
    "PWD",
    "SALT",
    "WEBHOOK",
];
/// A variable is secret if one of these occurs anywhere in its name, as in `PGPASSWORD`.
const SECRET_PARTS: &[&str] = &["PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// A name that ends in one of these, such as `TOKEN_TTL`, is a setting and not the secret itself.
const SETTING_WORDS: &str = "algorithm audience backend dir domain driver expiry file header host issuer method mode model name \
    path prefix provider region scope strategy timeout ttl type uri url user username";
/// Shorter values, such as `true` or `1234`, would blank out ordinary text.
const MIN_SECRET_LENGTH: usize = 8;
/// A mixed run of letters and digits this long is too long for a word, a version or a model name.
const MIN_RANDOM_LENGTH: usize = 16;
/// A text that ends in this much of a secret's start, and then an ellipsis, is taken to end in that secret.
const MIN_CLIPPED_LENGTH: usize = 4;
/// Defaults and placeholders that everyone knows, in lower case and without punctuation.
const PLACEHOLDERS: &str = "12345678 123456789 adminadmin changeit changeme clickhouse development disabled \
    elasticsearch keycloak localhost localstack minioadmin mysecretpassword notasecret notneeded optional password \
    password1 password123 placeholder postgres postgresql production rabbitmq redacted required rootpassword \
    testpassword testsecret testtest testtoken undefined wordpress yourapikey yourapikeyhere";

/// The secret values to redact, and the names of the variables to withhold from children.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Arc<Inner>);

#[derive(Clone, Debug, Default)]
struct Inner {
    /// Longest first, so that a secret that contains another is redacted whole.
    values: Vec<Secret>,
    model_keys: Vec<String>,
    runner_only: Vec<String>,
}

#[derive(Clone, Debug)]
struct Secret {
    value: String,
    /// The name of the variable that it came from.
    name: String,
}

impl Secret {
    /// If `text` ends in the start of this secret and an ellipsis, returns it with that end redacted.
    fn redact_clipped_end(&self, text: &str) -> Option<String> {
        let clipped = text.strip_suffix('…')?;
        let start = self.value.get(..self.value.ceil_char_boundary(MIN_CLIPPED_LENGTH))?;
        let (at, _) = clipped.match_indices(start).find(|(at, _)| self.value.starts_with(&clipped[*at..]))?;
        Some(format!("{}[redacted {}]…", &clipped[..at], self.name))
    }
}

impl Secrets {
    /// Finds the secrets in this process's environment. `model_keys` and `runner_only` are further variable names from
    /// the config. The variables in `passed` are not withheld from any child.
    pub fn from_environment(model_keys: &[String], runner_only: &[String], passed: &[String]) -> Self {
        let withheld = |known: &[&str], own: &[String]| -> Vec<String> {
            let all = known.iter().map(|name| name.to_string()).chain(own.iter().cloned());
            all.filter(|name| !passed.contains(name)).collect()
        };
        let mut values = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let value = value.to_string_lossy();
            let is_configured = model_keys.contains(&name) || runner_only.contains(&name);
            let parts = if is_configured || looks_secret(&name, &value) {
                lines_of(&value)
            } else {
                Vec::from_iter(password_in_url(&value))
            };
            values.extend(written_forms(&name, parts));
        }
        values.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
        Secrets(Arc::new(Inner {
            values,
            model_keys: withheld(MODEL_KEYS, model_keys),
            runner_only: withheld(RUNNER_ONLY, runner_only),
        }))
    }

    /// Adds the secret-looking values among the variables of `.env` files.
    pub fn with_variables(self, variables: &[(String, String)]) -> Self {
        let mut inner = Arc::unwrap_or_clone(self.0);
        for (name, value) in variables {
            inner.values.extend(written_forms(name, secrets_in_file(name, value)));
        }
        inner.values.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
        Secrets(Arc::new(inner))
    }

    /// The variables that no child gets.
    pub(super) fn runner_only_names(&self) -> impl Iterator<Item = &str> {
        self.0.runner_only.iter().map(String::as_str)
    }

    /// The variables that only an agent CLI gets.
    pub(super) fn model_key_names(&self) -> impl Iterator<Item = &str> {
        self.0.model_keys.iter().map(String::as_str)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_owned(text.to_owned())
    }

    /// Like [`Self::redact`], but makes no copy. A job's whole output can be large.
    pub fn redact_owned(&self, mut text: String) -> String {
        for Secret { value, name } in &self.0.values {
            if text.contains(value) {
                text = text.replace(value, &format!("[redacted {name}]"));
            }
        }
        text
    }

    /// Like [`Self::redact`], for text that may have been clipped in the middle of a secret.
    fn redact_clipped(&self, text: &str) -> String {
        let text = self.redact(text);
        self.0.values.iter().find_map(|secret| secret.redact_clipped_end(&text)).unwrap_or(text)
    }

    /// Redacts each string in `value`, and returns whether any changed. `skipped_keys` lists, with spaces between
    /// them, the keys whose values stay as they are.
    pub fn redact_within(&self, value: &mut Value, skipped_keys: &str) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) => {
                let redacted = self.redact_clipped(text);
                has_changed = redacted != *text;
                *text = redacted;
            }
            Value::Array(items) => {
                for item in items {
                    has_changed |= self.redact_within(item, skipped_keys);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    if !skipped_keys.split(' ').any(|skipped| skipped == key) {
                        has_changed |= self.redact_within(field, skipped_keys);
                    }
                }
            }
            _ => {}
        }
        has_changed
    }

    pub fn is_empty(&self) -> bool {
        self.0.values.is_empty()
    }

    /// The names of the variables whose values occur in `text`.
    pub fn found_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.values.iter().filter(move |secret| text.contains(&secret.value)).map(|secret| secret.name.as_str())
    }
}

/// Each line of a key file is a secret of its own, as tools may print the lines separately.
fn lines_of(value: &str) -> Vec<&str> {
    value.lines().map(str::trim).collect()
}

/// Each spelling of each part that is worth hiding, with the variable's name.
fn written_forms(name: &str, parts: Vec<&str>) -> Vec<Secret> {
    let real = parts.into_iter().filter(|part| part.len() >= MIN_SECRET_LENGTH && !is_placeholder(name, part));
    real.flat_map(spellings).map(|value| Secret { value, name: name.to_owned() }).collect()
}

/// The secret parts of a variable in a `.env` file.
///
/// People keep secrets there under any name, so a value that looks random counts too. They also keep settings there,
/// such as `AUTH_URL` and `KEY_FILE`, whose values occur in ordinary output and must not be redacted.
fn secrets_in_file<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    if value.contains("://") && !value.contains('\n') {
        return secrets_in_url(name, value);
    }
    let last_word = name.rsplit('_').next().unwrap_or(name);
    let is_setting = SETTING_WORDS.split(' ').any(|word| last_word.eq_ignore_ascii_case(word));
    let has_secret_name = looks_secret(name, value) && !is_setting;
    if has_secret_name || random_runs(value).next().is_some() { lines_of(value) } else { Vec::new() }
}

fn secrets_in_url<'a>(name: &str, url: &'a str) -> Vec<&'a str> {
    let mut secrets = Vec::from_iter(password_in_url(url));
    for parameter in url.split(['?', '&', ';']).skip(1) {
        if let Some((key, value)) = parameter.split_once('=')
            && looks_secret(key, value)
        {
            secrets.push(value);
        }
    }
    secrets.extend(random_runs(url));
    // Anyone who knows a webhook's URL can use it.
    if name.to_uppercase().contains("WEBHOOK") && url.starts_with("https://") {
        secrets.push(url);
    }
    secrets
}

/// The long runs of mixed letters and digits in `value`.
fn random_runs(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| {
        run.len() >= MIN_RANDOM_LENGTH
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(char::is_alphabetic)
    })
}

fn looks_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let has_secret_name =
        name.split('_').any(|word| SECRET_WORDS.contains(&word)) || SECRET_PARTS.iter().any(|part| name.contains(part));
    // SSH_AUTH_SOCK and GOOGLE_APPLICATION_CREDENTIALS say where a secret is; GIT_CONFIG_KEY_0 names a setting.
    let points_elsewhere = value.starts_with('/') && std::path::Path::new(value).exists();
    has_secret_name && !points_elsewhere && name != "PWD" && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Whether a value is a well-known default or repeats its name, as in `POSTGRES_PASSWORD=postgres`. Ordinary output is
/// full of such words.
fn is_placeholder(name: &str, value: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
    let value = plain(value);
    PLACEHOLDERS.split(' ').chain(name.split('_')).chain([name]).any(|word| plain(word) == value)
}

/// The value itself, and the three ways in which JSON writers escape it: minimally, with all non-ASCII characters
/// escaped, and with `<`, `>` and `&` escaped.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let minimal = quoted.get(1..quoted.len() - 1).unwrap_or(value);
    let escaping = |needs: fn(char) -> bool| -> String {
        let escaped = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        minimal.chars().map(|c| if needs(c) { escaped(c) } else { c.to_string() }).collect()
    };
    let mut all = vec![value.into(), minimal.into(), escaping(|c| !c.is_ascii()), escaping(|c| "<>&".contains(c))];
    all.sort();
    all.dedup();
    all
}

fn password_in_url(value: &str) -> Option<&str> {
    let (credentials, _host) = value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
    Some(credentials.split_once(':').map_or(credentials, |(_user, password)| password))
}

#[cfg(test)]
mod tests {
    use super::secrets_in_file;

    #[test]
    fn a_file_s_secrets_are_told_from_its_settings() {
        for (name, value, secrets) in [
            ("API_TOKEN", "plain-words-here", &["plain-words-here"][..]),
            ("STRIPE", "sk_live_4eC39HqLyjWDarjtT1", &["sk_live_4eC39HqLyjWDarjtT1"]),
            ("DATABASE_URL", "postgres://app:hunter-two@db/app", &["hunter-two"]),
            ("FEED", "https://example.invalid/?page=1&api_key=plain-words", &["plain-words"]),
            ("CHAT", "https://example.invalid/T0/x8Hq2Lm9Zr4Kd7Wn3b", &["x8Hq2Lm9Zr4Kd7Wn3b"]),
            ("NEXTAUTH_URL", "http://localhost:3000", &[]),
            ("AUTH_PROVIDER", "credentials", &[]),
            ("MODEL", "claude-sonnet-4-5-20250929", &[]),
        ] {
            assert_eq!(secrets_in_file(name, value), secrets, "{name}");
        }
    }
}
