//! Access control for channel content. Every code path that shows content calls [`check_access`].

use std::collections::{BTreeMap, BTreeSet};

use crate::id::{ChannelId, UserId};
use crate::message::AccountType;

/// The channel attributes that determine access.
#[derive(Clone, Debug, PartialEq)]
pub struct ChannelVisibility {
    pub id: ChannelId,
    pub is_public: bool,
    /// Shared with another organisation, whose readers cannot be enumerated.
    pub is_externally_shared: bool,
    /// Set for a channel that is shared between workspaces of an Enterprise Grid organisation.
    pub grid_sharing: Option<GridSharing>,
}

/// The workspaces of an Enterprise Grid organisation that contain a channel.
#[derive(Clone, Debug, PartialEq)]
pub enum GridSharing {
    AllWorkspaces,
    Workspaces(BTreeSet<String>),
    /// Slack did not list the workspaces.
    Unknown,
}

impl ChannelVisibility {
    /// Whether this channel is known to be in every workspace of `sharing`.
    fn is_in_workspaces(&self, sharing: &GridSharing) -> bool {
        match (&self.grid_sharing, sharing) {
            (Some(GridSharing::AllWorkspaces), _) => true,
            (Some(GridSharing::Workspaces(own_ids)), GridSharing::Workspaces(ids)) => {
                own_ids.is_superset(ids)
            }
            _ => false,
        }
    }
}

/// The users who would see the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Audience {
    /// The destination channel; `None` if the result is shown to a single user.
    pub channel: Option<ChannelVisibility>,
    pub users: BTreeMap<UserId, AccountType>,
}

impl Audience {
    pub fn from_user(id: UserId, account_type: AccountType) -> Self {
        Self { channel: None, users: BTreeMap::from([(id, account_type)]) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AccessDecision {
    Allowed,
    Denied(DenialReason),
    /// The decision depends on the source's membership: call again with `members`.
    NeedsMembers,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DenialReason {
    /// The source is private, and the whole workspace can read the destination.
    PublicDestination,
    /// Another organisation can read the destination.
    SharedDestination,
    /// Another workspace of the organisation can read the destination, but not the source.
    GridSharedDestination,
    /// These users would see the result but have no access to the source.
    UsersWithoutAccess(Vec<UserId>),
}

/// A user may see content from `source` if they are in `members`, or if `source` is public and they
/// are a full workspace member. A channel may receive it if that holds for all of its readers.
pub fn check_access(
    source: &ChannelVisibility,
    members: Option<&BTreeSet<UserId>>,
    audience: &Audience,
) -> AccessDecision {
    let destination_sharing =
        audience.channel.as_ref().and_then(|channel| channel.grid_sharing.as_ref());
    // A user's workspace is not known, except that a destination's member is in one of its workspaces.
    let is_public_in_grid = source.is_public
        && source.is_in_workspaces(destination_sharing.unwrap_or(&GridSharing::Unknown));
    match &audience.channel {
        Some(destination) if destination.id == source.id => return AccessDecision::Allowed,
        Some(destination) if destination.is_externally_shared => {
            return AccessDecision::Denied(DenialReason::SharedDestination);
        }
        Some(destination) if destination.is_public && !source.is_public => {
            return AccessDecision::Denied(DenialReason::PublicDestination);
        }
        Some(destination)
            if destination.is_public && destination_sharing.is_some() && !is_public_in_grid =>
        {
            return AccessDecision::Denied(DenialReason::GridSharedDestination);
        }
        _ => {}
    }
    let denied_users: Vec<UserId> = audience
        .users
        .iter()
        .filter(|(_, account_type)| match account_type {
            AccountType::Member => !source.is_public,
            // These appear in member lists, but no user reads a digest through them.
            AccountType::Bot | AccountType::Deactivated => audience.channel.is_none(),
            AccountType::GridMember => !is_public_in_grid,
            AccountType::Guest | AccountType::External | AccountType::Unknown => true,
        })
        .filter(|(id, _)| !members.is_some_and(|members| members.contains(id)))
        .map(|(id, _)| id.clone())
        .collect();
    match members {
        _ if denied_users.is_empty() => AccessDecision::Allowed,
        None => AccessDecision::NeedsMembers,
        Some(_) => AccessDecision::Denied(DenialReason::UsersWithoutAccess(denied_users)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use AccountType::*;

    fn build_channel(id: &str, public: bool) -> ChannelVisibility {
        ChannelVisibility {
            id: id.into(),
            is_public: public,
            is_externally_shared: false,
            grid_sharing: None,
        }
    }

    /// Checks access to a source whose only member is `IN`.
    fn check_test_access(
        is_source_public: bool,
        destination: Option<ChannelVisibility>,
        users: &[(&str, AccountType)],
    ) -> AccessDecision {
        let users =
            users.iter().map(|(id, account_type)| (UserId::from(*id), *account_type)).collect();
        let members = BTreeSet::from(["IN".into()]);
        check_access(
            &self::build_channel("SOURCE", is_source_public),
            Some(&members),
            &Audience { channel: destination, users },
        )
    }

    #[test]
    fn user_access_requires_source_access() {
        let denied = AccessDecision::Denied(DenialReason::UsersWithoutAccess(vec!["OUT".into()]));
        assert_eq!(check_test_access(true, None, &[("OUT", Member)]), AccessDecision::Allowed);
        assert_eq!(check_test_access(false, None, &[("IN", Guest)]), AccessDecision::Allowed);
        assert_eq!(check_test_access(false, None, &[("OUT", Member)]), denied);
        for account_type in [GridMember, Guest, External, Unknown, Deactivated] {
            assert_eq!(check_test_access(true, None, &[("OUT", account_type)]), denied);
        }
    }

    #[test]
    fn grid_destination_allows_only_sources_shared_with_all_its_workspaces() {
        let share_with_workspaces =
            |ids: &[&str]| Some(GridSharing::Workspaces(ids.iter().map(|&id| id.into()).collect()));
        let (all, unknown) = (Some(GridSharing::AllWorkspaces), Some(GridSharing::Unknown));
        let build_denial = || AccessDecision::Denied(DenialReason::GridSharedDestination);
        for (source_sharing, destination_sharing, expected) in [
            (
                share_with_workspaces(&["T1", "T2"]),
                share_with_workspaces(&["T1", "T2"]),
                AccessDecision::Allowed,
            ),
            (
                share_with_workspaces(&["T1", "T2", "T3"]),
                share_with_workspaces(&["T1", "T2"]),
                AccessDecision::Allowed,
            ),
            (all.clone(), unknown.clone(), AccessDecision::Allowed),
            (
                share_with_workspaces(&["T1", "T3"]),
                share_with_workspaces(&["T1", "T2"]),
                build_denial(),
            ),
            (share_with_workspaces(&["T1", "T2"]), all.clone(), build_denial()),
            (unknown.clone(), unknown, build_denial()),
            (None, all, build_denial()),
        ] {
            let source =
                ChannelVisibility { grid_sharing: source_sharing, ..build_channel("SOURCE", true) };
            let destination = ChannelVisibility {
                grid_sharing: destination_sharing,
                ..build_channel("TO", true)
            };
            let audience =
                Audience { channel: Some(destination), users: [("OUT".into(), GridMember)].into() };
            assert_eq!(check_access(&source, None, &audience), expected, "{source:?} {audience:?}");
            let private_source = ChannelVisibility { is_public: false, ..source };
            assert_eq!(
                check_access(&private_source, None, &audience),
                AccessDecision::Denied(DenialReason::PublicDestination)
            );
        }
    }

    #[test]
    fn channel_access_requires_source_access_for_all_readers() {
        let (public, private) = (Some(build_channel("TO", true)), Some(build_channel("TO", false)));
        let shared =
            Some(ChannelVisibility { is_externally_shared: true, ..build_channel("TO", false) });
        assert_eq!(
            check_test_access(false, private, &[("IN", Member), ("APP", Bot)]),
            AccessDecision::Allowed
        );
        assert_eq!(
            check_test_access(false, public.clone(), &[("IN", Member)]),
            AccessDecision::Denied(DenialReason::PublicDestination)
        );
        assert_eq!(
            check_test_access(true, shared, &[("IN", Member)]),
            AccessDecision::Denied(DenialReason::SharedDestination)
        );
        assert_eq!(
            check_test_access(true, public, &[("OTHER", Member), ("OUT", Guest)]),
            AccessDecision::Denied(DenialReason::UsersWithoutAccess(vec!["OUT".into()]))
        );
    }
}
