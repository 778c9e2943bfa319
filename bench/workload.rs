//! The three workloads on which each command, button and view is measured.

use jiff::{SignedDuration, Timestamp};
use test_support::model::Reply;
use triage_engine::repository::Repositories;

use crate::closed_items::write_closed_items;
use crate::inputs::{self, MessageGenerator};
use crate::support::cli_harness::CliHarness;
use crate::support::model_responses::build_order_response;

/// The watch's `batch_interval`.
pub const BATCH_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
const CHANNEL_COUNT: usize = 10;

#[derive(Clone, Copy)]
pub struct WorkloadSize {
    feed_count: usize,
    /// Each has two deadlines: a reminder and an escalation.
    pub open_item_count: usize,
    /// The number of items that closed in each two weeks of the last year.
    closed_item_count: usize,
    pub new_message_count: usize,
    pub events_per_second: u32,
    ledger_row_count: usize,
    export_days: i64,
}

const SMALL: WorkloadSize = WorkloadSize {
    feed_count: 1,
    open_item_count: 10,
    closed_item_count: 5,
    new_message_count: 100,
    events_per_second: 1,
    ledger_row_count: 10,
    export_days: 7,
};
const MEDIUM: WorkloadSize = WorkloadSize {
    feed_count: 10,
    open_item_count: 500,
    closed_item_count: 500,
    new_message_count: 200,
    events_per_second: 10,
    ledger_row_count: 2_600,
    export_days: 365,
};
/// Ten times `MEDIUM`. The item counts are the most that a digest keeps, and the ledger size
/// corresponds to one year of 50 digests that run twice each weekday.
const LARGE: WorkloadSize = WorkloadSize {
    feed_count: 100,
    open_item_count: 5_000,
    closed_item_count: 5_000,
    new_message_count: 2_000,
    events_per_second: 100,
    ledger_row_count: 26_000,
    export_days: 3_650,
};
pub const SIZES: [WorkloadSize; 3] = [SMALL, MEDIUM, LARGE];

pub struct Workload {
    pub harness: CliHarness,
    pub size: WorkloadSize,
    pub channels: Vec<String>,
}

impl Workload {
    /// No digest has read the questions and the alert that become the open items.
    pub async fn new(size: WorkloadSize) -> Self {
        let harness = CliHarness::new().await;
        let slack = &harness.slack;
        let channels = inputs::create_channels(slack, CHANNEL_COUNT);
        let (feeds, lead) = (inputs::serve_feeds(size.feed_count).await, slack.ensure_user("olga"));
        harness.write_config_with_claude(
            &format!(
                "channels = {channels:?}\nfeeds = {feeds:?}\n\
                 ticket_url = \"https://tickets.example/new?title={{title}}\"\n\
                 [digest.watch]\nreply_within = \"2d\"\nescalate_to = [\"{lead}\"]\n\
                 batch_interval = \"{BATCH_INTERVAL:#}\""
            ),
            "max_day_usd = 1000",
        );
        harness
            .api
            .set_response_builder(|input| Reply::StructuredOutput(build_order_response(input)));
        inputs::write_export(&harness, size.export_days);

        let store = triage_store::open_embedded(&harness.resolve_path("state")).await.unwrap();
        let repositories = Repositories::open(store).await.unwrap();
        inputs::write_ledger(&repositories, size.ledger_row_count).await;
        write_closed_items(&repositories, slack, &channels, size.closed_item_count).await;
        // A wait that started before the watch was enabled has no deadline.
        let enabled_at = Timestamp::now() - inputs::MAX_QUESTION_AGE * 11 / 10;
        repositories.watches.get_or_create_checkpoint("team", enabled_at).await.unwrap();
        repositories.close().await;

        MessageGenerator::new(slack).add_questions(&channels, size.open_item_count - 1);
        let alert = "[FIRING:1] HighErrorRate\nseverity: critical, instance: web-1";
        slack.add_message(&channels[0], &slack.ensure_bot("alertmanager"), alert);
        Self { harness, size, channels }
    }

    /// Panics unless the store has as many items that are not closed as `size` states, within 2%.
    pub async fn assert_open_item_count(&self) {
        let items = self.harness.run_command("items --format json").await.parse_json();
        let (actual, expected) = (items.as_array().unwrap().len(), self.size.open_item_count);
        assert!(
            actual.abs_diff(expected) <= expected.div_ceil(50),
            "expected {expected} open items, got {actual}"
        );
    }
}
