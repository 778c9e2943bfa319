//! Converts responders' corrections to a labels file for `eval`.

use jiff::SignedDuration;
use triage_core::finding::Priority;
use triage_core::ranking::model_input::CorrectionLabel;
use triage_core::ranking::score::{Label, LabelledRange};
use triage_engine::repository::StoredCorrection;

/// Returns a time range that contains only the corrected message, since adjacent messages have no
/// labels. Returns `None` for a feed's entry, which no export has.
pub fn build_labelled_range(digest: &str, correction: &StoredCorrection) -> Option<LabelledRange> {
    let ts = correction.message.ts()?;
    let channel = correction.source_name.trim_start_matches('#').to_owned();
    let priority = match correction.label {
        CorrectionLabel::Urgent => Some(Priority::Urgent),
        CorrectionLabel::Action => Some(Priority::Action),
        CorrectionLabel::NoItem => None,
    };
    let to_label = |priority| Label {
        channel: channel.clone(),
        ts: vec![ts],
        why: format!("A responder's correction in the digest {digest}"),
        priority: Some(priority),
    };
    Some(LabelledRange {
        name: format!("{channel}-{ts}"),
        workspace: None,
        since: ts.to_timestamp(),
        until: ts.to_timestamp() + SignedDuration::from_micros(1),
        expected_items: priority.map(to_label).into_iter().collect(),
        unsure: Vec::new(),
        channels: vec![channel],
    })
}
