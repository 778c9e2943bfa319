//! A fake feed server with a configurable response, and a fetcher that keeps its cursor between
//! reads.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use jiff::{SignedDuration, Timestamp};
use slack_triage_feeds::{DateFilter, Feed, Fetcher};
use triage_core::source::SourceBatch;
use triage_core::source::cursor::FeedCursor;

pub const NOW: Timestamp = Timestamp::constant(1_772_452_800, 0);
pub const AN_HOUR_AGO: &str = "Mon, 02 Mar 2026 11:00:00 GMT";
pub const LAST_YEAR: &str = "Sun, 02 Mar 2025 11:00:00 GMT";

type RequestHandler = Box<dyn Fn(&HeaderMap) -> Response + Send>;

pub async fn spawn_server(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, router).await });
    address
}

pub fn build_last_day_filter() -> DateFilter {
    DateFilter { since: NOW - SignedDuration::from_hours(24), until: NOW, include_undated: true }
}

pub struct FeedHarness {
    pub address: String,
    pub feed: Feed,
    pub date_filter: DateFilter,
    pub cursor: Option<FeedCursor>,
    pub requests: Arc<Mutex<Vec<HeaderMap>>>,
    now: Timestamp,
    handler: Arc<Mutex<RequestHandler>>,
    fetcher: Fetcher,
}

impl FeedHarness {
    pub async fn start() -> Self {
        let handler: Arc<Mutex<RequestHandler>> =
            Arc::new(Mutex::new(Box::new(|_| ().into_response())));
        let requests = Arc::<Mutex<Vec<HeaderMap>>>::default();
        let (server_handler, server_requests) = (handler.clone(), requests.clone());
        let address =
            spawn_server(axum::Router::new().fallback(move |headers: HeaderMap| async move {
                server_requests.lock().unwrap().push(headers.clone());
                server_handler.lock().unwrap()(&headers)
            }))
            .await;
        let feed = Feed::new(&format!("http://{address}/news/feed")).unwrap();
        let (date_filter, fetcher) = (build_last_day_filter(), Fetcher::new());
        Self { address, feed, date_filter, cursor: None, requests, now: NOW, handler, fetcher }
    }

    pub fn set_handler<R: IntoResponse>(&self, handler: impl Fn(&HeaderMap) -> R + Send + 'static) {
        *self.handler.lock().unwrap() = Box::new(move |headers| handler(headers).into_response());
    }

    pub async fn read_feed(&mut self) -> SourceBatch {
        let cursor = self.cursor.as_ref();
        let (batch, next_cursor) =
            self.fetcher.read_feed(&self.feed, cursor, self.date_filter, self.now).await;
        self.cursor = next_cursor.or(self.cursor.take());
        self.now += SignedDuration::from_hours(1);
        batch
    }

    pub async fn read_body(&mut self, body: impl Into<Vec<u8>>) -> SourceBatch {
        let body = body.into();
        self.set_handler(move |_| body.clone());
        self.read_feed().await
    }

    /// Serves `items`, and returns each changed entry as `New: text` or `Updated: text`.
    pub async fn read_changes(&mut self, items: &[&str]) -> Vec<String> {
        let batch = self.read_body(build_rss(&items.concat())).await;
        batch
            .iter_changed()
            .map(|message| format!("{:?}: {}", message.change_kind, message.text))
            .collect()
    }
}

pub fn build_rss(items: &str) -> String {
    format!("<rss version=\"2.0\"><channel><title>Status</title>{items}</channel></rss>")
}

pub fn build_atom(entries: &str) -> String {
    format!("<feed xmlns='http://www.w3.org/2005/Atom'><title>Status</title>{entries}</feed>")
}

pub fn build_item(id: &str, title: &str, date: &str) -> String {
    format!("<item><guid>{id}</guid><title>{title}</title><pubDate>{date}</pubDate></item>")
}
