//! The scheduler over days and months, on a paused clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::source::cursor::OVERLAP;
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, RunSummary};
use triage_sandbox::slack::{Fault, Post};
use triage_server::Service;

use super::{QUESTION, assert_contains};
use crate::support::app_harness::AppHarness;

/// The name, time zone and schedule of each digest. Some slots fall in the hour that a DST
/// transition skips or repeats.
const DIGESTS: [(&str, &str, &str); 3] = [
    ("team", "America/New_York", "30 2,14 * * *"),
    ("london", "Europe/London", "30 1,15 * * *"),
    ("island", "Australia/Lord_Howe", "15 2,15 * * Sun-Fri"),
];

pub async fn start_service(harness: &AppHarness) -> Arc<Service> {
    let service = Service::new(harness.build_engine().await);
    service.start();
    service
}

/// Returns the key of `post`, the start of its window, and its resume time (shortly before the
/// window's end).
fn parse_marker(post: &Post) -> (IdempotencyKey, Timestamp, Timestamp) {
    let get_field =
        |name: &str| post.metadata.as_ref().unwrap()["event_payload"][name].as_str().unwrap();
    (
        IdempotencyKey::parse(get_field("key")).unwrap(),
        get_field("since").parse().unwrap(),
        get_field("resume").parse().unwrap(),
    )
}

async fn read_ledger_rows(harness: &AppHarness, digest: &str, outcome: Outcome) -> Vec<RunSummary> {
    let mut rows = Repositories::open(harness.store.clone())
        .await
        .unwrap()
        .ledger
        .list_runs(Timestamp::UNIX_EPOCH)
        .await
        .unwrap();
    rows.retain(|row| row.digest == digest && row.outcome == outcome);
    rows
}

async fn list_missed_slots(harness: &AppHarness, digest: &str) -> Vec<Timestamp> {
    read_ledger_rows(harness, digest, Outcome::Missed).await.iter().map(|row| row.time).collect()
}

#[tokio::test(start_paused = true)]
async fn long_outage_produces_one_late_digest() {
    let harness = AppHarness::new("2027-03-01T10:00Z", "schedule = \"0 9,16 * * *\"");
    let service = start_service(&harness).await;
    harness.clock.sleep_until("2027-03-01T15:59Z").await;
    assert_eq!(
        harness.slack.get_all_posts(),
        [],
        "a new digest must not be posted before its first slot"
    );
    harness.clock.sleep_until("2027-03-02T08:00Z").await;
    service.stop().await;

    harness.slack.add_message("support", "ana", QUESTION);
    harness.clock.sleep_until("2027-03-04T12:00Z").await;
    let _service = start_service(&harness).await;
    harness.clock.sleep_until("2027-03-04T16:05Z").await;

    let posts: Vec<_> =
        harness.slack.get_all_posts().iter().map(|post| post.render_text()).collect();
    let [_, late, usual] = &posts[..] else { panic!("{posts:#?}") };
    assert_contains(
        late,
        "Late: was due Thu 4 Mar 09:00. Covers Mon 1 Mar 16:00 to Thu 4 Mar 12:00 UTC",
    );
    assert_contains(late, QUESTION);
    assert_contains(usual, "\nThu 4 Mar 12:00 to 16:00 UTC");
    let missed = ["02T09", "02T16", "03T09", "03T16"]
        .map(|slot| format!("2027-03-{slot}:00Z").parse::<Timestamp>().unwrap());
    assert_eq!(list_missed_slots(&harness, "team").await, missed);
}

#[tokio::test(start_paused = true)]
async fn failed_slot_is_retried_with_one_model_request() {
    let harness = AppHarness::new("2027-03-01T07:00Z", "");
    harness.slack.add_message("support", "ana", QUESTION);
    let triage = harness.slack.get_channel_id("triage");
    harness.slack.set_call_hook(move |call| {
        (call.method == "chat.postMessage" && call.get_arg("channel") == Some(&triage))
            .then_some(Fault::Error("restricted_action"))
    });
    let _service = start_service(&harness).await;
    harness.clock.sleep_until("2027-03-01T10:00Z").await;
    harness.slack.clear_faults();
    harness.clock.sleep_until("2027-03-01T10:31Z").await;
    assert_eq!(
        (
            harness.slack.get_posts("triage").len(),
            harness.model.count_calls(),
            harness.slack.get_dms("olga").len()
        ),
        (1, 1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn scheduler_continues_after_panic() {
    let harness = AppHarness::new("2027-03-01T07:00Z", "");
    let _service = start_service(&harness).await;
    harness.slack.set_call_hook(|call| {
        if call.method == "conversations.history" {
            std::panic::resume_unwind(Box::new("a bug"))
        } else {
            None
        }
    });
    harness.clock.sleep_until("2027-03-01T08:01Z").await;
    assert_contains(&harness.slack.get_dms("olga")[0].render_text(), "It was not posted");
    harness.slack.clear_faults();
    harness.clock.sleep_until("2027-03-01T08:05Z").await;
    assert_eq!(harness.slack.get_posts("triage").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn revoked_token_stops_retries() {
    let harness = AppHarness::new("2027-03-01T07:55Z", "");
    let _service = start_service(&harness).await;
    harness.slack.revoke_token();
    harness.clock.sleep_until("2027-03-01T08:01Z").await;
    harness.slack.reset_call_counts();
    harness.clock.sleep_until("2027-03-02T08:01Z").await;
    assert_eq!(harness.slack.get_call_counts(), BTreeMap::new());
}

/// The default duration covers the March or April DST transition in each zone. `SIMULATED_DAYS=365`
/// simulates a year.
#[tokio::test(start_paused = true)]
async fn restarts_and_suspends_neither_repeat_slots_nor_leave_gaps() {
    let days: i64 = std::env::var("SIMULATED_DAYS").map_or(24, |days| days.parse().unwrap());
    let format_digest_table = |(name, zone, cron)| {
        format!(
            "name = \"{name}\"\nchannels = [\"#support\"]\npost_to = \"#{name}\"\ntimezone = \"{zone}\"\nschedule = \"{cron}\"\n"
        )
    };
    let harness = AppHarness::new(
        "2027-03-13T00:00Z",
        &DIGESTS.map(format_digest_table).join("[[digest]]\n"),
    );
    DIGESTS.iter().for_each(|(name, ..)| drop(harness.slack.create_channel(name, &["olga"])));
    harness.model.set_response_builder(|_| Ok(serde_json::json!({"items": []})));
    let (first, mut random) = (harness.clock.now(), fastrand::Rng::with_seed(5));
    let find_next_slot = || {
        harness
            .config
            .digests
            .iter()
            .filter_map(|digest| digest.schedule.find_next_slot(harness.clock.now()))
            .min()
            .unwrap()
    };

    let mut service = start_service(&harness).await;
    let (mut message_count, mut restart_count, mut suspend_count) = (0, 0, 0);
    tokio::time::sleep(Duration::from_secs(1)).await;
    while harness.clock.now() < first + SignedDuration::from_hours(24 * days) {
        harness.slack.add_message("support", "ana", &format!("Note number {message_count}."));
        message_count += 1;
        // Skip to 40 seconds before the next slot.
        harness.clock.add_offset(
            (find_next_slot().duration_since(harness.clock.now()) - SignedDuration::from_secs(40))
                .max(SignedDuration::ZERO),
        );
        let downtime = SignedDuration::from_mins(random.i64(0..40 * 60));
        match random.u8(0..16) {
            0 => {
                harness.clock.add_offset(downtime);
                suspend_count += 1;
            }
            kind @ 1..4 => {
                // Stop before the slot, during the model call, or just after it.
                tokio::time::sleep(Duration::from_millis(random.u64(38_000..48_000))).await;
                service.stop().await;
                harness.clock.add_offset(if kind == 1 { downtime } else { SignedDuration::ZERO });
                service = start_service(&harness).await;
                restart_count += 1;
            }
            _ => {}
        }
        tokio::time::sleep(Duration::from_secs(90)).await;
    }
    harness.clock.add_offset(SignedDuration::from_hours(48));
    let last = harness.clock.now();
    tokio::time::sleep(Duration::from_secs(90)).await;
    service.stop().await;

    for digest in &harness.config.digests {
        let posts: Vec<_> =
            harness.slack.get_posts(&digest.name).iter().map(parse_marker).collect();
        for pair in posts.windows(2) {
            let ((_, _, resume), (key, since, _)) = (&pair[0], &pair[1]);
            assert!((*resume..=*resume + OVERLAP).contains(since), "a gap before {key}");
        }
        let get_slot = |(key, ..): &(IdempotencyKey, _, _)| {
            if let DeliveryTrigger::Slot(slot) = key.trigger { slot } else { panic!("{key}") }
        };
        let missed = list_missed_slots(&harness, &digest.name).await;
        let mut recorded_slots: Vec<_> =
            posts.iter().map(get_slot).chain(missed.iter().copied()).collect();
        recorded_slots.sort();
        assert_eq!(
            recorded_slots,
            digest.schedule.iter_slots(first, last).collect::<Vec<_>>(),
            "{}",
            digest.name
        );
        let posted = read_ledger_rows(&harness, &digest.name, Outcome::Posted).await;
        assert_eq!(
            posted.iter().map(|row| row.messages).sum::<usize>(),
            message_count,
            "each message must be fetched once"
        );
        println!("{}: {} slots posted, {} missed", digest.name, posts.len(), missed.len());
    }
    assert!(restart_count > 0 && suspend_count > 0);
    println!(
        "{days} days, {restart_count} restarts, {suspend_count} suspends, {message_count} messages"
    );
}
