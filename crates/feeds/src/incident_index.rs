//! Assigns entries to incidents, for feeds that publish each update under a new id.

use std::collections::{HashMap, HashSet};

use triage_core::source::cursor::{EntryLink, EntryRecord, EntryState, LinkScope};

/// The incidents of one feed, built from its entries in chronological order.
#[derive(Default)]
pub struct IncidentIndex {
    incidents: HashMap<String, Incident>,
    /// The incident of each link fingerprint, or `None` if several incidents share the link.
    by_link: HashMap<String, Option<String>>,
    unresolved_by_subject: HashMap<String, HashSet<String>>,
}

struct Incident {
    state: EntryState,
    link: EntryLink,
    /// Its keys in `unresolved_by_subject`.
    subjects: Vec<String>,
}

impl IncidentIndex {
    /// Returns the incident that `record` updates, if there is exactly one. A wrong match would
    /// let one incident's resolution close another, so an ambiguous entry starts a new incident.
    pub fn find_incident(&self, record: &EntryRecord, is_follow_up: bool) -> Option<String> {
        let by_link = self.by_link.get(&record.link.fingerprint).and_then(Option::as_ref);
        let by_subject = record
            .subject
            .as_ref()
            .and_then(|subject| self.unresolved_by_subject.get(subject))
            .filter(|ids| ids.len() == 1)
            .and_then(|ids| ids.iter().next())
            .filter(|id| is_follow_up || !are_distinct(&self.incidents[*id].link, &record.link));
        let id = match record.link.scope {
            LinkScope::Incident => by_link.or(by_subject),
            LinkScope::Page => by_subject.or(by_link.filter(|_| is_follow_up)),
            LinkScope::Site => by_subject,
        }?;
        let states = [record.state, self.incidents[id].state];
        (states != [EntryState::Ordinary; 2]).then(|| id.clone())
    }

    /// Adds `record` as the newest entry of the incident `id`.
    pub fn add_entry(&mut self, id: &str, record: &EntryRecord) {
        let linked_incident = self.by_link.entry(record.link.fingerprint.clone());
        let linked_incident = linked_incident.or_insert_with(|| Some(id.to_owned()));
        if linked_incident.as_deref() != Some(id) {
            let is_reusable = linked_incident.as_ref().is_some_and(|incident_id| {
                self.incidents[incident_id].state == EntryState::Resolved
            });
            *linked_incident = is_reusable.then(|| id.to_owned());
        }
        let incident = self.incidents.entry(id.to_owned()).or_insert_with(|| Incident {
            state: record.state,
            link: record.link.clone(),
            subjects: Vec::new(),
        });
        if record.state != EntryState::Ordinary {
            incident.state = record.state;
        }
        if incident.state == EntryState::Resolved {
            for subject in incident.subjects.drain(..) {
                self.unresolved_by_subject.entry(subject).or_default().remove(id);
            }
        } else if let Some(subject) = &record.subject {
            self.unresolved_by_subject.entry(subject.clone()).or_default().insert(id.to_owned());
            incident.subjects.push(subject.clone());
        }
    }

    /// Returns the state of the incident `id`, or `None` if it has no entry in the index.
    pub fn get_state(&self, id: &str) -> Option<EntryState> {
        self.incidents.get(id).map(|incident| incident.state)
    }
}

fn are_distinct(first: &EntryLink, second: &EntryLink) -> bool {
    first.scope != LinkScope::Site
        && second.scope != LinkScope::Site
        && first.fingerprint != second.fingerprint
}
