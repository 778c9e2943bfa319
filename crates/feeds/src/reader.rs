//! Converts a downloaded feed to a batch of the entries changed since a cursor, and a new cursor.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use triage_core::analysis::incident::is_status_feed;
use triage_core::id::{MessageId, UserId};
use triage_core::message::{AccountType, Author, ChangeKind, Message};
use triage_core::source::cursor::{EntryRecord, EntryState, FeedCursor};
use triage_core::source::{FetchStatus, SourceBatch};

use crate::change_detection::{IdentifiedEntry, build_cursor_entries, identify_entries};
use crate::date_filter::DateFilter;
use crate::document::parse_document;
use crate::download::Download;
use crate::feed::Feed;
use crate::removal::find_removed_entries;
use crate::secrets::Secrets;
use crate::timeline::{TimelineEntry, build_timeline};

/// Returns the changed entries of `download`, and the next cursor. `None` means that `cursor` stays
/// unchanged.
pub fn read_download(
    feed: &Feed,
    download: &Download,
    cursor: Option<&FeedCursor>,
    date_filter: DateFilter,
    now: Timestamp,
) -> (SourceBatch, Option<FeedCursor>) {
    let mut batch = SourceBatch::new(feed.source(), Vec::new());
    let document = match parse_document(download, &Secrets::from_url(&feed.url)) {
        Ok(document) => document,
        Err(reason) => return (SourceBatch::from_error(batch.source, reason), None),
    };
    let empty_cursor = FeedCursor::default();
    let previous = cursor.unwrap_or(&empty_cursor);
    let entries = identify_entries(document.entries, &previous.entries);
    // A replaced token may in fact be the id of another feed, whose backlog is not new.
    let url_fingerprint = feed.compute_url_fingerprint();
    let is_other_feed = previous.url_fingerprint.as_ref().is_some_and(|it| *it != url_fingerprint)
        && entries.iter().all(|entry| entry.change_kind.is_some());
    let date_filter = match cursor {
        None => Some(date_filter),
        Some(_) if is_other_feed => Some(DateFilter::from_partial_read(date_filter.since)),
        Some(cursor) => cursor.since.map(DateFilter::from_partial_read),
    };
    let (deferred, covered): (Vec<_>, Vec<_>) = entries.into_iter().partition(|identified| {
        date_filter.is_some_and(|filter| filter.is_deferred(identified.entry.date, now))
    });
    let is_complete = deferred.is_empty() && document.parse_error.is_none();
    let next_entries = build_cursor_entries(&covered, &previous.entries, now);

    let is_status = is_status_feed(&batch.source.name) || is_status_feed(&document.title);
    let (timeline, index) = build_timeline(covered, previous, is_status, now);
    if is_complete {
        batch.deleted = find_removed_entries(&timeline, &index, previous, is_other_feed);
    }
    let next_cursor = FeedCursor {
        // After an incomplete read, a 304 response would hide the unread entries.
        etag: download.etag.clone().filter(|_| is_complete),
        last_modified: download.last_modified.clone().filter(|_| is_complete),
        url_fingerprint: Some(url_fingerprint),
        records: build_cursor_records(&timeline, previous, &next_entries, is_complete),
        entries: next_entries,
        since: date_filter.filter(|_| document.parse_error.is_some()).map(|filter| filter.since),
    };

    let id = UserId(batch.source.id.0.clone());
    let author = Arc::new(Author { id, name: document.title, account_type: AccountType::Bot });
    let changes = timeline.iter().map(|timeline_entry| {
        let IdentifiedEntry { change_kind, entry, .. } = &timeline_entry.identified;
        // After feeds are reordered, an open incident must not be lost with its former cursor.
        let is_open = index.get_state(timeline_entry.get_incident_id()) == Some(EntryState::Open);
        let is_included = date_filter.is_none_or(|filter| filter.is_included(entry.date))
            || (is_other_feed && is_open);
        change_kind.filter(|kind| *kind == ChangeKind::Updated || is_included)
    });
    let changes: Vec<_> = changes.collect();
    add_messages(&mut batch, &timeline, &changes, previous, &author, now);
    if let Some(reason) = document.parse_error {
        batch.fetch_status = FetchStatus::Partial { reason };
    }
    (batch, Some(next_cursor))
}

/// Returns a record for each of `next_entries`.
fn build_cursor_records(
    timeline: &[TimelineEntry],
    previous: &FeedCursor,
    next_entries: &BTreeMap<String, String>,
    is_complete: bool,
) -> BTreeMap<String, EntryRecord> {
    let retained = next_entries.keys().filter_map(|id| {
        let placeholder = is_complete.then(EntryRecord::default);
        let record = previous.records.get(id).cloned().or(placeholder)?;
        Some((id.clone(), EntryRecord { is_removed: record.is_removed || is_complete, ..record }))
    });
    let listed = timeline.iter().map(|it| (it.identified.identity.clone(), it.record.clone()));
    retained.chain(listed).collect()
}

/// Adds every listed entry of each incident that changed or is listed again, the unchanged ones as
/// context. `changes` is parallel to `timeline`.
fn add_messages(
    batch: &mut SourceBatch,
    timeline: &[TimelineEntry],
    changes: &[Option<ChangeKind>],
    previous: &FeedCursor,
    author: &Arc<Author>,
    now: Timestamp,
) {
    let iter_previous_records = || previous.records.iter();
    let was_listed: HashSet<_> = iter_previous_records()
        .filter(|(_, record)| !record.is_removed)
        .map(|(id, record)| record.get_incident_id(id))
        .collect();
    let recorded: HashSet<_> =
        iter_previous_records().map(|(id, it)| it.get_incident_id(id)).collect();
    let (mut selected, mut newest_indices) = (HashSet::new(), HashMap::new());
    for (index, (entry, change)) in timeline.iter().zip(changes).enumerate() {
        let incident_id = entry.get_incident_id();
        let is_listed_again = entry.record.state == EntryState::Open
            && recorded.contains(incident_id)
            && !was_listed.contains(incident_id);
        selected.extend((change.is_some() || is_listed_again).then_some(incident_id));
        newest_indices.insert(incident_id, index);
    }
    let listed_ids: HashSet<_> = timeline.iter().map(|entry| &*entry.identified.identity).collect();
    for (index, (timeline_entry, change)) in timeline.iter().zip(changes).enumerate() {
        let incident_id = timeline_entry.get_incident_id();
        if !selected.contains(incident_id) {
            continue;
        }
        let IdentifiedEntry { identity, entry, .. } = &timeline_entry.identified;
        // An item cites the first entry, so the newest entry reuses that id once it is no longer
        // listed.
        let replaces_first =
            newest_indices[incident_id] == index && !listed_ids.contains(incident_id);
        let id = if replaces_first { incident_id } else { identity };
        if id != incident_id {
            batch.incident_ids.insert(id.to_owned(), incident_id.to_owned());
        }
        batch.messages.push(Message {
            id: MessageId::Entry(id.to_owned()),
            created_at: timeline_entry.record.date.min(now),
            author: author.clone(),
            text: entry.text.clone(),
            url: entry.link.clone(),
            reactions: Vec::new(),
            edited_at: None,
            structure: None,
            change_kind: match *change {
                Some(_) if replaces_first => ChangeKind::Updated,
                change => change.unwrap_or(ChangeKind::Context),
            },
        });
    }
}
