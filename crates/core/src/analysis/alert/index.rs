//! Finds the earlier alert that a message repeats, supersedes or resolves.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::group::AlertGroup;
use super::identity::Identity;
use super::pairing;
use super::parsed::ParsedAlert;
use super::state_words::AlertState;

/// An inexact match is searched for among this many of the sender's latest firing alerts.
const MAX_CANDIDATES: usize = 256;

struct Entry {
    /// From the latest firing, or from the recovery if it never fired.
    identity: Identity,
    group: Option<AlertGroup>,
    has_fired: bool,
}

/// The alerts of one sender, by conversation index.
#[derive(Default)]
pub(crate) struct AlertIndex {
    entries: BTreeMap<usize, Entry>,
    by_key: HashMap<String, usize>,
    by_incident: HashMap<String, usize>,
    firing: BTreeSet<usize>,
}

impl AlertIndex {
    /// `is_edited` is `true` for a message that was edited in place. If it shows a recovery, it was
    /// its own firing, so it resolves no similar alert.
    pub fn find_conversation(&self, alert: &ParsedAlert, is_edited: bool) -> Option<usize> {
        let identity = &alert.identity;
        let exact = self.by_key.get(&identity.key).copied();
        let is_recovery = alert.state == AlertState::Recovered;
        let find_incident = || {
            let indices = identity.incident_ids.iter().filter_map(|id| self.by_incident.get(id));
            indices
                .copied()
                .find(|index| pairing::is_same_incident(&self.entries[index].identity, identity))
        };
        let find_predecessor = || {
            let group = alert.group.as_ref().filter(|_| !is_edited)?;
            let mut predecessors = self.iter_firing_entries().filter(|(_, entry)| {
                entry.group.as_ref().is_some_and(|earlier| group.is_successor_of(earlier))
                    && !pairing::has_other_origin(&entry.identity, identity)
            });
            let (latest, _) = predecessors.next()?;
            (!is_recovery || predecessors.next().is_none()).then_some(latest)
        };
        exact
            .filter(|index| self.firing.contains(index))
            .or_else(find_incident)
            .or_else(find_predecessor)
            .or(exact.filter(|index| self.entries[index].has_fired))
            .or_else(|| (is_recovery && !is_edited).then(|| self.find_best_match(identity))?)
            .or(exact)
    }

    /// Returns `None` if several firing alerts match `recovery` equally well.
    fn find_best_match(&self, recovery: &Identity) -> Option<usize> {
        let scores = self.iter_firing_entries().filter_map(|(index, entry)| {
            let is_partial = entry.group.as_ref().is_some_and(AlertGroup::has_several_alerts)
                && !entry.identity.names.is_subset(&recovery.words)
                && recovery.lines.len() + recovery.fields.len() > 1;
            Some((pairing::score_match(&entry.identity, recovery).filter(|_| !is_partial)?, index))
        });
        let mut scores: Vec<_> = scores.collect();
        scores.sort_unstable();
        let (best_score, index) = scores.pop()?;
        scores.last().is_none_or(|(score, _)| *score < best_score).then_some(index)
    }

    fn iter_firing_entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.firing.iter().rev().take(MAX_CANDIDATES).map(|&index| (index, &self.entries[&index]))
    }

    /// Records `alert` as the latest top-level message of the conversation at `index`.
    pub fn insert_alert(&mut self, index: usize, alert: ParsedAlert) {
        let ParsedAlert { state, identity, mut group, .. } = alert;
        let has_fired = state == AlertState::Firing;
        self.by_incident.extend(identity.incident_ids.iter().map(|id| (id.clone(), index)));
        if has_fired {
            self.firing.insert(index);
        } else {
            self.firing.remove(&index);
        }
        if let Some(earlier) = self.entries.get(&index) {
            if !has_fired {
                return;
            }
            if let (Some(group), Some(earlier_group)) = (&mut group, &earlier.group) {
                group.record_predecessor(earlier_group);
                // A superseded notification no longer describes the group.
                self.by_key.remove(&earlier.identity.key);
            }
        }
        self.by_key.insert(identity.key.clone(), index);
        self.entries.insert(index, Entry { identity, group, has_fired });
    }
}
