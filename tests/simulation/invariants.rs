//! Observes the messages, runs and posts, and checks the invariants from those observations only.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::finding::{FindingStatus, Ranker};
use triage_core::id::ItemId;
use triage_core::item::ItemSet;
use triage_core::source::FetchStatus;
use triage_core::source::cursor::INITIAL_FETCH_RANGE;
use triage_engine::stages::RankingRecord;
use triage_sandbox::slack::Post;

#[derive(Default)]
pub struct InvariantChecker {
    /// The messages that the invariants apply to. Their texts are unique.
    messages: Vec<ObservedMessage>,
    /// Keyed by run id.
    runs: BTreeMap<String, ObservedRun>,
    posts: Vec<ObservedPost>,
    /// Every title of every item that has been open in the store.
    item_titles: BTreeMap<ItemId, BTreeSet<String>>,
    /// The reason for each message that was exempted from the invariants.
    pub exemptions: Vec<&'static str>,
    pub has_first_checkpoint: bool,
    /// The time at which each text was posted or edited in Slack, including those in
    /// `excluded_texts`.
    write_times: Vec<(Timestamp, String)>,
    excluded_texts: Vec<String>,
    deleted_texts: Vec<String>,
    /// The first violation that was detected while the simulation ran.
    pub violation: Option<String>,
}

struct ObservedMessage {
    channel: String,
    time: Timestamp,
    text: String,
}

/// The input of one run.
struct ObservedRun {
    new_texts: BTreeSet<String>,
    /// The channels that the digest reports as unread or partially read.
    incomplete_channels: BTreeSet<String>,
    ranked_by: Ranker,
    until: Timestamp,
    clock_was_ahead: bool,
}

struct ObservedPost {
    key: IdempotencyKey,
    /// The id of the run that rendered the post.
    run: String,
    text: String,
    has_marker: bool,
}

impl InvariantChecker {
    pub fn record_message(&mut self, source_name: &str, time: Timestamp, text: &str) {
        if source_name.starts_with('#') {
            self.record_write(time, text);
        }
        self.messages.push(ObservedMessage {
            channel: source_name.to_owned(),
            time,
            text: text.to_owned(),
        });
    }

    pub fn record_write(&mut self, time: Timestamp, text: &str) {
        self.write_times.push((time, text.to_owned()));
    }

    /// Stops requiring `text`, which has been edited or deleted.
    pub fn exclude_message(&mut self, text: &str) {
        self.messages.retain(|message| message.text != text);
        self.excluded_texts.push(text.to_owned());
    }

    pub fn record_deletion(&mut self, text: &str) {
        self.exclude_message(text);
        self.deleted_texts.push(text.to_owned());
    }

    pub fn record_violation(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    /// Checks that no digest posted for one of `keys` holds deleted text.
    pub fn check_no_deleted_text(&self, keys: &[&str]) -> Result<(), String> {
        let is_checked = |post: &&ObservedPost| matches!(&post.key.trigger, DeliveryTrigger::Key(key) if keys.contains(&key.as_str()));
        let is_posted = |text: &&String| {
            self.posts.iter().filter(is_checked).any(|post| post.text.contains(*text))
        };
        self.deleted_texts
            .iter()
            .find(is_posted)
            .map_or(Ok(()), |text| Err(format!("posted after its deletion: {text}")))
    }

    pub fn record_run(&mut self, run: &str, record: RankingRecord, clock_was_ahead: bool) {
        let (batches, ranked_by) = (&record.input.batches, record.result.ranked_by);
        let new_texts = batches
            .iter()
            .flat_map(|batch| batch.iter_changed())
            .map(|message| message.text.clone());
        let incomplete_channels = batches
            .iter()
            .filter(|batch| batch.fetch_status != FetchStatus::Read)
            .map(|batch| batch.source.name.clone());
        let observed_run = ObservedRun {
            new_texts: new_texts.collect(),
            incomplete_channels: incomplete_channels.collect(),
            ranked_by,
            until: record.input.now,
            clock_was_ahead,
        };
        self.runs.insert(run.to_owned(), observed_run);
    }

    pub fn record_post(&mut self, key: IdempotencyKey, run: String, post: Post) {
        let is_marker_block = |block: &serde_json::Value| {
            block["block_id"].as_str().is_some_and(|id| id.starts_with("triage:"))
        };
        let has_marker = post.metadata.is_some() || post.blocks.iter().any(is_marker_block);
        self.posts.push(ObservedPost { key, run, text: post.render_text(), has_marker });
    }

    /// A digest does not list an item that is promised or waits on its requester.
    pub fn record_items(&mut self, items: &ItemSet) {
        for item in items.iter().filter(|item| item.is_open()) {
            if item.request.status == FindingStatus::Open {
                self.item_titles.entry(item.id.clone()).or_default().insert(item.title.clone());
            } else {
                self.item_titles.remove(&item.id);
                self.exempt_messages("exempt: deferred before it was shown", |checker, message| {
                    item.title.contains(&message.text)
                        && checker.is_covered(&message.text)
                        && !checker.is_shown(&message.text)
                });
            }
        }
    }

    /// The first run that writes a checkpoint fetches from `now - INITIAL_FETCH_RANGE` (one day).
    pub fn record_first_checkpoint(&mut self, now: Timestamp) {
        self.has_first_checkpoint = true;
        self.exempt_messages("exempt: before the first window", |_, message| {
            message.time < now - INITIAL_FETCH_RANGE
        });
    }

    /// Exempts the messages whose state cannot be recovered from a marker.
    pub fn record_store_loss(&mut self) {
        self.item_titles.clear();
        self.exempt_messages("exempt: its item was pending in a lost store", |checker, message| {
            message.text.contains('?')
                && checker.is_covered(&message.text)
                && !checker.is_shown(&message.text)
        });
        // A marker holds no feed cursor and no version of an edited message.
        self.exempt_messages(
            "exempt: a feed entry or an edit before a lost store",
            |checker, message| {
                (!message.channel.starts_with('#') || message.text.contains("Edited"))
                    && !checker.is_covered(&message.text)
            },
        );
        let covered = self.write_times.iter().filter(|(_, text)| self.is_covered(text));
        let newest = covered.map(|(time, _)| *time).max();
        self.exempt_messages(
            "exempt: reported as unread, or shown out of order, before a lost store",
            |checker, message| {
                let last = &checker.runs[&checker.iter_digests().last().unwrap().run];
                let is_before_resume_time =
                    match last.incomplete_channels.contains(&message.channel) {
                        true => message.time < last.until - INITIAL_FETCH_RANGE,
                        false => Some(message.time) <= newest,
                    };
                is_before_resume_time && !checker.is_covered(&message.text)
            },
        );
    }

    fn exempt_messages(
        &mut self,
        reason: &'static str,
        applies: impl Fn(&Self, &ObservedMessage) -> bool,
    ) {
        let (exempted, remaining): (Vec<_>, _) = std::mem::take(&mut self.messages)
            .into_iter()
            .partition(|message| applies(self, message));
        self.messages = remaining;
        self.exemptions.extend(exempted.iter().map(|_| reason));
    }

    /// Returns `true` if there is a digest to resume from, the clock of its run was not ahead, and
    /// Slack kept every marker.
    pub fn has_usable_markers(&self) -> bool {
        self.iter_digests().last().is_some_and(|post| !self.runs[&post.run].clock_was_ahead)
            && self.iter_digests().all(|post| post.has_marker)
    }

    pub fn get_latest_trigger(&self) -> Option<DeliveryTrigger> {
        self.iter_digests().last().map(|post| post.key.trigger.clone())
    }

    pub fn check_no_duplicates(&self) -> Result<(), String> {
        let mut keys = BTreeSet::new();
        match self.posts.iter().find(|post| !keys.insert(post.key.to_string())) {
            Some(duplicate) => Err(format!("posted twice: {}", duplicate.key)),
            None => Ok(()),
        }
    }

    pub fn check_no_loss(&self) -> Result<(), String> {
        let iter_texts = || self.messages.iter().map(|message| &message.text);
        if let Some(text) = iter_texts().find(|text| !self.is_covered(text)) {
            return Err(format!("never covered: {text}"));
        }
        let is_unshown = |titles: &&BTreeSet<String>| {
            let is_excluded =
                |title: &String| self.excluded_texts.iter().any(|text| title.contains(text));
            !titles.iter().any(|title| self.is_shown(title) || is_excluded(title))
        };
        if let Some(titles) = self.item_titles.values().find(is_unshown) {
            return Err(format!("never shown: the item {titles:?}"));
        }
        // The fake model creates an item for every question. The rules may rank a question
        // differently.
        let is_item = |text: &&String| {
            text.contains('?') && self.iter_rankers(text).all(|ranker| ranker == Ranker::Model)
        };
        match iter_texts().filter(is_item).find(|text| !self.is_shown(text)) {
            Some(text) => Err(format!("never shown: the question {text}")),
            None => Ok(()),
        }
    }

    fn iter_digests(&self) -> impl Iterator<Item = &ObservedPost> {
        self.posts.iter().filter(|post| post.key.part == 0)
    }

    /// Returns the ranker of each posted digest whose input had `text` as a new message.
    fn iter_rankers(&self, text: &str) -> impl Iterator<Item = Ranker> {
        let runs = self.iter_digests().map(|post| &self.runs[&post.run]);
        runs.filter(move |run| run.new_texts.contains(text)).map(|run| run.ranked_by)
    }

    fn is_covered(&self, text: &str) -> bool {
        self.iter_rankers(text).next().is_some()
    }

    fn is_shown(&self, text: &str) -> bool {
        self.posts.iter().any(|post| post.text.contains(text))
    }
}
