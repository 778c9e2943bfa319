//! One `[[digest]]` table.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use triage_core::delivery::MAX_NAME_BYTES;
use triage_core::digest::ItemControls;
use triage_core::id::{UserId, compute_fingerprint};
use triage_core::policy::{Policy, WorkingHours};
use triage_core::schedule::Schedule;
use triage_feeds::Feed;
use url::Url;

use super::channel_pattern::{is_pattern, validate_patterns};
use super::schedule::{parse_schedule, parse_time_zone};
use super::ticket_url::TicketUrl;
use super::values::{parse_user_id, parse_user_or_group};
use super::watch::{WatchConfig, WatchTable};
use super::{read_text, values};

const DEFAULT_SCHEDULE: &str = "0 8,15 * * Mon-Fri";
const MAX_PROMPT_BYTES: u64 = 32 * 1024;

pub fn get_default_prompt() -> String {
    include_str!("../../prompts/triage.md").to_owned()
}

pub fn read_prompt(path: &Path) -> Result<String, String> {
    let prompt = read_text(path, MAX_PROMPT_BYTES)?;
    if prompt.trim().is_empty() { Err(format!("{} is empty", path.display())) } else { Ok(prompt) }
}

#[derive(Clone)]
pub struct DigestConfig {
    pub name: String,
    pub sources: Sources,
    pub post_to: String,
    pub share: Vec<String>,
    pub owners: Vec<UserId>,
    pub schedule: Schedule,
    /// Changes when `schedule` or `timezone` does.
    pub schedule_fingerprint: String,
    /// When `serve` posts the service figures. Holidays do not apply, or a week would be skipped.
    pub weekly_schedule: Option<Schedule>,
    pub zone: TimeZone,
    /// User groups and member ids, as configured. Empty if roles follow account types.
    pub responders: Vec<String>,
    pub working_hours: WorkingHours,
    pub expire_after: SignedDuration,
    pub focus: Option<String>,
    /// Glob patterns, prefixed with the config directory.
    pub context_files: Vec<PathBuf>,
    pub config_directory: PathBuf,
    pub prompt: String,
    pub heartbeat_url: Option<Url>,
    pub watch: Option<WatchConfig>,
    pub ticket_url: Option<TicketUrl>,
}

/// The channels and feeds to fetch.
#[derive(Clone, Default)]
pub struct Sources {
    /// Channel names, ids, links or patterns, as configured.
    pub channels: Vec<String>,
    /// The references that no pattern matches: `exclude`, and the `post_to` of every digest. `None`
    /// for names that a user typed, which are never patterns.
    pub exclusions: Option<Vec<String>>,
    pub feeds: Vec<Feed>,
    pub ignore: Vec<String>,
    /// The names of alerts to exclude.
    pub mute: Vec<String>,
}

impl Sources {
    pub fn iter_patterns(&self) -> impl Iterator<Item = &String> {
        self.channels.iter().filter(|reference| self.exclusions.is_some() && is_pattern(reference))
    }

    /// Iterates over the references in `channels` that identify a single channel.
    pub fn iter_named_channels(&self) -> impl Iterator<Item = &String> {
        self.channels.iter().filter(|reference| self.exclusions.is_none() || !is_pattern(reference))
    }
}

impl DigestConfig {
    /// Formats `time` in the digest's time zone.
    pub fn format_local_time(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime("%a %-d %b %H:%M %Z").to_string()
    }

    /// Identifies the digest by its sources and `post_to`, independently of its name.
    pub(crate) fn compute_route_fingerprint(&self) -> String {
        let channels =
            self.sources.channels.iter().map(|name| name.trim_start_matches('#').to_lowercase());
        let feeds = self.sources.feeds.iter().map(|feed| feed.source().id.0);
        let sources: std::collections::BTreeSet<_> = channels.chain(feeds).collect();
        let parts: Vec<_> = sources
            .iter()
            .map(String::as_str)
            .chain([self.post_to.trim_start_matches('#')])
            .collect();
        compute_fingerprint(&parts)
    }

    pub fn get_item_controls(&self) -> ItemControls {
        ItemControls::Menu { has_ticket_url: self.ticket_url.is_some() }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.trim().to_lowercase()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DigestTable {
    name: String,
    post_to: String,
    #[serde(default, deserialize_with = "values::deserialize_names")]
    channels: Vec<String>,
    #[serde(default, deserialize_with = "values::deserialize_list")]
    feeds: Vec<String>,
    #[serde(default, deserialize_with = "values::deserialize_names")]
    owners: Vec<String>,
    #[serde(default, deserialize_with = "values::deserialize_names")]
    exclude: Vec<String>,
    schedule: Option<toml::Value>,
    weekly_schedule: Option<toml::Value>,
    timezone: Option<String>,
    focus: Option<String>,
    #[serde(default, deserialize_with = "values::deserialize_list")]
    context_files: Vec<PathBuf>,
    prompt_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "values::deserialize_list")]
    ignore: Vec<String>,
    #[serde(default)]
    mute: Vec<String>,
    #[serde(default, deserialize_with = "values::deserialize_names")]
    share: Vec<String>,
    heartbeat_url: Option<String>,
    watch: Option<WatchTable>,
    ticket_url: Option<String>,
    #[serde(default, deserialize_with = "values::deserialize_names")]
    responders: Vec<String>,
    hours: Option<String>,
    #[serde(default, deserialize_with = "values::deserialize_dates")]
    holidays: Vec<String>,
    #[serde(default = "get_default_expiry", deserialize_with = "values::deserialize_duration")]
    expire_after: SignedDuration,
}

fn get_default_expiry() -> SignedDuration {
    Policy::default().expire_after
}

impl DigestTable {
    pub fn into_config(self, directory: &Path) -> Result<DigestConfig, String> {
        let name = self.name.trim().to_owned();
        self.into_named_config(name.clone(), directory)
            .map_err(|error| format!("digest {name:?}: {error}"))
    }

    fn into_named_config(self, name: String, directory: &Path) -> Result<DigestConfig, String> {
        if name.is_empty()
            || name.len() > MAX_NAME_BYTES
            || name.contains(|c: char| c == '/' || c.is_control())
        {
            return Err(format!("`name` must have 1 to {MAX_NAME_BYTES} bytes and no \"/\""));
        }
        if self.channels.is_empty() && self.feeds.is_empty() {
            return Err(r##"no sources are configured; add channels = ["#name"] or feeds"##.into());
        }
        if self.post_to.trim().is_empty() {
            return Err(r##"post_to is empty; name a channel, such as "#triage""##.into());
        }
        if is_pattern(&self.post_to) {
            return Err(format!(
                r##"post_to: {:?} is a pattern; name one channel, such as "#triage""##,
                self.post_to
            ));
        }
        for (key, references) in
            [("channels", &self.channels), ("exclude", &self.exclude), ("share", &self.share)]
        {
            validate_patterns(key, references)?;
        }
        if let Some(reference) =
            self.exclude.iter().find(|reference| self.channels.contains(reference))
        {
            return Err(format!("{reference:?} is in both `channels` and `exclude`; remove one"));
        }
        let zone =
            self.timezone.as_deref().map_or_else(|| Ok(TimeZone::system()), parse_time_zone)?;
        let working_hours = WorkingHours::new(zone.clone(), self.hours.as_deref(), &self.holidays)
            .map_err(|error| error.to_string())?;
        let schedule = self.schedule.unwrap_or_else(|| DEFAULT_SCHEDULE.into());
        let (schedule, schedule_fingerprint) =
            parse_schedule(schedule, &zone, working_hours.holidays().clone())
                .map_err(|error| format!("schedule: {error}"))?;
        let prompt = match &self.prompt_file {
            None => get_default_prompt(),
            Some(path) => read_prompt(&values::resolve_path(directory, path))
                .map_err(|error| format!("prompt_file: {error}"))?,
        };
        let escaped_directory = PathBuf::from(glob::Pattern::escape(&directory.to_string_lossy()));
        Ok(DigestConfig {
            name,
            sources: Sources {
                channels: self.channels,
                exclusions: Some(self.exclude),
                feeds: parse_feeds(&self.feeds)?,
                ignore: self.ignore,
                mute: self.mute,
            },
            post_to: self.post_to.trim().to_owned(),
            share: self.share,
            owners: self
                .owners
                .iter()
                .map(|owner| parse_user_id(owner))
                .collect::<Result<_, _>>()?,
            schedule,
            schedule_fingerprint,
            weekly_schedule: (self.weekly_schedule)
                .map(|value| {
                    parse_schedule(value, &zone, Default::default()).map(|(schedule, _)| schedule)
                })
                .transpose()
                .map_err(|error| format!("weekly_schedule: {error}"))?,
            responders: (self.responders.iter().map(|text| parse_user_or_group(text)))
                .collect::<Result<_, _>>()
                .map_err(|error| format!("responders: {error}"))?,
            working_hours,
            expire_after: self.expire_after,
            zone,
            focus: self.focus.filter(|focus| !focus.trim().is_empty()),
            context_files: self
                .context_files
                .iter()
                .map(|path| values::resolve_path(&escaped_directory, path))
                .collect(),
            config_directory: directory.to_owned(),
            ticket_url: self.ticket_url.as_deref().map(TicketUrl::parse).transpose()?,
            prompt,
            watch: (self.watch.map(WatchTable::into_config).transpose())
                .map_err(|error| format!("watch.{error}"))?,
            heartbeat_url: self.heartbeat_url.as_deref().map(parse_heartbeat_url).transpose()?,
        })
    }
}

fn parse_feeds(urls: &[String]) -> Result<Vec<Feed>, String> {
    let feeds = (1..).zip(urls).map(|(number, url)| {
        Feed::new(url.trim()).map_err(|error| format!("feed {number}: {error}"))
    });
    feeds.collect::<Result<_, _>>().map(Feed::deduplicate_feeds)
}

fn parse_heartbeat_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
    url.ok_or_else(|| "heartbeat_url is not an HTTP or HTTPS URL".into())
}
