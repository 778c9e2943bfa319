//! Stores a responder's correction of a ranking.

use triage_core::finding::Priority;
use triage_core::id::{MessageId, SourceId};
use triage_core::item::{Item, ItemAction, UserAction};
use triage_core::ranking::model_input::CorrectionLabel;
use triage_core::source::SourceBatch;
use triage_slack::history::FetchRequest;

use super::responder::is_responder;
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::Result;
use crate::repository::{CorrectionText, StoredCorrection};
use crate::run::{Run, Trigger};

/// `item` is the item after `action`. Does nothing for an action that corrects no ranking, or for a
/// feed's entry.
pub async fn record_correction(
    engine: &Engine,
    digest: &DigestConfig,
    item: &Item,
    action: &UserAction,
) -> Result<()> {
    let (repositories, now) = (&engine.repositories, engine.clock.now());
    let Some((first, ts)) =
        item.message_refs.first().and_then(|first| Some((first, first.message.ts()?)))
    else {
        return Ok(());
    };
    let label = match action.action {
        ItemAction::Dismiss if item.is_dismissed() => CorrectionLabel::NoItem,
        ItemAction::SetPriority(_) | ItemAction::Track if item.priority == Priority::Urgent => {
            CorrectionLabel::Urgent
        }
        ItemAction::SetPriority(_) | ItemAction::Track => CorrectionLabel::Action,
        ItemAction::Undo => {
            let corrections = &repositories.corrections;
            return corrections
                .delete_correction(&digest.name, &first.source, ts, CorrectionLabel::NoItem)
                .await;
        }
        _ => return Ok(()),
    };
    if !is_responder(engine, digest, &action.user_id, item).await {
        return Ok(());
    }
    // The label is stored before the slow fetch, so that an Undo during the fetch deletes it.
    let correction = StoredCorrection {
        source: first.source.clone(),
        source_name: item.source_name.clone(),
        message: first.message.clone(),
        url: first.url.clone(),
        label,
        corrected_at: now,
        record: Run::start(&digest.name, Trigger::Button, now).id,
    };
    repositories.corrections.save_correction(&digest.name, ts, &correction).await?;
    let batch = fetch_cited_message(engine, &first.source, &first.message).await;
    match batch.iter().flat_map(|batch| &batch.messages).find(|message| message.id == first.message)
    {
        Some(message) => {
            repositories
                .records
                .save_record(&correction.record, &CorrectionText(message.text.clone()))
                .await
        }
        None => Ok(()),
    }
}

/// Returns a batch that has `message` unless it was deleted or could not be fetched.
pub(super) async fn fetch_cited_message(
    engine: &Engine,
    source: &SourceId,
    message: &MessageId,
) -> Option<SourceBatch> {
    let channel = engine.slack.resolve_channel(source.as_str(), None).await.ok()?;
    let now = engine.clock.now();
    let request = FetchRequest {
        cited_messages: vec![message.clone()],
        ..FetchRequest::from_range(now, now)
    };
    Some(engine.slack.fetch_messages(&channel, &request).await.0)
}
