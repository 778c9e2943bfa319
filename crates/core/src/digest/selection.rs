//! Filters a digest's items for the response to a command.

use jiff::Timestamp;

use super::data::{Digest, Scope};
use crate::access::Visible;
use crate::finding::Priority;
use crate::id::{SourceId, UserId};
use crate::item::{Item, ItemSet};

impl Digest {
    /// Lists every open item, or those that cite `source`, and the items that this run closed.
    pub fn select_open_items(&mut self, source: Option<&SourceId>) {
        self.retain_items(|item| source.is_none_or(|source| item.sources.contains(source)));
        let now = self.now;
        self.closed.retain(|item| item.get_close_time() == Some(now) || item.has_expired());
        self.scope = Scope::Open;
    }

    /// Lists the items of `user`, whatever their status.
    pub fn select_assigned_items(&mut self, user: &UserId) {
        self.select_open_items(None);
        self.retain_items(|item| item.is_assigned_to(user));
        self.scope = Scope::Assigned;
    }

    /// Lists the items that opened or closed from `since` on, and the open items. `items` supplies
    /// the closed items that a digest has already reported.
    pub fn select_changes_since(&mut self, since: Timestamp, items: &Visible<ItemSet>) {
        let closed = items.iter_ranked().filter(|item| item.get_close_time() >= Some(since));
        self.closed = closed.cloned().collect();
        self.retain_items(|item| item.priority != Priority::Fyi);
        (self.header.since, self.scope) = (since, Scope::CatchUp);
    }

    /// Prevents the "nothing needs a person" headline, because items from before this digest's
    /// period are open.
    pub fn note_earlier_open_items(&mut self) {
        self.scope = Scope::Period;
    }

    fn retain_items(&mut self, predicate: impl Fn(&Item) -> bool) {
        self.entries.retain(|entry| predicate(&entry.item));
        self.closed.retain(predicate);
    }
}
