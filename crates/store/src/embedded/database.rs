//! Versioned entries in sled. Requests are serialized, so each sees only complete, durable commits.

use std::sync::Mutex;

use super::chunks::{self, EntryHeader, build_header_key};
use super::files::{PathContext, build_corruption_error};
use super::integrity;
use super::last_commit::LastCommit;
use super::layout::Layout;
use super::request::{Reply, Request};
use super::sled_files::{Batch, Sled};
use crate::{Commit, CommitResult, Entry, StoreError};

pub(super) struct Database {
    layout: Layout,
    /// `None` after a failure, because sled then has unpersisted writes in memory and rejects new
    /// ones.
    sled: Mutex<Option<Sled>>,
}

impl Database {
    pub fn open(layout: Layout) -> Result<Self, StoreError> {
        Ok(Self { sled: Mutex::new(Some(open_verified_sled(&layout)?)), layout })
    }

    pub fn handle_request(&self, request: &Request) -> Result<Reply, StoreError> {
        // A panic leaves `guard` as `None`, like any other failure.
        let mut guard = self.sled.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut sled = guard.take().map_or_else(|| open_verified_sled(&self.layout), Ok)?;
        let reply = match request {
            Request::Get(key) => Reply::Entry(get_entry(&sled, key)?),
            Request::List { prefix, from } => Reply::Entries(list_entries(&sled, prefix, from)?),
            Request::Commit(commit) => Reply::Committed(self.apply_commit(&mut sled, commit)?),
            Request::Verify => {
                // sled stays open for a backup, as its cache may contain the only intact copy.
                *guard = Some(sled);
                return integrity::verify_files(&self.layout).map(|()| Reply::Verified);
            }
        };
        if matches!(reply, Reply::Committed(CommitResult::Applied(_))) && sled.needs_compaction() {
            // The commit is durable even if compaction fails.
            *guard = sled
                .compact_files()
                .inspect_err(|error| tracing::warn!(%error, "The state was not compacted"))
                .ok();
        } else {
            *guard = Some(sled);
        }
        Ok(reply)
    }

    fn apply_commit(&self, sled: &mut Sled, commit: &Commit) -> Result<CommitResult, StoreError> {
        for (key, expected) in &commit.expected {
            if get_entry(sled, key)?.map(|entry| entry.version) != *expected {
                return Ok(CommitResult::Conflict);
            }
        }
        let version = sled.last_commit().version + 1;
        let mut batch = Batch::new();
        for (key, value) in &commit.writes {
            if let Some(header) = sled.get_value(&build_header_key(key))? {
                let header = require_decoded(sled, EntryHeader::decode(&header))?;
                chunks::remove_entry(&mut batch, key, &header);
            }
            if let Some(text) = value {
                chunks::insert_entry(&mut batch, key, version, text);
            }
        }
        sled.write_batch(version, batch)?;
        sled.last_commit().write_file(self.layout.root())?;
        Ok(CommitResult::Applied(version))
    }
}

fn open_verified_sled(layout: &Layout) -> Result<Sled, StoreError> {
    let expected = LastCommit::read_file(layout.root())?;
    let sled = Sled::open(&layout.get_sled_path())?;
    integrity::check_last_commit(layout, &sled, expected)?;
    // A killed server may have synced a commit without recording it, and it is now readable.
    if expected != Some(sled.last_commit()) {
        sled.last_commit().write_file(layout.root())?;
    }
    Ok(sled)
}

fn get_entry(sled: &Sled, key: &str) -> Result<Option<Entry>, StoreError> {
    sled.get_value(&build_header_key(key))?.map(|header| read_entry(sled, key, &header)).transpose()
}

pub(super) fn list_entries(
    sled: &Sled,
    prefix: &str,
    from: &str,
) -> Result<Vec<Entry>, StoreError> {
    let key_prefix = build_header_key(prefix);
    let mut entries = Vec::new();
    for pair in sled.iter_from(build_header_key(prefix.max(from))) {
        let (key, header) = pair.with_path(sled.path())?;
        if !key.starts_with(&key_prefix) {
            break;
        }
        let key = require_decoded(sled, chunks::parse_entry_key(&key))?;
        entries.push(read_entry(sled, key, &header)?);
    }
    Ok(entries)
}

fn read_entry(sled: &Sled, key: &str, header: &[u8]) -> Result<Entry, StoreError> {
    let header = require_decoded(sled, EntryHeader::decode(header))?;
    let mut text = header.first_chunk.to_vec();
    for chunk_key in chunks::build_chunk_keys(key, header.extra_chunk_count) {
        text.extend(require_decoded(sled, sled.get_value(&chunk_key)?)?.iter());
    }
    let value = require_decoded(sled, String::from_utf8(text).ok())?;
    Ok(Entry { key: key.to_owned(), version: header.version, value })
}

fn require_decoded<T>(sled: &Sled, decoded: Option<T>) -> Result<T, StoreError> {
    decoded.ok_or_else(|| build_corruption_error(sled.path(), "an entry cannot be decoded"))
}
