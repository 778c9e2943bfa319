//! Selects the corrections that are sent to the model as examples.

use triage_core::id::{MessageId, SourceId};
use triage_core::ranking::model_input::Correction;
use triage_core::source::SourceBatch;

use crate::error::Result;
use crate::repository::{CorrectionText, Repositories, StoredCorrection};

const MAX_EXAMPLES: usize = 5;

/// The latest corrections whose records have not expired, each with its text.
#[derive(Default)]
pub(crate) struct CorrectionExamples(Vec<(StoredCorrection, String)>);

impl CorrectionExamples {
    pub async fn load(repositories: &Repositories, digest: &str) -> Result<Self> {
        let mut examples = Vec::new();
        for stored in
            repositories.corrections.list_corrections(digest).await?.into_iter().take(MAX_EXAMPLES)
        {
            if let Some(CorrectionText(text)) =
                repositories.records.load_record(&stored.record).await?
            {
                examples.push((stored, text));
            }
        }
        Ok(Self(examples))
    }

    /// Iterates over the corrected messages in `source`, which the run must fetch again.
    pub fn iter_messages(&self, source: &SourceId) -> impl Iterator<Item = MessageId> {
        self.0
            .iter()
            .filter(move |(stored, _)| stored.source == *source)
            .map(|(stored, _)| stored.message.clone())
    }

    /// Keeps the examples whose message is in `batches` unchanged. That omits a message that was
    /// deleted or edited, and every source that the recipients cannot access.
    pub fn select_confirmed(self, batches: &[SourceBatch]) -> Vec<Correction> {
        let is_confirmed = |(stored, text): &(StoredCorrection, String)| {
            (batches.iter().filter(|batch| batch.source.id == stored.source))
                .flat_map(|batch| &batch.messages)
                .any(|message| message.id == stored.message && message.text == *text)
        };
        self.0
            .into_iter()
            .filter(is_confirmed)
            .map(|(stored, text)| Correction { text, label: stored.label })
            .collect()
    }
}
