//! Classifies entries as new, updated or unchanged, and computes the entries that a cursor stores.
//!
//! A cursor maps an identity to the fingerprint of its content. For an entry that was removed from
//! the feed, a space and the Unix time at which the removal was detected follow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use triage_core::id::compute_fingerprint;
use triage_core::message::ChangeKind;

use crate::document::Entry;

/// Removed entries stay in the cursor in case they reappear.
const MAX_REMOVED_ENTRIES: usize = 1_000;

pub type KnownEntries = BTreeMap<String, String>;

pub struct IdentifiedEntry {
    pub identity: String,
    /// `None` if the entry is unchanged.
    pub change_kind: Option<ChangeKind>,
    pub entry: Entry,
}

/// Assigns each distinct entry a unique identity, independent of the order of `entries`.
pub fn identify_entries(
    mut entries: Vec<Entry>,
    known_entries: &KnownEntries,
) -> Vec<IdentifiedEntry> {
    let mut distinct = HashSet::new();
    entries.retain(|entry| {
        distinct.insert(compute_fingerprint(&[&entry.key, &entry.content_fingerprint]))
    });
    let mut key_counts = HashMap::<String, usize>::new();
    for entry in &entries {
        *key_counts.entry(entry.key.clone()).or_default() += 1;
    }
    let find_unchanged_identity = |entry: &Entry| {
        let is_same = |id: &String| {
            known_entries
                .get(id)
                .is_some_and(|stored| parse_stored_value(stored).0 == entry.content_fingerprint)
        };
        compute_identities(entry).into_iter().find(is_same)
    };
    let mut used_identities: HashSet<String> =
        entries.iter().filter_map(find_unchanged_identity).collect();
    let identified = entries.into_iter().map(|entry| {
        if let Some(identity) = find_unchanged_identity(&entry) {
            return IdentifiedEntry { identity, change_kind: None, entry };
        }
        let [by_key, by_title, by_content] = compute_identities(&entry);
        let has_unique_key = key_counts[&entry.key] == 1 && !known_entries.contains_key(&by_title);
        let preferred = if has_unique_key { by_key } else { by_title };
        let identity =
            if used_identities.insert(preferred.clone()) { preferred } else { by_content };
        let change_kind = if known_entries.contains_key(&identity) {
            ChangeKind::Updated
        } else {
            ChangeKind::New
        };
        IdentifiedEntry { identity, change_kind: Some(change_kind), entry }
    });
    identified.collect()
}

/// Returns the default identity, then those that distinguish entries with the same key.
fn compute_identities(entry: &Entry) -> [String; 3] {
    let Entry { key, title, content_fingerprint: content, .. } = entry;
    [
        compute_fingerprint(&[key]),
        compute_fingerprint(&[key, title]),
        compute_fingerprint(&[key, title, content]),
    ]
}

/// Returns the `present` entries and the most recently removed entries of `known_entries`.
///
/// The result is never smaller than `known_entries`, so a temporarily empty or truncated feed loses no
/// state.
pub fn build_cursor_entries(
    present: &[IdentifiedEntry],
    known_entries: &KnownEntries,
    now: Timestamp,
) -> KnownEntries {
    let mut next: KnownEntries = present
        .iter()
        .map(|identified| {
            (identified.identity.clone(), identified.entry.content_fingerprint.clone())
        })
        .collect();
    let mut removed: Vec<_> = known_entries
        .iter()
        .filter(|(identity, _)| !next.contains_key(*identity))
        .map(|(identity, value)| {
            let (content, removed_at) = parse_stored_value(value);
            (Reverse(removed_at.unwrap_or(now.as_second())), identity, content)
        })
        .collect();
    removed.sort();
    removed.truncate(MAX_REMOVED_ENTRIES.max(known_entries.len().saturating_sub(next.len())));
    for (Reverse(removed_at), identity, content) in removed {
        next.insert(identity.clone(), format!("{content} {removed_at}"));
    }
    next
}

/// Returns the content fingerprint, and the Unix time of the entry's removal.
pub fn parse_stored_value(value: &str) -> (&str, Option<i64>) {
    value
        .split_once(' ')
        .map_or((value, None), |(content, removed_at)| (content, removed_at.parse().ok()))
}
