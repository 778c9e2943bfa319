//! Backups: state directories with a manifest, which appear only when complete and are only read.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::database::{self, Database};
use super::files::{self, PARTIAL_PREFIX, PathContext, build_corruption_error, ignore_not_found};
use super::layout::{FORMAT_FILE, Layout, MANIFEST_FILE};
use super::records::RecordFiles;
use super::request::Request;
use super::{integrity, run_blocking};
use crate::copy::{self, CopyStats};
use crate::{Entry, Store, StoreError};

/// Until a commit ends, sled retains every version of the pages that it rewrites.
const ENTRIES_PER_COMMIT: usize = 5_000;

#[derive(Serialize, Deserialize)]
struct Manifest {
    entry_count: usize,
    entries_sha256: String,
    record_count: usize,
    record_sha256: BTreeMap<String, String>,
}

/// A backup, or a copy of a state directory, whose entries and records have been verified.
pub struct Backup {
    layout: Layout,
    entries: Vec<Entry>,
    record_names: Vec<String>,
    has_manifest: bool,
}

impl Backup {
    /// Writes a backup of `source` to `directory`, which must be absent or empty.
    pub async fn create(source: &dyn Store, directory: &Path) -> Result<CopyStats, StoreError> {
        let directory = std::path::absolute(directory).with_path(directory)?;
        // An existing directory may be a mount point, or have a parent that is not writable.
        let parent = directory.parent().filter(|_| !directory.exists()).unwrap_or(&directory);
        fs::create_dir_all(parent).with_path(parent)?;
        let staging =
            tempfile::Builder::new().prefix(PARTIAL_PREFIX).tempdir_in(parent).with_path(parent)?;
        let layout = Layout::new(&staging.path().join("backup"))?;
        layout.create_directories()?;

        let entries = source.list("", "").await?;
        let mut record_sha256 = BTreeMap::new();
        let records = RecordFiles(layout.get_records_path());
        let corrupt_record_names = copy::read_records(source, async |name, body| {
            record_sha256.insert(name.clone(), hash_record(&body));
            let records = records.clone();
            run_blocking(move || records.put_record(&name, &body)).await
        })
        .await?;
        let (entry_count, record_count) = (entries.len(), record_sha256.len());
        let entries_sha256 = hash_entries(&entries);
        let manifest = Manifest { entry_count, entries_sha256, record_count, record_sha256 };

        run_blocking(move || {
            write_entries(&Database::open(layout.clone())?, &entries)?;
            let json = serde_json::to_string_pretty(&manifest).expect("the keys are strings");
            files::replace_file(layout.root(), MANIFEST_FILE, &json).with_path(&directory)?;
            Self::verify_contents(layout.clone(), &staging.path().join("sled"))?;
            layout.write_format()?;
            move_directory(layout.root(), &directory).with_path(&directory)
        })
        .await?;
        Ok(CopyStats { entry_count, record_count, corrupt_record_names })
    }

    /// Reads and verifies all of `directory`, without modifying it.
    pub async fn open(directory: &Path) -> Result<Self, StoreError> {
        let layout = Layout::new(directory)?;
        let verified = run_blocking(move || {
            layout.read_format()?;
            let temporary_directory = tempfile::tempdir().with_path(&std::env::temp_dir())?;
            Self::verify_contents(layout, &temporary_directory.path().join("sled"))
        });
        verified.await.map_err(|error| {
            let (path, cause) = match error {
                StoreError::Corrupt { path, cause } => (path, cause),
                StoreError::CorruptRecord(name) => (
                    directory.display().to_string(),
                    format!("the record {name} is truncated or altered"),
                ),
                error => return error,
            };
            StoreError::CorruptBackup { path, cause }
        })
    }

    pub fn get_stats(&self) -> CopyStats {
        CopyStats {
            entry_count: self.entries.len(),
            record_count: self.record_names.len(),
            corrupt_record_names: Vec::new(),
        }
    }

    /// `false` for a backup of format 1 and for a copied state directory.
    pub fn has_manifest(&self) -> bool {
        self.has_manifest
    }

    /// Fails if `target` contains any entry or record. The entries get new versions.
    pub async fn restore_into(self, target: &dyn Store) -> Result<CopyStats, StoreError> {
        let stats = self.get_stats();
        copy::import_entries(self.entries, target).await?;
        for name in self.record_names {
            let (layout, record_name) = (self.layout.clone(), name.clone());
            let body = run_blocking(move || read_record(&layout, &record_name)).await?;
            target.put_record(&name, &body).await?;
        }
        Ok(stats)
    }

    fn verify_contents(layout: Layout, copy_path: &Path) -> Result<Self, StoreError> {
        let manifest = read_manifest(&layout)?;
        let (sled, sled_path) =
            (integrity::open_verified_copy(&layout, copy_path)?, layout.get_sled_path());
        // Every release commits the entries of a backup, even if there are none.
        if sled.last_commit().version == 0 {
            return Err(build_corruption_error(&sled_path, "it contains no commit"));
        }
        let entries = database::list_entries(&sled, "", "")?;
        let Some(manifest) = manifest else {
            let record_names = RecordFiles(layout.get_records_path()).list_names()?;
            record_names.iter().try_for_each(|name| read_record(&layout, name).map(drop))?;
            return Ok(Self { layout, entries, record_names, has_manifest: false });
        };

        let counts = (entries.len(), manifest.record_sha256.len());
        if counts != (manifest.entry_count, manifest.record_count)
            || hash_entries(&entries) != manifest.entries_sha256
        {
            let cause = format!("its contents do not match {MANIFEST_FILE}");
            return Err(build_corruption_error(layout.root(), cause));
        }
        for (name, expected_hash) in &manifest.record_sha256 {
            if hash_record(&read_record(&layout, name)?) != *expected_hash {
                return Err(StoreError::CorruptRecord(name.clone()));
            }
        }
        let record_names = manifest.record_sha256.into_keys().collect();
        Ok(Self { layout, entries, record_names, has_manifest: true })
    }
}

/// Makes at least one commit, since a backup without any is invalid.
fn write_entries(database: &Database, entries: &[Entry]) -> Result<(), StoreError> {
    for chunk in entries.chunks(ENTRIES_PER_COMMIT).chain(entries.is_empty().then_some(entries)) {
        database.handle_request(&Request::Commit(copy::build_import_commit(chunk.to_vec())))?;
    }
    Ok(())
}

fn read_manifest(layout: &Layout) -> Result<Option<Manifest>, StoreError> {
    let path = layout.root().join(MANIFEST_FILE);
    let json = ignore_not_found(fs::read(&path)).with_path(&path)?;
    json.map(|json| serde_json::from_slice(&json))
        .transpose()
        .map_err(|error| build_corruption_error(&path, error))
}

fn read_record(layout: &Layout, name: &str) -> Result<String, StoreError> {
    match RecordFiles(layout.get_records_path()).get_record(name) {
        Ok(None) | Err(StoreError::BadRecordName(_)) => {
            Err(build_corruption_error(layout.root(), format!("the record {name:?} is missing")))
        }
        result => result.map(Option::unwrap_or_default),
    }
}

fn hash_record(body: &str) -> String {
    hex::encode(Sha256::digest(body))
}

fn hash_entries(entries: &[Entry]) -> String {
    let mut hasher = Sha256::new();
    for text in entries.iter().flat_map(|entry| [&entry.key, &entry.value]) {
        hasher.update((text.len() as u64).to_be_bytes());
        hasher.update(text);
    }
    hex::encode(hasher.finalize())
}

/// Renames `source` to `target`. If `target` exists, moves the contents instead, with the format
/// marker last, because a directory without it is not restored.
fn move_directory(source: &Path, target: &Path) -> std::io::Result<()> {
    if !target.try_exists()? {
        fs::rename(source, target)?;
        return files::sync_path(&target.join(".."));
    }
    let mut children = files::list_directory(source)?;
    children.sort_by_key(|(name, _)| name == FORMAT_FILE);
    for (name, path) in children {
        fs::rename(path, target.join(name))?;
        files::sync_path(target)?;
    }
    Ok(())
}
