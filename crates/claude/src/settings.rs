//! CLI settings and the errors detected before the CLI is started.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::Price;

pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone)]
pub struct Settings {
    /// A name to find on `PATH`, or a path, which may be relative to the working directory.
    pub command: PathBuf,
    pub model: String,
    pub fallback_model: Option<String>,
    /// The timeout of a whole call, including its retry.
    pub timeout: Duration,
    pub max_run_usd: f64,
    /// Overrides the built-in prices, by the exact value of `model` or `fallback_model`.
    pub prices: BTreeMap<String, Price>,
}

/// Each message names the cause and the remediation, and never contains a secret.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SetupError {
    #[error("`{key}` under [claude] must be {expected}")]
    InvalidSetting { key: &'static str, expected: &'static str },
    #[error(
        "{0} contains more than one token or invalid characters; \
         paste the token again, without surrounding text"
    )]
    MalformedSecret(&'static str),
    #[error("{found_in} contains the wrong type of credential; move it to {belongs_in}")]
    MisplacedSecret { found_in: &'static str, belongs_in: &'static str },
    #[error("{0} and {1} are both set; unset one")]
    ConflictingProviders(&'static str, &'static str),
    #[error("{0} must be an https:// URL; plain http:// works only on loopback")]
    InvalidBaseUrl(String),
    #[error("{0} is a relative path, and the working directory does not exist; make it absolute")]
    RelativePath(String),
}

impl Settings {
    pub(crate) fn into_validated(mut self) -> Result<Self, SetupError> {
        self.model = self.model.trim().to_owned();
        // The CLI rejects a fallback model that equals the primary model.
        self.fallback_model = (self.fallback_model.map(|model| model.trim().to_owned()))
            .filter(|model| !model.is_empty() && *model != self.model);

        let require_valid_setting = |is_valid: bool, key, expected| {
            is_valid.then_some(()).ok_or(SetupError::InvalidSetting { key, expected })
        };
        let expected_model = "one model's id, such as claude-sonnet-5-6";
        require_valid_setting(
            !self.command.as_os_str().is_empty(),
            "command",
            "the CLI's name or path",
        )?;
        require_valid_setting(is_model_id(&self.model), "model", expected_model)?;
        require_valid_setting(
            self.fallback_model.as_deref().is_none_or(is_model_id),
            "fallback_model",
            expected_model,
        )?;
        let is_timeout_valid = !self.timeout.is_zero() && self.timeout <= MAX_TIMEOUT;
        require_valid_setting(is_timeout_valid, "timeout", "more than zero and at most 24 hours")?;
        let is_amount = |usd: f64| usd.is_finite() && usd >= 0.0;
        require_valid_setting(
            is_amount(self.max_run_usd),
            "max_run_usd",
            "an amount of dollars, such as 0.50",
        )?;
        require_valid_setting(
            self.prices.values().all(|price| is_amount(price.input) && is_amount(price.output)),
            "prices",
            "dollars per million tokens for each model, such as { input = 5, output = 25 }",
        )?;
        Ok(self)
    }
}

pub fn is_model_id(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_ascii_graphic() && c != ',')
}
