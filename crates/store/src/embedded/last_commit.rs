//! The version and checksum of the last commit, in a file outside sled.
//!
//! sled opens a truncated or corrupt log as an older database, with no error. Invariant: this file
//! is written after sled's files are synced and before the commit returns, so no kill, full disk or
//! power loss leaves it ahead of sled.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::files::{self, PathContext, build_corruption_error, ignore_not_found};
use crate::{StoreError, Version, record};

const LAST_COMMIT_FILE: &str = "last-commit";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct LastCommit {
    pub version: Version,
    pub checksum: u64,
}

impl LastCommit {
    /// Returns `None` for a format-1 directory, and before the first open of a new one completes.
    pub fn read_file(root: &Path) -> Result<Option<Self>, StoreError> {
        let path = root.join(LAST_COMMIT_FILE);
        let Some(bytes) = ignore_not_found(fs::read(&path)).with_path(&path)? else {
            return Ok(None);
        };
        let parse_fields = |text: String| {
            let (version, checksum) = text.trim().split_once(' ')?;
            Some(Self { version: version.parse().ok()?, checksum: checksum.parse().ok()? })
        };
        match record::decode_body(LAST_COMMIT_FILE, bytes).ok().and_then(parse_fields) {
            None => Err(build_corruption_error(&path, "the file does not match its checksum")),
            last_commit => Ok(last_commit),
        }
    }

    /// Overwrites the file in place with the same length, which is atomic and allocates no space.
    /// It is not synced, because an outdated version is not reported as corruption.
    pub fn write_file(self, root: &Path) -> Result<(), StoreError> {
        let path = root.join(LAST_COMMIT_FILE);
        let text = record::encode_body(&format!("{:020} {:020}\n", self.version, self.checksum));
        match ignore_not_found(File::options().write(true).open(&path)).with_path(&path)? {
            Some(file) => file.write_all_at(text.as_bytes(), 0),
            None => files::replace_file(root, LAST_COMMIT_FILE, &text),
        }
        .with_path(&path)
    }
}
