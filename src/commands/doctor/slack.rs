//! Checks the Slack app's tokens and scopes.

use anyhow::Result;
use triage_slack::client::ApiClient;
use triage_slack::workspace::Workspace;

use super::reporter::CheckReporter;
use crate::commands::init::parse_manifest;
use triage_engine::config::{Config, Environment, Secret, parse_user_id};
use triage_engine::context::connect_slack;

/// The first manifest lacks it, and only a config that names a user group needs it.
const USER_GROUP_SCOPE: &str = "usergroups:read";

pub async fn check_slack_app(
    checks: &mut CheckReporter,
    config: &Config,
    environment: &Environment,
) -> Option<Workspace> {
    let workspace = checks.check_result("bot token", connect_slack(config, environment).await)?;
    let identity = workspace.identity();
    checks.report_pass("bot token", format!("{} in {}", identity.user_id, identity.url));

    let manifest = parse_manifest();
    let required_scopes = manifest["oauth_config"]["scopes"]["bot"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|scope| scope.as_str())
        .filter(|scope| *scope != USER_GROUP_SCOPE || has_user_groups(config));
    match identity.scopes.as_ref().map(|granted| {
        required_scopes.filter(|scope| !granted.contains(*scope)).collect::<Vec<_>>()
    }) {
        None => checks.report_note("scopes", "Slack did not list them"),
        Some(missing) if missing.is_empty() => checks.report_pass("scopes", "all are granted"),
        Some(missing) => checks.report_failure(
            "scopes",
            format!("add {} under OAuth & Permissions, then reinstall the app", missing.join(", ")),
        ),
    }

    match checks.check_result("app token", check_transport(config, environment).await) {
        Some(Some(detail)) => checks.report_pass("serve", detail),
        Some(None) => checks.report_note(
            "serve",
            "needs SLACK_APP_TOKEN or SLACK_SIGNING_SECRET; `run` needs neither",
        ),
        None => {}
    }
    Some(workspace)
}

fn has_user_groups(config: &Config) -> bool {
    let mut references = config.digests.iter().flat_map(|digest| {
        let mentions =
            digest.watch.iter().flat_map(|watch| watch.notify.iter().chain(&watch.escalate_to));
        digest.responders.iter().chain(mentions)
    });
    references.any(|reference| reference.starts_with('@') || parse_user_id(reference).is_err())
}

async fn check_transport(config: &Config, environment: &Environment) -> Result<Option<String>> {
    if let Some(token) = environment.get_secret(Secret::AppToken)? {
        let result = ApiClient::from_url(&config.slack.api_url, token)?.request_socket_url().await;
        result.map_err(|error| anyhow::anyhow!("Slack rejected SLACK_APP_TOKEN: {error}"))?;
        return Ok(Some("Slack accepts the app token for Socket Mode".into()));
    }
    let http_detail = format!(
        "will listen on {}; only a request from Slack can confirm the signing secret",
        config.server.listen
    );
    Ok(environment.get_secret(Secret::SigningSecret)?.map(|_| http_detail))
}
