//! The personal tokens that `tracedock login` keeps, in a private file for each server.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

#[derive(Serialize, Deserialize)]
pub struct SavedLogin {
    pub url: String,
    pub secret: String,
}

/// Makes the folder of the files, which only its owner can open.
pub fn make_folder() -> anyhow::Result<PathBuf> {
    let folder = folder().context("there is no folder to keep a token in; set HOME or XDG_CONFIG_HOME")?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o700)))
        .with_context(|| format!("cannot make the private folder {}", folder.display()))?;
    Ok(folder)
}

fn folder() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("tracedock/logins"))
}

/// A URL can be longer than a file's name may be.
fn path_in(folder: &Path, url: &str) -> PathBuf {
    folder.join(format!("{}.json", hex::encode(digest(&SHA256, url.as_bytes()))))
}

impl SavedLogin {
    /// `url` is as `Client::url` gives it.
    pub fn read(url: &str) -> anyhow::Result<Option<Self>> {
        let Some(path) = folder().map(|folder| path_in(&folder, url)) else { return Ok(None) };
        // A service's home folder is often missing or another user's, and then it has no login.
        if !path.exists() {
            return Ok(None);
        }
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        // The parser's message is left out, since it may quote the secret.
        let saved = serde_json::from_slice(&bytes).ok().filter(|saved: &Self| saved.url == url);
        saved.map(Some).with_context(|| format!("{} is damaged; run `tracedock login` again", path.display()))
    }

    /// The file appears whole or not at all. A temporary file has the mode 600 from its start.
    pub fn write(&self) -> anyhow::Result<()> {
        let folder = make_folder()?;
        let path = path_in(&folder, &self.url);
        let write = || -> io::Result<()> {
            let file = NamedTempFile::new_in(&folder)?;
            serde_json::to_writer(&file, self)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn remove(url: &str) -> anyhow::Result<()> {
        let Some(path) = folder().map(|folder| path_in(&folder, url)) else { return Ok(()) };
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", path.display())),
        }
    }
}
