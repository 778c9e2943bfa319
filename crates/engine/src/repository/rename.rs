//! Copies a digest's state to its new name.
//!
//! The former keys stay, so that a process which still has the former config repeats nothing. The
//! ledger keeps the name that each run had.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use triage_core::delivery::DeliveryState;
use triage_core::item::ItemEvent;
use triage_store::Commit;

use super::checkpoint::{DigestCheckpoint, load_checkpoint};
use super::database::{Database, Versioned, retry_on_conflict};
use super::delivery::{DELIVERY_PREFIX, Delivery, PostedDigest, THREAD_PREFIX, load_outbox_entry};
use super::item::{ItemRepository, add_item_events};
use super::status::{self, load_status};
use super::watch::{WatchCheckpoint, load_post_log, load_watch_checkpoint};
use super::{correction, request_timing, shared_action};
use crate::error::Result;

/// Copies to `digest` the state of each digest that has `route_fingerprint` and is not in
/// `configured`.
pub(super) async fn migrate_renamed_digest(
    database: &Database,
    digest: &str,
    route_fingerprint: &str,
    configured: &[&str],
) -> Result<()> {
    for former in database.list_key_suffixes(status::PREFIX).await? {
        if !configured.contains(&former.as_str()) {
            let rename = Rename { database, former: &former, digest };
            retry_on_conflict(|| rename.copy_state(route_fingerprint)).await?;
        }
    }
    Ok(())
}

struct Rename<'a> {
    database: &'a Database,
    former: &'a str,
    digest: &'a str,
}

impl Rename<'_> {
    /// Copies in one commit, which also clears the former fingerprint. Returns `None` on a conflict.
    async fn copy_state(&self, route_fingerprint: &str) -> Result<Option<()>> {
        let Self { database, former, digest } = *self;
        let mut former_status = load_status(database, former).await?;
        if former_status.value.route_fingerprint.take_if(|own| own == route_fingerprint).is_none() {
            return Ok(Some(()));
        }
        let mut status = load_status(database, digest).await?;
        let mut checkpoint = load_checkpoint(database, digest).await?;
        let former_checkpoint = load_checkpoint(database, former).await?.value;
        let [until, former_until] = [&checkpoint.value, &former_checkpoint]
            .map(|checkpoint| checkpoint.as_ref().map(|checkpoint| checkpoint.cursors.until));
        // The name is new, or is used again after a rename, so whatever it stores is out of date.
        let is_replaced = status.value.route_fingerprint.is_none() && until <= former_until;

        let mut commit = former_status.add_write(checkpoint.add_expectation(Commit::default()));
        commit = self.add_deliveries(commit).await?;
        commit = self.add_watch_state(commit, is_replaced).await?;
        if is_replaced || until < former_until {
            if let Some(DigestCheckpoint { revision, cursors }) = former_checkpoint {
                let own_revision = checkpoint.value.as_ref().map_or(0, |own| own.revision + 1);
                checkpoint.value =
                    Some(DigestCheckpoint { revision: own_revision.max(revision), cursors });
                commit = checkpoint.add_write(commit);
            }
            commit = self.add_items(commit, former_until.filter(|_| !is_replaced)).await?;
            commit = self.add_copied_values(commit, request_timing::PREFIX, false).await?;
            for prefix in [correction::PREFIX, shared_action::PREFIX] {
                commit = self.add_copied_values(commit, prefix, is_replaced).await?;
            }
        }
        if is_replaced {
            commit = load_outbox_entry(database, digest).await?.add_deletion(commit);
            status.value = former_status.value.clone();
        }
        status.value.route_fingerprint = Some(route_fingerprint.to_owned());
        status.value.notice_count = status.value.notice_count.max(former_status.value.notice_count);
        Ok(database.commit(status.add_write(commit)).await?.then_some(()))
    }

    /// Prevents a second post for each trigger that the former digest has used, and assigns the
    /// threads of its posts to `digest`.
    async fn add_deliveries(&self, mut commit: Commit) -> Result<Commit> {
        let [former_prefix, prefix] = self.build_prefixes(DELIVERY_PREFIX);
        let own = self.database.list_versioned::<Delivery>(&prefix, "").await?;
        let mut own: HashMap<_, _> = own.into_iter().map(|it| (it.key.clone(), it)).collect();
        for former in self.database.list_versioned::<Delivery>(&former_prefix, "").await? {
            let key = former.key.replacen(&former_prefix, &prefix, 1);
            let (version, own_state) =
                own.remove(&key).map(|own| (own.version, own.value.state)).unwrap_or_default();
            let state = match former.value.state {
                DeliveryState::Sending => DeliveryState::Unconfirmed,
                state => state,
            };
            if own_state.is_sendable() && !state.is_sendable() {
                let value = Delivery { state, item_events: Vec::new(), ..former.value };
                commit = Versioned { key, version, value }.add_write(commit);
            }
        }
        for mut thread in self.database.list_versioned::<PostedDigest>(THREAD_PREFIX, "").await? {
            if thread.value.digest == self.former {
                self.digest.clone_into(&mut thread.value.digest);
                commit = thread.add_write(commit);
            }
        }
        Ok(commit)
    }

    /// The watch updates each copied post that has not ended, so that its controls name `digest`.
    async fn add_watch_state(&self, mut commit: Commit, is_replaced: bool) -> Result<Commit> {
        let Self { database, former, digest } = *self;
        let mut checkpoint = load_watch_checkpoint(database, digest).await?;
        if (is_replaced || checkpoint.value.is_none())
            && let Some(copy) = load_watch_checkpoint(database, former).await?.value
        {
            let revision = checkpoint.value.as_ref().map_or(0, |own| own.revision + 1);
            checkpoint.value = Some(WatchCheckpoint { revision, ..copy });
            commit = checkpoint.add_write(commit);
        }
        let mut posts = load_post_log(database, former).await?.value.posts;
        if posts.is_empty() {
            return Ok(commit);
        }
        posts.iter_mut().for_each(|post| _ = post.rendered.take_if(|state| !state.has_ended));
        let ids: HashSet<_> = posts.iter().map(|post| post.id.clone()).collect();
        let mut log = load_post_log(database, digest).await?;
        log.value.posts.retain(|post| !ids.contains(&post.id));
        log.value.posts.extend(posts);
        log.value.posts.sort_by_key(|post| post.created_at);
        Ok(log.add_write(commit))
    }

    /// With `merged_at`, keeps the other items of `digest` and its users' later actions. Otherwise
    /// replaces all of its items.
    async fn add_items(&self, commit: Commit, merged_at: Option<Timestamp>) -> Result<Commit> {
        let items = ItemRepository::from(self.database.clone());
        let (own, former) =
            (items.list_items(self.digest).await?, items.list_items(self.former).await?);
        let purged = own.iter().filter(|_| merged_at.is_none());
        let events: Vec<_> = (purged.map(|item| (item.id.clone(), ItemEvent::Purged)))
            .chain(former.iter().map(|it| (it.id.clone(), ItemEvent::Opened(it.clone().into()))))
            .collect();
        let batches = [(&events[..], merged_at.unwrap_or(Timestamp::MAX))];
        add_item_events(self.database, commit, self.digest, &batches).await
    }

    /// Copies the values under `prefix` and the former name. With `is_replaced`, deletes the other
    /// values of `digest`.
    async fn add_copied_values(
        &self,
        mut commit: Commit,
        prefix: &str,
        is_replaced: bool,
    ) -> Result<Commit> {
        let [former_prefix, prefix] = self.build_prefixes(prefix);
        let mut other_suffixes: HashSet<_> = match is_replaced {
            true => self.database.list_key_suffixes(&prefix).await?.into_iter().collect(),
            false => HashSet::new(),
        };
        for entry in self.database.store.list(&former_prefix, "").await? {
            let suffix = &entry.key[former_prefix.len()..];
            other_suffixes.remove(suffix);
            commit = commit.put(format!("{prefix}{suffix}"), entry.value);
        }
        Ok(other_suffixes.iter().fold(commit, |commit, it| commit.delete(format!("{prefix}{it}"))))
    }

    /// Returns `prefix` with the former name, and with the new one.
    fn build_prefixes(&self, prefix: &str) -> [String; 2] {
        [self.former, self.digest].map(|name| format!("{prefix}{name}/"))
    }
}
