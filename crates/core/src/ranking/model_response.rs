//! The model response. Untrusted until `verify_response` has validated it.
//!
//! The prompt explains the fields, so the schema has no descriptions. It has no length limits
//! either: a violation would cost a second CLI request, whereas code can truncate.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::finding::Priority;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelResponse {
    pub items: Vec<ResponseItem>,
    #[serde(default)]
    pub settled: Vec<ResolvedItem>,
    /// Accepted from prompts that list each dismissal. The default prompt sets `complete` instead,
    /// which costs fewer output tokens.
    #[serde(default)]
    #[schemars(skip)]
    pub passed: DismissedConversations,
    /// Whether the model dismisses every conversation that it does not cite. Otherwise the rules
    /// rank those that are not in `passed`.
    #[serde(default)]
    pub complete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResponseItem {
    pub cite: Vec<Citation>,
    pub priority: Priority,
    pub title: String,
    #[serde(default)]
    pub next: String,
    #[serde(default)]
    pub owner: String,
    #[serde(default)]
    pub runbook: String,
    /// The line numbers of further reports of the same incident.
    #[serde(default)]
    pub also: Vec<i64>,
    /// The number of the open item that this item updates.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub item: Option<i64>,
    /// The line number of a responder's promise.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub promised: Option<i64>,
    /// The time that the promise names, as input for `resolve_due_time`.
    #[serde(default)]
    pub due: String,
    /// The line number of a responder's question to the requester.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub asked: Option<i64>,
}

/// A message's line number in the model input, and a quote from that message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    pub id: i64,
    pub quote: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResolvedItem {
    /// An open item's number in the model input.
    pub item: i64,
    #[serde(flatten)]
    pub cite: Citation,
}

/// The dismissed conversations, each identified by the line number of one of its messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DismissedConversations {
    pub handled: Vec<i64>,
    pub chat: Vec<i64>,
    pub routine: Vec<i64>,
}

impl ModelResponse {
    pub fn build_schema() -> Value {
        build_minimal_schema::<Self>()
    }
}

/// Generates the schema of `T` without annotations, because schema tokens are billed on every
/// request.
pub(crate) fn build_minimal_schema<T: JsonSchema>() -> Value {
    let strip_annotations = |schema: &mut Schema| {
        for keyword in ["title", "description", "default", "format"] {
            schema.remove(keyword);
        }
    };
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(strip_annotations));
    let settings = settings.with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
