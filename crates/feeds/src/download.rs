//! Sends one conditional request for a feed, with a timeout and a size limit.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{ACCEPT, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION};
use reqwest::{Client, ClientBuilder, Response, StatusCode};
use tokio::sync::OnceCell;
use triage_core::net::format_root_cause;
use triage_core::source::cursor::FeedCursor;
use url::Url;

use crate::redirect::{self, RedirectError, RequestTarget};

/// Applies to the whole download, including redirects.
pub const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(20);
/// After decompression.
pub const MAX_FEED_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_HEADER_BYTES: usize = 512;
const FEED_TYPES: &str =
    "application/atom+xml, application/rss+xml, application/feed+json, */*;q=0.5";

/// Each message is displayed as the reason why a source is unread.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("the download timed out after {} seconds", DOWNLOAD_TIMEOUT.as_secs())]
    Timeout,
    #[error("it is larger than {} MiB", MAX_FEED_BYTES >> 20)]
    TooLarge,
    #[error("it redirects more than {MAX_REDIRECTS} times")]
    TooManyRedirects,
    #[error(transparent)]
    Redirect(#[from] RedirectError),
    #[error("the server returned {}{}", .0, get_remediation(*.0))]
    Status(StatusCode),
    #[error("the request failed ({0})")]
    Transport(String),
}

fn get_remediation(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "; check the credentials in its URL",
        404 | 410 => "; check its URL",
        _ => "",
    }
}

impl From<reqwest::Error> for DownloadError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(format_root_cause(&error.without_url()))
    }
}

/// A successful response to a request for a feed.
pub struct Download {
    pub body: Vec<u8>,
    /// The final URL after redirects, which is the base for relative links.
    pub url: Url,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

/// Builds its clients on first use, since loading the root certificates is slow and can fail.
#[derive(Default)]
pub struct Downloader {
    https_client: OnceCell<Client>,
    http_client: OnceCell<Client>,
}

/// The source of feed documents.
#[async_trait]
pub trait FeedTransport: Send + Sync {
    /// Returns `None` if `feed` is unchanged since `cursor`.
    async fn download_feed(
        &self,
        feed: &Url,
        cursor: Option<&FeedCursor>,
    ) -> Result<Option<Download>, DownloadError>;
}

#[async_trait]
impl FeedTransport for Downloader {
    async fn download_feed(
        &self,
        feed: &Url,
        cursor: Option<&FeedCursor>,
    ) -> Result<Option<Download>, DownloadError> {
        let download = tokio::time::timeout(DOWNLOAD_TIMEOUT, self.follow_redirects(feed, cursor));
        download.await.map_err(|_| DownloadError::Timeout)?
    }
}

impl Downloader {
    async fn follow_redirects(
        &self,
        feed: &Url,
        cursor: Option<&FeedCursor>,
    ) -> Result<Option<Download>, DownloadError> {
        let conditions = cursor.into_iter().flat_map(|cursor| {
            [(IF_NONE_MATCH, &cursor.etag), (IF_MODIFIED_SINCE, &cursor.last_modified)]
        });
        let conditions: Vec<_> =
            conditions.filter_map(|(name, value)| Some((name, value.as_ref()?))).collect();
        let mut request_target = RequestTarget::ConfiguredHost(feed.clone());
        for _ in 0..=MAX_REDIRECTS {
            let mut request = match request_target {
                RequestTarget::ConfiguredHost(url) => self.get_shared_client(&url).await?.get(url),
                RequestTarget::ExternalHost(url) => build_pinned_client(&url).await?.get(url),
            };
            for (name, value) in &conditions {
                request = request.header(name, *value);
            }
            let response = request.header(ACCEPT, FEED_TYPES).send().await?;
            match (response.status(), parse_location(&response)) {
                (StatusCode::NOT_MODIFIED, _) if !conditions.is_empty() => return Ok(None),
                (status, _) if status.is_success() => {
                    return read_response(response).await.map(Some);
                }
                (status, Some(target)) if status.is_redirection() => {
                    request_target = redirect::validate_redirect(feed, &target)?;
                }
                (status, _) => return Err(DownloadError::Status(status)),
            }
        }
        Err(DownloadError::TooManyRedirects)
    }

    async fn get_shared_client(&self, url: &Url) -> reqwest::Result<&Client> {
        if url.scheme() == "http" {
            // Only loopback URLs use http, so neither a proxy nor root certificates apply.
            self.http_client
                .get_or_try_init(async || {
                    create_client_builder().no_proxy().tls_certs_only([]).build()
                })
                .await
        } else {
            self.https_client.get_or_try_init(async || create_client_builder().build()).await
        }
    }
}

fn create_client_builder() -> ClientBuilder {
    let agent = concat!("slack-triage/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).redirect(reqwest::redirect::Policy::none())
}

/// Connects only to the validated addresses, so that a second DNS lookup cannot change them.
async fn build_pinned_client(url: &Url) -> Result<Client, DownloadError> {
    let Some(domain) = url.domain() else { return Ok(create_client_builder().build()?) };
    let lookup_result = tokio::net::lookup_host((domain, 0)).await;
    let addresses: Vec<_> =
        lookup_result.map_err(|error| DownloadError::Transport(error.to_string()))?.collect();
    redirect::require_public_addresses(&addresses)?;
    Ok(create_client_builder().resolve_to_addrs(domain, &addresses).build()?)
}

fn parse_location(response: &Response) -> Option<Url> {
    let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
    response.url().join(location).ok()
}

async fn read_response(mut response: Response) -> Result<Download, DownloadError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_FEED_BYTES {
            return Err(DownloadError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    let get_header = |name| {
        let value = response.headers().get(name)?.to_str().ok()?;
        (value.len() <= MAX_HEADER_BYTES).then(|| value.to_owned())
    };
    let (etag, last_modified) = (get_header(ETAG), get_header(LAST_MODIFIED));
    Ok(Download { body, url: response.url().clone(), etag, last_modified })
}
