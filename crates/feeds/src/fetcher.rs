//! Downloads and parses a feed, and returns the entries that changed since a cursor.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;
use tokio::sync::Semaphore;
use triage_core::source::SourceBatch;
use triage_core::source::cursor::FeedCursor;

use crate::date_filter::DateFilter;
use crate::download::{Downloader, FeedTransport};
use crate::feed::Feed;
use crate::reader::read_download;
use crate::secrets::Secrets;

/// Further reads wait for a permit. Their timeout starts when they acquire it.
const MAX_CONCURRENT_READS: usize = 32;

/// A larger document is parsed on a blocking thread, so that it does not delay other tasks.
const MAX_INLINE_PARSE_BYTES: usize = 16 << 10;

pub struct Fetcher {
    transport: Box<dyn FeedTransport>,
    permits: Semaphore,
}

impl Default for Fetcher {
    fn default() -> Self {
        Self::new()
    }
}

impl Fetcher {
    pub fn new() -> Self {
        Self::with_transport(Downloader::default())
    }

    pub fn with_transport(transport: impl FeedTransport + 'static) -> Self {
        Self { transport: Box::new(transport), permits: Semaphore::new(MAX_CONCURRENT_READS) }
    }

    /// Returns the new and updated entries of `feed`, and the next cursor. `None` means that
    /// `cursor` stays unchanged.
    pub async fn read_feed(
        &self,
        feed: &Feed,
        cursor: Option<&FeedCursor>,
        date_filter: DateFilter,
        now: Timestamp,
    ) -> (SourceBatch, Option<FeedCursor>) {
        let _permit = self.permits.acquire().await;
        let build_unread_result =
            |reason: &str| (SourceBatch::from_error(feed.source(), reason), None);
        // Another URL's `Last-Modified` could be later than this feed's last change.
        let url_fingerprint = Some(feed.compute_url_fingerprint());
        let validators = cursor.filter(|cursor| cursor.url_fingerprint == url_fingerprint);
        let download = match self.transport.download_feed(&feed.url, validators).await {
            Ok(Some(download)) => download,
            Ok(None) => return (SourceBatch::new(feed.source(), Vec::new()), None),
            Err(error) => {
                return build_unread_result(
                    &Secrets::from_url(&feed.url).mask_all_secrets(&error.to_string()),
                );
            }
        };
        let (feed, cursor) = (feed.clone(), cursor.cloned());
        let is_small = download.body.len() <= MAX_INLINE_PARSE_BYTES;
        let read_entries =
            move || read_download(&feed, &download, cursor.as_ref(), date_filter, now);
        let result = match is_small {
            true => catch_unwind(AssertUnwindSafe(read_entries)).ok(),
            false => tokio::task::spawn_blocking(read_entries).await.ok(),
        };
        result.unwrap_or_else(|| build_unread_result("the feed parser failed on it"))
    }
}
