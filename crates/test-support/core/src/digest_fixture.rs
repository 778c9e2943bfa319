//! A fixture with a fake channel and its item set, which replaces the pipeline in tests.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use triage_core::access::AccessFilter;
use triage_core::digest::{Digest, DigestHeader, ItemControls};
use triage_core::finding::{Evidence, Finding, Findings, Priority, Ranker};
use triage_core::id::{ItemId, MessageId, Ts};
use triage_core::item::{
    Item, ItemAction, ItemEvent, ItemEvents, ItemSet, UserAction, apply_findings,
};
use triage_core::message::{AccountType, Author, ChangeKind, Message, Reaction};
use triage_core::source::{Source, SourceBatch, SourceKind};

pub struct DigestFixture {
    pub now: Timestamp,
    pub header: DigestHeader,
    pub item_set: ItemSet,
    /// The first batch is #support, which receives all messages.
    pub batches: Vec<SourceBatch>,
    pub findings: Findings,
}

pub fn build_channel_source(name: &str) -> Source {
    let id = format!("C{}", name.to_uppercase());
    Source { id: id.as_str().into(), name: format!("#{name}"), kind: SourceKind::Channel }
}

impl DigestFixture {
    /// Starts on a Monday at 08:00 in New York.
    pub fn new() -> Self {
        let now: Timestamp = "2027-03-01T13:00:00Z".parse().unwrap();
        let header = DigestHeader {
            name: "team".into(),
            since: now - SignedDuration::from_hours(24),
            until: now,
            zone: "America/New_York".into(),
            missed_slot: None,
            follows_state_loss: false,
            ranked_by: Ranker::Model,
            model_failure: None,
            controls: ItemControls::Menu { has_ticket_url: false },
        };
        let batches = vec![SourceBatch::new(build_channel_source("support"), Vec::new())];
        let (item_set, findings) = Default::default();
        Self { now, header, item_set, batches, findings }
    }

    /// Adds a message from Ada, dated one hour before `now`.
    pub fn add_message(&mut self, text: &str) -> Evidence {
        let batch = &mut self.batches[0];
        let created_at = self.now - SignedDuration::from_hours(1);
        let ts = Ts::from_micros(created_at.as_microsecond() + batch.messages.len() as i64);
        let author =
            Author { id: "UADA".into(), name: "Ada".into(), account_type: AccountType::Member };
        let message = Message {
            id: MessageId::Slack { ts, thread: None },
            created_at,
            author: Arc::new(author),
            text: text.into(),
            url: format!("https://acme.slack.example/archives/CSUPPORT/p{}", ts.micros()),
            reactions: Vec::new(),
            change_kind: ChangeKind::New,
            edited_at: None,
            structure: None,
        };
        let (source, url) = (batch.source.id.clone(), message.url.clone());
        let evidence = Evidence { source, message: message.id.clone(), url, quote: text.into() };
        batch.messages.push(message);
        evidence
    }

    /// Adds a message, and a finding that cites it for the next run.
    pub fn add_finding(&mut self, priority: Priority, title: &str, text: &str) -> &mut Finding {
        let evidence = vec![self.add_message(text)];
        self.findings.ranked.push(Finding {
            parts: Vec::new(),
            priority,
            title: title.into(),
            next_step: None,
            owner: None,
            runbook: None,
            evidence,
            requester: Some("UADA".into()),
            since: self.now - SignedDuration::from_hours(1),
            alert_fingerprint: None,
            tracked_item_id: None,
            status: Default::default(),
            is_possible_miss: false,
            first_reply_at: None,
            unanswered_since: None,
            requesters: Vec::new(),
        });
        self.findings.ranked.last_mut().unwrap()
    }

    pub fn get_item(&self, title: &str) -> &Item {
        self.item_set.iter().find(|item| item.title == title).expect("an item with this title")
    }

    pub fn get_item_id(&self, title: &str) -> ItemId {
        self.get_item(title).id.clone()
    }

    /// The first message of an item.
    pub fn get_message_mut(&mut self, title: &str) -> &mut Message {
        let id = self.get_item(title).message_refs[0].message.clone();
        self.batches[0].messages.iter_mut().find(|message| message.id == id).unwrap()
    }

    pub fn add_reaction(&mut self, title: &str, name: &str, user_id: &str) {
        let reaction = Reaction { name: name.into(), count: 1, user_ids: vec![user_id.into()] };
        self.get_message_mut(title).reactions.push(reaction);
    }

    pub fn click_item(&mut self, title: &str, action: ItemAction, name: &str) {
        self.click_item_by_id(self.get_item_id(title), action, name);
    }

    pub fn click_item_by_id(&mut self, item: ItemId, action: ItemAction, name: &str) {
        let user_id = format!("U{}", name.to_uppercase()).as_str().into();
        let action = UserAction { action, user_id, user_name: name.into() };
        self.item_set.apply_event(&item, &ItemEvent::UserAction(action), self.now);
    }

    pub fn advance_hours(&mut self, hours: i64) {
        self.now += SignedDuration::from_hours(hours);
    }

    /// Runs a digest and applies its events, without marking any item as shown.
    pub fn run_digest(&mut self) -> Digest {
        let (digest, events) = self.prepare_digest();
        self.item_set.apply_events(&events, self.now);
        digest
    }

    /// Runs a digest without applying its events, which are round-tripped through JSON.
    pub fn prepare_digest(&mut self) -> (Digest, ItemEvents) {
        let (findings, filter) = (std::mem::take(&mut self.findings), AccessFilter::allow_all());
        let outcome = apply_findings(
            self.item_set.clone(),
            &findings,
            &self.batches,
            &Default::default(),
            self.now,
        );
        let events =
            serde_json::from_str(&serde_json::to_string(&outcome.events).unwrap()).unwrap();
        self.header.until = self.now;
        let (items, batches) = (filter.apply(outcome.items), filter.apply(self.batches.clone()));
        let batches = batches.project(Vec::as_slice);
        let digest =
            Digest::new(self.header.clone(), &items, outcome.dropped_count, &findings, &batches);
        self.header.since = self.now;
        for message in self.batches.iter_mut().flat_map(|batch| &mut batch.messages) {
            message.change_kind = ChangeKind::Context;
        }
        (digest, events)
    }

    /// Runs a digest, marks all of its rows as shown, and returns its terminal rendering.
    pub fn post_digest(&mut self) -> String {
        let digest = self.run_digest();
        self.mark_shown(&digest);
        digest.to_terminal(100, false)
    }

    pub fn mark_shown(&mut self, digest: &Digest) {
        let rows = digest.build_view(&ItemSet::default()).rows;
        let shown: Vec<_> = rows.into_iter().filter_map(|row| row.item).collect();
        self.item_set.apply_events(&digest.build_shown_events(&shown), self.now);
    }
}
