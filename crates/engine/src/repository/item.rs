//! Items, each under its own key. The only write is the application of an `ItemEvent`.

use std::collections::{BTreeSet, HashMap};

use derive_more::From;
use jiff::Timestamp;
use triage_core::id::ItemId;
use triage_core::item::{Item, ItemEvent, ItemSet, apply_event};
use triage_store::{Commit, Entry, Version};

use super::database::{Database, Versioned, decode_value, retry_on_conflict};
use super::request_timing::add_purged_item;
use crate::error::Result;

/// Up to this many items are read by key. For more, one listing is faster than their round trips.
const MAX_KEY_LOOKUPS: usize = 32;

#[derive(Clone, From)]
pub struct ItemRepository(Database);

/// Some of a digest's items, as they were stored when they were read.
pub(crate) struct ItemSnapshot(Vec<Entry>);

impl ItemSnapshot {
    async fn load(database: &Database, digest: &str, ids: &BTreeSet<&ItemId>) -> Result<Self> {
        let mut entries = Vec::new();
        if ids.len() <= MAX_KEY_LOOKUPS {
            for id in ids {
                entries.extend(database.store.get(&build_item_key(digest, id.as_str())).await?);
            }
        } else {
            let prefix = build_item_key(digest, "");
            entries = database.store.list(&prefix, "").await?;
            entries.retain(|entry| ids.contains(&ItemId::from(&entry.key[prefix.len()..])));
        }
        Ok(Self(entries))
    }

    pub fn decode_items(&self) -> Result<ItemSet> {
        self.0.iter().map(|entry| decode_value::<Item>(&entry.key, &entry.value)).collect()
    }

    pub fn has_same_versions(&self, other: &Self) -> bool {
        self.iter_versions().eq(other.iter_versions())
    }

    fn iter_versions(&self) -> impl Iterator<Item = (&str, Version)> {
        self.0.iter().map(|entry| (entry.key.as_str(), entry.version))
    }
}

impl ItemRepository {
    pub async fn list_items(&self, digest: &str) -> Result<ItemSet> {
        let items: Vec<Item> = self.0.list_values(&build_item_key(digest, ""), "").await?;
        Ok(items.into_iter().collect())
    }

    pub async fn get_item(&self, digest: &str, id: &ItemId) -> Result<Option<Item>> {
        Ok(self.0.load_value(build_item_key(digest, id.as_str())).await?.value)
    }

    pub(crate) async fn load_snapshot(
        &self,
        digest: &str,
        ids: &BTreeSet<&ItemId>,
    ) -> Result<ItemSnapshot> {
        ItemSnapshot::load(&self.0, digest, ids).await
    }

    /// Applies `event` now, and returns the resulting item, or `None` if there is no item `id`.
    pub async fn apply_event(
        &self,
        digest: &str,
        id: &ItemId,
        event: &ItemEvent,
        now: Timestamp,
    ) -> Result<Option<Item>> {
        retry_on_conflict(|| async {
            let mut stored = self.0.load_value(build_item_key(digest, id.as_str())).await?;
            let before: Option<Item> = Option::take(&mut stored.value);
            stored.value = apply_event(before.clone(), event, now);
            let is_applied = stored.value == before
                || self.0.commit(add_item_write(Commit::default(), &stored)).await?;
            Ok(is_applied.then_some(stored.value))
        })
        .await
    }
}

/// Adds to `commit` the result of applying each batch of events, at its time, to the stored items.
pub(super) async fn add_item_events(
    database: &Database,
    mut commit: Commit,
    digest: &str,
    batches: &[(&[(ItemId, ItemEvent)], Timestamp)],
) -> Result<Commit> {
    let ids: BTreeSet<_> =
        batches.iter().flat_map(|(events, _)| events.iter().map(|(id, _)| id)).collect();
    if ids.is_empty() {
        return Ok(commit);
    }
    let snapshot = ItemSnapshot::load(database, digest, &ids).await?;
    let versions: HashMap<_, _> = snapshot.iter_versions().collect();
    let before = snapshot.decode_items()?;
    let mut items = before.clone();
    batches.iter().for_each(|(events, time)| items.apply_events(events, *time));
    for id in ids {
        if let Some(purged) =
            before.get(id).filter(|item| !item.is_open() && items.get(id).is_none())
        {
            commit = add_purged_item(commit, digest, purged);
        }
        let key = build_item_key(digest, id.as_str());
        let version = versions.get(key.as_str()).copied();
        commit = add_item_write(commit, &Versioned { key, version, value: items.get(id).cloned() });
    }
    Ok(commit)
}

fn add_item_write(commit: Commit, item: &Versioned<Option<Item>>) -> Commit {
    if item.value.is_some() { item.add_write(commit) } else { item.add_deletion(commit) }
}

pub(super) fn build_item_key(digest: &str, id: &str) -> String {
    format!("item/{digest}/{id}")
}
