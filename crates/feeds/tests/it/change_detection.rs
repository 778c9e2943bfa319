//! Which entries count as new or updated from one read to the next.

use jiff::SignedDuration;
use slack_triage_feeds::Feed;
use triage_core::source::FetchStatus;

use crate::harness::{AN_HOUR_AGO, FeedHarness, LAST_YEAR, NOW, build_item, build_rss};

const NO_CHANGES: [&str; 0] = [];

#[tokio::test]
async fn content_edit_is_update_and_date_change_is_ignored() {
    let mut harness = FeedHarness::start().await;
    let first =
        harness.read_body(build_rss(&build_item("inc-41", "minor delays", AN_HOUR_AGO))).await;
    let second =
        harness.read_body(build_rss(&build_item("inc-41", "full outage", AN_HOUR_AGO))).await;
    assert_eq!(first.messages[0].id, second.messages[0].id);
    assert_eq!(
        harness.read_changes(&[&build_item("inc-41", "fixed", AN_HOUR_AGO)]).await,
        ["Updated: fixed"]
    );
    let redated = build_item("inc-41", "fixed", "Mon, 02 Mar 2026 14:00:00 GMT");
    assert_eq!(harness.read_changes(&[&redated]).await, NO_CHANGES);
}

#[tokio::test]
async fn markup_change_is_not_update() {
    let mut harness = FeedHarness::start().await;
    let build_entry = |number| {
        format!(
            "<item><guid>1</guid><description>up &lt;img src='x?{number}'></description></item>"
        )
    };
    assert_eq!(harness.read_changes(&[&build_entry(1)]).await, ["New: up"]);
    assert_eq!(harness.read_changes(&[&build_entry(2)]).await, NO_CHANGES);
}

#[tokio::test]
async fn date_filter_applies_only_to_first_read() {
    let mut harness = FeedHarness::start().await;
    harness.date_filter.include_undated = false;
    let planned = build_item("1", "planned", "Mon, 09 Mar 2026 11:00:00 GMT");
    let (recent, old) = (build_item("2", "recent", AN_HOUR_AGO), build_item("3", "old", LAST_YEAR));
    let listed = [planned, recent, old, build_item("4", "undated", "")].concat();
    assert_eq!(harness.read_changes(&[&listed]).await, ["New: recent", "New: planned"]);
    assert_eq!(
        harness.read_changes(&[&listed, &build_item("5", "backdated", LAST_YEAR)]).await,
        ["New: backdated"]
    );
}

#[tokio::test]
async fn entry_after_range_is_deferred_to_next_read() {
    let mut harness = FeedHarness::start().await;
    harness.date_filter.until = NOW - SignedDuration::from_hours(2);
    harness
        .set_handler(|_| ([("etag", "\"1\"")], build_rss(&build_item("1", "late", AN_HOUR_AGO))));
    assert_eq!(harness.read_feed().await.messages, []);
    assert_eq!(harness.cursor.as_ref().unwrap().etag, None);
    assert_eq!(harness.read_feed().await.messages[0].text, "late");
}

#[tokio::test]
async fn entry_without_id_is_identified_by_link_title_or_text() {
    let mut harness = FeedHarness::start().await;
    let build_linked_item = |text| format!("<item><link>/1</link><title>{text}</title></item>");
    let build_titled_item =
        |text| format!("<item><title>DB</title><description>{text}</description></item>");
    let text_only_item = "<item><description>note</description></item>";
    assert_eq!(
        harness
            .read_changes(&[&build_linked_item("a"), &build_titled_item("b"), text_only_item])
            .await
            .len(),
        3
    );
    let edited = harness
        .read_changes(&[text_only_item, &build_titled_item("d"), &build_linked_item("c")])
        .await;
    assert_eq!(edited, ["Updated: c", "Updated: DB\nd"]);
}

#[tokio::test]
async fn entries_with_duplicate_id_are_each_new_once() {
    let mut harness = FeedHarness::start().await;
    let build_entry = |title, body| {
        format!(
            "<item><guid>1</guid><title>{title}</title><description>{body}</description></item>"
        )
    };
    let (a, b, c) = (build_entry("a", "1"), build_entry("b", "1"), build_entry("b", "2"));
    assert_eq!(harness.read_changes(&[&a, &a]).await, ["New: a\n1"]);
    assert_eq!(harness.read_changes(&[&b, &a]).await, ["New: b\n1"]);
    assert_eq!(harness.read_changes(&[&c, &b, &a]).await, ["New: b\n2"]);
    assert_eq!(harness.read_changes(&[&a, &b, &c]).await, NO_CHANGES);
    assert_eq!(harness.read_changes(&[&c]).await, NO_CHANGES);
    assert_eq!(harness.read_changes(&[&build_entry("b", "3"), &a]).await, ["Updated: b\n3"]);
}

#[tokio::test]
async fn cursor_is_bounded_and_retains_recently_removed_entries() {
    let mut harness = FeedHarness::start().await;
    let build_page = |number| {
        let ids = (0..400).map(|index| format!("{number}-{index}"));
        ids.map(|id| build_item(&id, &id, "")).collect::<String>()
    };
    for number in 0..6 {
        assert_eq!(harness.read_changes(&[&build_page(number)]).await.len(), 400);
    }
    assert_eq!(harness.cursor.as_ref().unwrap().entries.len(), 1_400);
    assert_eq!(harness.read_changes(&[]).await, NO_CHANGES);
    assert_eq!(
        harness.read_changes(&[&build_page(5), &build_page(4), &build_page(3)]).await,
        NO_CHANGES
    );
}

#[tokio::test]
async fn malformed_feed_is_partially_read_and_advances_cursor() {
    let mut harness = FeedHarness::start().await;
    let body = build_rss(&[build_item("1", "R & D", ""), build_item("2", "valid", "")].concat());
    let first = harness.read_body(body.clone()).await;
    assert!(matches!(first.fetch_status, FetchStatus::Partial { .. }));
    assert_eq!(first.messages[0].text, "valid");
    let second = harness.read_body(body).await;
    assert_eq!((second.fetch_status, second.messages), (first.fetch_status, Vec::new()));
}

#[tokio::test]
async fn non_feed_response_is_unread_and_preserves_cursor() {
    let mut harness = FeedHarness::start().await;
    harness.read_changes(&[&build_item("1", "a", "")]).await;
    let before = harness.cursor.clone();
    for body in ["", "<html><body>Sign in</body></html>", r#"{"error":"denied"}"#, "<rss><chan"] {
        let fetch_status = harness.read_body(body).await.fetch_status;
        assert!(matches!(fetch_status, FetchStatus::Unread { .. }), "{body}: {fetch_status:?}");
        assert_eq!(harness.cursor, before);
    }
}

#[tokio::test]
async fn entry_with_rotated_token_is_unchanged() {
    let mut harness = FeedHarness::start().await;
    for (token, expected_count) in [("fake-old", 1), ("fake-new", 0)] {
        harness.feed = Feed::new(&format!("http://{}/?token={token}", harness.address)).unwrap();
        let entry = format!(
            "<item><link>/1?token={token}</link><description>for {token}</description></item>"
        );
        assert_eq!(harness.read_changes(&[&entry]).await.len(), expected_count);
    }
}
