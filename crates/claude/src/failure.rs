//! The failure modes of a model request, each with a cause and a remediation.

use std::time::Duration;

use jiff::Timestamp;

use crate::process::{MAX_LINE_BYTES, MAX_STDOUT_BYTES};

/// `Display` contains no CLI output, so it is safe in a digest. `cli_message` appears only in
/// [`Failure::format_remediation`]; it has credentials masked but is otherwise untrusted text.
///
/// The `strum` names are the values of [`Failure::kind`], which the ledger stores.
#[derive(Debug, Clone, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Failure {
    #[error("the Claude Code CLI could not be started")]
    #[strum(serialize = "not_started")]
    SpawnFailed { command: String, reason: String },
    #[error("the CLI's temporary directory could not be created")]
    #[strum(serialize = "no_scratch")]
    TempDirFailed { reason: String },
    #[error("the installed Claude Code CLI version does not support isolation")]
    Unsupported { cli_message: String },
    #[error("the CLI enabled tools other than the output tool, so it was stopped")]
    #[strum(serialize = "unsealed")]
    NotIsolated { tool_names: Vec<String> },
    #[error("the CLI did not report its tool list, so isolation could not be verified")]
    #[strum(serialize = "seal_unknown")]
    IsolationUnverified,
    #[error("the model tried to use a tool that it does not have")]
    ToolDenied,
    #[error("the CLI has no credential")]
    NoCredential,
    #[error("the model's API rejected the credential")]
    Unauthorized { cli_message: String },
    #[error("the subscription's usage limit is reached")]
    PlanLimit { resets_at: Option<Timestamp> },
    #[error("the model's API is rate limiting requests")]
    RateLimited,
    #[error("the model is overloaded")]
    Overloaded,
    #[error("the model's API failed with HTTP {status}")]
    ServerError { status: u16 },
    #[error("the model's API rejected the request with HTTP {status}")]
    Rejected { status: u16, cli_message: String },
    #[error("the model's API does not offer the configured model")]
    UnknownModel,
    #[error("the model's API is unreachable")]
    Unreachable { cli_message: String },
    #[error("the model's response stream was interrupted repeatedly")]
    #[strum(serialize = "stream_broken")]
    StreamInterrupted,
    #[error("the model input exceeds the model's context window")]
    PromptTooLong,
    #[error("the model's response exceeded the output token limit")]
    OutputTooLong,
    #[error("the model declined to answer")]
    Refused,
    #[error("the model returned plain text instead of structured output")]
    #[strum(serialize = "no_answer")]
    NoStructuredOutput,
    #[error("the model's response failed schema validation, also after a retry")]
    #[strum(serialize = "invalid_answer")]
    InvalidResponse,
    #[error("the model input exceeds the token limit derived from `max_run_usd`")]
    #[strum(serialize = "over_allowance")]
    InputLimitExceeded { token_count: usize, token_limit: usize },
    #[error("the call cost more than its budget reservation, so the response was discarded")]
    BudgetExceeded,
    #[error("the model did not respond within {0:?}")]
    TimedOut(Duration),
    #[error("the service was shutting down")]
    Shutdown,
    #[error("the CLI was interrupted")]
    Interrupted,
    #[error("the CLI was terminated by signal {signal}")]
    Killed { signal: i32 },
    #[error(
        "Claude CLI output exceeded the limit of {MAX_LINE_BYTES} bytes per line or {MAX_STDOUT_BYTES} bytes in total"
    )]
    #[strum(serialize = "flooded")]
    StdoutLimitExceeded,
    #[error("the CLI exited without a result")]
    NoResult { cli_message: String },
    #[error("the CLI reported an error")]
    Other { cli_message: String },
}

macro_rules! install_command {
    () => {
        "npm install -g --allow-scripts=@anthropic-ai/claude-code @anthropic-ai/claude-code@2.1.361"
    };
}

/// Installs the version of the CLI that the conformance suite runs. Without `--allow-scripts`,
/// npm 12 skips the script that installs the binary.
pub const INSTALL_COMMAND: &str = install_command!();

const INSTALL_REMEDIATION: &str = concat!(
    "Install the tested version with `",
    install_command!(),
    "`, and check `command` under [claude]."
);
const TRANSIENT_REMEDIATION: &str =
    "This error is usually transient. If it persists, see https://status.claude.com.";
const CHANGE_MODEL_REMEDIATION: &str = "If it happens again, set another `model` under [claude].";
const EXTERNAL_SIGNAL_REMEDIATION: &str = "An external process sent the signal: check for a restart or a \
    memory limit in the system log.";
const DOCTOR_REMEDIATION: &str = "Run `slack-triage doctor --model`, and read this run's record.";

impl Failure {
    /// A stable identifier for the ledger, metrics and deduplication of owner notifications.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// Returns the remediation for an owner, followed by any details.
    pub fn format_remediation(&self) -> String {
        let remediation = self.get_remediation();
        match self.format_detail() {
            Some(detail) => format!("{remediation} {detail}"),
            None => remediation.to_owned(),
        }
    }

    /// Returns `true` if an immediate retry might succeed. HTTP 429 is excluded: the CLI has
    /// already waited for the delay that the API requested, or that delay exceeded its limit.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Overloaded
                | Self::ServerError { .. }
                | Self::Unreachable { .. }
                | Self::Killed { .. }
                | Self::NoResult { .. }
        )
    }

    fn get_remediation(&self) -> &'static str {
        match self {
            Self::SpawnFailed { .. } => INSTALL_REMEDIATION,
            Self::TempDirFailed { .. } => {
                "Free some disk space, or set TMPDIR to a writable directory."
            }
            Self::Unsupported { .. } => INSTALL_REMEDIATION,
            Self::NotIsolated { .. } => {
                "Remove the source of the tools: this machine's managed Claude Code settings, or a wrapper \
                 named by `command` under [claude]."
            }
            Self::IsolationUnverified => INSTALL_REMEDIATION,
            Self::ToolDenied => {
                "No tool was executed. Check this run's model input for a prompt injection."
            }
            Self::NoCredential => {
                "Set ANTHROPIC_API_KEY to a key from https://platform.claude.com."
            }
            Self::Unauthorized { .. } => {
                "Replace the key, token or login that `slack-triage doctor` reports as in use."
            }
            Self::PlanLimit { .. } => "Wait for the limit to reset, or set ANTHROPIC_API_KEY.",
            Self::RateLimited => {
                "If it happens again, raise the account's rate limit or move the schedule."
            }
            Self::Overloaded => {
                "This error is usually transient. A `fallback_model` under [claude] avoids it."
            }
            Self::ServerError { .. } => TRANSIENT_REMEDIATION,
            Self::Rejected { .. } => "Check the account's credit and spending limit.",
            Self::UnknownModel => "Set `model` under [claude] to one that the account may use.",
            Self::Unreachable { .. } => {
                "Check the network, ANTHROPIC_BASE_URL, HTTPS_PROXY and NODE_EXTRA_CA_CERTS."
            }
            Self::StreamInterrupted => {
                "If it happens again, check for a proxy that truncates long responses."
            }
            Self::PromptTooLong => {
                "Shorten `context_files`, or lower `max_run_usd` under [claude] to reduce the input."
            }
            Self::OutputTooLong => "Raise `max_run_usd` under [claude], or split the digest.",
            Self::Refused => CHANGE_MODEL_REMEDIATION,
            Self::NoStructuredOutput => CHANGE_MODEL_REMEDIATION,
            Self::InvalidResponse => CHANGE_MODEL_REMEDIATION,
            Self::InputLimitExceeded { .. } => {
                "Raise `max_run_usd` under [claude], or shorten `context_files`."
            }
            Self::BudgetExceeded => {
                "The model costs more than its built-in price. Set its price under \
                 [claude.prices], or set a cheaper `model` under [claude]."
            }
            Self::TimedOut(_) => "If it happens again, raise `timeout` under [claude].",
            Self::Shutdown => "No action is required.",
            Self::Interrupted => EXTERNAL_SIGNAL_REMEDIATION,
            Self::Killed { .. } => EXTERNAL_SIGNAL_REMEDIATION,
            Self::StdoutLimitExceeded => INSTALL_REMEDIATION,
            Self::NoResult { .. } => DOCTOR_REMEDIATION,
            Self::Other { .. } => DOCTOR_REMEDIATION,
        }
    }

    fn format_detail(&self) -> Option<String> {
        match self {
            Self::SpawnFailed { command, reason } => Some(format!("Starting {command}: {reason}.")),
            Self::TempDirFailed { reason } => Some(format!("OS error: {reason}.")),
            Self::NotIsolated { tool_names } => {
                Some(format!("Enabled tools: {}.", tool_names.join(", ")))
            }
            Self::PlanLimit { resets_at } => resets_at.map(|time| format!("It resets at {time}.")),
            Self::InputLimitExceeded { token_count, token_limit } => Some(format!(
                "The model input has about {token_count} tokens; the limit is {token_limit}."
            )),
            Self::Unsupported { cli_message }
            | Self::Unauthorized { cli_message }
            | Self::Rejected { cli_message, .. }
            | Self::Unreachable { cli_message }
            | Self::NoResult { cli_message }
            | Self::Other { cli_message } => {
                (!cli_message.is_empty()).then(|| format!("CLI output: {cli_message}"))
            }
            _ => None,
        }
    }
}
