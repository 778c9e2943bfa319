//! URLs, conditional requests, redirects and limits.

use std::io::Write;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use flate2::{Compression, write::GzEncoder};
use futures_util::future::join_all;
use slack_triage_feeds::{DOWNLOAD_TIMEOUT, Feed, Fetcher, MAX_FEED_BYTES};
use tokio::sync::{Semaphore, mpsc};
use triage_core::source::FetchStatus;

use crate::harness::{
    AN_HOUR_AGO, FeedHarness, NOW, build_item, build_last_day_filter, build_rss, spawn_server,
};

#[test]
fn source_name_and_errors_omit_secrets() {
    let feed = Feed::new(" https://me:s3cr@example.com/a.atom?key=s3cr#top\n").unwrap();
    assert_eq!(feed.source().name, "https://example.com/a.atom");
    assert_eq!(format!("{feed:?}"), r#"Feed("https://example.com/a.atom")"#);
    for url in ["http://s3cr:s3cr@example.com/?s3cr", "s3cr:s3cr@example.com", "example.com/?s3cr"]
    {
        let error = Feed::new(url).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("s3cr"), "{error}");
    }
}

#[test]
fn source_id_ignores_only_credential_changes() {
    let get_source_id = |url: &str| Feed::new(&format!("https://{url}")).unwrap().source().id;
    for (old, new, is_same) in [
        ("me:old@example.com/", "you:new@example.com/", true),
        ("example.com/?q=a&token=old", "example.com/?token=new&q=a", true),
        ("example.com/", "example.com/?apiKey=new", true),
        ("example.com/?u=0a1b2c3d4e5f", "example.com/?u=f5e4d3c2b1a0", true),
        ("example.com/0a1b2c3d4e5f/a.rss", "example.com/f5e4d3c2b1a0/a.rss", true),
        ("example.com/0a1b2c3d4e5f/a.rss", "example.com/0a1b2c3d4e5f/b.rss", false),
        ("example.com/?q=a&token=old", "example.com/?q=b&token=old", false),
        ("example.com/?region=us-east-1", "example.com/?region=us-east-2", false),
        ("example.com/?project=10000001", "example.com/?project=10000002", false),
        ("example.com/?author=ana", "example.com/?author=ben", false),
        ("example.com/", "example.org/", false),
    ] {
        assert_eq!(get_source_id(old) == get_source_id(new), is_same, "{old} and {new}");
    }
}

#[tokio::test]
async fn unchanged_feed_is_not_downloaded_again() {
    let mut harness = FeedHarness::start().await;
    harness.set_handler(|headers| match headers.get("if-none-match") {
        Some(_) => StatusCode::NOT_MODIFIED.into_response(),
        None => {
            ([("etag", "\"1\""), ("last-modified", AN_HOUR_AGO)], build_rss("")).into_response()
        }
    });
    harness.read_feed().await;
    assert_eq!(harness.read_feed().await.fetch_status, FetchStatus::Read);
    let second = &harness.requests.lock().unwrap()[1];
    assert_eq!(second["if-none-match"], "\"1\"");
    assert_eq!(second["if-modified-since"], AN_HOUR_AGO);
}

#[tokio::test]
async fn http_error_is_reported_and_not_retried() {
    let mut harness = FeedHarness::start().await;
    for (status, reason) in [
        (403, "the server returned 403 Forbidden; check the credentials in its URL"),
        (429, "the server returned 429 Too Many Requests"),
        (304, "the server returned 304 Not Modified"),
    ] {
        harness.set_handler(move |_| StatusCode::from_u16(status).unwrap());
        assert_eq!(
            harness.read_feed().await.fetch_status,
            FetchStatus::Unread { reason: reason.into() }
        );
    }
    assert_eq!((harness.requests.lock().unwrap().len(), harness.cursor), (3, None));
}

#[tokio::test]
async fn cross_origin_redirect_omits_credentials_and_referer() {
    let (mut harness, other) = (FeedHarness::start().await, FeedHarness::start().await);
    harness.feed = Feed::new(&format!("http://me:p%40ss@{}/?key=s3cr", harness.address)).unwrap();
    let target = format!("http://{}/moved", other.address);
    harness.set_handler(move |_| Redirect::temporary(&target));
    other.set_handler(|_| build_rss(&build_item("1", "moved", "")));
    assert_eq!(harness.read_feed().await.messages[0].text, "moved");
    assert_eq!(harness.requests.lock().unwrap()[0]["authorization"], "Basic bWU6cEBzcw==");
    let forwarded = &other.requests.lock().unwrap()[0];
    assert!(!forwarded.contains_key("authorization") && !forwarded.contains_key("referer"));
}

#[tokio::test]
async fn redirect_loop_stops_at_limit() {
    let mut harness = FeedHarness::start().await;
    harness.set_handler(|_| Redirect::temporary("again"));
    assert_eq!(
        harness.read_feed().await.fetch_status.reason(),
        Some("it redirects more than 5 times")
    );
}

#[tokio::test]
async fn size_limit_applies_after_decompression() {
    let mut harness = FeedHarness::start().await;
    for (excess, reason) in [(0, None), (1, Some("it is larger than 10 MiB"))] {
        let mut body = build_rss("").into_bytes();
        body.resize(MAX_FEED_BYTES + excess, b' ');
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&body).unwrap();
        let compressed = gzip.finish().unwrap();
        harness.set_handler(move |_| ([("content-encoding", "gzip")], compressed.clone()));
        assert_eq!(harness.read_feed().await.fetch_status.reason(), reason);
    }
}

#[tokio::test]
async fn stalled_feeds_time_out_and_queued_feeds_are_read() {
    let (arrival_sender, mut arrival_receiver) = mpsc::unbounded_channel();
    let response_permits = Arc::new(Semaphore::new(0));
    let server_permits = response_permits.clone();
    let address = spawn_server(axum::Router::new().fallback(move || async move {
        arrival_sender.send(()).unwrap();
        let _ = server_permits.acquire().await;
        build_rss("")
    }))
    .await;
    let (feed, fetcher) = (Feed::new(&format!("http://{address}/")).unwrap(), Fetcher::new());
    let (completion_sender, mut completion_receiver) = mpsc::unbounded_channel();
    let reads = join_all((0..40).map(|_| async {
        let (batch, _) = fetcher.read_feed(&feed, None, build_last_day_filter(), NOW).await;
        completion_sender.send(()).unwrap();
        batch.fetch_status
    }));
    let expire_downloads = async {
        for _ in 0..32 {
            arrival_receiver.recv().await;
        }
        tokio::time::pause();
        tokio::time::advance(DOWNLOAD_TIMEOUT).await;
        tokio::time::resume();
        for _ in 0..32 {
            completion_receiver.recv().await;
        }
        response_permits.close();
    };
    let (statuses, ()) = tokio::join!(reads, expire_downloads);
    let count_with_reason =
        |reason| statuses.iter().filter(|status| status.reason() == reason).count();
    assert_eq!(
        (
            count_with_reason(Some("the download timed out after 20 seconds")),
            count_with_reason(None)
        ),
        (32, 8)
    );
}

#[test]
fn path_token_is_masked_in_source_name() {
    let build_feed = |path: &str| Feed::new(&format!("https://example.com/{path}")).unwrap();
    for token in [
        "0a1b2c3d4e5f",
        "00000000-fade-4000-8000-00000000fade",
        "01234567890123456789",
        "fake1fake2fakefake",
        "FaKeFaKeFaKeFaKe-x_Y",
        "fa1ke2fa3ke%3D",
    ] {
        let path = format!("private/{token}.rss");
        assert_eq!(build_feed(&path).source().name, "https://example.com/private/[secret].rss");
        assert_eq!(build_feed(&path).to_masked_url(), format!("https://example.com/{path}"));
    }
    for path in [
        "rss/elasticloadbalancing-us-east-1.rss",
        "GoogleCloudPlatform/k8s-config-connector/releases.atom",
        "2026/03/log4j2-security-announcements-for-operators/feed",
        "category/%E9%9A%9C%E5%AE%B3%E6%83%85%E5%A0%B1/feed",
    ] {
        assert_eq!(build_feed(path).source().name, format!("https://example.com/{path}"));
    }
}
