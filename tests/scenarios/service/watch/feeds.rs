//! Alerts from polled feeds.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use triage_core::source::cursor::FeedCursor;
use triage_feeds::{Download, DownloadError, FeedTransport, Fetcher};
use url::Url;

use super::{START, WATCH, assert_contains, assert_post};
use crate::support::model_responses::{build_citation, build_item};
use crate::support::watch_harness::{WatchHarness, sleep_seconds};

/// Holds the feed's entries.
#[derive(Clone, Default)]
struct FakeFeed(Arc<Mutex<String>>);

#[async_trait]
impl FeedTransport for FakeFeed {
    async fn download_feed(
        &self,
        url: &Url,
        _: Option<&FeedCursor>,
    ) -> Result<Option<Download>, DownloadError> {
        let entries = self.0.lock().unwrap();
        let body = format!(
            r#"<feed xmlns="http://www.w3.org/2005/Atom"><title>Status</title>{entries}</feed>"#
        );
        Ok(Some(Download { body: body.into(), url: url.clone(), etag: None, last_modified: None }))
    }
}

#[tokio::test(start_paused = true)]
async fn feed_incident_is_alerted_and_resolved() {
    let mut harness = WatchHarness::new(
        START,
        &format!("feeds = \"https://status.example/history.atom\"\n{WATCH}"),
    );
    let (feed, mut engine) = (FakeFeed::default(), harness.build_engine().await);
    engine.feeds = Fetcher::with_transport(feed.clone());
    harness.start_engine(engine).await;
    sleep_seconds(3600).await;
    assert_eq!(harness.model.count_calls(), 0);

    let publish_update = async |content: &str| {
        *feed.0.lock().unwrap() = format!(
            "<entry><id>incident-1</id><title>Payments API outage</title><updated>{:.0}</updated>\
             <link href=\"https://status.example/incidents/1\"/><content>{content}</content></entry>",
            harness.clock.now()
        );
        sleep_seconds(70).await;
    };
    harness.model.set_response_builder(|input| {
        Ok(json!({"items": [build_item(input, "urgent", "The payments API is down", "Payments API outage")], "complete": true}))
    });
    publish_update("Investigating - All requests fail.").await;
    let [alert] = harness.expect_posts();
    assert_post(&alert, "Urgent: *The payments API is down*", &[&harness.oncall]);

    harness.model.set_response_builder(|input| {
        let mut resolved = build_citation(input, "has been resolved");
        resolved["item"] = json!(1);
        Ok(json!({"items": [], "settled": [resolved], "complete": true}))
    });
    publish_update("Resolved - This incident has been resolved.").await;
    let [alert] = harness.expect_posts();
    assert_contains(&alert.render_text(), "Resolved: ");
}
