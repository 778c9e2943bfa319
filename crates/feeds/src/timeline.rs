//! Orders a feed's listed entries chronologically, and assigns each to its incident.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use triage_core::analysis::incident::{IncidentState, parse_entry_status};
use triage_core::id::compute_fingerprint;
use triage_core::message::ChangeKind;
use triage_core::source::cursor::{EntryRecord, EntryState, FeedCursor};

use crate::change_detection::{IdentifiedEntry, parse_stored_value};
use crate::incident_index::IncidentIndex;

pub struct TimelineEntry {
    pub identified: IdentifiedEntry,
    pub record: EntryRecord,
    is_follow_up: bool,
    /// Whether `record.incident_id` is already decided.
    is_assigned: bool,
}

impl TimelineEntry {
    fn new(
        identified: IdentifiedEntry,
        stored: Option<&EntryRecord>,
        is_status_feed: bool,
        now: Timestamp,
    ) -> Self {
        let entry = &identified.entry;
        let status = parse_entry_status(&entry.text, true);
        let state = match status.state {
            Some(IncidentState::Resolved) => EntryState::Resolved,
            None if !is_status_feed => EntryState::Ordinary,
            _ => EntryState::Open,
        };
        // Some feeds set every entry's date to the time of the request.
        let stored_date = stored.filter(|_| identified.change_kind.is_none()).map(|it| it.date);
        let record = EntryRecord {
            incident_id: stored.and_then(|stored| stored.incident_id.clone()),
            link: entry.classified_link.clone(),
            subject: (!entry.title.is_empty() && !status.subject.is_empty())
                .then(|| compute_fingerprint(&[&status.subject])),
            date: stored_date.or(entry.date.to_timestamp()).unwrap_or(now),
            state,
            is_removed: false,
        };
        Self {
            identified,
            record,
            is_follow_up: status.is_follow_up,
            is_assigned: stored.is_some(),
        }
    }

    pub fn get_incident_id(&self) -> &str {
        self.record.get_incident_id(&self.identified.identity)
    }
}

/// Returns `entries` oldest first, and an index of their incidents and those in `cursor`.
pub fn build_timeline(
    entries: Vec<IdentifiedEntry>,
    cursor: &FeedCursor,
    is_status_feed: bool,
    now: Timestamp,
) -> (Vec<TimelineEntry>, IncidentIndex) {
    let listed_ids: HashSet<String> = entries.iter().map(|it| it.identity.clone()).collect();
    // Feeds list the newest entry first, which determines the order of entries with equal dates.
    let timeline = entries.into_iter().rev().map(|identified| {
        let stored = cursor.records.get(&identified.identity);
        TimelineEntry::new(identified, stored, is_status_feed, now)
    });
    let mut timeline: Vec<_> = timeline.collect();
    match_republished_entries(&mut timeline, cursor, &listed_ids);
    timeline.sort_by_key(|TimelineEntry { identified, record, .. }| {
        // All updates of an incident may have the date on which it started.
        let is_dated_resolution =
            record.state == EntryState::Resolved && identified.entry.date.to_timestamp().is_some();
        (record.date, identified.change_kind.is_some(), is_dated_resolution)
    });

    let mut unlisted: Vec<_> =
        cursor.records.iter().filter(|(id, _)| !listed_ids.contains(*id)).collect();
    unlisted.sort_by_key(|(_, record)| (record.date, record.state == EntryState::Resolved));
    let mut unlisted = unlisted.into_iter().peekable();
    let mut index = IncidentIndex::default();
    for entry in &mut timeline {
        while let Some((id, record)) = unlisted.next_if(|(_, it)| it.date <= entry.record.date) {
            index.add_entry(record.get_incident_id(id), record);
        }
        if !entry.is_assigned {
            entry.record.incident_id = index.find_incident(&entry.record, entry.is_follow_up);
        }
        index.add_entry(entry.get_incident_id(), &entry.record);
    }
    unlisted.for_each(|(id, record)| index.add_entry(record.get_incident_id(id), record));
    (timeline, index)
}

/// What a republished entry must share with a known entry, in addition to its content.
#[derive(PartialEq, Eq, Hash)]
enum MatchKey<'a> {
    /// The known entry is still listed, or was removed earlier.
    LinkAndDate(&'a str, Timestamp),
    /// The remaining keys apply if the known entry was listed until this read.
    Link(&'a str),
    Date(Timestamp),
    /// The known entry has no record.
    ContentOnly,
}

/// Marks each new entry that repeats a known entry under another id as unchanged. The same text
/// with a later date, listed with the first entry or after its removal, is a recurrence and stays
/// new.
fn match_republished_entries(
    timeline: &mut [TimelineEntry],
    cursor: &FeedCursor,
    listed_ids: &HashSet<String>,
) {
    let mut incident_ids = HashMap::new();
    for (id, value) in &cursor.entries {
        let (content, removed_at) = parse_stored_value(value);
        let is_replaced = removed_at.is_none() && !listed_ids.contains(id);
        let Some(record) = cursor.records.get(id) else {
            incident_ids.extend(is_replaced.then_some(((content, MatchKey::ContentOnly), &**id)));
            continue;
        };
        let (link, date) = (&*record.link.fingerprint, record.date);
        let keys = [MatchKey::LinkAndDate(link, date), MatchKey::Link(link), MatchKey::Date(date)];
        let keys = keys.into_iter().take(if is_replaced { usize::MAX } else { 1 });
        incident_ids.extend(keys.map(|key| ((content, key), record.get_incident_id(id))));
    }
    for entry in timeline.iter_mut().filter(|it| it.identified.change_kind == Some(ChangeKind::New))
    {
        let (link, date) = (&*entry.record.link.fingerprint, entry.record.date);
        let content = &*entry.identified.entry.content_fingerprint;
        let keys = [
            MatchKey::LinkAndDate(link, date),
            MatchKey::Date(date),
            MatchKey::Link(link),
            MatchKey::ContentOnly,
        ];
        let incident_id =
            keys.into_iter().find_map(|key| Some(incident_ids.get(&(content, key))?.to_string()));
        if incident_id.is_some() {
            entry.record.incident_id = incident_id;
            (entry.identified.change_kind, entry.is_assigned) = (None, true);
        }
    }
}
