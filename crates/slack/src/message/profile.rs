//! User profiles and channel names.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use triage_core::id::{ChannelId, UserId};
use triage_core::message::AccountType;
use triage_core::message::mask::mask_secrets;
use triage_core::text::{to_single_line, truncate_with_ellipsis};

use super::json::{self, Object};

/// The users that Slack itself posts as. Their records do not set `is_bot`.
pub(super) const SYSTEM_USER_IDS: [&str; 2] = ["USLACKBOT", "USLACK"];
const MAX_NAME_CHARS: usize = 80;

/// The workspace and organisation of a user. `auth.test` returns the bot's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TeamIdentity {
    pub team_id: String,
    pub enterprise_id: Option<String>,
}

impl TeamIdentity {
    pub(crate) fn from_user(user: &Object<'_>) -> Self {
        let team =
            user.parse_field("team_id").or_else(|| user.get_object("profile").parse_field("team"));
        let enterprise = user.get_object("enterprise_user").parse_field("enterprise_id");
        Self {
            team_id: team.unwrap_or_default(),
            enterprise_id: enterprise.or_else(|| user.parse_field("enterprise_id")),
        }
    }

    /// Whether `team` and `enterprise` are known to belong to another organisation.
    pub(super) fn is_external_team(&self, team: &str, enterprise: Option<&str>) -> bool {
        let own_enterprise = self.enterprise_id.as_deref();
        let same_enterprise = own_enterprise.is_some()
            && (enterprise == own_enterprise || Some(team) == own_enterprise);
        !self.team_id.is_empty() && !team.is_empty() && team != self.team_id && !same_enterprise
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// On one line, with secrets masked.
    pub name: String,
    pub account_type: AccountType,
    /// The display name, the real name and the handle, for `ignore` to match.
    pub aliases: Vec<String>,
}

impl Profile {
    /// From a user object of `users.info`.
    pub fn from_user(user: &RawValue, own_team: &TeamIdentity) -> Self {
        let user = Object::from_value(user);
        let user_team = TeamIdentity::from_user(&user);
        let profile =
            Self::from_user_object(&user).with_relative_account_type(own_team, &user_team);
        // On Enterprise Grid, `team_id` is only one of the user's workspaces.
        let teams = user.get_object("enterprise_user").get("teams").map(json::parse_array);
        let mut teams = teams.into_iter().flatten().filter_map(json::parse_text);
        let is_in_own_team = user_team.team_id.is_empty()
            || user_team.team_id == own_team.team_id
            || teams.any(|team| team == own_team.team_id);
        match profile.account_type {
            AccountType::Member if !is_in_own_team => {
                Self { account_type: AccountType::GridMember, ..profile }
            }
            _ => profile,
        }
    }

    /// The profile of a user whose lookup failed.
    pub fn from_unknown_user(id: &UserId) -> Self {
        Self {
            name: sanitize_name(id.as_str()),
            account_type: AccountType::Unknown,
            aliases: Vec::new(),
        }
    }

    /// The account type is relative to the user's own workspace.
    pub(crate) fn from_user_object(user: &Object<'_>) -> Self {
        Self::new(user, &user.get_object("profile"))
    }

    /// From a message's `user_profile`, which has both user and profile fields.
    pub(super) fn from_message(
        profile: &Object<'_>,
        team: Option<&str>,
        own_team: &TeamIdentity,
    ) -> Self {
        let team_id = profile.parse_field("team").or(team.map(str::to_owned)).unwrap_or_default();
        Self::new(profile, profile)
            .with_relative_account_type(own_team, &TeamIdentity { team_id, enterprise_id: None })
    }

    /// Makes the account type of a user from `user_team` relative to `own_team`.
    pub(crate) fn with_relative_account_type(
        self,
        own_team: &TeamIdentity,
        user_team: &TeamIdentity,
    ) -> Self {
        let is_external =
            own_team.is_external_team(&user_team.team_id, user_team.enterprise_id.as_deref());
        match self.account_type {
            AccountType::Member | AccountType::Guest if is_external => {
                Self { account_type: AccountType::External, ..self }
            }
            _ => self,
        }
    }

    fn new(user: &Object<'_>, profile: &Object<'_>) -> Self {
        let id = user.get_text("id");
        let aliases: Vec<String> = [
            profile.get_text("display_name"),
            profile.get_text("real_name").or_else(|| user.get_text("real_name")),
            user.get_text("name"),
        ]
        .iter()
        .flatten()
        .map(|name| sanitize_name(name))
        .filter(|name| !name.is_empty())
        .collect();
        let is_system_user = id.as_deref().is_some_and(|id| SYSTEM_USER_IDS.contains(&id));
        let account_type = if user.is_true("is_bot") || is_system_user {
            AccountType::Bot
        } else if user.is_true("deleted") {
            AccountType::Deactivated
        } else if user.is_true("is_stranger") {
            AccountType::External
        } else if user.is_true("is_restricted") || user.is_true("is_ultra_restricted") {
            AccountType::Guest
        } else if id.is_none() && aliases.is_empty() {
            AccountType::Unknown
        } else {
            AccountType::Member
        };
        let name = aliases.first().cloned().or(id.map(|id| sanitize_name(&id))).unwrap_or_default();
        Self { name, account_type, aliases }
    }
}

/// The results of user and channel lookups.
#[derive(Clone, Debug, Default)]
pub struct ResolvedNames {
    pub own_team: TeamIdentity,
    /// Omits users whose lookup failed, so that a name embedded in the message can be used.
    pub users: HashMap<UserId, Profile>,
    /// Public channels only, without `#`. Any other is rendered as `#private-channel`.
    pub channels: HashMap<ChannelId, String>,
}

pub(super) fn sanitize_name(name: &str) -> String {
    truncate_with_ellipsis(&to_single_line(&mask_secrets(name)), MAX_NAME_CHARS)
}
