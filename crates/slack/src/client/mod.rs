//! A rate-limited client for Slack's Web API.
//!
//! Invariant: only `call_with_retry` retries, and posts never use it.

mod error;
mod method;
mod pagination;
mod priority;
mod rate_limit;
mod response;
mod transport;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

pub use error::{ApiError, PostError, TransportError};
pub(crate) use method::Method;
pub(crate) use pagination::{PAGE_SIZE, Paginator};
pub use priority::CallPriority;
use rate_limit::MethodRateLimiter;
pub(crate) use rate_limit::SlidingWindowLimiter;
pub(crate) use response::ApiResponse;
pub(crate) use transport::format_request_error;
pub use transport::{HttpResponse, Transport};

const MAX_RETRIES: usize = 3;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);

/// A client for one token. Clones share their rate limiters.
#[derive(Clone)]
pub struct ApiClient {
    transport: Arc<dyn Transport>,
    rate_limiters: Arc<Mutex<HashMap<&'static str, Arc<MethodRateLimiter>>>>,
}

impl ApiClient {
    pub fn from_url(api_url: &Url, token: SecretString) -> Result<Self, ApiError> {
        Ok(Self::with_transport(Arc::new(transport::HttpTransport::new(api_url, &token)?)))
    }

    pub fn with_transport(transport: Arc<dyn Transport>) -> Self {
        Self { transport, rate_limiters: Arc::default() }
    }

    /// Returns a Socket Mode URL, which contains a secret ticket. Requires the app-level token.
    pub async fn request_socket_url(&self) -> Result<SecretString, ApiError> {
        #[derive(Deserialize)]
        struct ConnectionsOpenResponse {
            url: String,
        }
        Ok(self
            .call_with_retry(Method::OPEN_SOCKET, &[])
            .await?
            .parse::<ConnectionsOpenResponse>()?
            .url
            .into())
    }

    /// Calls an idempotent `method`, and retries after a transient error.
    pub(crate) async fn call_with_retry(
        &self,
        method: Method,
        form: &[(&str, String)],
    ) -> Result<ApiResponse, ApiError> {
        // A rate limiter error is nested in `Ok` so that it is not retried: the limiter fails only
        // if the wait would exceed its limit.
        let attempt_call = || async {
            match self.wait_for_rate_limit(method).await {
                Ok(()) => self.send_request(method, form).await.map(Ok),
                Err(limiter_error) => Ok(Err(limiter_error)),
            }
        };
        let backoff = ExponentialBuilder::new()
            .with_min_delay(INITIAL_RETRY_DELAY)
            .with_max_times(MAX_RETRIES);
        attempt_call
            .retry(backoff)
            .when(ApiError::is_transient)
            .notify(|error, _| tracing::debug!(method = method.name, %error, "Retrying a call"))
            .await?
    }

    pub(crate) async fn wait_for_rate_limit(&self, method: Method) -> Result<(), ApiError> {
        self.get_rate_limiter(method).acquire_permit().await
    }

    /// Sends exactly one request. The caller must call `wait_for_rate_limit` first.
    pub(crate) async fn send_request(
        &self,
        method: Method,
        form: &[(&str, String)],
    ) -> Result<ApiResponse, ApiError> {
        let response =
            ApiResponse::from_http_response(method, self.transport.send(method.name, form).await?);
        match &response {
            Ok(_) => self.get_rate_limiter(method).record_success(),
            Err(ApiError::RateLimited { retry_after, .. }) => {
                self.get_rate_limiter(method).record_rate_limit(*retry_after);
            }
            Err(_) => {}
        }
        response
    }

    fn get_rate_limiter(&self, method: Method) -> Arc<MethodRateLimiter> {
        let mut rate_limiters = self.rate_limiters.lock().unwrap_or_else(PoisonError::into_inner);
        rate_limiters
            .entry(method.name)
            .or_insert_with(|| Arc::new(MethodRateLimiter::new(method)))
            .clone()
    }
}
