//! Selects the single credential passed to the CLI, using the CLI's order of precedence.

use std::collections::BTreeMap;
use std::fmt;

use secrecy::{ExposeSecret, SecretString};

use crate::SetupError;

pub const CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";
/// Selects the login's file or keychain entry independently of `CONFIG_DIR`. An empty value selects
/// the default.
pub const LOGIN_DIR: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

#[derive(Debug)]
struct Provider {
    name: &'static str,
    enable_variable: &'static str,
    /// Prefixes of the environment variables that the provider reads.
    variable_prefixes: &'static [&'static str],
}

const PROVIDERS: &[Provider] = &[
    Provider {
        name: "Amazon Bedrock",
        enable_variable: "CLAUDE_CODE_USE_BEDROCK",
        variable_prefixes: &["AWS_", "ANTHROPIC_BEDROCK_", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"],
    },
    Provider {
        name: "Google Vertex AI",
        enable_variable: "CLAUDE_CODE_USE_VERTEX",
        variable_prefixes: &[
            "ANTHROPIC_VERTEX_",
            "VERTEX_REGION_",
            "CLOUD_ML_REGION",
            "CLOUDSDK_CONFIG",
            "GCLOUD_PROJECT",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "GOOGLE_CLOUD_",
            "CLAUDE_CODE_SKIP_VERTEX_AUTH",
        ],
    },
    Provider {
        name: "Microsoft Foundry",
        enable_variable: "CLAUDE_CODE_USE_FOUNDRY",
        variable_prefixes: &[
            "ANTHROPIC_FOUNDRY_",
            "AZURE_",
            "IDENTITY_ENDPOINT",
            "IDENTITY_HEADER",
            "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
        ],
    },
];

/// `Display` names the selected credential and any that are set but ignored.
#[derive(Debug)]
pub struct Credential {
    source: CredentialSource,
    ignored_variables: Vec<&'static str>,
}

#[derive(Debug)]
enum CredentialSource {
    Cloud(&'static Provider),
    Gateway(SecretString),
    ApiKey(SecretString),
    Token(SecretString),
    StoredLogin,
}

impl Credential {
    pub(crate) fn from_env(env: &BTreeMap<String, String>) -> Result<Self, SetupError> {
        let get_value = |name: &str| {
            env.get(name).map(|value| trim_padding(value)).filter(|value| !value.is_empty())
        };
        let is_truthy = |value: &str| {
            ["1", "true", "yes", "on"].iter().any(|truthy| value.eq_ignore_ascii_case(truthy))
        };
        let mut providers = PROVIDERS
            .iter()
            .filter(|provider| get_value(provider.enable_variable).is_some_and(is_truthy));
        let mut ignored_variables = vec![GATEWAY_TOKEN, API_KEY, OAUTH_TOKEN];
        ignored_variables.retain(|name| get_value(name).is_some());

        let source = if let Some(provider) = providers.next() {
            if let Some(other) = providers.next() {
                return Err(SetupError::ConflictingProviders(
                    provider.enable_variable,
                    other.enable_variable,
                ));
            }
            CredentialSource::Cloud(provider)
        } else if let Some(token) = get_value(GATEWAY_TOKEN) {
            ignored_variables.remove(0);
            CredentialSource::Gateway(parse_secret(GATEWAY_TOKEN, token)?)
        } else if let Some(key) = get_value(API_KEY) {
            ignored_variables.remove(0);
            CredentialSource::ApiKey(parse_secret(API_KEY, key)?)
        } else if let Some(token) = get_value(OAUTH_TOKEN) {
            ignored_variables.remove(0);
            CredentialSource::Token(parse_secret(OAUTH_TOKEN, token)?)
        } else {
            CredentialSource::StoredLogin
        };
        Ok(Self { source, ignored_variables })
    }

    /// Returns `true` if a credential other than the selected one is set.
    pub fn has_ignored_variables(&self) -> bool {
        !self.ignored_variables.is_empty()
    }

    /// `--bare` makes the request smaller, but never reads a subscription's credentials.
    pub(crate) fn supports_bare_mode(&self) -> bool {
        matches!(
            self.source,
            CredentialSource::Gateway(_) | CredentialSource::ApiKey(_) | CredentialSource::Cloud(_)
        )
    }

    /// Returns `true` for a Claude plan's login or token, which consumer terms may govern.
    pub fn is_subscription(&self) -> bool {
        matches!(self.source, CredentialSource::Token(_) | CredentialSource::StoredLogin)
    }

    pub(crate) fn is_stored_login(&self) -> bool {
        matches!(self.source, CredentialSource::StoredLogin)
    }

    /// Returns `true` if this credential requires the service's value of the variable `name`.
    pub(crate) fn requires_variable(&self, name: &str) -> bool {
        match self.source {
            CredentialSource::Gateway(_)
            | CredentialSource::ApiKey(_)
            | CredentialSource::Token(_) => false,
            // macOS finds the keychain by HOME and USER.
            CredentialSource::StoredLogin => {
                ["HOME", "USER", "LOGNAME", CONFIG_DIR, LOGIN_DIR].contains(&name)
            }
            // The providers' SDKs keep profiles under HOME.
            CredentialSource::Cloud(provider) => {
                name == "HOME"
                    || name.starts_with("ANTHROPIC_DEFAULT_")
                    || provider.variable_prefixes.iter().any(|prefix| name.starts_with(prefix))
            }
        }
    }

    /// Returns the name and value of the variable that selects this credential in the child
    /// process.
    pub(crate) fn get_variable(&self) -> Option<(&'static str, &str)> {
        match &self.source {
            CredentialSource::Cloud(provider) => Some((provider.enable_variable, "1")),
            CredentialSource::Gateway(token) => Some((GATEWAY_TOKEN, token.expose_secret())),
            CredentialSource::ApiKey(key) => Some((API_KEY, key.expose_secret())),
            CredentialSource::Token(token) => Some((OAUTH_TOKEN, token.expose_secret())),
            CredentialSource::StoredLogin => None,
        }
    }
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            CredentialSource::Cloud(provider) => {
                write!(f, "{} ({})", provider.name, provider.enable_variable)
            }
            CredentialSource::Gateway(_) => write!(f, "the gateway token in {GATEWAY_TOKEN}"),
            CredentialSource::ApiKey(_) => write!(f, "the API key in {API_KEY}"),
            CredentialSource::Token(_) => write!(f, "the subscription token in {OAUTH_TOKEN}"),
            CredentialSource::StoredLogin => write!(f, "the CLI's stored login"),
        }?;
        if !self.ignored_variables.is_empty() {
            write!(f, ", which takes precedence over {}", self.ignored_variables.join(" and "))?;
        }
        Ok(())
    }
}

fn trim_padding(value: &str) -> &str {
    value.trim_matches(|c: char| c.is_whitespace() || "\"'\u{feff}\u{200b}".contains(c))
}

/// Validates `raw_value` and removes whitespace that terminal line wrapping inserted.
fn parse_secret(name: &'static str, raw_value: &str) -> Result<SecretString, SetupError> {
    const PREFIX: &str = "sk-ant-";
    let secret: String = raw_value.split_whitespace().collect();
    let has_spaces = raw_value.lines().any(|line| line.trim().contains(char::is_whitespace));
    let is_well_formed = if secret.contains(PREFIX) {
        // A shell converts each line break in a wrapped token to a space. At most two are expected.
        secret.rfind(PREFIX) == Some(0)
            && raw_value.split_whitespace().count() <= 3
            && secret.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    } else {
        // A gateway key can have any format.
        !has_spaces && secret.chars().all(|c| c.is_ascii_graphic())
    };
    if !is_well_formed {
        return Err(SetupError::MalformedSecret(name));
    }
    let variables_by_prefix = [("sk-ant-api", API_KEY), ("sk-ant-oat", OAUTH_TOKEN)];
    match variables_by_prefix.iter().find(|(prefix, _)| secret.starts_with(prefix)) {
        // A gateway may require either kind as its bearer token.
        Some(&(_, expected_variable)) if expected_variable != name && name != GATEWAY_TOKEN => {
            Err(SetupError::MisplacedSecret { found_in: name, belongs_in: expected_variable })
        }
        _ => Ok(secret.into()),
    }
}
