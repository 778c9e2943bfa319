//! Writes a year of closed items, through the events that close and purge real ones.

use std::sync::Arc;

use jiff::Timestamp;
use triage_core::id::{ChannelId, MessageId};
use triage_core::item::{
    CLOSED_ITEM_RETENTION, CloseReason, Item, ItemChange, ItemEvent, ItemSet, build_tracked_item,
};
use triage_core::message::{AccountType, Author, ChangeKind, Message};
use triage_core::policy::Policy;
use triage_core::source::{Source, SourceBatch, SourceKind};
use triage_engine::clock::Clock;
use triage_engine::repository::Repositories;
use triage_sandbox::slack::{Slack, TEAM_URL};
use triage_slack::message::build_permalink;

/// The number of retention periods in a year.
const PERIOD_COUNT: i32 = 26;

/// Closes `item_count` items of the digest `team` in each retention period. Those of the last period
/// stay stored, and the others remain as request timings.
pub async fn write_closed_items(
    repositories: &Repositories,
    slack: &Slack,
    channels: &[String],
    item_count: usize,
) {
    let to_batch = |name: &String| {
        let (id, name) = (slack.get_channel_id(name).as_str().into(), format!("#{name}"));
        SourceBatch::new(Source { id, name, kind: SourceKind::Channel }, Vec::new())
    };
    let batches: Vec<_> = channels.iter().map(to_batch).collect();
    let (watches, end) = (&repositories.watches, Timestamp::now() - CLOSED_ITEM_RETENTION / 7);
    let mut checkpoint = watches.get_or_create_checkpoint("team", end).await.unwrap();
    for period in (0..PERIOD_COUNT).rev() {
        let closed_at = end - CLOSED_ITEM_RETENTION * period;
        let compute_events = |stored: &ItemSet| {
            let mut events: Vec<_> =
                stored.iter().map(|item| (item.id.clone(), ItemEvent::Purged)).collect();
            for (index, batch) in (1..).zip(batches.iter().cycle().take(item_count)) {
                let age = CLOSED_ITEM_RETENTION * index / item_count as i32;
                let item = build_item(batch, closed_at - age);
                let (id, url) = (item.id.clone(), item.get_url().unwrap().to_owned());
                let lifecycle = [
                    ItemEvent::Opened(item.into()),
                    ItemEvent::Shown(ItemChange::New),
                    ItemEvent::Closed(CloseReason::Resolved(url)),
                    ItemEvent::Shown(ItemChange::Closed),
                ];
                events.extend(lifecycle.map(|event| (id.clone(), event)));
            }
            events
        };
        let clock = Clock::new(move || closed_at);
        let commit =
            watches.commit_batch("team", &mut checkpoint, compute_events, closed_at, &clock);
        assert!(commit.await.unwrap());
    }
    watches.delete_checkpoint("team").await.unwrap();
    assert_eq!(repositories.items.list_items("team").await.unwrap().iter().count(), item_count);
}

fn build_item(batch: &SourceBatch, created_at: Timestamp) -> Item {
    let id = MessageId::Slack { ts: created_at.into(), thread: None };
    let author =
        Author { id: "U0EARLIER".into(), name: "Erin".into(), account_type: AccountType::Member };
    let message = Message {
        url: build_permalink(TEAM_URL, &ChannelId::from(batch.source.id.as_str()), &id),
        id,
        created_at,
        author: Arc::new(author),
        text: "Can someone look at the refund of invoice 1042?".into(),
        reactions: Vec::new(),
        change_kind: ChangeKind::New,
        edited_at: None,
        structure: None,
    };
    let batch = SourceBatch::new(batch.source.clone(), vec![message]);
    build_tracked_item(&batch, &batch.messages[0], &Policy::default(), created_at).unwrap()
}
