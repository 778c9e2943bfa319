//! An incident is one conversation across its updates, and its removal is reported.

use slack_triage_feeds::Feed;
use triage_core::analysis::conversation::ConversationSet;
use triage_core::finding::Priority;
use triage_core::message::ChangeKind;
use triage_core::ranking::rules::rank_all;
use triage_core::source::SourceBatch;

use crate::harness::{AN_HOUR_AGO, FeedHarness, LAST_YEAR, NOW, build_item, build_rss};

/// Builds an entry from `title|link|body`, published `minute` minutes after 11:00.
fn build_update(minute: usize, fields: &str) -> String {
    let fields: Vec<_> = fields.split('|').chain(["", ""]).collect();
    format!(
        "<item><guid>{minute}</guid><title>{}</title><link>{}</link><description>{}</description>\
         <pubDate>Mon, 02 Mar 2026 11:{minute:02}:00 GMT</pubDate></item>",
        fields[0], fields[1], fields[2]
    )
}

/// Builds a feed that lists `updates` newest first.
fn build_history(updates: &[&str]) -> String {
    let items = updates.iter().enumerate().rev().map(|(minute, it)| build_update(minute, it));
    build_rss(&items.collect::<String>())
}

fn list_actionable_titles(batch: SourceBatch) -> Vec<String> {
    let findings =
        rank_all(&ConversationSet::new(&[batch], &[], &Default::default(), NOW)).ranked.into_iter();
    findings.filter(|it| it.priority != Priority::Fyi).map(|it| it.title).collect()
}

const INCIDENTS: [[&str; 3]; 6] = [
    [
        "API errors|/incidents/41",
        "Still failing|/incidents/41",
        "All good|/incidents/41|Resolved - ok",
    ],
    ["API errors|/", "UPDATE: API errors|/", "[RESOLVED] API errors|/"],
    ["API errors|/p/1", "Update 2: API Errors|/p/2", "API errors - Resolved|/p/3"],
    ["API is down", "API is down||We found the cause.", "API is back up"],
    ["API errors|/i/7#update-1", "Monitoring: a fix|/i/7#update-2", "Resolved|/i/7#update-3"],
    [
        "Service disruption: Increased error rates",
        "Informational message: Increased error rates||We continue to see errors.",
        "Service is operating normally: [RESOLVED] Increased error rates",
    ],
];

#[tokio::test]
async fn updates_in_one_read_are_one_incident() {
    for updates in INCIDENTS {
        for (update_count, expected_count) in [(2, 1), (3, 0)] {
            let body = build_history(&updates[..update_count]);
            let batch = FeedHarness::start().await.read_body(body).await;
            assert_eq!(batch.iter_changed().count(), update_count);
            assert_eq!(list_actionable_titles(batch).len(), expected_count, "{updates:?}");
        }
    }
}

#[tokio::test]
async fn update_that_replaces_its_predecessor_keeps_id() {
    for updates in INCIDENTS {
        let (mut harness, mut ids) = (FeedHarness::start().await, Vec::new());
        for (minute, update) in updates.iter().enumerate() {
            let batch = harness.read_body(build_rss(&build_update(minute, update))).await;
            assert_eq!(batch.deleted, [], "{update}");
            ids.extend(batch.iter_changed().map(|message| message.id.clone()));
        }
        assert_eq!(ids, vec![ids[0].clone(); 3], "{updates:?}");
    }
}

#[tokio::test]
async fn resolution_leaves_other_incident_on_shared_page_open() {
    for link in ["", "/", "/en-us/status/", "/history", "/services/ec2", "/overview"] {
        let updates =
            ["Payments errors", "Search errors", "[RESOLVED] Search errors", "Resolved: DNS"]
                .map(|title| format!("{title}|{link}"));
        let body = build_history(&updates.each_ref().map(String::as_str));
        let batch = FeedHarness::start().await.read_body(body).await;
        assert_eq!(list_actionable_titles(batch), ["Payments errors"], "{link}");
    }
}

#[tokio::test]
async fn incidents_with_same_title_are_not_merged() {
    for updates in [
        &["API errors", "[RESOLVED] API errors", "API errors"][..],
        &["API errors|/i/1", "API errors|/i/2", "[RESOLVED] API errors|/i/2"],
        &["API errors|/i/1", "API errors|/i/2|Resolved - ok. Investigating - errors"],
    ] {
        let batch = FeedHarness::start().await.read_body(build_history(updates)).await;
        assert_eq!(list_actionable_titles(batch), ["API errors"], "{updates:?}");
    }
}

#[tokio::test]
async fn unchanged_content_under_new_id_is_not_new() {
    let mut harness = FeedHarness::start().await;
    for minute in 0..4 {
        let batch = harness.read_body(build_rss(&build_update(minute, "API errors|/"))).await;
        assert_eq!((batch.messages.len(), batch.deleted.len()), (usize::from(minute == 0), 0));
    }
    harness.read_changes(&[]).await;
    assert_eq!(harness.read_changes(&[&build_update(9, "API errors|/")]).await.len(), 1);
}

#[tokio::test]
async fn removed_incident_is_reported_once_by_complete_read() {
    let mut harness = FeedHarness::start().await;
    let [first, second] = [build_update(0, "API errors"), build_update(1, "DNS outage")];
    let listed = harness.read_body(build_rss(&format!("{second}{first}"))).await.messages;
    let truncated = build_rss(&second).replace("</channel></rss>", "<item>");
    assert_eq!(harness.read_body(truncated).await.deleted, []);
    assert_eq!(harness.read_body(build_rss(&second)).await.deleted, [listed[0].id.clone()]);
    assert_eq!(harness.read_body(build_rss("")).await.deleted, [listed[1].id.clone()]);
    assert_eq!(harness.read_body(build_rss("")).await.deleted, []);
    let listed_again = harness.read_body(build_rss(&first)).await.messages.remove(0);
    assert_eq!(
        (listed_again.id, listed_again.change_kind),
        (listed[0].id.clone(), ChangeKind::Context)
    );
}

#[tokio::test]
async fn incident_displaced_from_history_is_not_removed() {
    let mut harness = FeedHarness::start().await;
    let updates = ["API errors", "Resolved: DNS", "Resolved: CDN"];
    let [first, second, third] = [0, 1, 2].map(|minute| build_update(minute, updates[minute]));
    harness.read_changes(&[&second, &first]).await;
    assert_eq!(harness.read_body(build_rss(&format!("{third}{second}"))).await.deleted, []);
}

#[tokio::test]
async fn format_1_cursor_links_resolution_to_every_earlier_update() {
    let (mut harness, updates) = (FeedHarness::start().await, INCIDENTS[1]);
    let earlier = harness.read_body(build_history(&updates[..2])).await.messages;
    let cursor = harness.cursor.as_mut().unwrap();
    (cursor.records, cursor.url_fingerprint) = Default::default();
    let batch = harness.read_body(build_history(&updates)).await;
    assert_eq!((batch.iter_changed().count(), batch.incident_ids.len()), (1, 2));
    assert!(earlier.iter().zip(&batch.messages).all(|(old, new)| old.id == new.id));
}

#[tokio::test]
async fn selector_in_url_is_not_masked() {
    let page_id = "533c6539221ae15e3f000031";
    for (location, value, is_secret) in [
        ("?region={}", "us-east-1", false),
        ("?where={}", "eu-central-1", false),
        ("?component_id={}", "kctbh9vrtd2d", false),
        ("pages/{}/rss", page_id, false),
        ("pages/{}/rss", "fa1ke2fa3ke4fa5ke6fa7ke8fa9ke0fa", true),
        ("private/pages/{}/rss", page_id, true),
        ("feeds/{}/rss", page_id, true),
        ("?page_token={}", "us-east-1", true),
    ] {
        let mut harness = FeedHarness::start().await;
        let url = format!("http://{}/{}", harness.address, location.replace("{}", value));
        harness.feed = Feed::new(&url).unwrap();
        let update = build_update(0, &format!("API errors in {value}|/incident/{value}/7"));
        let batch = harness.read_body(build_rss(&update)).await;
        let message = &batch.messages[0];
        assert_eq!(
            message.text.ends_with(value) && message.url.contains(value),
            !is_secret,
            "{url}"
        );
        assert_eq!(format!("{batch:?}").contains(value), !is_secret, "{url}");
    }
}

#[tokio::test]
async fn other_page_id_reuses_neither_validators_nor_entries() {
    let mut harness = FeedHarness::start().await;
    let mut batches = Vec::new();
    for (page_id, title) in [("31", "API errors"), ("32", "DNS outage")] {
        let url = format!("http://{}/pages/533c6539221ae15e3f0000{page_id}/rss", harness.address);
        harness.feed = Feed::new(&url).unwrap();
        let backlog =
            build_item(&format!("old-{page_id}"), &format!("Resolved: {page_id}"), LAST_YEAR);
        let body = build_rss(&(build_item(page_id, title, AN_HOUR_AGO) + &backlog));
        harness.set_handler(move |_| ([("last-modified", AN_HOUR_AGO)], body.clone()));
        batches.push(harness.read_feed().await);
        harness.date_filter.since = NOW;
    }
    assert!(!harness.requests.lock().unwrap()[1].contains_key("if-modified-since"));
    assert_eq!(Vec::from_iter(batches[1].messages.iter().map(|it| &*it.text)), ["DNS outage"]);
    assert_eq!(batches[1].deleted, [batches[0].messages[0].id.clone()]);
}
