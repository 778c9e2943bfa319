//! Classifies an HTTP response from Slack as a success or an [`ApiError`].

use std::time::Duration;

use serde::Deserialize;
use triage_core::text::{to_single_line, truncate_with_ellipsis};

use super::{ApiError, HttpResponse, Method};

/// The delay after a 429 without a `Retry-After` header.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(10);
const MAX_CODE_CHARS: usize = 100;

/// A response with `ok: true`.
pub(crate) struct ApiResponse {
    method: &'static str,
    body: String,
    pub scopes: Option<String>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Envelope {
    ok: bool,
    error: Option<String>,
    needed: Option<String>,
    response_metadata: Option<ResponseMetadata>,
}

#[derive(Deserialize)]
struct ResponseMetadata {
    next_cursor: Option<String>,
}

impl ApiResponse {
    pub(super) fn from_http_response(
        method: Method,
        http_response: HttpResponse,
    ) -> Result<Self, ApiError> {
        let method = method.name;
        let retry_after = http_response.retry_after.unwrap_or(DEFAULT_RETRY_AFTER);
        match http_response.status {
            200 => {}
            429 => return Err(ApiError::RateLimited { method, retry_after }),
            status => return Err(ApiError::Status { method, status }),
        }
        // Decodes lossily, so that invalid UTF-8 in one message does not fail the whole page.
        let body = String::from_utf8(http_response.body)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let mut response = Self { method, body, scopes: http_response.scopes, next_cursor: None };
        let envelope: Envelope = response.parse()?;
        if envelope.ok {
            let cursor = envelope.response_metadata.and_then(|metadata| metadata.next_cursor);
            response.next_cursor = cursor.filter(|cursor| !cursor.is_empty());
            return Ok(response);
        }
        let sanitize_code =
            |text: &str| truncate_with_ellipsis(&to_single_line(text), MAX_CODE_CHARS);
        Err(match envelope.error.as_deref() {
            None => ApiError::InvalidResponse { method },
            Some("ratelimited" | "rate_limited") => ApiError::RateLimited { method, retry_after },
            Some(code) => {
                let needed = envelope.needed.as_deref().map(sanitize_code);
                ApiError::Rejected { method, code: sanitize_code(code), required_scope: needed }
            }
        })
    }

    /// Discards the parser's error, because it can contain message text.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ApiError> {
        serde_json::from_str(&self.body)
            .map_err(|_| ApiError::InvalidResponse { method: self.method })
    }
}
