//! The engine's errors and the exit statuses that they map to.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use strum::IntoStaticStr;
use triage_slack::client::{ApiError, PostError};
use triage_slack::workspace::ChannelError;
use triage_store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, IntoStaticStr)]
pub enum Error {
    #[error(transparent)]
    User(#[from] UserError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the stored value {key} is corrupt; restore a backup: {cause}")]
    // The name is part of stored dedup keys.
    #[strum(serialize = "DamagedValue")]
    CorruptValue { key: String, cause: serde_json::Error },
    #[error("the store reported a conflict in each of {0} attempts to commit one change")]
    ConflictLimit(usize),
    #[error("Slack rejected SLACK_BOT_TOKEN: {0}")]
    TokenRejected(ApiError),
    #[error("Cannot {action}: {cause}")]
    Slack { action: String, cause: ApiError },
    #[error("Cannot look up post_to: {0}")]
    Destination(ChannelError),
    #[error("Cannot check access to the digest's channels, because Slack is unavailable")]
    AccessUnchecked,
    #[error("Slack did not accept the message: {0}. The next attempt reuses it")]
    PostNotSent(String),
    #[error("Slack rejected the message: {0}")]
    PostRejected(PostError),
    #[error("Cannot confirm that the message was sent: {0}")]
    PostUnconfirmed(String),
    #[error(
        "digest `{digest}`: a concurrent run replaced the outbox in each of {attempts} attempts"
    )]
    Superseded { digest: String, attempts: usize },
    #[error("digest `{digest}`: a concurrent run has held the lock for {seconds} s; end that run")]
    LockTimeout { digest: String, seconds: u64 },
    /// Holds the step that shutdown interrupted.
    #[error("Stopped while {0}")]
    Cancelled(&'static str),
    #[error("A bug in slack-triage stopped the run; see its stderr")]
    Panic,
}

impl Error {
    /// Returns a mapper that wraps an `ApiError` as "Cannot `action`".
    pub(crate) fn from_slack(action: impl Display) -> impl FnOnce(ApiError) -> Self {
        move |cause| Self::Slack { action: action.to_string(), cause }
    }

    pub fn is_store_error(&self) -> bool {
        matches!(self, Self::Store(_) | Self::CorruptValue { .. })
    }

    /// Identifies the cause without its message text.
    pub(crate) fn get_dedup_key(&self) -> String {
        let code = match self {
            Self::Slack { cause, .. } => cause.code().unwrap_or_default(),
            _ => "",
        };
        format!("{}/{code}", <&str>::from(self))
    }
}

/// Wrong usage or configuration. A retry cannot succeed, and no state has changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UserError(String);

impl UserError {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Complete = 0,
    /// Failed, or unconfirmed.
    Failed = 1,
    Usage = 2,
    /// Delivered, but with a source unread or the model unavailable.
    Degraded = 3,
}

impl Exit {
    pub fn from_error(error: &anyhow::Error) -> Self {
        let is_user_error = error.is::<UserError>()
            || matches!(error.downcast_ref(), Some(Error::User(_) | Error::TokenRejected(_)));
        if is_user_error { Self::Usage } else { Self::Failed }
    }
}

/// Converts a panic in `work` to [`Error::Panic`], so that it is reported like any other failure.
pub async fn catch_panic<T, E: From<Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Error::Panic.into()))
}
