//! API errors, their remediation, and whether Slack may have stored a failed post.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransportError {
    #[error("could not connect to Slack ({0}); check the network, the proxy and slack.api_url")]
    NotSent(String),
    /// Slack may have acted on the request.
    #[error("received no complete response from Slack ({0})")]
    MaybeSent(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The URL or the token is invalid, so no request was sent.
    #[error("{0}")]
    InvalidConfig(String),
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error("{method} returned HTTP {status}; {}", get_status_remediation(*.status))]
    Status { method: &'static str, status: u16 },
    #[error(
        "the response to {method} is not a valid Slack API response; check slack.api_url and the proxy"
    )]
    InvalidResponse { method: &'static str },
    #[error("{method} repeated a pagination cursor or exceeded the page limit")]
    PaginationLimit { method: &'static str },
    #[error("Slack is rate limiting {method} with a Retry-After of {} s", .retry_after.as_secs())]
    RateLimited { method: &'static str, retry_after: Duration },
    #[error(
        "Slack allows this app about one call of {method} a minute, as it does for apps \
         distributed outside its Marketplace; create the app in your own workspace and leave \
         public distribution off"
    )]
    NonMarketplaceRateLimit { method: &'static str },
    /// Slack returned `ok: false`. `required_scope` is the missing OAuth scope, if any.
    #[error("{} ({code})", describe_error_code(.method, .code, .required_scope.as_deref()))]
    Rejected { method: &'static str, code: String, required_scope: Option<String> },
}

impl ApiError {
    /// Slack's error code, if the response had one.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Rejected { code, .. } => Some(code),
            _ => None,
        }
    }

    /// Whether the token is invalid, in which case every other call fails too.
    pub fn is_auth_error(&self) -> bool {
        self.code().is_some_and(|code| INVALID_TOKEN_CODES.contains(&code))
    }

    /// Whether Slack rejected only the post's metadata. It stored no message.
    pub(crate) fn is_metadata_error(&self) -> bool {
        self.code().is_some_and(|code| INVALID_METADATA_CODES.contains(&code))
    }

    /// Whether the error may be a short outage of Slack, which includes a brief `invalid_auth`.
    pub fn is_outage(&self) -> bool {
        let is_rate_limit =
            matches!(self, Self::RateLimited { .. } | Self::NonMarketplaceRateLimit { .. });
        (self.is_transient() && !is_rate_limit) || self.code() == Some("invalid_auth")
    }

    /// Whether a retry may succeed without a configuration change.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::InvalidConfig(_) | Self::PaginationLimit { .. } => false,
            Self::Status { status, .. } => *status >= 500 || *status == 408,
            Self::Rejected { code, .. } => TRANSIENT_CODES.contains(&code.as_str()),
            Self::Transport(_)
            | Self::InvalidResponse { .. }
            | Self::RateLimited { .. }
            | Self::NonMarketplaceRateLimit { .. } => true,
        }
    }
}

const INVALID_TOKEN_CODES: &[&str] = &[
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "invalid_token",
];

const INVALID_METADATA_CODES: &[&str] = &[
    "invalid_metadata_format",
    "invalid_metadata_schema",
    "metadata_must_be_sent_from_app",
    "metadata_too_large",
];

const TRANSIENT_CODES: &[&str] = &[
    "fatal_error",
    "fetch_members_failed",
    "internal_error",
    "invalid_cursor",
    "org_login_required",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
];

fn get_status_remediation(status: u16) -> &'static str {
    if status >= 500 { "this is a Slack server error" } else { "check slack.api_url and the proxy" }
}

fn describe_error_code(method: &str, code: &str, required_scope: Option<&str>) -> String {
    let description = match code {
        "missing_scope" => {
            let scope =
                required_scope.map_or("a scope".to_owned(), |name| format!("the scope {name}"));
            return format!(
                "the app lacks {scope} for {method}; add it under OAuth & Permissions and \
                 reinstall the app"
            );
        }
        "not_in_channel" => "the bot is not in the channel; invite it there with /invite",
        "channel_not_found" => {
            "the bot cannot access the channel; if it is private, invite the bot with /invite"
        }
        "is_archived" => "the channel is archived; unarchive it or choose another",
        "not_allowed_token_type" => {
            "the token is of the wrong kind; SLACK_BOT_TOKEN starts with xoxb- and \
             SLACK_APP_TOKEN with xapp-"
        }
        "token_expired" => {
            "the Slack token has expired; use an app without token rotation and copy its token"
        }
        "user_not_found" | "user_not_visible" => {
            "Slack has no such user; use Copy member ID in their profile"
        }
        "messages_tab_disabled" => "the app's Messages tab is off; turn it on under App Home",
        "not_enabled" => "the app's Home tab is off; turn it on under App Home",
        "channel_is_limited_access" => "an administrator has limited who may read the channel",
        "two_factor_setup_required" => {
            "the workspace requires two-factor authentication; ask an administrator to complete its setup"
        }
        "ekm_access_denied" => "an administrator has suspended access to these messages",
        _ if code.starts_with("restricted_action") => {
            "the workspace does not let the bot post there; ask an administrator to allow it"
        }
        _ if INVALID_TOKEN_CODES.contains(&code) => {
            "Slack does not accept the token; reinstall the app if needed and copy the token again"
        }
        _ if TRANSIENT_CODES.contains(&code) => {
            return format!("Slack returned a transient error for {method}");
        }
        _ => return format!("Slack rejected {method}"),
    };
    description.to_owned()
}

/// A failed post. Slack may have stored the message only in the `Unknown` case.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PostError {
    /// Safe to retry.
    #[error("{cause}")]
    NotSent { retry_after: Option<Duration>, cause: String },
    /// The same message may be accepted as plain text. Contains Slack's error code.
    #[error("Slack rejected the message's blocks ({0})")]
    BlocksRejected(String),
    #[error(transparent)]
    Rejected(ApiError),
    /// Must not be retried.
    #[error("{0}")]
    Unknown(String),
}

const INVALID_BLOCKS_CODES: &[&str] =
    &["invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"];

/// Slack returns these codes, before it stores the message, while it moves the workspace into an
/// Enterprise Grid organization.
const MIGRATION_CODES: &[&str] = &["org_login_required", "team_added_to_org"];

/// Slack returns these codes before it stores the message. With any other code the outcome is
/// unknown.
const NOT_STORED_CODES: &[&str] = &[
    "access_denied",
    "accesslimited",
    "app_access_restricted",
    "cannot_dm_bot",
    "cannot_reply_to_message",
    "channel_not_found",
    "deprecated_endpoint",
    "ekm_access_denied",
    "enterprise_is_restricted",
    "invalid_arg_name",
    "invalid_arguments",
    "invalid_array_arg",
    "invalid_charset",
    "invalid_form_data",
    "invalid_post_type",
    "invalid_thread_ts",
    "is_archived",
    "message_limit_exceeded",
    "messages_tab_disabled",
    "method_deprecated",
    "missing_post_type",
    "missing_scope",
    "msg_too_long",
    "no_permission",
    "no_text",
    "not_allowed_token_type",
    "not_in_channel",
    "team_access_not_granted",
    "team_not_found",
    "thread_not_found",
    "two_factor_setup_required",
    "unknown_method",
    "user_disabled",
    "user_not_found",
];

impl From<ApiError> for PostError {
    fn from(error: ApiError) -> Self {
        let cause = error.to_string();
        match &error {
            ApiError::RateLimited { retry_after, .. } => {
                Self::NotSent { retry_after: Some(*retry_after), cause }
            }
            ApiError::Transport(TransportError::NotSent(_)) => {
                Self::NotSent { retry_after: None, cause }
            }
            ApiError::Rejected { code, .. } if MIGRATION_CODES.contains(&code.as_str()) => {
                Self::NotSent { retry_after: None, cause }
            }
            ApiError::Rejected { code, .. } if INVALID_BLOCKS_CODES.contains(&code.as_str()) => {
                Self::BlocksRejected(code.clone())
            }
            ApiError::Rejected { code, .. }
                if error.is_auth_error()
                    || error.is_metadata_error()
                    || NOT_STORED_CODES.contains(&code.as_str())
                    || code.starts_with("restricted_action")
                    || code.starts_with("slack_connect_") =>
            {
                Self::Rejected(error)
            }
            _ => Self::Unknown(cause),
        }
    }
}
