//! Reads real feeds, and compares them with what Python's feedparser found in them.

use std::path::PathBuf;

use axum::extract::Path;
use axum::routing::get;
use feedparser_rs::util::sanitize::decode_entities;
use jiff::Timestamp;
use serde_json::{Map, Value};
use slack_triage_feeds::{DateFilter, Feed, Fetcher};
use triage_core::message::Message;
use triage_core::text::{to_single_line, truncate_with_ellipsis};
use url::Url;

/// Encoded in Latin-1 without declaring it.
const MISENCODED_FEED: &str = "rssparser-uolNoticias.rss";

fn read_sample_file(name: &str) -> Vec<u8> {
    let shared_directory =
        PathBuf::from(std::env::var_os("SHARED_DIR").expect("SHARED_DIR is not set"));
    std::fs::read(shared_directory.join("data/feeds").join(name)).unwrap()
}

fn is_expected_entry(message: &Message, expected: &Value, is_misencoded: bool) -> bool {
    let title = to_single_line(&decode_entities(expected["title"].as_str().unwrap_or_default()));
    let title = truncate_with_ellipsis(&title.replace("<sup>2</sup>", "²"), 300);
    let strip_misencoded =
        |text: &str| text.replace(|c: char| is_misencoded && !c.is_ascii_graphic(), "");
    let link = expected["link"].as_str().unwrap_or_default();
    let has_link = match Url::parse(link) {
        Ok(link) => message.url == link.as_str(),
        Err(_) => message.url.ends_with(link),
    };
    has_link
        && (title.is_empty()
            || message.text.lines().next().map(strip_misencoded) == Some(strip_misencoded(&title)))
}

#[tokio::test]
async fn real_feed_entries_are_new_exactly_once() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let files = get(async |Path(name): Path<String>| read_sample_file(&name));
    tokio::spawn(async {
        axum::serve(listener, axum::Router::new().route("/{name}", files)).await
    });

    let expected: Map<String, Value> =
        serde_json::from_slice(&read_sample_file("expected.json")).unwrap();
    assert!(!expected.is_empty());
    let (fetcher, now) = (Fetcher::new(), Timestamp::now());
    let date_filter = DateFilter { since: Timestamp::MIN, until: now, include_undated: true };
    let mut failures = Vec::new();
    for (name, expected) in &expected {
        let feed = Feed::new(&format!("http://{address}/{name}")).unwrap();
        let (batch, cursor) = fetcher.read_feed(&feed, None, date_filter, now).await;
        if batch.fetch_status.reason().is_some() != (name == MISENCODED_FEED) {
            failures.push(format!("{name} is {:?}", batch.fetch_status));
        }
        if expected["count"] != batch.messages.len() {
            failures.push(format!("{name} returned {} entries", batch.messages.len()));
        }
        let entries = expected["entries"].as_array().unwrap().iter();
        let missing = entries.filter(|entry| {
            !batch
                .iter_changed()
                .any(|message| is_expected_entry(message, entry, name == MISENCODED_FEED))
        });
        failures.extend(missing.map(|entry| format!("{name} lacks {entry}")));
        let (second_batch, _) = fetcher.read_feed(&feed, cursor.as_ref(), date_filter, now).await;
        assert_eq!(second_batch.messages, [], "{name}");
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
