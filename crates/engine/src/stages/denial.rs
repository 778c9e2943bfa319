//! Checks one channel against its recipients, and formats a denial so that it reveals nothing about
//! a private channel.

use futures_util::future::join_all;
use strum::IntoStaticStr;
use triage_core::access::{Audience, DenialReason};
use triage_core::id::{UserId, compute_fingerprint};
use triage_slack::client::ApiError;
use triage_slack::workspace::{Channel, ChannelError, Workspace};

use crate::diagnostics::{Diagnostic, Topic};
use crate::repository::KnownChannel;

/// How many of the users without access are named to the owners.
const MAX_NAMED_USERS: usize = 5;
const UNNAMED_CHANNEL_REASON: &str =
    "the bot cannot find it, or not everyone reading this may see it";

pub(super) type AudienceResult = Result<Audience, ApiError>;

#[derive(Clone)]
pub(super) struct AccessDenial {
    pub cause: DenialCause,
    /// For the recipients.
    pub reason: String,
    /// For the owners and the terminal: the full cause and the fix.
    pub explanation: String,
    /// Whether the channel's name may be shown to the recipients.
    pub can_name_channel: bool,
    /// The reason that the audience of `post_to` cannot access the channel. Set only if `share`
    /// would allow it.
    pub audience_cause: Option<String>,
}

#[derive(Clone, IntoStaticStr)]
pub(super) enum DenialCause {
    NotFound,
    LookupFailed { is_outage: bool },
    CheckFailed { is_outage: bool },
    Audience(DenialReason),
}

impl AccessDenial {
    /// An unknown name may belong to a private channel that the bot was not invited to, so it is
    /// shown only if `was_public`.
    pub fn from_lookup_error(error: &ChannelError, was_public: bool) -> Self {
        let cause = match error {
            ChannelError::NotFound { .. } => DenialCause::NotFound,
            ChannelError::Api(error) => DenialCause::LookupFailed { is_outage: error.is_outage() },
        };
        Self::new(cause, &error.to_string(), error.to_string(), was_public)
    }

    pub fn from_unmatched_pattern(pattern: &str) -> Self {
        let explanation =
            format!("{pattern} matches no channel that the bot is in; invite the bot with /invite");
        Self::new(DenialCause::NotFound, "the bot is in none of them", explanation, true)
    }

    /// For a channel that a pattern matched earlier, and whose lookup now fails with `error`.
    pub fn from_unresolved_match(error: &ChannelError, known: &KnownChannel) -> Self {
        let mut denial = Self::from_lookup_error(error, known.is_public);
        if denial.is_not_found() {
            denial.explanation = format!(
                "the bot has left it, or it was deleted. It is reported while it has items; \
                 invite the bot again, or add \"{}\" to `exclude`",
                known.id
            );
        }
        denial
    }

    fn new(cause: DenialCause, reason: &str, explanation: String, is_public: bool) -> Self {
        let reason = if is_public { reason } else { UNNAMED_CHANNEL_REASON }.to_owned();
        Self { cause, reason, explanation, can_name_channel: is_public, audience_cause: None }
    }

    pub fn is_outage(&self) -> bool {
        matches!(
            self.cause,
            DenialCause::LookupFailed { is_outage: true }
                | DenialCause::CheckFailed { is_outage: true }
        )
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.cause, DenialCause::NotFound)
    }

    pub fn compute_dedup_key(&self) -> String {
        let mut cause = vec![<&str>::from(&self.cause)];
        if let DenialCause::Audience(DenialReason::UsersWithoutAccess(users)) = &self.cause {
            cause.extend(users.iter().take(MAX_NAMED_USERS).map(UserId::as_str));
        }
        compute_fingerprint(&cause)
    }

    pub fn to_diagnostic(&self, source_name: &str) -> Diagnostic {
        let message = format!("{source_name} was not read: {}", self.explanation);
        Diagnostic::new(Topic::Source(source_name.to_owned()), self.compute_dedup_key(), message)
    }
}

pub async fn can_open_channel(slack: &Workspace, user: &UserId, channel: &Channel) -> bool {
    check_channel_access(slack, channel, vec![&slack.fetch_user_audience(user).await])
        .await
        .is_none()
}

/// Returns the denial for the first of `audiences` that cannot access `source`.
pub(super) async fn check_channel_access(
    slack: &Workspace,
    source: &Channel,
    audiences: Vec<&AudienceResult>,
) -> Option<AccessDenial> {
    for audience in audiences {
        let decision = match audience {
            Ok(audience) => slack.check_access(source, audience).await,
            Err(error) => Err(error.clone()),
        };
        let is_channel = audience.as_ref().is_ok_and(|audience| audience.channel.is_some());
        let (cause, reason, explanation) = match decision {
            Ok(None) => continue,
            Ok(Some(reason)) if is_channel => {
                let cause = describe_denial(slack, &reason).await;
                let denial = AccessDenial::new(
                    DenialCause::Audience(reason),
                    "withheld, since not everyone here can open it",
                    format!("withheld, because {cause}"),
                    source.visibility.is_public,
                );
                return Some(AccessDenial { audience_cause: Some(cause), ..denial });
            }
            Ok(Some(reason)) => (
                DenialCause::Audience(reason),
                "withheld, since you cannot open it",
                "withheld from a person who cannot open it".into(),
            ),
            Err(error) => (
                DenialCause::CheckFailed { is_outage: error.is_outage() },
                "withheld, since who may see it could not be checked",
                format!("withheld, because who may see it could not be checked: {error}"),
            ),
        };
        return Some(AccessDenial::new(cause, reason, explanation, source.visibility.is_public));
    }
    None
}

async fn describe_denial(slack: &Workspace, reason: &DenialReason) -> String {
    let users = match reason {
        DenialReason::PublicDestination => {
            return "it is private and the whole workspace can read post_to".into();
        }
        DenialReason::SharedDestination => {
            return "post_to is shared with another organisation".into();
        }
        DenialReason::GridSharedDestination => {
            return "other workspaces of your organisation can read post_to, and Slack does not list it in all of them".into();
        }
        DenialReason::UsersWithoutAccess(users) => users,
    };
    let named_users = users.iter().take(MAX_NAMED_USERS);
    let mut names = join_all(named_users.map(|user| fetch_user_name(slack, user))).await;
    if users.len() > MAX_NAMED_USERS {
        names.push(format!("{} more", users.len() - MAX_NAMED_USERS));
    }
    format!("{} can read post_to but cannot open it", names.join(", "))
}

/// Returns the id if the lookup fails.
pub async fn fetch_user_name(slack: &Workspace, user: &UserId) -> String {
    slack.fetch_profile(user).await.map_or_else(|_| user.to_string(), |profile| profile.name)
}
