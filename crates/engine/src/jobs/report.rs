//! The result of a run, as `--json` prints it and the ledger summarizes it.

use jiff::Timestamp;
use serde::Serialize;
use triage_core::digest::{Digest, JsonItem};
use triage_core::finding::{Priority, Ranker};
use triage_core::message::mask::mask_secrets;
use triage_core::source::FetchStatus;

use crate::diagnostics::Diagnostic;
use crate::error::Exit;
use crate::run::{Outcome, Run, RunId, RunSummary};
use crate::stages::{PreparedDigest, SourceReport};

#[derive(Serialize)]
pub struct RunReport {
    pub digest: String,
    pub outcome: Outcome,
    pub ranked_by: Ranker,
    pub sources: Vec<SourceReport>,
    pub items: Vec<JsonItem>,
    pub possible_misses: Vec<JsonItem>,
    pub model: ModelReport,
    pub run: RunId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<Timestamp>,
    /// The post's permalink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    pub exit: Exit,
    #[serde(skip)]
    pub content: Option<Digest>,
    /// The diagnostics that the owners receive too.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ModelReport {
    pub requests: u32,
    pub cost_usd: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RunReport {
    pub fn new(run: &Run, outcome: Outcome) -> Self {
        let is_failure = matches!(outcome, Outcome::Failed | Outcome::Unconfirmed);
        Self {
            digest: run.digest.clone(),
            outcome,
            ranked_by: Ranker::Rules,
            sources: Vec::new(),
            items: Vec::new(),
            possible_misses: Vec::new(),
            model: ModelReport {
                requests: run.usage.requests,
                cost_usd: run.usage.cost_usd,
                name: run.usage.model.clone(),
                error: None,
            },
            run: run.id.clone(),
            slot: None,
            url: None,
            error: None,
            exit: if is_failure { Exit::Failed } else { Exit::Complete },
            content: None,
            warnings: Vec::new(),
        }
    }

    pub fn from_error(run: &Run, error: &anyhow::Error) -> Self {
        let message = mask_secrets(&format!("{error:#}")).into_owned();
        Self {
            error: Some(message),
            exit: Exit::from_error(error),
            ..Self::new(run, Outcome::Failed)
        }
    }

    pub fn from_preview(run: &Run, result: anyhow::Result<PreparedDigest>) -> Self {
        match result {
            Ok(prepared) => Self::new(run, Outcome::Previewed).with_digest(prepared),
            Err(error) => Self::from_error(run, &error),
        }
    }

    pub(super) fn with_digest(mut self, prepared: PreparedDigest) -> Self {
        let has_incomplete_source =
            prepared.sources.iter().any(|source| source.fetch_status != FetchStatus::Read);
        if self.exit == Exit::Complete
            && (has_incomplete_source || prepared.model_failure.is_some())
        {
            self.exit = Exit::Degraded;
        }
        self.model.error = prepared.model_failure.as_ref().map(|failure| failure.message.clone());
        let diagnostics = prepared.diagnostics.iter().chain(&prepared.model_failure);
        let replace_name_with_address = |mut source: SourceReport| SourceReport {
            name: source.address.take().unwrap_or(source.name),
            ..source
        };
        Self {
            warnings: diagnostics.map(Diagnostic::format_for_owners).collect(),
            ranked_by: prepared.ranked_by,
            sources: prepared.sources.into_iter().map(replace_name_with_address).collect(),
            items: prepared.digest.list_items(),
            possible_misses: prepared.digest.list_possible_misses(),
            content: Some(prepared.digest),
            ..self
        }
    }

    pub fn to_summary(&self, run: &Run) -> RunSummary {
        let open_count = self.items.iter().filter(|item| item.priority != Priority::Fyi).count();
        RunSummary {
            messages: self.sources.iter().map(|source| source.messages).sum(),
            open_items: (self.outcome == Outcome::Posted).then_some(open_count),
            detail: self.error.clone().or_else(|| self.warnings.last().cloned()),
            ..run.to_summary(self.outcome, Some(self.exit))
        }
    }
}
