//! `init`: writes an initial config and prints the steps to create the Slack app.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use jiff::tz::TimeZone;
use triage_core::id::UserId;
use triage_sandbox::demo::Demo;
use triage_sandbox::slack::{APP_TOKEN, BOT_TOKEN, Slack};
use url::Url;

use super::{Context, print_line, sandbox};
use triage_engine::config::{Config, parse_user_id};
use triage_engine::error::{Exit, UserError};

const MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/slack-manifest.json"));

/// Write a config, and print the link that creates the Slack app
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage init --channel support,alerts --post-to triage --owner U0123ABCD
  slack-triage init --sandbox")]
pub struct Args {
    /// The channels to read
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_value = "support,alerts")]
    channel: Vec<String>,
    /// The channel to post the digest to
    #[arg(long, value_name = "NAME", default_value = "triage")]
    post_to: String,
    /// The member ids to notify of failures
    #[arg(long, value_name = "USER", value_delimiter = ',', value_parser = parse_user_id)]
    owner: Vec<UserId>,
    /// Configure for `slack-triage sandbox` instead of Slack, on its default port or PORT
    #[arg(long, value_name = "PORT", conflicts_with_all = ["channel", "post_to", "owner"])]
    sandbox: Option<Option<u16>>,
}

pub fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let path = context.config_path();
    let (config, steps) = if let Some(port) = args.sandbox {
        let api_url = format!("http://127.0.0.1:{}/api/", port.unwrap_or(sandbox::DEFAULT_PORT));
        (format_sandbox_config(&Demo::new(Slack::new()), &api_url), format_sandbox_steps())
    } else {
        let channels: Vec<String> =
            args.channel.iter().filter_map(|name| add_hash_prefix(name)).collect();
        let post_to = add_hash_prefix(&args.post_to).unwrap_or_default();
        let owners: Vec<String> = args.owner.iter().map(UserId::to_string).collect();
        (
            format_config(&channels, &post_to, &owners),
            format_slack_steps(&channels, &post_to, &owners)?,
        )
    };
    Config::parse(&config, Path::new("")).map_err(UserError::new)?;
    let mut file = std::fs::File::create_new(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => UserError::new(format!(
            "{} exists already. Edit it, or specify another path with --config.",
            path.display()
        )),
        _ => UserError::new(format!("Cannot write {}: {error}", path.display())),
    })?;
    file.write_all(config.as_bytes())?;
    print_line(format!("Wrote {}.\n\n{steps}", path.display()))?;
    Ok(Exit::Complete)
}

/// Prefixes a channel name with `#`, but not an id or a link. Users omit the `#` because a shell
/// treats it as the start of a comment. Returns `None` if `channel` is blank.
fn add_hash_prefix(channel: &str) -> Option<String> {
    let channel = channel.trim();
    let is_name = !channel.contains(|c: char| c.is_uppercase() || "#/".contains(c));
    (!channel.is_empty()).then(|| format!("{}{channel}", if is_name { "#" } else { "" }))
}

fn format_config(channels: &[String], post_to: &str, owners: &[String]) -> String {
    let zone = TimeZone::system();
    format!(
        r##"# `slack-triage doctor` checks this file. Secrets go in the environment, never here.

[[digest]]
name = "team"
channels = {channels}
post_to = {post_to}
# Users to notify of failures. In Slack: your profile > ⋮ > Copy member ID.
owners = {owners}
# Minute, hour, day, month, weekday.
schedule = "0 8,15 * * Mon-Fri"
timezone = {zone}

# feeds = ["https://status.example.com/history.atom"]
# focus = "We run the payments API. Customers come first."
# ignore = ["noisy-bot"]
# mute = ["StagingCertExpiry"]
# responders = ["@support"]
# hours = "Mon-Fri 09:00-18:00"
# holidays = ["2027-12-25"]
# ticket_url = "https://github.com/acme/app/issues/new?title={{title}}&body={{link}}"

# Between digests, `serve` posts urgent alerts and reminders. Delete this table for digests only.
[digest.watch]
# User groups, such as "@oncall", or member ids to mention.
notify = {owners}
# Remind after this much working time without a reply, and escalate at twice that.
reply_within = {{ "*" = "4h" }}
# escalate_to = ["@support-leads"]
"##,
        channels = toml::Value::from(channels.to_vec()),
        post_to = toml::Value::from(post_to),
        owners = toml::Value::from(owners.to_vec()),
        zone = toml::Value::from(zone.iana_name().unwrap_or("UTC")),
    )
}

pub fn format_sandbox_config(workspace: &Demo, api_url: &str) -> String {
    let channels = ["#support", "#alerts", "#eng"].map(String::from);
    let digest = format_config(&channels, "#triage", std::slice::from_ref(&workspace.owner));
    format!("{digest}\n[slack]\napi_url = \"{api_url}\"\n")
}

fn format_sandbox_steps() -> String {
    format!(
        "While `slack-triage sandbox` runs, try:

  export SLACK_BOT_TOKEN={BOT_TOKEN} SLACK_APP_TOKEN={APP_TOKEN}
  slack-triage doctor --no-model
  slack-triage run --no-model
  slack-triage runs"
    )
}

pub fn parse_manifest() -> serde_json::Value {
    serde_json::from_str(MANIFEST).expect("the build script writes valid JSON")
}

fn format_slack_steps(channels: &[String], post_to: &str, owners: &[String]) -> Result<String> {
    let link = Url::parse_with_params(
        "https://api.slack.com/apps",
        [("new_app", "1"), ("manifest_json", &parse_manifest().to_string())],
    )?;
    let link = link.as_str().replace('+', "%20");
    let channels = channels.join(", ");
    let add_owner =
        if owners.is_empty() { "\n   Put your member id in the config's `owners`." } else { "" };
    Ok(format!(
        "1. Create the Slack app with this link, then choose Install to Workspace:

{link}

2. export SLACK_BOT_TOKEN=xoxb-…    from OAuth & Permissions
   export SLACK_APP_TOKEN=xapp-…    from Basic Information > App-Level Tokens, with connections:write
3. {install}
   export ANTHROPIC_API_KEY=…       from https://platform.claude.com
4. /invite @triage in each of {channels}, {post_to}{add_owner}
5. slack-triage doctor              checks all of this
   slack-triage preview             prints a digest and posts nothing
   slack-triage serve               posts on schedule and answers /triage",
        install = triage_claude::INSTALL_COMMAND,
    ))
}
