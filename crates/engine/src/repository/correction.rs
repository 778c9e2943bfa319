//! Responders' corrections, each a message reference and a label. The text is in a record.

use std::cmp::Reverse;

use derive_more::From;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triage_core::id::{MessageId, SourceId, Ts};
use triage_core::ranking::model_input::CorrectionLabel;
use triage_store::Commit;

use super::database::{Database, encode_value};
use super::record::Record;
use crate::error::Result;
use crate::run::RunId;

pub(super) const PREFIX: &str = "correction/";

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredCorrection {
    pub source: SourceId,
    pub source_name: String,
    pub message: MessageId,
    pub url: String,
    pub label: CorrectionLabel,
    pub corrected_at: Timestamp,
    /// The id of the [`CorrectionText`] record.
    pub record: RunId,
}

#[derive(Serialize, Deserialize)]
pub struct CorrectionText(pub String);

impl Record for CorrectionText {
    const KIND: &str = "correction";
}

#[derive(Clone, From)]
pub struct CorrectionRepository(Database);

impl CorrectionRepository {
    /// Returns the corrections of `digest`, newest first.
    pub async fn list_corrections(&self, digest: &str) -> Result<Vec<StoredCorrection>> {
        let mut corrections: Vec<StoredCorrection> =
            self.0.list_values(&format!("{PREFIX}{digest}/"), "").await?;
        corrections.sort_by_key(|correction| Reverse(correction.corrected_at));
        Ok(corrections)
    }

    /// Replaces any earlier correction of the message `ts`.
    pub(crate) async fn save_correction(
        &self,
        digest: &str,
        ts: Ts,
        correction: &StoredCorrection,
    ) -> Result<()> {
        let key = build_correction_key(digest, &correction.source, ts);
        self.0.commit(Commit::default().put(key, encode_value(correction))).await.map(drop)
    }

    /// Deletes the correction of the message `ts` if it has `label`.
    pub(crate) async fn delete_correction(
        &self,
        digest: &str,
        source: &SourceId,
        ts: Ts,
        label: CorrectionLabel,
    ) -> Result<()> {
        let key = build_correction_key(digest, source, ts);
        self.0.delete_values::<StoredCorrection>(&key, |entry| entry.value.label == label).await
    }

    pub(crate) async fn delete_expired_corrections(&self, cutoff: Timestamp) -> Result<()> {
        self.0
            .delete_values::<StoredCorrection>(PREFIX, |entry| entry.value.corrected_at < cutoff)
            .await
    }
}

fn build_correction_key(digest: &str, source: &SourceId, ts: Ts) -> String {
    format!("{PREFIX}{digest}/{source}/{ts}")
}
