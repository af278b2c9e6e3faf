//! Finds and reads the config and the files like it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::agent_keys::Models;
use super::file::{self, Checks, File};
use super::{Check, Config, FILES, source, yaml};

impl Config {
    /// The project's config, or the defaults if it has none.
    pub fn load(project: &Path) -> Result<Config> {
        let [own, goal_mode, models] = FILES.map(Path::new);
        let read = |path: &Path| source::read(&project.join(path), source::MAX_BYTES);
        let mut config = match read(own)? {
            Some(bytes) => Config::parse(&bytes, own)?,
            None => read(goal_mode)?.map(|bytes| Config::parse(&bytes, goal_mode)).transpose()?.unwrap_or_default(),
        };
        // Run without it, its required checks and budgets would silently not count.
        ensure!(
            config.path.is_some() || !project.join("goal.config.yaml").exists(),
            "goal.config.yaml is not read. Rename it to goal.config.yml"
        );
        if let Some(bytes) = read(models)? {
            #[derive(Default, Deserialize)]
            struct ModelsFile {
                models: Option<Models>,
            }
            config.agents.cursor_models = parse::<ModelsFile>(&bytes, models)?.models.unwrap_or_default().by_role();
        }
        Ok(config)
    }

    /// `path` is relative to the project, and is used in messages.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Config> {
        Ok(Config { path: Some(path.to_owned()), ..parse::<File>(bytes, path)?.into_config() })
    }
}

/// The checks in a file that holds a `verify:` map.
pub fn read_holdout(path: &Path) -> Result<Vec<Check>> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a `verify:` map")]
    struct Holdout {
        verify: Option<Checks>,
    }
    let bytes = source::read(path, source::MAX_BYTES)?.with_context(|| format!("there is no {}", path.display()))?;
    let checks = file::checks(parse::<Holdout>(&bytes, path)?.verify);
    ensure!(
        !checks.is_empty(),
        "{} holds no check. Add one: `verify: {{ hidden: ./hidden-tests.sh }}`",
        path.display()
    );
    Ok(checks)
}

/// The JSON Schema of `goal.config.yml`.
pub fn schema() -> String {
    format!("{:#}\n", schemars::schema_for!(File).as_value())
}

fn parse<T: DeserializeOwned + Default>(bytes: &[u8], path: &Path) -> Result<T> {
    ensure!(bytes.len() <= source::MAX_BYTES, "{} is larger than 1 MB. Move long commands to scripts", path.display());
    yaml::parse(&source::decode(bytes, path)?.0, path)
}
