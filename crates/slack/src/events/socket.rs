//! Slack's requests over Socket Mode: keeps a connection open, and acknowledges its envelopes.
//!
//! slack-morphism's client is not used here. It retries a revoked token indefinitely without
//! reporting an error, has no connect timeout, ignores proxies, and logs tickets and envelopes.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{SinkExt, StreamExt};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{from_str, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use url::Url;

use super::EventReceiver;
use super::connection::{self, ConnectError, SocketConnection};
use super::payload::{Callback, Delivery, Interaction, SlashCommand};
use super::receiver::DeliveryOutcome;
use super::responder::EphemeralBody;
use crate::client::ApiClient;

/// After one idle timeout the client sends a ping. After a second one it closes the connection.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Slack keeps using a connection for about ten seconds after its disconnect message.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection that lasted this long is replaced without a delay.
const MIN_STABLE_DURATION: Duration = Duration::from_secs(30);
const MIN_RECONNECT_DELAY: Duration = Duration::from_millis(250);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "Slack rejected the app token ({code}); set SLACK_APP_TOKEN to an app-level token \
     with the scope connections:write"
)]
pub struct SocketError {
    pub code: String,
}

/// Runs until `shutdown`, or until Slack rejects `app_token`. Every other error is retried.
pub async fn run_listener(
    receiver: EventReceiver,
    api_url: &Url,
    app_token: SecretString,
    connected: watch::Sender<bool>,
    shutdown: CancellationToken,
) -> Result<(), SocketError> {
    let api = ApiClient::from_url(api_url, app_token)
        .map_err(|error| SocketError { code: error.to_string() })?;
    let listener = Listener { receiver, connected };
    let token_error = shutdown.run_until_cancelled(listener.maintain_connection(&api)).await;
    listener.connected.send_replace(false);
    token_error.map_or(Ok(()), Err)
}

struct Listener {
    receiver: EventReceiver,
    connected: watch::Sender<bool>,
}

/// A change in the state of a connection.
enum ConnectionEvent {
    Hello,
    /// Slack is about to close the connection. Contains the reason.
    Disconnect(String),
    Closed(&'static str),
}

impl Listener {
    async fn maintain_connection(&self, api: &ApiClient) -> SocketError {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(MIN_RECONNECT_DELAY)
            .with_max_delay(MAX_RECONNECT_DELAY)
            .with_jitter()
            .without_max_times();
        let mut delays = backoff.build();
        let mut draining = JoinSet::new();
        loop {
            while draining.try_join_next().is_some() {}
            match connection::open_connection(api).await {
                Ok(connection) => {
                    let opened_at = Instant::now();
                    self.serve_connection(connection, &mut draining).await;
                    if opened_at.elapsed() >= MIN_STABLE_DURATION {
                        delays = backoff.build();
                        continue;
                    }
                }
                Err(ConnectError::InvalidToken(code)) => return SocketError { code },
                Err(error) => {
                    warn!(%error, "Could not open a Socket Mode connection");
                    self.connected.send_replace(false);
                }
            }
            sleep(delays.next().unwrap_or(MAX_RECONNECT_DELAY)).await;
        }
    }

    /// Returns when another connection is needed.
    async fn serve_connection(&self, mut connection: SocketConnection, draining: &mut JoinSet<()>) {
        let reason = loop {
            match receive_envelopes(&mut connection, &self.receiver).await {
                ConnectionEvent::Hello => {
                    info!("Connected to Slack in Socket Mode");
                    self.connected.send_replace(true);
                }
                ConnectionEvent::Disconnect(reason)
                    if matches!(&*reason, "warning" | "refresh_requested") =>
                {
                    draining.spawn(drain_connection(connection, self.receiver.clone()));
                    return;
                }
                ConnectionEvent::Disconnect(reason) => break reason,
                ConnectionEvent::Closed(reason) => break reason.to_owned(),
            }
        };
        warn!(reason, "Lost the Socket Mode connection");
        self.connected.send_replace(false);
    }
}

async fn drain_connection(mut connection: SocketConnection, receiver: EventReceiver) {
    let receive_until_closed = async {
        while !matches!(
            receive_envelopes(&mut connection, &receiver).await,
            ConnectionEvent::Closed(_)
        ) {}
    };
    let _ = timeout(DRAIN_TIMEOUT, receive_until_closed).await;
}

/// Acknowledges envelopes until a [`ConnectionEvent`] occurs.
async fn receive_envelopes(
    connection: &mut SocketConnection,
    receiver: &EventReceiver,
) -> ConnectionEvent {
    let mut has_sent_ping = false;
    loop {
        let received = timeout(IDLE_TIMEOUT, connection.next()).await;
        let was_pinged = std::mem::replace(&mut has_sent_ping, received.is_err());
        let response = match received {
            Err(_) if was_pinged => return ConnectionEvent::Closed("ping timed out"),
            Err(_) => Some(Message::Ping(Default::default())),
            Ok(None | Some(Err(_) | Ok(Message::Close(_)))) => {
                return ConnectionEvent::Closed("connection closed");
            }
            Ok(Some(Ok(Message::Text(text)))) => match from_str::<Envelope>(&text) {
                Ok(envelope) if envelope.r#type == "hello" => return ConnectionEvent::Hello,
                Ok(envelope) if envelope.r#type == "disconnect" => {
                    return ConnectionEvent::Disconnect(envelope.reason.unwrap_or_default());
                }
                envelope => envelope.ok().and_then(|envelope| envelope.process_payload(receiver)),
            },
            Ok(Some(Ok(_))) => None,
        };
        if let Some(response) = response
            && !matches!(timeout(IDLE_TIMEOUT, connection.send(response)).await, Ok(Ok(())))
        {
            return ConnectionEvent::Closed("write failed or timed out");
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    r#type: String,
    envelope_id: Option<String>,
    reason: Option<String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

impl Envelope<'_> {
    /// Returns the acknowledgement. Unsupported payloads are acknowledged too, or Slack would retry
    /// them.
    fn process_payload(&self, receiver: &EventReceiver) -> Option<Message> {
        let mut ack = json!({ "envelope_id": self.envelope_id.as_ref()? });
        match self.parse_delivery().map(|delivery| receiver.process_delivery(delivery)) {
            Some(DeliveryOutcome::Deferred) => return None,
            Some(DeliveryOutcome::Accepted(Some(reply))) => {
                ack["payload"] = json!(EphemeralBody::from(&reply))
            }
            Some(DeliveryOutcome::Accepted(None) | DeliveryOutcome::WrongWorkspace) => {}
            None => debug!(kind = self.r#type, "Ignored an envelope of an unknown kind or shape"),
        }
        Some(Message::text(ack.to_string()))
    }

    fn parse_delivery(&self) -> Option<Delivery> {
        let payload = self.payload?.get();
        match self.r#type.as_str() {
            "events_api" => from_str::<Callback>(payload).ok().map(Into::into),
            "slash_commands" => from_str::<SlashCommand>(payload).ok().map(Into::into),
            "interactive" => from_str::<Interaction>(payload).ok().map(Into::into),
            _ => None,
        }
    }
}
