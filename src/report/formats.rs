//! The formats that `report --format` offers.

use anyhow::Result;

use super::{View, html, junit, markdown};

/// Writes the whole report in one format.
type Render = fn(&View) -> Result<String>;

/// Each format, by the name that `--format` takes.
pub const FORMATS: &[(&str, Render)] =
    &[("md", |view| Ok(markdown(view))), ("html", html::html), ("junit", |view| Ok(junit::junit(view)))];
