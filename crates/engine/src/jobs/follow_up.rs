//! Answers a question about a posted digest from the messages that its run fetched.

use triage_claude::ModelRequest;
use triage_core::id::ChannelId;
use triage_core::ranking::follow_up::{self, FollowUpResponse};
use triage_core::ranking::model_input::ModelInput;
use triage_slack::{OutgoingMessage, block_kit};

use super::staleness::refresh_input;
use crate::context::Engine;
use crate::error::{Error, Result, UserError};
use crate::repository::PostedDigest;
use crate::run::Run;
use crate::stages::{RankingRecord, Recipients, authorize_sources};

const PROMPT: &str = include_str!("../../prompts/followup.md");

/// Uses only the sources that the audience of `channel` can access now. `share` applies to the
/// digest, but not to answers.
pub async fn answer_question(
    engine: &Engine,
    run: &mut Run,
    posted: &PostedDigest,
    channel: &ChannelId,
    question: &str,
) -> Result<OutgoingMessage> {
    let Engine { slack, repositories, ranking, .. } = engine;
    let Some(RankingRecord { mut input, .. }) =
        repositories.records.load_record(&posted.run).await?
    else {
        return Ok(block_kit::render_notice(
            "This digest's messages are no longer kept. Try `/triage`.",
        ));
    };
    let digest = engine.config.find_digest(Some(&posted.digest))?;
    slack.clear_access_caches();
    let channel =
        slack.resolve_channel(channel.as_str(), None).await.map_err(Error::Destination)?;
    let recipients = Recipients { channel: Some(&channel), ..Recipients::default() };
    let known_channels = repositories.checkpoints.get_known_channels(&digest.name).await?;
    let access = authorize_sources(slack, &digest.sources, recipients, &known_channels).await;
    // Without `source_ids`, access to an item's title cannot be checked.
    input.tracked_items.retain(|item| !item.source_ids.is_empty());
    // A corrected message may since have been deleted or made private.
    input.team_context.corrections.clear();
    let filter = access.to_filter();
    let mut input = filter.apply(input).into_inner();
    refresh_input(slack, &mut input, engine.clock.now()).await;
    let input = filter.apply(input);

    let conversations = input.build_conversations();
    let max_tokens = ranking.get_input_token_budget(&format!("{PROMPT}{question}"));
    let model_input = ModelInput::for_follow_up(&conversations, &input.team_context, max_tokens);
    if model_input.is_empty() {
        return Ok(block_kit::render_notice(
            "This digest has no new messages that everyone here may see.",
        ));
    }
    let request = ModelRequest {
        prompt: PROMPT.into(),
        schema: FollowUpResponse::build_schema(),
        input: follow_up::build_input(&model_input, question),
    };
    let to_error = |cause: &str| UserError::new(format!("I cannot answer, because {cause}."));
    let response = ranking.request_model(run, &request).await?.response;
    let response = serde_json::from_value(response.map_err(|failure| to_error(&failure.message))?)
        .map_err(|_| to_error("the model's response did not match the schema"))?;
    let answer = follow_up::verify_answer(&response, &model_input, &conversations);
    Ok(block_kit::render_answer(&answer.text, &answer.evidence))
}
