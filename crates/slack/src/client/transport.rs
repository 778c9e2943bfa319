//! Sends one request and returns its response, over HTTP or in a simulation.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER};
use secrecy::{ExposeSecret, SecretString};
use triage_core::net::{format_root_cause, is_loopback};
use url::Url;

use super::error::{ApiError, TransportError};

/// The maximum response size after decompression. A full page is a few megabytes.
const MAX_BODY_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends a request once, without retries.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(
        &self,
        method: &str,
        form: &[(&str, String)],
    ) -> Result<HttpResponse, TransportError>;
}

#[derive(Clone, Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub retry_after: Option<Duration>,
    /// The `x-oauth-scopes` header: names separated by commas.
    pub scopes: Option<String>,
    pub body: Vec<u8>,
}

pub(super) struct HttpTransport {
    client: reqwest::Client,
    base_url: String,
}

impl HttpTransport {
    pub fn new(api_url: &Url, token: &SecretString) -> Result<Self, ApiError> {
        let build_config_error = |reason: &str| ApiError::InvalidConfig(reason.to_owned());
        let is_loopback_url = is_loopback(api_url);
        if !matches!((api_url.scheme(), is_loopback_url), ("https", _) | ("http", true)) {
            return Err(build_config_error(
                "slack.api_url must start with https://; plain HTTP works only on loopback",
            ));
        }
        let token = token.expose_secret().trim();
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .ok()
            .filter(|_| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| {
                build_config_error("the Slack token is empty or contains an invalid character; paste it on one line")
            })?;
        bearer.set_sensitive(true);
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("slack-triage/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);
        if is_loopback_url {
            // A proxy would receive the token unencrypted.
            builder = builder.no_proxy();
        }
        if api_url.scheme() == "http" {
            // Loading the system's root certificates is slow, and fails if there are none.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| {
            ApiError::InvalidConfig(format!(
                "could not set up HTTPS: {}",
                format_request_error(error)
            ))
        })?;
        Ok(Self { client, base_url: api_url.as_str().trim_end_matches('/').to_owned() })
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(
        &self,
        method: &str,
        form: &[(&str, String)],
    ) -> Result<HttpResponse, TransportError> {
        let request = self.client.post(format!("{}/{method}", self.base_url)).form(form);
        let mut response = request.send().await?;
        let get_header = |name: &str| response.headers().get(name)?.to_str().ok();
        let seconds = get_header(RETRY_AFTER.as_str()).and_then(|value| value.trim().parse().ok());
        let mut http_response = HttpResponse {
            status: response.status().as_u16(),
            retry_after: seconds.map(Duration::from_secs),
            scopes: get_header("x-oauth-scopes").map(str::to_owned),
            body: Vec::new(),
        };
        while let Some(chunk) = response.chunk().await? {
            if http_response.body.len() + chunk.len() > MAX_BODY_BYTES {
                let cause = format!("the body is larger than {} MiB", MAX_BODY_BYTES >> 20);
                return Err(TransportError::MaybeSent(cause));
            }
            http_response.body.extend_from_slice(&chunk);
        }
        Ok(http_response)
    }
}

impl From<reqwest::Error> for TransportError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() {
            Self::NotSent(format_request_error(error))
        } else {
            Self::MaybeSent(format_request_error(error))
        }
    }
}

/// Returns the root cause of `error`, without its URL, which may be a secret.
pub(crate) fn format_request_error(error: reqwest::Error) -> String {
    format_root_cause(&error.without_url())
}
