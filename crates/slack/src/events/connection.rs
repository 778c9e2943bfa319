//! Opens one Socket Mode connection. Errors never contain the secret ticket from its URL.

use std::time::Duration;

use reqwest::Upgraded;
use reqwest::header::{self, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use triage_core::net::is_loopback;
use url::Url;

use super::endpoint::build_client;
use crate::client::{ApiClient, ApiError, format_request_error};

const TIMEOUT: Duration = Duration::from_secs(20);
const READ_BUFFER_BYTES: usize = 16 << 10;
/// The token is valid, but cannot open a socket.
const WRONG_TOKEN_CODES: [&str; 2] = ["missing_scope", "not_allowed_token_type"];

pub type SocketConnection = WebSocketStream<Upgraded>;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{0}")]
    InvalidToken(String),
    #[error("{0}")]
    Transient(String),
}

impl From<reqwest::Error> for ConnectError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transient(format_request_error(error))
    }
}

impl From<ApiError> for ConnectError {
    fn from(error: ApiError) -> Self {
        match error.code() {
            Some(code) if error.is_auth_error() || WRONG_TOKEN_CODES.contains(&code) => {
                Self::InvalidToken(code.to_owned())
            }
            _ => Self::Transient(error.to_string()),
        }
    }
}

/// `api` has the app-level token, and applies any `Retry-After` of an earlier attempt.
pub async fn open_connection(api: &ApiClient) -> Result<SocketConnection, ConnectError> {
    let connect = async { upgrade_to_websocket(&api.request_socket_url().await?).await };
    let to_timeout_error = |_| ConnectError::Transient("the connection attempt timed out".into());
    tokio::time::timeout(TIMEOUT, connect).await.map_err(to_timeout_error)?
}

/// Performs the handshake through reqwest, to use the same proxy and root certificates as API
/// calls.
async fn upgrade_to_websocket(url: &SecretString) -> Result<SocketConnection, ConnectError> {
    let build_url_error = || ConnectError::Transient("the socket URL is malformed".into());
    let mut url = Url::parse(url.expose_secret()).map_err(|_| build_url_error())?;
    let scheme = if url.scheme() == "ws" && is_loopback(&url) { "http" } else { "https" };
    url.set_scheme(scheme).map_err(|()| build_url_error())?;
    let key = generate_key();
    let request = build_client(&url)?
        .get(url)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await?;
    let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT).map(HeaderValue::as_bytes);
    if accept != Some(derive_accept_key(key.as_bytes()).as_bytes()) {
        return Err(ConnectError::Transient(format!(
            "the WebSocket handshake failed with status {}",
            response.status()
        )));
    }
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
    Ok(SocketConnection::from_raw_socket(response.upgrade().await?, Role::Client, Some(config))
        .await)
}
