//! The validated configuration: `slack-triage.toml`, and secrets from the environment.

pub mod channel_pattern;
mod digest;
mod environment;
mod schedule;
mod text_file;
mod ticket_url;
mod values;
mod watch;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use jiff::SignedDuration;
use serde::Deserialize;
use triage_claude::{Price, Settings};
use triage_core::message::mask::mask_secrets;
use url::Url;

pub use self::digest::{DigestConfig, Sources, get_default_prompt, read_prompt};
pub use self::environment::{Environment, Secret};
pub use self::text_file::read_text;
pub use self::values::{parse_user_id, parse_user_or_group};
pub use self::watch::WatchConfig;
use crate::error::UserError;

pub const DEFAULT_PATH: &str = "slack-triage.toml";
/// The share of `max_day_usd` that the watches of all digests may spend together.
const WATCH_BUDGET_SHARE: f64 = 0.2;
/// The model request delays an alert, so the fallback to rules starts sooner than for a digest.
const MAX_WATCH_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Config {
    pub state_dir: PathBuf,
    pub keep_records: SignedDuration,
    pub slack: SlackConfig,
    pub claude: ClaudeConfig,
    pub server: ServerConfig,
    pub digests: Vec<DigestConfig>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    state_dir: PathBuf,
    #[serde(deserialize_with = "values::deserialize_duration")]
    keep_records: SignedDuration,
    slack: SlackConfig,
    claude: ClaudeConfig,
    server: ServerConfig,
    #[serde(deserialize_with = "values::deserialize_list")]
    digest: Vec<digest::DigestTable>,
}

impl Default for ConfigFile {
    fn default() -> Self {
        Self {
            state_dir: "state".into(),
            keep_records: SignedDuration::from_hours(14 * 24),
            slack: SlackConfig::default(),
            claude: ClaudeConfig::default(),
            server: ServerConfig::default(),
            digest: Vec::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlackConfig {
    #[serde(deserialize_with = "values::deserialize_base_url")]
    pub api_url: Url,
}

impl Default for SlackConfig {
    fn default() -> Self {
        Self { api_url: Url::parse("https://slack.com/api/").expect("a valid URL") }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClaudeConfig {
    pub command: PathBuf,
    pub model: String,
    pub fallback_model: Option<String>,
    #[serde(deserialize_with = "values::deserialize_duration")]
    pub timeout: SignedDuration,
    #[serde(deserialize_with = "values::deserialize_usd")]
    pub max_run_usd: f64,
    #[serde(deserialize_with = "values::deserialize_usd")]
    pub max_day_usd: f64,
    pub prices: BTreeMap<String, Price>,
}

impl Default for ClaudeConfig {
    fn default() -> Self {
        Self {
            command: "claude".into(),
            model: "claude-sonnet-5-6".into(),
            fallback_model: None,
            timeout: SignedDuration::from_mins(5),
            max_run_usd: 0.50,
            max_day_usd: 5.00,
            prices: BTreeMap::new(),
        }
    }
}

impl ClaudeConfig {
    pub fn get_watch_day_usd(&self) -> f64 {
        self.max_day_usd * WATCH_BUDGET_SHARE
    }

    /// One request may reserve a quarter of the watch's share, so that the share covers several.
    pub fn to_watch_settings(&self, watch: &WatchConfig) -> Settings {
        Settings {
            model: watch.model.clone(),
            fallback_model: None,
            timeout: self.timeout.min(MAX_WATCH_TIMEOUT).unsigned_abs(),
            max_run_usd: self.max_run_usd.min(self.get_watch_day_usd() / 4.0),
            ..self.to_settings()
        }
    }

    pub fn to_settings(&self) -> Settings {
        Settings {
            command: self.command.clone(),
            model: self.model.clone(),
            fallback_model: self.fallback_model.clone(),
            timeout: self.timeout.unsigned_abs(),
            max_run_usd: self.max_run_usd.min(self.max_day_usd),
            prices: self.prices.clone(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    #[serde(deserialize_with = "values::deserialize_address")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "values::deserialize_optional_address")]
    pub metrics_listen: Option<SocketAddr>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 3000).into(), metrics_listen: None }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, UserError> {
        if !path.exists() {
            let path = path.display();
            return Err(UserError::new(format!(
                "There is no {path}. Run `slack-triage init`, or name one with --config."
            )));
        }
        let text = read_text(path, MAX_FILE_BYTES).map_err(UserError::new)?;
        let directory = std::path::absolute(path)
            .map_err(UserError::new)?
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        Self::parse(&text, &directory)
            .map_err(|error| UserError::new(format!("{}: {error}", path.display())))
    }

    /// Parses `text`. Relative paths are resolved against `directory`.
    pub fn parse(text: &str, directory: &Path) -> Result<Self, String> {
        let file: ConfigFile =
            toml::from_str(text).map_err(|error| format_toml_error(&error, text))?;
        let config = Self::from_config_file(file, directory)?;
        if config.digests.is_empty() {
            return Err("there is no [[digest]]; add one with a name, channels and post_to".into());
        }
        Ok(config)
    }

    /// The defaults, for reading an export with no config file.
    pub fn without_digests() -> Self {
        Self::from_config_file(ConfigFile::default(), Path::new(""))
            .expect("the defaults are valid")
    }

    fn from_config_file(mut file: ConfigFile, directory: &Path) -> Result<Self, String> {
        let mut digests: Vec<DigestConfig> = Vec::new();
        for table in file.digest {
            let digest = table.into_config(directory)?;
            if digests.iter().any(|other| other.is_named(&digest.name)) {
                return Err(format!(
                    "two digests are named {:?}; give each its own name",
                    digest.name
                ));
            }
            digests.push(digest);
        }
        let destinations: Vec<_> = digests.iter().map(|digest| digest.post_to.clone()).collect();
        for digest in &mut digests {
            digest.sources.exclusions.get_or_insert_default().extend_from_slice(&destinations);
        }
        // A bare name is looked up in PATH.
        if file.claude.command.components().count() > 1 {
            file.claude.command = values::resolve_path(directory, &file.claude.command);
        }
        Ok(Self {
            state_dir: values::resolve_path(directory, &file.state_dir),
            keep_records: file.keep_records,
            slack: file.slack,
            claude: file.claude,
            server: file.server,
            digests,
        })
    }

    /// Returns the digest called `name`, or every digest if `name` is `None`.
    pub fn select_digests(&self, name: Option<&str>) -> Result<&[DigestConfig], UserError> {
        name.map_or(Ok(&self.digests), |name| {
            self.find_digest(Some(name)).map(std::slice::from_ref)
        })
    }

    /// Returns the digest called `name`, or the only digest if `name` is `None`.
    pub fn find_digest(&self, name: Option<&str>) -> Result<&DigestConfig, UserError> {
        let join_names = || {
            self.digests.iter().map(|digest| digest.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        match (name, self.digests.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(UserError::new(format!("Specify a digest: {}.", join_names()))),
            (Some(name), digests) => {
                digests.iter().find(|digest| digest.is_named(name)).ok_or_else(|| {
                    UserError::new(format!(
                        "No digest is named {name:?}. Choose from: {}.",
                        join_names()
                    ))
                })
            }
        }
    }
}

/// Formats `error` with its line number but not the line's content, which may contain a secret feed
/// URL.
fn format_toml_error(error: &toml::de::Error, text: &str) -> String {
    let message = mask_secrets(error.message().trim());
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return message.into_owned();
    };
    let line_number = before.matches('\n').count() + 1;
    let line = text.lines().nth(line_number - 1).unwrap_or_default();
    let key = line
        .split_once('=')
        .map(|(key, _)| key.trim())
        .filter(|key| !key.contains(['"', ':', '\'']));
    let key = key.map(|key| format!(" ({key})")).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; use straight quotes, not curly ones"
    } else if line.contains(|c: char| !c.is_ascii() && c.is_whitespace() || c == '\u{200b}') {
        "; the line contains a no-break or other unusual space, so type its spaces again"
    } else if line.trim_start().starts_with("```") {
        "; remove the lines of backticks that were pasted with the config"
    } else {
        ""
    };
    format!("line {line_number}{key}: {message}{hint}")
}
