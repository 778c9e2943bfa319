//! Records the conversations that the model dismissed, and keeps those that the rules rank as
//! waiting.

use std::iter;

use super::validator::{DismissalReason, ResponseValidator};
use crate::analysis::conversation::Conversation;
use crate::finding::{Finding, FindingStatus, Findings, Priority, Ranker};
use crate::ranking::model_response::ModelResponse;
use crate::ranking::rules;

impl ResponseValidator<'_> {
    pub(super) fn validate_dismissals(&mut self, response: &ModelResponse) {
        let (input, dismissed) = (self.input, &response.passed);
        let listed = [
            (&dismissed.handled, DismissalReason::Handled),
            (&dismissed.chat, DismissalReason::Chat),
            (&dismissed.routine, DismissalReason::Routine),
        ];
        let listed = listed.into_iter().flat_map(|(numbers, reason)| {
            numbers.iter().filter_map(move |&number| Some((input.get_line(number)?.0, reason)))
        });
        let uncited = input.iter_messages().filter(|_| response.complete);
        for (index, reason) in listed.chain(uncited.map(|index| (index, DismissalReason::Uncited)))
        {
            self.covered_conversations.entry(index.conversation).or_insert(Some(reason));
        }

        for (index, conversation) in self.set.iter_changed() {
            let Some(&reason) = self.covered_conversations.get(&index) else { continue };
            let mut rule_findings = Findings::default();
            rules::rank_conversations(self.set, iter::once(index), &mut rule_findings);
            let initial_count = self.findings.ranked.len();
            for finding in rule_findings.ranked {
                self.keep_finding_if_waiting(index, finding, reason);
            }
            if let Some(reason) = reason.filter(|_| self.findings.ranked.len() == initial_count) {
                let dismissal =
                    rules::build_dismissal(conversation, Ranker::Model, reason.get_text());
                self.findings.dismissals.push(dismissal);
            }
        }
    }

    /// `finding` is the rules' finding for a topic of the conversation at `index`.
    fn keep_finding_if_waiting(
        &mut self,
        index: usize,
        mut finding: Finding,
        reason: Option<DismissalReason>,
    ) {
        let conversation = &self.set.conversations[index];
        let Some(topic_index) = find_topic_index(conversation, &finding) else { return };
        let Ok(assessment) = rules::assess_topic(conversation, topic_index) else { return };
        if finding.priority == Priority::Fyi || self.decided_topics.contains(&(index, topic_index))
        {
            return;
        }
        let item = self.set.get_tracked_item(&conversation.topics[topic_index]);
        let may_reopen = finding.status == FindingStatus::Open;
        let item =
            item.filter(|item| (may_reopen || !item.is_closed) && item.priority != Priority::Fyi);
        let is_outsider_waiting = finding.status == FindingStatus::Open
            && finding.requesters.iter().any(|requester| requester.is_outsider);
        let is_waiting = assessment.is_confident || is_outsider_waiting;
        match (item, &finding.status) {
            // The existing item already reports it. Reopening overrides a check mark or a snooze.
            (Some(item), status) => {
                let is_changed =
                    conversation.messages[assessment.latest_index].message.is_changed();
                if *status == FindingStatus::Open
                    && is_changed
                    && (is_waiting || item.status != *status)
                {
                    self.findings.reopened.push(item.id.clone());
                }
            }
            // A prompt that lists dismissals has no other way to report a promise or a question.
            (None, FindingStatus::Promised { .. } | FindingStatus::WaitingOnRequester)
                if reason == Some(DismissalReason::Handled) =>
            {
                self.findings.ranked.push(finding);
            }
            (None, status) if is_waiting || matches!(status, FindingStatus::Promised { .. }) => {
                finding.is_possible_miss = true;
                self.findings.ranked.push(finding);
            }
            (None, _) => {}
        }
    }
}

fn find_topic_index(conversation: &Conversation, finding: &Finding) -> Option<usize> {
    let mut messages = conversation.messages.iter();
    Some(messages.find(|entry| entry.message.id == finding.evidence[0].message)?.topic_index)
}
