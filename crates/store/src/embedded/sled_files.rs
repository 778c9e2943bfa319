//! Opens, syncs and compacts sled's files so that a kill at any point loses no committed data.
//! Invariant: the caller holds the server lock, so no other process accesses these files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};

use super::files::{self, PathContext, build_corruption_error, ignore_not_found};
use super::last_commit::LastCommit;
use crate::{StoreError, Version};

/// Part of the storage format: sled rejects files created with another segment size.
pub(super) const SEGMENT_BYTES: usize = 512 * 1024;
const CACHE_BYTES: u64 = 1024 * 1024;
/// The files are compacted once they exceed twice their last compacted size by this much.
const COMPACTION_MARGIN_BYTES: u64 = 8 * 1024 * 1024;
const COMPACTED_BYTES_KEY: &str = "compacted-bytes";
const CHECKSUM_KEY: &str = "checksum";
pub(super) const LAST_VERSION_KEY: &str = "last-version";
pub(super) const LOG_FILE: &str = "db";
const LOCK_RETRY_POLICY: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(2)).with_max_times(2500);
const ERROR_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The new value of each sled key. `None` deletes the key.
pub(super) type Batch = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub(super) struct Sled {
    db: sled::Db,
    /// Dropped after `db`, so the watchdog thread owns the last handle.
    _watchdog: mpsc::Sender<()>,
    path: PathBuf,
    /// Blob files are named by log offset, so only those with a greater offset can be unsynced.
    last_synced_blob: Option<u64>,
    size_bytes: u64,
    compacted_bytes: u64,
    last_commit: LastCommit,
}

impl Sled {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        remove_stale_files(path).with_path(path)?;
        if !path.try_exists().with_path(path)? {
            rebuild_database(path, None)?;
        }
        // sled panics on some kinds of corruption.
        catch_unwind(|| Self::open_database(path))
            .unwrap_or_else(|_| Err(build_corruption_error(path, "sled cannot parse its files")))
    }

    fn open_database(path: &Path) -> Result<Self, StoreError> {
        let config = sled::Config::new()
            .path(path)
            .segment_size(SEGMENT_BYTES)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None);
        // The threads of a dropped database briefly retain sled's file lock.
        let db = (|| config.open())
            .retry(LOCK_RETRY_POLICY)
            .sleep(thread::sleep)
            .when(|error| error.to_string().contains("could not acquire lock"))
            .call()
            .with_path(path)?;
        let watchdog = spawn_watchdog(db.clone()).with_path(path)?;
        let mut sled = Self {
            db,
            _watchdog: watchdog,
            path: path.to_owned(),
            last_synced_blob: None,
            size_bytes: 0,
            compacted_bytes: 0,
            last_commit: LastCommit { version: 0, checksum: 0 },
        };
        sled.compacted_bytes = sled.read_counter(COMPACTED_BYTES_KEY)?.unwrap_or(0);
        sled.last_commit = sled.verify_checksum()?;
        // A killed server may have written a commit without syncing it.
        sled.flush_to_disk()?;
        files::sync_path(path).with_path(path)?;
        Ok(sled)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn last_commit(&self) -> LastCommit {
        self.last_commit
    }

    pub fn get_value(&self, key: &[u8]) -> Result<Option<sled::IVec>, StoreError> {
        self.db.get(key).with_path(&self.path)
    }

    pub fn iter_from(&self, start: Vec<u8>) -> sled::Iter {
        self.db.range(start..)
    }

    fn read_counter(&self, key: &str) -> Result<Option<u64>, StoreError> {
        let bytes = self.get_value(key.as_bytes())?;
        (bytes.map(|bytes| bytes.as_ref().try_into().map(u64::from_be_bytes)).transpose())
            .map_err(|error| build_corruption_error(&self.path, error))
    }

    /// Reads every pair and compares their checksum with the stored one, which format 1 lacks.
    fn verify_checksum(&self) -> Result<LastCommit, StoreError> {
        let mut checksum = 0u64;
        for pair in self.db.iter() {
            let (key, value) = pair.with_path(&self.path)?;
            checksum = checksum.wrapping_add(hash_pair(&key, Some(&value)));
        }
        if self.read_counter(CHECKSUM_KEY)?.is_some_and(|stored| stored != checksum) {
            return Err(build_checksum_error(&self.path));
        }
        Ok(LastCommit { version: self.read_counter(LAST_VERSION_KEY)?.unwrap_or(0), checksum })
    }

    /// Atomically writes `batch`, `version` and the new checksum.
    pub fn write_batch(&mut self, version: Version, mut batch: Batch) -> Result<(), StoreError> {
        batch.insert(LAST_VERSION_KEY.into(), Some(version.to_be_bytes().into()));
        let (mut sled_batch, mut checksum) = (sled::Batch::default(), self.last_commit.checksum);
        for (key, value) in batch {
            checksum = checksum
                .wrapping_sub(hash_pair(&key, self.get_value(&key)?.as_deref()))
                .wrapping_add(hash_pair(&key, value.as_deref()));
            match value {
                Some(value) => sled_batch.insert(key, value),
                None => sled_batch.remove(key),
            }
        }
        sled_batch.insert(CHECKSUM_KEY, &checksum.to_be_bytes());
        self.db.apply_batch(sled_batch).with_path(&self.path)?;
        self.last_commit = LastCommit { version, checksum };
        self.flush_to_disk()
    }

    pub fn needs_compaction(&self) -> bool {
        self.size_bytes > 2 * self.compacted_bytes + COMPACTION_MARGIN_BYTES
    }

    /// Rewrites the live entries into new files, because sled does not bound its own file size.
    pub fn compact_files(self) -> Result<Self, StoreError> {
        let path = self.path.clone();
        if let Err(error) = rebuild_database(&path, Some(self)) {
            // The partial copy may be the cause of a full disk.
            remove_stale_files(&path).with_path(&path)?;
            return Err(error);
        }
        Self::open(&path)
    }

    /// sled's flush neither calls fsync on Linux nor syncs the blob files that contain large pages.
    fn flush_to_disk(&mut self) -> Result<(), StoreError> {
        self.db.flush().with_path(&self.path)?;
        self.sync_files().with_path(&self.path)
    }

    fn sync_files(&mut self) -> io::Result<()> {
        let (log, blobs) = (self.path.join(LOG_FILE), self.path.join("blobs"));
        let previous_offset = self.last_synced_blob;
        self.size_bytes = fs::metadata(&log)?.len();
        // sled's threads remove obsolete blobs concurrently.
        for (name, blob) in files::list_directory(&blobs)? {
            self.size_bytes +=
                ignore_not_found(fs::metadata(&blob))?.map_or(0, |metadata| metadata.len());
            let offset = name.parse().ok();
            if offset > previous_offset {
                ignore_not_found(files::sync_path(&blob))?;
                self.last_synced_blob = self.last_synced_blob.max(offset);
            }
        }
        if self.last_synced_blob > previous_offset {
            files::sync_path(&blobs)?;
        }
        files::sync_path(&log)
    }
}

/// The checksum of the database is the sum of these values, so a commit updates it in linear time.
fn hash_pair(key: &[u8], value: Option<&[u8]>) -> u64 {
    let is_metadata = [CHECKSUM_KEY, COMPACTED_BYTES_KEY].map(str::as_bytes).contains(&key);
    let Some(value) = value.filter(|_| !is_metadata) else { return 0 };
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    ((key.len() as u64) << 32) + u64::from(hasher.finalize())
}

pub(super) fn build_checksum_error(path: &Path) -> StoreError {
    build_corruption_error(path, "its entries do not match their checksum")
}

/// Copies the database at `path`, if there is one, to `copy_path`. The copy is writable.
pub(super) fn copy_files(path: &Path, copy_path: &Path) -> Result<(), StoreError> {
    // After a kill between the two renames in `rebuild_database`, only the old files exist.
    let candidates = [path.to_owned(), get_sibling_paths(path).1];
    let Some(source) = candidates.iter().find(|path| path.exists()) else { return Ok(()) };
    for directory in ["", "blobs"] {
        let (source, target) = (source.join(directory), copy_path.join(directory));
        files::create_private_directory(&target).with_path(&target)?;
        let children = ignore_not_found(files::list_directory(&source)).with_path(&source)?;
        for (name, file) in children.into_iter().flatten().filter(|(_, file)| file.is_file()) {
            // sled's threads remove obsolete blobs concurrently.
            if let Some(mut reader) = ignore_not_found(File::open(&file)).with_path(&file)? {
                let mut writer = File::create(target.join(name)).with_path(&target)?;
                io::copy(&mut reader, &mut writer).with_path(&file)?;
            }
        }
    }
    Ok(())
}

/// After a failed write, a sled flush can block indefinitely. The spawned thread unblocks a pending
/// flush and runs the flush in sled's destructor, so that neither can block a request.
fn spawn_watchdog(db: sled::Db) -> io::Result<mpsc::Sender<()>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().name("sled-watchdog".into()).spawn(move || {
        while receiver.recv_timeout(ERROR_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if db.context.global_error().is_err() {
                let _ = db.flush();
            }
        }
    })?;
    Ok(sender)
}

/// Builds the database in a sibling directory and renames it to `path`, because a kill during
/// sled's first write of `conf` makes the database permanently unopenable.
fn rebuild_database(path: &Path, current: Option<Sled>) -> Result<(), StoreError> {
    let (new_path, old_path) = get_sibling_paths(path);
    files::create_private_directory(&new_path).with_path(&new_path)?;
    let mut new_database = Sled::open_database(&new_path)?;
    if let Some(current) = current {
        for pair in current.db.iter() {
            let (key, value) = pair.with_path(path)?;
            new_database.db.insert(key, value).with_path(&new_path)?;
        }
        new_database.flush_to_disk()?;
        if new_database.verify_checksum()? != current.last_commit {
            return Err(build_checksum_error(path));
        }
        new_database
            .db
            .insert(COMPACTED_BYTES_KEY, &new_database.size_bytes.to_be_bytes())
            .with_path(&new_path)?;
        new_database.flush_to_disk()?;
    }
    drop(new_database);
    files::sync_path(&new_path.join("conf")).with_path(&new_path)?;
    ignore_not_found(fs::rename(path, &old_path)).with_path(path)?;
    fs::rename(&new_path, path).with_path(path)?;
    files::sync_path(&path.join("..")).with_path(path)
}

fn remove_stale_files(path: &Path) -> io::Result<()> {
    let (new_path, old_path) = get_sibling_paths(path);
    // After a kill between the two renames in `rebuild_database`, the old files are still complete.
    if !path.try_exists()? {
        ignore_not_found(fs::rename(&old_path, path))?;
    }
    files::remove_directory(&new_path)?;
    files::remove_directory(&old_path)?;
    // sled treats a partially written snapshot as corrupt and fails to open.
    for (name, file) in ignore_not_found(files::list_directory(path))?.unwrap_or_default() {
        if name.starts_with("snap.") && name.ends_with(".generating") {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}

fn get_sibling_paths(path: &Path) -> (PathBuf, PathBuf) {
    (path.with_extension("new"), path.with_extension("old"))
}
