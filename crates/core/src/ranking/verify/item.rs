//! Converts an item of the model response to a finding.

use std::collections::HashSet;

use super::sanitize;
use super::validator::ResponseValidator;
use crate::analysis::conversation::{AnalyzedMessage, MessageIndex};
use crate::analysis::features::Intent;
use crate::finding::{Evidence, FALLBACK_TITLE, Finding, FindingStatus, Priority, Requester};
use crate::id::ItemId;
use crate::policy::{Role, resolve_due_time};
use crate::ranking::model_input::TeamContext;
use crate::ranking::model_response::ResponseItem;
use crate::ranking::rules;

const MAX_TITLE_CHARS: usize = 150;
const MAX_NEXT_STEP_CHARS: usize = 200;

impl<'a> ResponseValidator<'a> {
    /// Returns whether `item` has a valid citation.
    pub(super) fn validate_item(
        &mut self,
        item: &ResponseItem,
        team_context: &TeamContext,
    ) -> bool {
        let cited = self.validate_citations(item);
        let Some((_, first)) = cited.first() else { return false };
        let is_duplicate = self.findings.ranked.iter().any(|other| other.evidence[0] == *first);
        // The input also has the unchanged conversations of open items, which produce no finding.
        let reply = item.promised.or(item.asked).and_then(|number| self.input.get_line(number));
        let mut indices =
            cited.iter().map(|(index, _)| *index).chain(reply.map(|(index, _)| index));
        let has_changed_topic = indices.any(|index| {
            let topics = &self.set.conversations[index.conversation].topics;
            topics.iter().any(|topic| topic.last_changed_index.is_some())
        });
        if has_changed_topic && !is_duplicate {
            self.add_finding(item, cited, team_context);
        }
        true
    }

    fn add_finding(
        &mut self,
        item: &ResponseItem,
        cited: Vec<(MessageIndex, Evidence)>,
        team_context: &TeamContext,
    ) {
        let (indices, evidence): (Vec<_>, Vec<_>) = cited.into_iter().unzip();
        let first = indices[0];
        let (set, topic_keys) =
            (self.set, indices.iter().map(|&index| self.get_topic_key(index)).collect::<Vec<_>>());
        let conversation = &set.conversations[first.conversation];
        let is_changed_topic = |&&(index, topic_index): &&(usize, usize)| {
            index == first.conversation
                && conversation.topics[topic_index].last_changed_index.is_some()
        };
        let (_, topic_index) = *topic_keys.iter().find(is_changed_topic).unwrap_or(&topic_keys[0]);

        let title = sanitize::sanitize_text(&item.title, MAX_TITLE_CHARS)
            .or_else(|| sanitize::sanitize_text(&evidence[0].quote, MAX_TITLE_CHARS));
        let mut finding = Finding {
            title: title.unwrap_or_else(|| FALLBACK_TITLE.into()),
            next_step: sanitize::sanitize_text(&item.next, MAX_NEXT_STEP_CHARS),
            owner: sanitize::verify_team_reference(&item.owner, team_context),
            runbook: sanitize::verify_team_reference(&item.runbook, team_context),
            evidence,
            parts: rules::parts::find_parts(set, &indices),
            ..rules::build_base_finding(set, conversation, topic_index, item.priority)
        };
        finding.tracked_item_id = self.find_tracked_item(item, &finding, &topic_keys);
        self.add_requesters(&mut finding, &indices);
        self.apply_status(item, &mut finding, (first.conversation, topic_index));

        self.findings.ranked.push(finding);
        self.covered_conversations.extend(indices.iter().map(|index| (index.conversation, None)));
        if item.priority != Priority::Fyi {
            self.decided_topics.extend(topic_keys);
        }
    }

    /// Returns each cited message once. The rules select the quotes for `item.also`, which is used
    /// only if `item.cite` has a valid citation.
    fn validate_citations(&mut self, item: &ResponseItem) -> Vec<(MessageIndex, Evidence)> {
        let mut cited: Vec<_> =
            item.cite.iter().filter_map(|citation| self.validate_citation(citation)).collect();
        for &number in if cited.is_empty() { &[][..] } else { &item.also } {
            match self.input.get_line(number) {
                Some((index, _)) => {
                    let conversation = &self.set.conversations[index.conversation];
                    cited.push((index, rules::build_quoted_evidence(conversation, index.message)));
                }
                None => self.findings.dropped_citations += 1,
            }
        }
        if let Some(report) = self.find_earlier_report(item, &cited) {
            cited.insert(0, report);
        }
        let mut seen = HashSet::new();
        cited.retain(|(index, _)| seen.insert(*index));
        cited
    }

    /// Returns the request of the open item that `item` names, if `cited` has only other
    /// conversations. It remains a part of the item, so that an answer to a new report does not
    /// close the item.
    fn find_earlier_report(
        &self,
        item: &ResponseItem,
        cited: &[(MessageIndex, Evidence)],
    ) -> Option<(MessageIndex, Evidence)> {
        let topics = self.topics_by_item.get(&self.input.get_item(item.item?)?)?;
        let is_cited = |&(conversation, _): &(usize, usize)| {
            cited.iter().any(|(index, _)| index.conversation == conversation)
        };
        let &(index, topic_index) =
            topics.first().filter(|_| !cited.is_empty() && !topics.iter().any(is_cited))?;
        let conversation = &self.set.conversations[index];
        let topic = &conversation.topics[topic_index];
        let message = topic.open_request.map_or(topic.first_index, |request| request.primary_index);
        Some((
            MessageIndex { conversation: index, message },
            rules::build_quoted_evidence(conversation, message),
        ))
    }

    /// Returns the item of the primary topic, else the item that the model names, else an open
    /// item of another cited topic. Each item is updated by one finding at most.
    fn find_tracked_item(
        &self,
        item: &ResponseItem,
        finding: &Finding,
        topic_keys: &[(usize, usize)],
    ) -> Option<ItemId> {
        let named_index = item.item.and_then(|number| self.input.get_item(number));
        let named = named_index.map(|index| &self.set.tracked_items[index].id);
        // A topic may have several items, and the model's response identifies the one that changed.
        let is_in_primary_topic = named_index
            .and_then(|index| self.topics_by_item.get(&index))
            .is_some_and(|keys| keys.contains(&topic_keys[0]));
        let cited = topic_keys.iter().filter_map(|&(index, topic_index)| {
            self.set.get_tracked_item(&self.set.conversations[index].topics[topic_index])
        });
        let is_assigned = |id: &ItemId| {
            self.findings.ranked.iter().any(|other| other.tracked_item_id.as_ref() == Some(id))
        };
        [named.filter(|_| is_in_primary_topic), finding.tracked_item_id.as_ref(), named]
            .into_iter()
            .flatten()
            .chain(cited.filter(|item| !item.is_closed).map(|item| &item.id))
            .find(|id| !is_assigned(id))
            .cloned()
    }

    /// Adds the authors of the messages at `indices` as requesters, and sets `finding.since` to the
    /// earliest request.
    fn add_requesters(&self, finding: &mut Finding, indices: &[MessageIndex]) {
        // The rules may have put an unrelated top-level request in another user's topic.
        let first = self.set.get_message(indices[0]);
        let is_own_request = !first.is_reply()
            && first.role == Role::Requester
            && finding.alert_fingerprint.is_none();
        if is_own_request && finding.requester.as_ref() != Some(&first.message.author.id) {
            finding.requester = Some(first.message.author.id.clone());
            finding.since = first.message.created_at;
            finding.requesters.clear();
        }
        let mut seen: HashSet<_> =
            finding.requesters.iter().map(|requester| requester.id.clone()).collect();
        for &index in indices {
            let (entry, message) =
                (self.set.get_message(index), self.set.get_message(index).message);
            if entry.role == Role::Requester && seen.insert(message.author.id.clone()) {
                finding.since = finding.since.min(message.created_at);
                finding.requesters.push(Requester {
                    id: message.author.id.clone(),
                    name: message.author.name.clone(),
                    is_outsider: entry.is_from_external_user(),
                    source: self.set.conversations[index.conversation].source.id.clone(),
                    message: message.id.clone(),
                    url: message.url.clone(),
                });
            }
        }
    }

    /// Sets the status that the model gave, if a responder's message supports it. An urgent item
    /// stays open, as does one with several parts, whose other requesters still wait.
    fn apply_status(&self, item: &ResponseItem, finding: &mut Finding, topic_key: (usize, usize)) {
        finding.status = FindingStatus::Open;
        if item.priority != Priority::Action || !finding.parts.is_empty() {
            return;
        }
        let promise = self.find_responder_reply(item.promised, finding);
        let (reply, status) = match (promise, self.find_responder_reply(item.asked, finding)) {
            (Some(reply), _) => {
                let (message, hours) = (reply.message, &self.set.policy.working_hours);
                let text = if item.due.trim().is_empty() { &message.text } else { &item.due };
                let due_at = resolve_due_time(text, message.created_at, hours);
                (reply, FindingStatus::Promised { due_at, promised_by: message.author.id.clone() })
            }
            (None, Some(reply)) => (reply, FindingStatus::WaitingOnRequester),
            (None, None) => return,
        };
        let conversation = &self.set.conversations[topic_key.0];
        let has_requester_follow_up =
            rules::assess_topic(conversation, topic_key.1).is_ok_and(|assessment| {
                let latest = conversation.messages[assessment.latest_index].message;
                assessment.is_confident && latest.created_at > reply.message.created_at
            });
        finding.first_reply_at.get_or_insert(reply.message.created_at);
        if has_requester_follow_up && !status.is_open_at(self.set.now) {
            finding.is_possible_miss = true;
        } else {
            finding.unanswered_since.take_if(|_| !has_requester_follow_up);
            finding.status = status;
        }
    }

    /// Returns the message on line `number` if a responder wrote it in the finding's source.
    fn find_responder_reply(
        &self,
        number: Option<i64>,
        finding: &Finding,
    ) -> Option<&'a AnalyzedMessage<'a>> {
        let (index, _) = self.input.get_line(number?)?;
        let (conversation, entry) =
            (&self.set.conversations[index.conversation], self.set.get_message(index));
        let batch = self.set.get_batch(conversation);
        // The rules may have started a topic at the reply, which makes its author the requester.
        let requester = finding.evidence.first().and_then(|evidence| {
            batch.messages.iter().find(|message| message.id == evidence.message)
        })?;
        let requester_id = (requester.id != entry.message.id).then_some(&requester.author.id);
        let role = self.set.policy.get_role(batch, &entry.message.author, requester_id);
        let is_valid = role == Role::Responder
            && conversation.source.id == finding.evidence[0].source
            && entry.message.created_at >= requester.created_at.min(finding.since)
            && !entry.features.has_intent(Intent::PromptInjection);
        is_valid.then_some(entry)
    }
}
