//! Errors that require operator action, formatted for owner notices and the terminal.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use triage_claude::{Failure, Transcript, Usage};
use triage_core::delivery::IdempotencyKey;

use crate::error::Error;

/// The subject of a diagnostic. The owners are notified once for each topic and `dedup_key`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Topic {
    #[serde(rename = "model")]
    Model,
    #[serde(rename = "model id")]
    ModelId,
    #[serde(rename = "delivery")]
    Delivery,
    #[serde(rename = "unconfirmed post")]
    UnconfirmedDelivery,
    #[serde(rename = "context files")]
    ContextFiles,
    #[serde(rename = "responders")]
    Responders,
    #[serde(rename = "watch")]
    Watch,
    #[serde(rename = "watch model")]
    WatchModel,
    #[serde(rename = "watch mentions")]
    WatchMentions,
    #[serde(rename = "unconfirmed watch post")]
    UnconfirmedWatchPost,
    #[serde(rename = "withheld channels")]
    WithheldChannels,
    #[serde(rename = "removed sources")]
    RemovedSources,
    /// Holds the source's name.
    #[serde(untagged)]
    Source(String),
}

/// The serialized names are part of `runs show --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub topic: Topic,
    /// Identifies the cause. It never derives from `message`, so a reworded message causes no new
    /// notice.
    #[serde(rename = "cause")]
    pub(crate) dedup_key: String,
    #[serde(rename = "what")]
    pub message: String,
    #[serde(rename = "advice")]
    pub(crate) remediation: String,
}

impl Diagnostic {
    pub(crate) fn new(topic: Topic, dedup_key: impl Display, message: impl Display) -> Self {
        let (dedup_key, message) = (dedup_key.to_string(), message.to_string());
        Self { topic, dedup_key, message, remediation: String::new() }
    }

    pub(crate) fn from_model_failure(
        dedup_key: &str,
        message: impl Display,
        remediation: impl Display,
    ) -> Self {
        Self { remediation: remediation.to_string(), ..Self::new(Topic::Model, dedup_key, message) }
    }

    /// Returns a diagnostic if another model responded because the configured one does not exist.
    pub fn from_model_fallback(transcript: Option<&Transcript>, usage: &Usage) -> Option<Self> {
        transcript.filter(|transcript| transcript.is_model_not_found)?;
        let message = format!(
            "The model's API returned HTTP 404 for `model`, so {} responded instead. {}",
            usage.model.as_deref()?,
            Failure::UnknownModel.format_remediation()
        );
        Some(Self::new(Topic::ModelId, Failure::UnknownModel.kind(), message))
    }

    pub(crate) fn from_delivery_error(error: &Error) -> Self {
        let message = triage_core::message::mask::mask_secrets(&error.to_string()).into_owned();
        Self::new(Topic::Delivery, error.get_dedup_key(), format!("It was not posted. {message}"))
    }

    pub(crate) fn from_unconfirmed_delivery(key: &IdempotencyKey) -> Self {
        let message = "A digest may or may not have reached Slack, so it will not be sent again. \
            If it is missing, the next digest covers its messages; \
            `slack-triage run --key NAME` posts one now.";
        Self::new(Topic::UnconfirmedDelivery, key, message)
    }

    pub fn format_with_remediation(&self) -> String {
        format!("{}. {}", self.message, self.remediation)
    }

    pub fn format_for_owners(&self) -> String {
        match self.topic {
            Topic::Model => format!("Ranked by rules, because {}", self.format_with_remediation()),
            Topic::WatchModel => {
                format!("The watch ranks by rules, because {}", self.format_with_remediation())
            }
            _ => self.message.clone(),
        }
    }
}
