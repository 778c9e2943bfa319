//! Persistent outbox state: each message's delivery state, and each digest's outbox entry.

use derive_more::From;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triage_core::delivery::{
    Claim, ClaimWriter, DeliveryEvent, DeliveryState, DeliveryTrigger, IdempotencyKey,
};
use triage_core::id::{ChannelId, Ts};
use triage_core::item::ItemEvents;
use triage_store::Commit;

use super::checkpoint::{ChangeSet, load_checkpoint};
use super::database::{Database, Versioned, encode_value, retry_on_conflict};
use super::item::add_item_events;
use super::request_timing::add_observed_timings;
use crate::error::{Error, Result};
use crate::run::RunId;

pub(super) const DELIVERY_PREFIX: &str = "delivery/";
pub(super) const THREAD_PREFIX: &str = "thread/";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Delivery {
    pub state: DeliveryState,
    /// Applied in the commit that marks the message as sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub item_events: ItemEvents,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<Timestamp>,
}

/// Identifies a digest's pending messages. Only this run may claim them or advance the checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutboxEntry {
    pub key: IdempotencyKey,
    pub run: RunId,
    pub channel: ChannelId,
    /// Applied and removed when the first message is sent.
    #[serde(alias = "next")]
    pub changes: Option<ChangeSet>,
}

#[derive(Serialize, Deserialize)]
pub struct PostedDigest {
    pub digest: String,
    /// The run that ranked the digest. Its id is the prefix of the record names.
    pub run: RunId,
}

#[derive(Clone, From)]
pub struct DeliveryRepository(Database);

struct ClaimRequest<'a> {
    database: &'a Database,
    run: Option<&'a RunId>,
    item_events: &'a ItemEvents,
    now: Timestamp,
}

impl ClaimWriter for ClaimRequest<'_> {
    type Error = Error;

    async fn write_claim(&self, key: &IdempotencyKey) -> Result<bool> {
        let mut commit = Commit::default();
        if let Some(run) = self.run {
            let entry = load_outbox_entry(self.database, &key.digest).await?;
            if entry.value.as_ref().is_none_or(|entry| entry.run != *run) {
                return Ok(false);
            }
            commit = entry.add_expectation(commit);
        }
        let mut delivery = load_delivery(self.database, key).await?;
        if !delivery.value.state.is_sendable() {
            return Ok(false);
        }
        delivery.value = Delivery {
            state: DeliveryState::Sending,
            item_events: self.item_events.clone(),
            claimed_at: Some(self.now),
        };
        self.database.commit(delivery.add_write(commit)).await
    }
}

impl DeliveryRepository {
    pub async fn get_state(&self, key: &IdempotencyKey) -> Result<DeliveryState> {
        Ok(load_delivery(&self.0, key).await?.value.state)
    }

    pub async fn get_outbox_entry(&self, digest: &str) -> Result<Option<OutboxEntry>> {
        Ok(load_outbox_entry(&self.0, digest).await?.value)
    }

    /// Returns `false` if the checkpoint is past `base_revision` or a concurrent run is sending.
    pub(crate) async fn replace_outbox_entry(
        &self,
        new_entry: OutboxEntry,
        base_revision: u64,
    ) -> Result<bool> {
        let mut entry = load_outbox_entry(&self.0, &new_entry.key.digest).await?;
        let checkpoint = load_checkpoint(&self.0, &new_entry.key.digest).await?;
        let delivery = load_delivery(&self.0, &new_entry.key).await?;
        let revision = checkpoint.value.as_ref().map(|checkpoint| checkpoint.revision);
        if revision != Some(base_revision) || !delivery.value.state.is_sendable() {
            return Ok(false);
        }
        let mut commit = delivery.add_expectation(checkpoint.add_expectation(Commit::default()));
        if let Some(previous) = &entry.value {
            let previous = load_delivery(&self.0, &previous.key).await?;
            if previous.value.state == DeliveryState::Sending {
                return Ok(false);
            }
            commit = previous.add_expectation(commit);
        }
        entry.value = Some(new_entry);
        self.0.commit(entry.add_write(commit)).await
    }

    /// Sets the state of `key` to `Sending` if it is sendable. With `run`, the digest's outbox
    /// entry must also belong to that run.
    pub(crate) async fn claim_delivery(
        &self,
        key: &IdempotencyKey,
        run: Option<&RunId>,
        item_events: &ItemEvents,
        now: Timestamp,
    ) -> Result<Option<Claim>> {
        Claim::acquire(&ClaimRequest { database: &self.0, run, item_events, now }, key).await
    }

    /// Applies `event` to the state of `key`. The transition to `Sent` commits the message's
    /// changes too.
    pub(crate) async fn update_delivery_state(
        &self,
        key: &IdempotencyKey,
        event: DeliveryEvent,
        now: Timestamp,
    ) -> Result<DeliveryState> {
        retry_on_conflict(|| async {
            let mut delivery = load_delivery(&self.0, key).await?;
            let (before, after) = (delivery.value.state, delivery.value.state.apply_event(event));
            if after == before {
                return Ok(Some(after));
            }
            let mut commit = Commit::default();
            if let DeliveryState::Sent(ts) = after {
                let item_events = std::mem::take(&mut delivery.value.item_events);
                // A marker without a claim comes from another store, whose range may differ.
                if !before.is_sendable() {
                    commit = self.build_sent_commit(key, ts, &item_events, now).await?;
                }
            }
            delivery.value.state = after;
            Ok(self.0.commit(delivery.add_write(commit)).await?.then_some(after))
        })
        .await
    }

    /// A digest's message changes nothing if a later run has replaced its outbox entry.
    async fn build_sent_commit(
        &self,
        key: &IdempotencyKey,
        ts: Ts,
        item_events: &ItemEvents,
        now: Timestamp,
    ) -> Result<Commit> {
        let mut commit = Commit::default();
        if !key.trigger.is_digest() {
            return add_item_events(&self.0, commit, &key.digest, &[(item_events, now)]).await;
        }
        let mut stored_entry = load_outbox_entry(&self.0, &key.digest).await?;
        let mut stored_checkpoint = load_checkpoint(&self.0, &key.digest).await?;
        let entry = stored_entry.value.as_mut().filter(|entry| entry.key == key.with_part(0));
        let (Some(entry), Some(checkpoint)) = (entry, &mut stored_checkpoint.value) else {
            return Ok(stored_entry.add_expectation(commit));
        };
        let mut run_events = Vec::new();
        if let Some(changes) = entry.changes.take_if(|_| key.part == 0) {
            (checkpoint.cursors, run_events) = (changes.cursors, changes.item_events);
            commit =
                add_observed_timings(&self.0, commit, &key.digest, changes.request_timings).await?;
            let posted = PostedDigest { digest: key.digest.clone(), run: entry.run.clone() };
            commit = commit.put(build_thread_key(&entry.channel, ts), encode_value(&posted));
        }
        checkpoint.revision += 1;
        let batches = [(&run_events[..], checkpoint.cursors.until), (item_events, now)];
        let commit = stored_entry.add_write(stored_checkpoint.add_write(commit));
        add_item_events(&self.0, commit, &key.digest, &batches).await
    }

    /// Returns the digest whose first message is `root`.
    pub async fn find_posted_digest(
        &self,
        channel: &ChannelId,
        root: Ts,
    ) -> Result<Option<PostedDigest>> {
        Ok(self.0.load_value(build_thread_key(channel, root)).await?.value)
    }

    /// Returns the digests posted at or after `since`, oldest first.
    pub async fn list_posted_digests(&self, since: Ts) -> Result<Vec<PostedDigest>> {
        self.0.list_values(THREAD_PREFIX, &format!("{THREAD_PREFIX}{since}")).await
    }

    /// Deletes thread index entries and non-digest deliveries older than `cutoff`.
    pub(crate) async fn delete_expired_deliveries(&self, cutoff: Timestamp) -> Result<()> {
        let first_kept = format!("{THREAD_PREFIX}{}", Ts::from(cutoff));
        self.0.delete_values::<PostedDigest>(THREAD_PREFIX, |entry| entry.key < first_kept).await?;
        let is_expired = |entry: &Versioned<Delivery>| {
            let key = IdempotencyKey::parse(&entry.key[DELIVERY_PREFIX.len()..]);
            // The watch would send an unconfirmed post again if its state were deleted.
            let is_unconfirmed =
                matches!(entry.value.state, DeliveryState::Sending | DeliveryState::Unconfirmed);
            let is_kept = |trigger: &DeliveryTrigger| {
                trigger.is_digest()
                    || (is_unconfirmed && matches!(trigger, DeliveryTrigger::Watch(_)))
            };
            key.is_some_and(|key| !is_kept(&key.trigger))
                && entry.value.claimed_at.is_some_and(|time| time < cutoff)
        };
        self.0.delete_values(DELIVERY_PREFIX, is_expired).await
    }
}

pub(super) async fn load_delivery(
    database: &Database,
    key: &IdempotencyKey,
) -> Result<Versioned<Delivery>> {
    database.load_value(build_delivery_key(key)).await
}

pub(super) async fn load_outbox_entry(
    database: &Database,
    digest: &str,
) -> Result<Versioned<Option<OutboxEntry>>> {
    database.load_value(format!("outbox/{digest}")).await
}

pub(super) fn build_delivery_key(key: &impl std::fmt::Display) -> String {
    format!("{DELIVERY_PREFIX}{key}")
}

fn build_thread_key(channel: &ChannelId, root: Ts) -> String {
    format!("{THREAD_PREFIX}{root}/{channel}")
}
