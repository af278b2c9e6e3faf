//! Writes files safely, and recognises private ones.

use std::path::Path;

use anyhow::{Context, Result};

/// Makes a folder that only the user can open. The runner's state holds copies of files that may be private.
pub fn make_private_folder(path: &Path) -> std::io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).recursive(true).create(path)
}

/// Replaces a file in one step, so that a crash or a full disk leaves the old or the new content.
/// A file that already holds `content` is left alone.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    if std::fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(TEMP_PREFIX)
            .permissions(std::fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        if let Ok(present) = std::fs::metadata(path) {
            file.as_file().set_permissions(present.permissions())?;
        }
        file.write_all(content)?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Starts the name of a half-written file, so that one left by a crash can be recognised.
pub const TEMP_PREFIX: &str = ".visidog-tmp-";

/// Whether a file's name suggests that it holds keys. Such a file is never shown, because redaction may not know the
/// values in it.
pub fn may_hold_keys(path: &str) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    [".env.", "id_rsa", "id_ecdsa", "id_ed25519"].iter().any(|start| name.starts_with(start))
        || [".env", ".envrc", ".pem", ".key", ".netrc", ".npmrc", ".pypirc"].iter().any(|end| name.ends_with(end))
}
