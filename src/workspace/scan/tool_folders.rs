//! Recognises the folders that package managers and build tools make.

use std::path::Path;

/// These are never part of a project, whether or not it has an ignore file.
pub const GENERATED: [&str; 2] = ["__pycache__", "node_modules"];

/// A folder that holds one of these was made by a tool: a build cache, or a virtualenv.
pub const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

pub const DEPENDENCY_FOLDERS: [&str; 9] =
    [".bundle", ".venv", ".yarn", "Pods", "bower_components", "deps", "node_modules", "vendor", "venv"];

/// Where builds and tools put what they can make again.
const BUILD_FOLDERS: &str = ".angular .build .cache .dart_tool .direnv .gradle .hypothesis .mypy_cache .next .nox .nuxt .nyc_output \
    .output .parcel-cache .pnpm-store .pytest_cache .ruff_cache .svelte-kit .terraform .tox .turbo .zig-cache DerivedData _build \
    build coverage dist htmlcov obj out target zig-out";

/// Whether a folder holds installed packages, as `node_modules` or a virtualenv does.
pub fn is_package_folder(folder: &Path) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|name| folder.ends_with(name)) || folder.join("pyvenv.cfg").exists()
}

/// Whether a folder holds installed packages or build output, going by its name or a marker in it.
pub fn is_made_by_tools(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    GENERATED.into_iter().chain(DEPENDENCY_FOLDERS).chain(BUILD_FOLDERS.split_whitespace()).any(|known| known == name)
        || name.ends_with(".egg-info")
        || MARKERS.into_iter().chain(["CMakeCache.txt"]).any(|marker| folder.join(marker).exists())
}
