//! Reads the environment variables that hold agents' keys and addresses.

/// The value of an environment variable, unless it is blank, as a missing secret is in CI.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
