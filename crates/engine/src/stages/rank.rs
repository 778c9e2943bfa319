//! Ranks fetched messages: by the model, whose response is verified, or else by the rules.
//!
//! The serde aliases are the names in records of format 1.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use triage_claude::{ModelRequest, Transcript};
use triage_core::access::{AccessFilter, Restrict, Visible};
use triage_core::analysis::conversation::ConversationSet;
use triage_core::figures::{RequestTiming, list_observed_timings};
use triage_core::finding::{Findings, Ranker, TrackedItem};
use triage_core::id::compute_fingerprint;
use triage_core::policy::Policy;
use triage_core::ranking::model_input::{ModelInput, TeamContext};
use triage_core::ranking::model_response::ModelResponse;
use triage_core::ranking::{rules, verify};
use triage_core::source::SourceBatch;

use super::model::{BudgetedModel, ModelClient, ModelReply};
use crate::config::Config;
use crate::diagnostics::Diagnostic;
use crate::error::Result;
use crate::repository::{Record, Repositories};
use crate::run::Run;

/// Everything that a ranking depends on, so that it can be replayed.
#[derive(Serialize, Deserialize)]
pub struct RankingInput {
    #[serde(alias = "readings")]
    pub batches: Vec<SourceBatch>,
    #[serde(alias = "tracked")]
    pub tracked_items: Vec<TrackedItem>,
    #[serde(alias = "knowledge")]
    pub team_context: TeamContext,
    #[serde(default)]
    pub policy: Policy,
    pub now: Timestamp,
}

impl RankingInput {
    /// Returns an input without tracked items or team context.
    pub fn from_batches(batches: Vec<SourceBatch>, now: Timestamp) -> Self {
        let (tracked_items, team_context, policy) = Default::default();
        Self { batches, tracked_items, team_context, policy, now }
    }

    pub fn build_conversations(&self) -> ConversationSet<'_> {
        ConversationSet::new(&self.batches, &self.tracked_items, &self.policy, self.now)
    }
}

impl Restrict for RankingInput {
    fn restrict(&mut self, filter: &AccessFilter) {
        self.batches.restrict(filter);
        self.tracked_items.retain(|item| {
            filter.allows_item(
                item.message_refs.iter().map(|(source, _)| source).chain(&item.source_ids),
            )
        });
        if !filter.allows_team_context() {
            self.team_context = TeamContext::default();
        }
    }
}

/// The serialized names are part of `runs show --json`.
#[derive(Serialize, Deserialize)]
pub struct RankingResult {
    pub findings: Findings,
    pub ranked_by: Ranker,
    /// Why the rules ranked although the model is enabled.
    pub failure: Option<Diagnostic>,
    #[serde(rename = "brief")]
    pub model_input: String,
    pub prompt_hash: String,
    #[serde(rename = "verdict")]
    pub model_response: Option<Value>,
    pub cli: Option<Transcript>,
    #[serde(skip)]
    pub(crate) request_timings: Vec<RequestTiming>,
}

#[derive(Serialize, Deserialize)]
pub struct RankingRecord {
    #[serde(alias = "case")]
    pub input: RankingInput,
    #[serde(alias = "judgement")]
    pub result: RankingResult,
}

impl Record for RankingRecord {
    const KIND: &str = "case";
}

pub struct RankingService(BudgetedModel);

impl RankingService {
    pub fn new(
        config: &Config,
        client: ModelClient,
        repositories: Repositories,
        shutdown: CancellationToken,
    ) -> Self {
        Self(BudgetedModel::new(config, client, repositories, shutdown))
    }

    /// Returns as much of `conversations`, which are built from `input`, as `max_run_usd` allows.
    pub fn build_model_input(
        &self,
        input: &Visible<RankingInput>,
        conversations: &ConversationSet,
        prompt: &str,
    ) -> ModelInput {
        ModelInput::new(conversations, &input.team_context, self.get_input_token_budget(prompt))
    }

    pub fn get_input_token_budget(&self, prompt: &str) -> usize {
        self.0.client.model.get_input_token_limit(prompt, &ModelResponse::build_schema())
    }

    /// A failure of the model is in the reply. An error means that the run cannot continue.
    pub async fn request_model(&self, run: &mut Run, request: &ModelRequest) -> Result<ModelReply> {
        self.0.send_request(run, request).await
    }

    pub async fn rank_input(
        &self,
        run: &mut Run,
        input: &Visible<RankingInput>,
        prompt: &str,
    ) -> Result<RankingResult> {
        let conversations = input.build_conversations();
        let model_input = self.build_model_input(input, &conversations, prompt);
        let has_changes = input.batches.iter().any(|batch| batch.iter_changed().next().is_some());

        let (mut model_response, mut cli) = (None, None);
        let model_findings = if !self.0.client.use_model || !has_changes {
            None
        } else if model_input.is_empty() {
            let message = "max_run_usd is too low for any message";
            Some(Err(Diagnostic::from_model_failure("run_budget", message, "Raise max_run_usd.")))
        } else {
            let reply =
                self.request_model(run, &build_ranking_request(prompt, &model_input)).await?;
            (model_response, cli) = (reply.response.as_ref().ok().cloned(), reply.transcript);
            Some(reply.response.and_then(|response| {
                validate_model_response(response, &model_input, &conversations, &input.team_context)
            }))
        };
        let (findings, ranked_by, failure) = match model_findings {
            Some(Ok(findings)) => (findings, Ranker::Model, None),
            other => (rules::rank_all(&conversations), Ranker::Rules, other.and_then(Result::err)),
        };
        let (model_input, prompt_hash) =
            (model_input.text().to_owned(), compute_fingerprint(&[prompt]));
        Ok(RankingResult {
            findings,
            ranked_by,
            failure,
            model_input,
            prompt_hash,
            model_response,
            cli,
            request_timings: list_observed_timings(&conversations),
        })
    }

    pub(crate) async fn save_record(&self, run: &Run, record: &RankingRecord) -> Result<()> {
        self.0.repositories.records.save_record(&run.id, record).await
    }
}

pub fn build_ranking_request(prompt: &str, model_input: &ModelInput) -> ModelRequest {
    ModelRequest {
        prompt: prompt.to_owned(),
        schema: ModelResponse::build_schema(),
        input: model_input.text().to_owned(),
    }
}

pub fn validate_model_response(
    response: Value,
    model_input: &ModelInput,
    conversations: &ConversationSet,
    team_context: &TeamContext,
) -> Result<Findings, Diagnostic> {
    let to_diagnostic = |dedup_key, message| {
        let remediation = "`slack-triage runs show` has the response. If it recurs, check the prompt and the model.";
        Diagnostic::from_model_failure(dedup_key, message, remediation)
    };
    let response: ModelResponse = serde_json::from_value(response).map_err(|_| {
        to_diagnostic("bad_verdict", "the model's response did not match the schema")
    })?;
    verify::verify_response(&response, model_input, conversations, team_context).map_err(|_| {
        to_diagnostic("nothing_cited", "none of the model's citations matched a message")
    })
}
