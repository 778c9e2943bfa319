//! Alertmanager and Grafana group notifications, each of which supersedes the previous one.
//!
//! The title has the grouping labels, then in parentheses the other labels that all listed alerts
//! share, resolved ones included. Those labels and the body change with the group's membership.

use std::collections::BTreeSet;

use super::identity::Identity;
use super::layout::Layout;
use super::pattern::GROUP_TAG;
use super::tokens::{Token, Tokenizer};

pub(super) struct AlertGroup {
    grouping_labels: BTreeSet<String>,
    shared_labels: BTreeSet<String>,
    body_words: BTreeSet<String>,
    firing_count: usize,
    /// Whether it follows a notification with more firing alerts, so that it lists resolved ones.
    has_count_decreased: bool,
}

impl AlertGroup {
    pub fn from_layout(layout: &Layout, identity: &Identity) -> Option<Self> {
        let (title, tag) =
            layout.headings.iter().find_map(|line| Some((line, GROUP_TAG.captures(line)?)))?;
        let firing_count =
            if tag.get(2).is_some() { 0 } else { tag.get(1)?.as_str().parse().ok()? };
        let labels = &title[tag.get_match().end()..];
        let (grouping, shared) = labels.split_once('(').unwrap_or((labels, ""));
        let collect_labels = |text| -> BTreeSet<String> {
            let tokenizer = Tokenizer { is_job: identity.is_job, is_label_list: true };
            let tokens = tokenizer.tokenize_text("", text).into_iter();
            tokens.filter(Token::is_subject).map(|token| token.text).collect()
        };
        let (grouping_labels, shared_labels) = (collect_labels(grouping), collect_labels(shared));
        let body_words = &(&identity.words - &grouping_labels) - &shared_labels;
        Some(Self {
            grouping_labels,
            shared_labels,
            body_words,
            firing_count,
            has_count_decreased: false,
        })
    }

    pub fn record_predecessor(&mut self, earlier: &Self) {
        self.has_count_decreased = self.firing_count < earlier.firing_count;
    }

    /// Whether this notification supersedes `earlier`: it is the same group, with more, fewer or no
    /// firing alerts.
    pub fn is_successor_of(&self, earlier: &Self) -> bool {
        let contains_alerts_of = |all: &Self, part: &Self| {
            let is_listed =
                |word| all.body_words.contains(word) || all.shared_labels.contains(word);
            all.shared_labels.is_subset(&part.shared_labels)
                && part.body_words.iter().all(is_listed)
        };
        // A recovery that names one instance does not cover several firing alerts.
        let may_be_partial = self.firing_count == 0
            && earlier.firing_count > 1
            && !earlier.has_count_decreased
            && (self.body_words != earlier.body_words
                || self
                    .shared_labels
                    .difference(&earlier.shared_labels)
                    .any(|label| label.contains(|c: char| c.is_ascii_digit())));
        self.grouping_labels == earlier.grouping_labels
            && (contains_alerts_of(self, earlier)
                || (contains_alerts_of(earlier, self) && !may_be_partial))
    }

    /// Whether it reports several firing alerts, which one ordinary recovery does not close.
    pub fn has_several_alerts(&self) -> bool {
        self.firing_count > 1
    }
}
