//! The health of the bot token, the Socket Mode connection and the store.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub const TOKEN_REVOKED_MESSAGE: &str =
    "Slack no longer accepts SLACK_BOT_TOKEN. Reinstall the app, set its new token and restart.";
/// How long `invalid_auth` counts as an outage for a token that Slack has accepted before.
pub const AUTH_GRACE: Duration = Duration::from_secs(15 * 60);
/// The grace period for a token that Slack has never accepted, which is more likely mistyped.
pub const STARTUP_AUTH_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Health {
    /// Whether Slack rejected the bot token at the last check.
    pub is_token_rejected: watch::Sender<bool>,
    /// Cancelled once that rejection is known to be permanent.
    pub revoked: CancellationToken,
    pub token_check_requested: Notify,
    pub socket: OnceLock<watch::Receiver<bool>>,
    /// The time of the last write to the store that a health check made, if it succeeded.
    pub store_written_at: Mutex<Option<Instant>>,
}

impl Health {
    /// Triggers an immediate check of the bot token.
    pub fn request_token_check(&self) {
        self.token_check_requested.notify_one();
    }

    pub fn has_rejected_token(&self) -> bool {
        *self.is_token_rejected.borrow()
    }

    pub async fn wait_for_valid_token(&self) {
        let _ = self.is_token_rejected.subscribe().wait_for(|is_rejected| !is_rejected).await;
    }

    /// Returns the sender of the socket's connection state. After this call, the health check passes
    /// only while that state is `true`.
    pub fn register_socket(&self) -> watch::Sender<bool> {
        let sender = watch::Sender::new(false);
        self.socket.get_or_init(|| sender.subscribe());
        sender
    }
}
