//! Encodes an entry as small chunks in sled, so that every page fits in the log.
//!
//! sled stores a large page in a blob file, and if that write fails it can persist a partial batch.
//! `entry/KEY` contains the version, the number of extra chunks and the first chunk.

use sha2::{Digest, Sha256};

use super::sled_files::Batch;
use crate::Version;

const CHUNK_BYTES: usize = 2048;
const HEADER_PREFIX: &str = "entry/";

pub(super) struct EntryHeader<'a> {
    pub version: Version,
    pub extra_chunk_count: u64,
    pub first_chunk: &'a [u8],
}

impl<'a> EntryHeader<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (version, rest) = bytes.split_first_chunk()?;
        let (extra_chunk_count, first_chunk) = rest.split_first_chunk()?;
        Some(Self {
            version: u64::from_be_bytes(*version),
            extra_chunk_count: u64::from_be_bytes(*extra_chunk_count),
            first_chunk,
        })
    }
}

pub(super) fn build_header_key(key: &str) -> Vec<u8> {
    format!("{HEADER_PREFIX}{key}").into_bytes()
}

pub(super) fn parse_entry_key(header_key: &[u8]) -> Option<&str> {
    str::from_utf8(header_key).ok()?.strip_prefix(HEADER_PREFIX)
}

pub(super) fn build_chunk_keys(key: &str, count: u64) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |index| {
        [b"chunk/".as_slice(), &Sha256::digest(key), &index.to_be_bytes()].concat()
    })
}

pub(super) fn insert_entry(batch: &mut Batch, key: &str, version: Version, text: &str) {
    let mut chunks = text.as_bytes().chunks(CHUNK_BYTES);
    let first = chunks.next().unwrap_or_default();
    let count = chunks.len() as u64;
    batch.insert(
        build_header_key(key),
        Some([&version.to_be_bytes(), &count.to_be_bytes(), first].concat()),
    );
    for (chunk_key, chunk) in build_chunk_keys(key, count).zip(chunks) {
        batch.insert(chunk_key, Some(chunk.to_vec()));
    }
}

pub(super) fn remove_entry(batch: &mut Batch, key: &str, header: &EntryHeader<'_>) {
    batch.insert(build_header_key(key), None);
    batch
        .extend(build_chunk_keys(key, header.extra_chunk_count).map(|chunk_key| (chunk_key, None)));
}
