//! Detects committed writes that sled has dropped or altered.

use std::fs;
use std::path::Path;

use super::files::{self, PathContext, build_corruption_error, ignore_not_found};
use super::last_commit::LastCommit;
use super::layout::Layout;
use super::records::RecordFiles;
use super::sled_files::{self, LAST_VERSION_KEY, LOG_FILE, SEGMENT_BYTES, Sled};
use crate::{StoreError, Version};

const MAX_SLED_HEADER_BYTES: usize = 32;

/// Fails unless `sled` contains the commit `expected`, unaltered, or a later one.
pub(super) fn check_last_commit(
    layout: &Layout,
    sled: &Sled,
    expected: Option<LastCommit>,
) -> Result<(), StoreError> {
    let actual = sled.last_commit();
    match expected {
        Some(expected) if actual.version < expected.version => {
            Err(build_lost_commits_error(layout, actual.version, expected.version))
        }
        Some(expected) if actual.version == expected.version && actual != expected => {
            Err(sled_files::build_checksum_error(&layout.get_sled_path()))
        }
        _ => Ok(()),
    }
}

/// Copies the sled files of `layout` to `copy_path`, then opens and verifies the copy. Opening the
/// originals would modify them: sled erases whatever follows the first corrupt byte of its log.
pub(super) fn open_verified_copy(layout: &Layout, copy_path: &Path) -> Result<Sled, StoreError> {
    let (path, expected) = (layout.get_sled_path(), LastCommit::read_file(layout.root())?);
    sled_files::copy_files(&path, copy_path)?;
    let replace_error_path = |error| match error {
        StoreError::Corrupt { cause, .. } => build_corruption_error(&path, cause),
        error => error,
    };
    // Read before sled opens, and therefore modifies, the copy.
    let logged_version = match expected {
        Some(_) => 0,
        None => inspect_format_1_log(copy_path).map_err(replace_error_path)?,
    };
    let sled = Sled::open(copy_path).map_err(replace_error_path)?;
    check_last_commit(layout, &sled, expected)?;
    if expected.is_none() {
        check_format_1_version(layout, sled.last_commit().version, logged_version)?;
    }
    Ok(sled)
}

/// Format 1 stored nothing outside sled about its commits, so the checks are heuristic.
fn check_format_1_version(
    layout: &Layout,
    version: Version,
    logged_version: Version,
) -> Result<(), StoreError> {
    // A kill leaves at most one incomplete commit in the log.
    if logged_version > version + 1 {
        return Err(build_lost_commits_error(layout, version, logged_version));
    }
    // A kill leaves at most one record before the first commit.
    let record_count = RecordFiles(layout.get_records_path()).list_names()?.len();
    if version == 0 && record_count > 1 {
        let cause = format!("it contains no commit, although {record_count} records exist");
        return Err(build_corruption_error(&layout.get_sled_path(), cause));
    }
    Ok(())
}

/// Fails if the log of the database at `path` is truncated, and returns the highest version in it,
/// including in the part that sled would discard.
fn inspect_format_1_log(path: &Path) -> Result<Version, StoreError> {
    let log = ignore_not_found(fs::read(path.join(LOG_FILE))).with_path(path)?.unwrap_or_default();
    let children = ignore_not_found(files::list_directory(path)).with_path(path)?;
    // sled pads the current segment before it writes a snapshot, except for less than one header.
    let has_snapshot = children.iter().flatten().any(|(name, _)| name.starts_with("snap."));
    if has_snapshot && log.len() < SEGMENT_BYTES - MAX_SLED_HEADER_BYTES {
        let cause = format!("the file `{LOG_FILE}` is truncated to {} bytes", log.len());
        return Err(build_corruption_error(path, cause));
    }
    // sled 0.34 serializes a key and its value each with a length prefix, and these prefixes cannot
    // occur in JSON text.
    let key = LAST_VERSION_KEY.as_bytes();
    let pattern = [&[key.len() as u8], key, &[size_of::<Version>() as u8]].concat();
    let values = memchr::memmem::find_iter(&log, &pattern)
        .filter_map(|offset| log[offset + pattern.len()..].first_chunk());
    Ok(values.map(|bytes| Version::from_be_bytes(*bytes)).max().unwrap_or(0))
}

fn build_lost_commits_error(layout: &Layout, actual: Version, expected: Version) -> StoreError {
    let cause = format!("it contains {actual} of the {expected} commits that were written");
    build_corruption_error(&layout.get_sled_path(), cause)
}

/// Verifies the files of `layout` without modifying them. The caller holds the server lock.
pub(super) fn verify_files(layout: &Layout) -> Result<(), StoreError> {
    let copy_path = layout.root().join("sled-copy");
    // A killed process may have left its copy.
    files::remove_directory(&copy_path).with_path(&copy_path)?;
    let result = open_verified_copy(layout, &copy_path).map(drop);
    result.and(files::remove_directory(&copy_path).with_path(&copy_path))
}
