//! Scores a ranker against a file of labelled time ranges.

use std::iter::Sum;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Priority};
use crate::id::Ts;
use crate::source::SourceBatch;

/// A labels file is a JSON list of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelledRange {
    pub name: String,
    /// The export that it comes from, if the file covers several.
    #[serde(default)]
    pub workspace: Option<String>,
    #[serde(default)]
    pub channels: Vec<String>,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The conversations that are actionable at `until`.
    #[serde(rename = "needs")]
    pub expected_items: Vec<Label>,
    /// Borderline conversations, which do not affect the score.
    #[serde(default)]
    pub unsure: Vec<Label>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub channel: String,
    /// The conversation's messages. Citing any of them is a match.
    pub ts: Vec<Ts>,
    #[serde(default)]
    pub why: String,
    /// `urgent` or `action`. Only needed to score `urgent`.
    #[serde(default)]
    pub priority: Option<Priority>,
}

impl Label {
    /// Whether an `urgent` or `action` finding cites this conversation.
    fn is_matched_by(&self, finding: &Finding, batches: &[SourceBatch]) -> bool {
        let channel = self.channel.trim_start_matches('#');
        let mut sources = batches.iter().map(|batch| &batch.source);
        let Some(source) = sources.find(|source| source.name.trim_start_matches('#') == channel)
        else {
            return false;
        };
        let source_evidence =
            finding.evidence.iter().filter(|evidence| evidence.source == source.id);
        finding.priority != Priority::Fyi
            && source_evidence
                .filter_map(|evidence| evidence.message.ts())
                .any(|ts| self.ts.contains(&ts))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Score {
    #[serde(rename = "needs")]
    pub expected_count: usize,
    /// How many of the expected items a finding matched.
    pub matched: usize,
    /// `urgent` and `action` items, excluding those that match only `unsure`.
    pub items: usize,
}

impl Score {
    pub fn new(range: &LabelledRange, findings: &[Finding], batches: &[SourceBatch]) -> Self {
        let is_item = |finding: &&Finding| {
            !finding.is_possible_miss && finding.status.is_open_at(range.until)
        };
        let findings: Vec<&Finding> = findings.iter().filter(is_item).collect();
        let matches_any_label = |labels: &[Label], finding| {
            labels.iter().any(|label| label.is_matched_by(finding, batches))
        };
        let is_found =
            |label: &&Label| findings.iter().any(|finding| label.is_matched_by(finding, batches));
        let counted =
            findings.iter().copied().filter(|finding| finding.priority != Priority::Fyi).filter(
                |finding| {
                    matches_any_label(&range.expected_items, finding)
                        || !matches_any_label(&range.unsure, finding)
                },
            );
        Self {
            expected_count: range.expected_items.len(),
            matched: range.expected_items.iter().filter(is_found).count(),
            items: counted.count(),
        }
    }

    /// Scores the `urgent` findings against the expected items labelled `urgent`. One without a
    /// priority does not affect the score.
    pub fn from_urgent(
        range: &LabelledRange,
        findings: &[Finding],
        batches: &[SourceBatch],
    ) -> Self {
        let select_expected_items = |priority| {
            range.expected_items.iter().filter(move |label| label.priority == priority).cloned()
        };
        let urgent_range = LabelledRange {
            expected_items: select_expected_items(Some(Priority::Urgent)).collect(),
            unsure: select_expected_items(None).chain(range.unsure.iter().cloned()).collect(),
            ..range.clone()
        };
        let urgent = findings.iter().filter(|finding| finding.priority == Priority::Urgent);
        Self::new(&urgent_range, &urgent.cloned().collect::<Vec<_>>(), batches)
    }

    /// Returns `None` if `expected_count` is 0.
    pub fn compute_recall(&self) -> Option<f64> {
        (self.expected_count > 0).then(|| self.matched as f64 / self.expected_count as f64)
    }

    /// Returns `None` if `items` is 0.
    pub fn compute_precision(&self) -> Option<f64> {
        (self.items > 0).then(|| self.matched as f64 / self.items as f64)
    }
}

impl Sum for Score {
    fn sum<I: Iterator<Item = Self>>(scores: I) -> Self {
        scores.fold(Self::default(), |total, score| Self {
            expected_count: total.expected_count + score.expected_count,
            matched: total.matched + score.matched,
            items: total.items + score.items,
        })
    }
}
