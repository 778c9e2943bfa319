//! Builds a digest's `Policy`, with its user groups expanded.

use triage_core::policy::Policy;
use triage_slack::workspace::Workspace;

use super::settings::RunSettings;
use crate::config::parse_user_id;
use crate::diagnostics::{Diagnostic, Topic};

/// If `responders` cannot be expanded, roles follow account types and the diagnostic contains the
/// cause. An export has no `slack`, and so no user groups.
pub async fn load_policy(
    slack: Option<&Workspace>,
    settings: RunSettings<'_>,
) -> (Policy, Option<Diagnostic>) {
    let Some(digest) = settings.config else { return (Policy::default(), None) };
    let policy = Policy {
        working_hours: digest.working_hours.clone(),
        responders: None,
        expire_after: digest.expire_after,
    };
    let responders = match slack {
        _ if digest.responders.is_empty() => return (policy, None),
        Some(slack) => {
            slack.expand_user_groups(&digest.responders).await.map_err(|error| error.to_string())
        }
        None => (digest.responders.iter().map(|text| parse_user_id(text)))
            .collect::<Result<_, _>>()
            .map_err(|_| "an export has no user groups".to_owned()),
    };
    let (dedup_key, cause) = match responders {
        Ok(ids) if !ids.is_empty() => return (Policy { responders: Some(ids), ..policy }, None),
        Ok(_) => ("empty", "its user groups have no members".to_owned()),
        Err(cause) => ("unresolved", cause),
    };
    let message = format!("responders: {cause}. Until that is fixed, the default roles apply.");
    (policy, Some(Diagnostic::new(Topic::Responders, dedup_key, message)))
}
