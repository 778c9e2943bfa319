//! A digest's state after the digest is renamed or removed, or one of its sources is removed.

use std::time::Duration;

use jiff::SignedDuration;
use triage_engine::jobs::{delete_expired_state, post_weekly_figures};

use super::assert_contains;
use crate::support::app_harness::AppHarness;
use crate::support::model_responses::{build_citation, build_item};
use crate::support::watch_harness::{WatchHarness, sleep_seconds};

const START: &str = "2027-03-01T09:00Z";
const WATCH: &str = "[digest.watch]\nreply_within = \"30m\"";

async fn restart_with_digest_name(harness: &mut WatchHarness, name: &str) {
    harness.stop_replicas().await;
    harness.app.config.digests[0].name = name.into();
    harness.start_replica().await;
}

/// Returns the first segment of each key that has `digest` as its second.
async fn list_key_kinds(harness: &AppHarness, digest: &str) -> Vec<String> {
    let entries = harness.store.list("", "").await.unwrap();
    let keys = entries.iter().filter(|entry| entry.key.split('/').nth(1) == Some(digest));
    let mut kinds: Vec<_> = keys.map(|entry| entry.key.split('/').next().unwrap().into()).collect();
    kinds.dedup();
    kinds
}

#[tokio::test(start_paused = true)]
async fn renamed_digest_keeps_every_kind_of_key_and_repeats_no_post() {
    let mut harness = WatchHarness::new(START, WATCH);
    harness.start_replica().await;
    harness.send_message("support", "ana", "Customers cannot pay for order 1");
    harness.send_message("alerts", "ana", "Customers cannot pay for order 2");
    sleep_seconds(60).await;
    let [dismissed, _] = harness.expect_posts();
    harness.click_button("ben", &dismissed, "Not an item").await;
    harness.run_digest().await;
    let post_figures = async |harness: &WatchHarness| {
        let (engine, slot) = (harness.build_engine().await, START.parse().unwrap());
        post_weekly_figures(&engine, &harness.config.digests[0], slot).await.unwrap();
    };
    post_figures(&harness).await;

    restart_with_digest_name(&mut harness, "desk").await;
    let mut expected_kinds = list_key_kinds(&harness, "team").await;
    expected_kinds.retain(|kind| kind != "outbox");
    assert_eq!(list_key_kinds(&harness, "desk").await, expected_kinds);
    assert!(
        ["correction", "deadline", "watch"].iter().all(|it| expected_kinds.contains(&(*it).into()))
    );
    harness.run_digest().await;
    post_figures(&harness).await;
    assert_eq!(harness.slack.get_posts("triage").len(), 4, "two alerts, a digest and the figures");

    // The reminder is for a wait that began under the former name.
    sleep_seconds(35 * 60).await;
    let [_, alert, _] = harness.expect_posts();
    harness.click_button("olga", &alert, "Mine").await;
    harness.send_message("support", "ben", "Can someone check order 3?");
    sleep_seconds(60).await;
    assert_contains(harness.model.inputs.lock().unwrap().last().unwrap(), "no item: Customers");

    restart_with_digest_name(&mut harness, "team").await;
    sleep_seconds(10 * 60).await;
    let [_, alert, _] = harness.expect_posts();
    assert_contains(&alert.render_text(), "olga has it");
    let repositories = harness.build_engine().await.repositories;
    assert_eq!(repositories.items.list_items("team").await.unwrap().iter().count(), 3);
}

#[tokio::test(start_paused = true)]
async fn items_and_watch_state_of_removed_digest_expire_after_45_days() {
    for has_posted in [true, false] {
        let mut harness = WatchHarness::new(START, WATCH);
        harness.start_replica().await;
        harness.send_message("support", "ana", "Customers cannot pay for order 1");
        sleep_seconds(60).await;
        if has_posted {
            harness.run_digest().await;
        }
        harness.stop_replicas().await;
        harness.app.config.digests[0].name = "other".into();
        for (day_count, is_kept) in [(44, true), (2, false)] {
            harness.clock.add_offset(SignedDuration::from_hours(24 * day_count));
            delete_expired_state(&harness.build_engine().await).await;
            let kinds = list_key_kinds(&harness, "team").await;
            for kind in ["item", "watch", "deadline"] {
                assert_eq!(kinds.contains(&kind.into()), is_kept, "{kind}, {has_posted}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn guest_item_never_expires_and_only_removal_of_its_source_is_reported() {
    for cause in ["removed", "withheld", "unreadable"] {
        let mut harness = AppHarness::new(START, "schedule = \"0 9 * * *\"");
        let slack = harness.slack.clone();
        slack.join_channel("support", &slack.ensure_guest("gus"));
        slack.add_message("support", "gus", "Can someone resend our invoice?");
        sleep_seconds(60).await;
        harness.run_digest().await;
        match cause {
            "removed" => harness.config.digests[0].sources.channels = vec!["#alerts".into()],
            "withheld" => slack.make_channel_private("support"),
            _ => {
                slack.make_channel_private("support");
                slack.remove_bot("support");
            }
        }
        for day_count in [1, 1, 13] {
            tokio::time::sleep(Duration::from_hours(24 * day_count)).await;
            harness.run_digest().await;
            let items = harness.build_engine().await.repositories.items.list_items("team").await;
            assert!(items.unwrap().iter().next().unwrap().is_open(), "{cause}");
        }
        let notices = slack.get_dms("olga").into_iter().map(|dm| dm.render_text());
        let expected = "1 open item of 1 source removed from the config";
        let notice_count = notices.filter(|text| text.contains(expected)).count();
        assert_eq!(notice_count, usize::from(cause == "removed"), "{cause}");
    }
}

#[tokio::test(start_paused = true)]
async fn item_that_also_cites_a_removed_source_prevents_an_all_clear() {
    let mut harness = AppHarness::new(START, "schedule = \"0 9 * * *\"");
    harness.slack.add_message("support", "ana", "Nobody can pay in our shop");
    harness.slack.add_message("alerts", "ben", "Payments fail for all customers");
    harness.model.set_response_builder(|input| {
        let mut item = build_item(input, "urgent", "Payments are down", "Nobody can pay");
        item["cite"].as_array_mut().unwrap().push(build_citation(input, "Payments fail"));
        Ok(serde_json::json!({"items": [item]}))
    });
    sleep_seconds(60).await;
    harness.run_digest().await;
    harness.config.digests[0].sources.channels = vec!["#alerts".into()];
    tokio::time::sleep(Duration::from_hours(24)).await;
    harness.run_digest().await;
    let digest = harness.slack.get_posts("triage").pop().unwrap().render_text();
    assert_contains(&digest, "an open item is hidden");
    assert!(!digest.contains("nothing needs a person") && !digest.contains("Payments"), "{digest}");
}
