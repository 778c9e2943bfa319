//! Builds user profiles from an export's user lists, with embedded message profiles as a fallback.

use std::collections::HashMap;

use triage_core::id::UserId;

use super::ExportError;
use super::budget::ReadBudget;
use super::files::{ExportFiles, FileEntry};
use super::list::read_list_file;
use super::workspace_url::find_most_common;
use crate::message::{Profile, RawMessage, ResolvedNames, TeamIdentity};

/// An export does not identify its workspace, so the most common team among its users is used.
pub fn load_user_names<'a>(
    files: &ExportFiles,
    user_lists: &[FileEntry],
    messages: impl Iterator<Item = &'a RawMessage> + Clone,
    budget: &ReadBudget,
) -> Result<ResolvedNames, ExportError> {
    let mut listed = Vec::new();
    for list in user_lists {
        read_list_file(files, list, budget, |user| {
            if let Some(id) = user.get_text("id") {
                listed.push((
                    UserId(id.into()),
                    TeamIdentity::from_user(&user),
                    Profile::from_user_object(&user),
                ));
            }
        })?;
    }
    // Iterates in order, so that a user's latest profile overwrites earlier ones.
    let mut authors = foldhash::HashMap::default();
    for message in messages.clone().filter(|message| message.has_embedded_profile()) {
        authors.extend(message.user.as_ref().map(|user| (user, message)));
    }

    let iter_user_teams = || {
        listed
            .iter()
            .map(|(_, user_team, _)| user_team)
            .filter(|user_team| !user_team.team_id.is_empty())
    };
    let team = find_most_common(iter_user_teams().map(|user_team| user_team.team_id.as_str()))
        .or_else(|| find_most_common(messages.filter_map(RawMessage::team)));
    let own_team = TeamIdentity {
        team_id: team.unwrap_or_default().to_owned(),
        enterprise_id: find_most_common(
            iter_user_teams().map(|user_team| &user_team.enterprise_id),
        )
        .cloned()
        .flatten(),
    };
    let mut users: HashMap<UserId, Profile> = listed
        .into_iter()
        .map(|(id, user_team, profile)| {
            (id, profile.with_relative_account_type(&own_team, &user_team))
        })
        .collect();
    for (user, message) in authors {
        if !users.contains_key(user) {
            users.extend(
                message.parse_embedded_profile(&own_team).map(|profile| (user.clone(), profile)),
            );
        }
    }
    Ok(ResolvedNames { own_team, users, channels: HashMap::new() })
}
