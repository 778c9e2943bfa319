//! The paths and permissions of a state directory.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::files::{self, PathContext, ignore_not_found};
use crate::StoreError;
use crate::constants::FORMAT_VERSION;
use crate::format;

pub(super) const FORMAT_FILE: &str = "format";
pub(super) const MANIFEST_FILE: &str = "backup-manifest.json";
const LOCKS_DIRECTORY: &str = "locks";

/// Returns `true` if a store has been opened in `dir`. Unlike opening, this does not modify `dir`.
pub fn is_state_directory(dir: &Path) -> bool {
    // An unreadable directory returns `true`, so that `open_embedded` reports the error.
    dir.join(FORMAT_FILE).try_exists().unwrap_or(true)
}

#[derive(Clone)]
pub(super) struct Layout(PathBuf);

impl Layout {
    pub fn new(dir: &Path) -> Result<Self, StoreError> {
        Ok(Self(std::path::absolute(dir).with_path(dir)?))
    }

    /// Creates missing directories and files. A directory with a newer format is not modified.
    pub fn prepare_directory(dir: &Path) -> Result<Self, StoreError> {
        let layout = Self::new(dir)?;
        let root = layout.root();
        let existing = ignore_not_found(fs::metadata(root.join(FORMAT_FILE))).with_path(root)?;
        if let Some(metadata) = &existing {
            layout.read_format()?;
            if rustix::process::geteuid().is_root() && metadata.uid() != 0 {
                return Err(StoreError::OwnerMismatch {
                    path: root.display().to_string(),
                    uid: metadata.uid(),
                });
            }
        }
        layout.create_directories()?;
        if existing.is_none() {
            layout.write_format()?;
            // Best effort, since a parent need not be readable.
            let _ = files::sync_path(&root.join(".."));
        }
        Ok(layout)
    }

    /// An existing root keeps its mode, so all content is in private subdirectories.
    pub fn create_directories(&self) -> Result<(), StoreError> {
        if let Some(parent) = self.0.parent() {
            fs::create_dir_all(parent).with_path(parent)?;
        }
        for dir in [self.0.clone(), self.get_records_path(), self.0.join(LOCKS_DIRECTORY)] {
            files::create_private_directory(&dir).with_path(&dir)?;
        }
        Ok(())
    }

    /// Returns the stored format version, or an error if this release cannot read that format.
    pub fn read_format(&self) -> Result<u32, StoreError> {
        let path = self.0.join(FORMAT_FILE);
        let bytes = fs::read(&path).with_path(&path)?;
        let version = String::from_utf8_lossy(&bytes).trim().parse().map_err(|_| {
            files::build_corruption_error(&path, "the file does not contain an integer")
        })?;
        format::check_version(version).map(|()| version)
    }

    pub fn write_format(&self) -> Result<(), StoreError> {
        files::replace_file(&self.0, FORMAT_FILE, &format!("{FORMAT_VERSION}\n")).with_path(&self.0)
    }

    /// A backup that is opened for writing becomes a state directory, which invalidates its
    /// manifest.
    pub fn remove_manifest(&self) -> Result<(), StoreError> {
        ignore_not_found(fs::remove_file(self.0.join(MANIFEST_FILE))).map(drop).with_path(&self.0)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn get_sled_path(&self) -> PathBuf {
        self.0.join("sled")
    }

    pub fn get_records_path(&self) -> PathBuf {
        self.0.join("records")
    }

    /// Format 1 used another path, so a client of that release cannot write through this server.
    pub fn get_socket_path(&self) -> PathBuf {
        self.0.join(LOCKS_DIRECTORY).join("server.sock")
    }

    pub fn get_server_lock_path(&self) -> PathBuf {
        self.0.join("holder.lock")
    }

    pub fn get_lock_path(&self, name: &str) -> PathBuf {
        self.0.join(LOCKS_DIRECTORY).join(hex::encode(Sha256::digest(name)))
    }
}
