//! The input of `preview` and `brief`: a time range in a digest's sources or in an export.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use triage_core::analysis::alert::remove_muted_alerts;
use triage_slack::export::Export;

use super::Context;
use super::flags::parse_time;
use triage_engine::config::{Config, DigestConfig};
use triage_engine::error::UserError;
use triage_engine::jobs::TimeRange;
use triage_engine::pipeline::{TriageRequest, TriageSource};
use triage_engine::stages::RunSettings;

#[derive(clap::Args)]
pub struct WindowArgs {
    /// The digest name; optional if only one is configured
    pub digest: Option<String>,
    /// The start time, instead of the last digest: 3h, monday, 2027-01-04 09:00
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The end time, instead of now
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Read a workspace export, ZIP or directory, instead of Slack
    #[arg(long, value_name = "PATH")]
    export: Option<PathBuf>,
    /// A channel of the export [default: every public one]
    #[arg(long, value_name = "NAME", requires = "export", value_delimiter = ',')]
    channel: Vec<String>,
}

/// The validated input flags.
pub struct InputRequest {
    pub config: Config,
    pub input: InputSource,
    pub range: TimeRange,
}

pub enum InputSource {
    Slack(DigestConfig),
    /// Uses a digest's prompt and team notes only if `digest` is set.
    Export {
        path: PathBuf,
        channels: Vec<String>,
        digest: Option<DigestConfig>,
    },
}

impl InputSource {
    pub fn to_run_settings(&self) -> RunSettings<'_> {
        match self {
            Self::Slack(digest) | Self::Export { digest: Some(digest), .. } => {
                RunSettings::from_digest(digest)
            }
            Self::Export { .. } => RunSettings { name: "export", config: None, missed_slot: None },
        }
    }
}

impl WindowArgs {
    /// Returns `true` if `--since`, `--until` or `--export` is set.
    pub fn has_input_override(&self) -> bool {
        self.since.is_some() || self.until.is_some() || self.export.is_some()
    }

    pub fn into_request(self, context: &Context) -> Result<InputRequest> {
        let is_standalone_export = self.export.is_some() && self.digest.is_none();
        let config = if is_standalone_export {
            context.load_config_or_defaults()?
        } else {
            context.load_config()?
        };
        let find_digest = || config.find_digest(self.digest.as_deref()).cloned();
        let input = match self.export {
            Some(path) => InputSource::Export {
                path,
                channels: self.channel,
                digest: (!is_standalone_export).then(find_digest).transpose()?,
            },
            None => InputSource::Slack(find_digest()?),
        };

        let (now, zone) = (Timestamp::now(), input.to_run_settings().get_time_zone());
        let parse_flag = |flag, text: Option<String>| {
            text.map(|text| parse_time(flag, &text, &zone)).transpose()
        };
        let range = TimeRange {
            since: parse_flag("--since", self.since)?,
            until: parse_flag("--until", self.until)?,
        };
        match range.resolve_bounds(now) {
            (since, _) if since > now && matches!(input, InputSource::Slack(_)) => Err(
                UserError::new(format!("The window starts at {since:.0}, which is in the future."))
                    .into(),
            ),
            (since, until) if since >= until && range.until.is_some() => Err(UserError::new(
                format!("--since ({since:.0}) must be before --until ({until:.0})."),
            )
            .into()),
            _ => Ok(InputRequest { config, input, range }),
        }
    }
}

pub fn read_export<'a>(
    path: &Path,
    channels: &[String],
    settings: RunSettings<'a>,
    range: TimeRange,
) -> Result<TriageRequest<'a>> {
    let export = Export::open(path).map_err(UserError::new)?;
    let end = match range.until {
        Some(until) => until,
        None => {
            export.find_last_activity(channels).map_err(UserError::new)?
                + SignedDuration::from_micros(1)
        }
    };
    let (since, until) = range.resolve_bounds(end);
    if since >= until {
        return Err(UserError::new(format!(
            "The export ends at {until:.0}, before --since. Omit --since to get its last day."
        ))
        .into());
    }
    let ignore = settings.config.map(|digest| digest.sources.ignore.as_slice()).unwrap_or_default();
    let mut batches =
        export.read_channels(channels, since, until, ignore).map_err(UserError::new)?;
    if let Some(digest) = settings.config {
        batches.iter_mut().for_each(|batch| remove_muted_alerts(batch, &digest.sources.mute, &[]));
    }
    Ok(TriageRequest { settings, source: TriageSource::Export { batches, since, until } })
}
