//! The result of the pipeline.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triage_core::digest::Digest;
use triage_core::finding::Ranker;
use triage_core::id::SourceId;

use super::fetch::SourceReport;
use crate::diagnostics::Diagnostic;
use crate::repository::ChangeSet;

/// The aliases are the names in records of format 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct PreparedDigest {
    pub digest: Digest,
    pub ranked_by: Ranker,
    pub model_failure: Option<Diagnostic>,
    pub sources: Vec<SourceReport>,
    #[serde(alias = "troubles")]
    pub diagnostics: Vec<Diagnostic>,
    /// The sources whose content `digest` may hold.
    #[serde(alias = "admitted")]
    pub allowed_source_ids: BTreeSet<SourceId>,
    #[serde(flatten)]
    pub changes: ChangeSet,
    /// The start time of the next run if the store is lost.
    pub resume: Timestamp,
}
