//! Which environment variables a child may not see, and which values may not be written down.

use std::sync::Arc;

use serde_json::Value;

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

/// CI tokens, and the files through which a step steers the rest of its job.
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
    super::BATCH_VARIABLE,
    super::ISOLATION_VARIABLE,
];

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
const SECRET_PARTS: &[&str] = &["PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// A name that ends in one of these is of a setting about a secret.
const SETTING_WORDS: &str = "algorithm audience backend dir domain driver expiry file header host issuer method mode model name \
    path prefix provider region scope strategy timeout ttl type uri url user username";
/// Shorter values, such as `true` or `1234`, would blank out ordinary text.
const SHORTEST_SECRET: usize = 8;
/// So many letters and digits in a row, mixed, are no word, version or model name.
const SHORTEST_RANDOM: usize = 16;
/// So much of a secret's start, before a closing ellipsis, is taken for the secret cut short.
const SHORTEST_STUMP: usize = 4;
/// Defaults and placeholders that everyone knows, in lower case and without punctuation.
const NO_SECRETS: &str = "12345678 123456789 adminadmin changeit changeme clickhouse development disabled \
    elasticsearch keycloak localhost localstack minioadmin mysecretpassword notasecret notneeded optional password \
    password1 password123 placeholder postgres postgresql production rabbitmq redacted required rootpassword \
    testpassword testsecret testtest testtoken undefined wordpress yourapikey yourapikeyhere";

#[derive(Clone, Debug, Default)]
pub struct Secrets(Arc<Known>);

#[derive(Clone, Debug, Default)]
struct Known {
    /// Value and variable name, longest value first.
    values: Vec<(String, String)>,
    model_keys: Vec<String>,
    runner_only: Vec<String>,
}

impl Secrets {
    /// `model_keys` and `runner_only` add the config's own variable names; `passed` are withheld from nobody.
    pub fn from_environment(model_keys: &[String], runner_only: &[String], passed: &[String]) -> Self {
        let withheld = |known: &[&str], own: &[String]| -> Vec<String> {
            let all = known.iter().map(|name| name.to_string()).chain(own.iter().cloned());
            all.filter(|name| !passed.contains(name)).collect()
        };
        let mut values = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let value = value.to_string_lossy();
            let named = model_keys.contains(&name) || runner_only.contains(&name);
            let parts = if named || looks_secret(&name, &value) {
                lines_of(&value)
            } else {
                Vec::from_iter(password_in_url(&value))
            };
            values.extend(written_forms(&name, parts));
        }
        values.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Secrets(Arc::new(Known {
            values,
            model_keys: withheld(MODEL_KEYS, model_keys),
            runner_only: withheld(RUNNER_ONLY, runner_only),
        }))
    }

    /// Adds the secret-looking values among the variables of `.env` files.
    pub fn with_variables(self, variables: &[(String, String)]) -> Self {
        let mut known = Arc::unwrap_or_clone(self.0);
        for (name, value) in variables {
            known.values.extend(written_forms(name, secrets_in_file(name, value)));
        }
        known.values.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Secrets(Arc::new(known))
    }

    pub fn withheld(&self, sees_model_keys: bool) -> impl Iterator<Item = &str> {
        let keys = self.0.model_keys.iter().filter(move |_| !sees_model_keys);
        self.0.runner_only.iter().chain(keys).map(String::as_str)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_owned(text.to_owned())
    }

    /// For a job's whole output, of which a further copy would be large.
    pub fn redact_owned(&self, mut text: String) -> String {
        for (value, name) in &self.0.values {
            if text.contains(value) {
                text = text.replace(value, &format!("[redacted {name}]"));
            }
        }
        text
    }

    /// The same for text that may have been clipped in the middle of a secret.
    pub fn redact_clipped(&self, text: &str) -> String {
        let text = self.redact(text);
        let without_stump = |(value, name): &(String, String)| {
            let kept = text.strip_suffix('…')?;
            let start = value.get(..value.ceil_char_boundary(SHORTEST_STUMP))?;
            let is_stump = |at: &usize| kept.get(*at..).is_some_and(|rest| value.starts_with(rest));
            let at = kept.match_indices(start).map(|(at, _)| at).find(is_stump)?;
            Some(format!("{}[redacted {name}]…", kept.get(..at)?))
        };
        self.0.values.iter().find_map(without_stump).unwrap_or(text)
    }

    /// Redacts each string in `value` but those under the keys listed in `kept`, and says whether any held a secret.
    pub fn redact_within(&self, value: &mut Value, kept: &str) -> bool {
        let inner: Vec<&mut Value> = match value {
            Value::String(text) => {
                let redacted = self.redact_clipped(text);
                return std::mem::replace(text, redacted) != *text;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, _)| !kept.split(' ').any(|kept| kept == *key))
                .map(|(_, field)| field)
                .collect(),
            _ => Vec::new(),
        };
        inner.into_iter().filter_map(|value| self.redact_within(value, kept).then_some(())).count() > 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.values.is_empty()
    }

    /// The names of the variables whose values occur in `text`.
    pub fn found_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.values.iter().filter(move |(value, _)| text.contains(value)).map(|(_, name)| name.as_str())
    }
}

/// Each line of a key file counts, as tools print them apart.
fn lines_of(value: &str) -> Vec<&str> {
    value.lines().map(str::trim).collect()
}

/// Each spelling of each part that is worth hiding, with the variable's name.
fn written_forms(name: &str, parts: Vec<&str>) -> Vec<(String, String)> {
    let real = parts.into_iter().filter(|part| part.len() >= SHORTEST_SECRET && !is_placeholder(name, part));
    real.flat_map(spellings).map(|part| (part, name.to_owned())).collect()
}

/// A `.env` file is where people keep secrets under any name, so there a value that looks random is one too.
/// It is also where `AUTH_URL` and `KEY_FILE` say where things are, in words that honest work repeats.
fn secrets_in_file<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let is_random = |run: &&str| {
        run.len() >= SHORTEST_RANDOM && run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic)
    };
    let random = || value.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_random);
    if value.contains("://") && !value.contains('\n') {
        let parameters = value.split(['?', '&', ';']).skip(1).filter_map(|parameter| parameter.split_once('='));
        let named = parameters.filter(|(key, value)| looks_secret(key, value)).map(|(_, value)| value);
        let is_key_itself = name.to_uppercase().contains("WEBHOOK") && value.starts_with("https://");
        return password_in_url(value)
            .into_iter()
            .chain(named)
            .chain(random())
            .chain(is_key_itself.then_some(value))
            .collect();
    }
    let is_setting = name
        .rsplit('_')
        .next()
        .is_some_and(|last| SETTING_WORDS.split(' ').any(|word| last.eq_ignore_ascii_case(word)));
    if looks_secret(name, value) && !is_setting || random().next().is_some() { lines_of(value) } else { Vec::new() }
}

fn looks_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let named =
        name.split('_').any(|word| SECRET_WORDS.contains(&word)) || SECRET_PARTS.iter().any(|part| name.contains(part));
    // SSH_AUTH_SOCK and GOOGLE_APPLICATION_CREDENTIALS say where a secret is; GIT_CONFIG_KEY_0 names a setting.
    let points_elsewhere = value.starts_with('/') && std::path::Path::new(value).exists();
    named && !points_elsewhere && name != "PWD" && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Such as `POSTGRES_PASSWORD=postgres`. Honest work is full of these words.
fn is_placeholder(name: &str, value: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
    let value = plain(value);
    NO_SECRETS.split(' ').chain(name.split('_')).chain([name]).any(|word| plain(word) == value)
}

/// The value, and the ways in which JSON writers escape it: as little as they must, all but ASCII, or HTML's signs.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let least = quoted.get(1..quoted.len() - 1).unwrap_or(value);
    let escaping = |needs: fn(char) -> bool| -> String {
        let escaped = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        least.chars().map(|c| if needs(c) { escaped(c) } else { c.to_string() }).collect()
    };
    let mut all = vec![value.into(), least.into(), escaping(|c| !c.is_ascii()), escaping(|c| "<>&".contains(c))];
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
