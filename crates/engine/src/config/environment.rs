//! The environment, with each secret read from `NAME` or from the file that `NAME_FILE` names.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::SecretString;

use super::read_text;
use crate::error::UserError;

const MAX_SECRET_BYTES: u64 = 16 * 1024;
const MODEL_SECRETS: [&str; 3] =
    ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secret {
    BotToken,
    AppToken,
    SigningSecret,
    DatabaseUrl,
}

impl Secret {
    pub fn name(self) -> &'static str {
        match self {
            Self::BotToken => "SLACK_BOT_TOKEN",
            Self::AppToken => "SLACK_APP_TOKEN",
            Self::SigningSecret => "SLACK_SIGNING_SECRET",
            Self::DatabaseUrl => "SLACK_TRIAGE_DATABASE_URL",
        }
    }

    fn describe_expected_value(self) -> &'static str {
        match self {
            Self::BotToken => {
                "the Bot User OAuth Token (xoxb-…) from the Slack app's OAuth & Permissions page"
            }
            Self::AppToken => {
                "an app-level token (xapp-…) from the Slack app's Basic Information page"
            }
            Self::SigningSecret => "the Signing Secret from the Slack app's Basic Information page",
            Self::DatabaseUrl => "a URL such as postgres://triage@db.example.com/triage",
        }
    }

    /// Describes an obvious format error in `value`, without revealing `value`.
    fn find_format_error(self, value: &str) -> Option<&'static str> {
        match self {
            Self::DatabaseUrl => None,
            _ if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Some("contains a space, a line break or another invalid character")
            }
            Self::BotToken | Self::SigningSecret if value.starts_with("xapp-") => {
                Some("contains an app-level token")
            }
            Self::AppToken | Self::SigningSecret if value.starts_with("xoxb-") => {
                Some("contains a bot token")
            }
            _ if value.starts_with("xoxp-") => {
                Some("contains a user token, which would read and post as that person")
            }
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl Environment {
    pub fn from_process() -> Self {
        let variables = std::env::vars_os();
        variables
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    pub fn get_secret(&self, secret: Secret) -> Result<Option<SecretString>, UserError> {
        let Some(value) = self.read_variable(secret.name())? else { return Ok(None) };
        match secret.find_format_error(&value) {
            Some(format_error) => Err(UserError::new(format!(
                "{} {format_error}. Set it to {}.",
                secret.name(),
                secret.describe_expected_value()
            ))),
            None => Ok(Some(value.into())),
        }
    }

    pub fn require_secret(&self, secret: Secret) -> Result<SecretString, UserError> {
        let build_missing_error = || {
            UserError::new(format!(
                "{} is not set. Set it to {}.",
                secret.name(),
                secret.describe_expected_value()
            ))
        };
        self.get_secret(secret)?.ok_or_else(build_missing_error)
    }

    /// Returns all variables, with the model credentials resolved from their `_FILE` variants. The
    /// Claude runner filters them.
    pub fn resolve_model_variables(&self) -> Result<BTreeMap<String, String>, UserError> {
        let mut variables = self.0.clone();
        for name in MODEL_SECRETS {
            variables.remove(name);
            variables.extend(self.read_variable(name)?.map(|value| (name.to_owned(), value)));
        }
        Ok(variables)
    }

    /// Reads the variable `name`, or the file at `{name}_FILE`. An empty variable counts as unset,
    /// since Compose and systemd unit files often leave variables empty.
    fn read_variable(&self, name: &str) -> Result<Option<String>, UserError> {
        let get_variable = |name: &str| {
            self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
        };
        let value = match (get_variable(name), get_variable(&format!("{name}_FILE"))) {
            (Some(_), Some(_)) => {
                return Err(UserError::new(format!(
                    "Both {name} and {name}_FILE are set. Keep one."
                )));
            }
            (Some(value), None) => value.to_owned(),
            // The error omits the path, in case the variable contains the secret itself.
            (None, Some(path)) => {
                read_text(Path::new(path), MAX_SECRET_BYTES).map_err(|error| {
                    UserError::new(error.replace(path, &format!("the file that {name}_FILE names")))
                })?
            }
            (None, None) => return Ok(None),
        };
        let value = value.trim().trim_matches(['"', '\'']).trim();
        // An empty file is an error: a fallback would use another credential, or a store that the
        // replicas do not share. The launchd agent's API key file is empty to select the CLI's login.
        if value.is_empty() && get_variable(name).is_none() && name != "ANTHROPIC_API_KEY" {
            return Err(UserError::new(format!("The file that {name}_FILE names is empty.")));
        }
        Ok((!value.is_empty()).then(|| value.to_owned()))
    }
}
