//! Derives an item's message references, reactions and seen messages from the fetched messages.

use std::collections::HashSet;

use super::entity::{Assignee, Item, MAX_MESSAGE_REFS, MessageRef};
use super::event::MessageObservation;
use super::fetched_messages::FetchedMessages;
use super::request::MAX_REQUESTERS;
use crate::finding::{Evidence, Finding, Requester};
use crate::id::{MessageId, SourceId, UserId, compute_fingerprint};
use crate::message::{ChangeKind, Message, Reaction};
use crate::policy::{Policy, Role};

/// The limit of `Item::seen_messages`. A message beyond it counts as unseen.
const MAX_SEEN_MESSAGES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Observer<'a> {
    pub fetched: &'a FetchedMessages<'a>,
    pub policy: &'a Policy,
}

impl<'a> Observer<'a> {
    /// Counts the check marks of responders and of `requester`. Returns `None` if the
    /// message was not fetched.
    pub fn count_check_marks(
        &self,
        message_ref: &MessageRef,
        requester: Option<&UserId>,
    ) -> Option<u32> {
        let reactors = self.list_reactors(message_ref, requester, Reaction::is_check_mark)?;
        let can_close = |(id, role): &&(&UserId, Role)| {
            *role == Role::Responder || (*role == Role::Requester && Some(*id) == requester)
        };
        u32::try_from(reactors.iter().filter(can_close).count()).ok()
    }

    /// Returns the responders who reacted with eyes, or `None` if no message of `item` was fetched.
    pub fn list_watchers(&self, item: &Item) -> Option<Vec<Assignee>> {
        let mut reactors = (item.message_refs.iter())
            .filter_map(|message_ref| {
                let requester = find_requester(item, message_ref);
                let batch = self.fetched.get_batch(&message_ref.source)?;
                Some((batch, self.list_reactors(message_ref, requester, Reaction::is_eyes)?))
            })
            .peekable();
        reactors.peek()?;
        let (mut watchers, mut listed) = (Vec::new(), HashSet::new());
        for (batch, reactors) in reactors {
            for (id, _) in reactors.into_iter().filter(|(_, role)| *role == Role::Responder) {
                let name = self.fetched.get_user_name(id).map(str::to_owned);
                let name = name.or(Some(batch.get_reactor(id).name.clone()));
                let name = name.filter(|name| !name.is_empty() && name != id.as_str());
                watchers.extend(listed.insert(id).then(|| Assignee { id: id.clone(), name }));
            }
        }
        Some(watchers)
    }

    fn list_reactors(
        &self,
        message_ref: &MessageRef,
        requester: Option<&UserId>,
        is_relevant: fn(&Reaction) -> bool,
    ) -> Option<Vec<(&'a UserId, Role)>> {
        let batch = self.fetched.get_batch(&message_ref.source)?;
        let reactions = self.fetched.resolve_ref(message_ref)?.reactions.iter();
        let ids = reactions
            .filter(|reaction| is_relevant(reaction))
            .flat_map(|reaction| &reaction.user_ids);
        Some(ids.map(|id| (id, self.policy.get_reactor_role(batch, id, requester))).collect())
    }

    /// Returns the requester of an item of format 1, which stored only the id.
    pub fn recover_requester(&self, item: &Item) -> Option<Requester> {
        item.message_refs.iter().find_map(|message_ref| {
            let author = &self.fetched.resolve_ref(message_ref)?.author;
            (item.requester.as_ref() == Some(&author.id)).then(|| Requester {
                id: author.id.clone(),
                name: author.name.clone(),
                is_outsider: author.account_type.is_outsider(),
                source: message_ref.source.clone(),
                message: message_ref.message.clone(),
                url: message_ref.url.clone(),
            })
        })
    }

    /// Returns the new and edited messages that may concern the `cited` ones, each with its
    /// fingerprint, oldest first.
    pub fn list_changes<'b>(
        &self,
        cited: impl IntoIterator<Item = (&'b SourceId, &'b MessageId)>,
        requester: Option<&UserId>,
    ) -> Vec<(String, &'a Message)> {
        let mut changes: Vec<_> = (cited.into_iter())
            .flat_map(|(source, message)| {
                self.fetched.list_related_changes(source, message, requester)
            })
            .collect();
        changes.sort_by_key(|message| (message.created_at, &message.url));
        changes.dedup_by_key(|message| std::ptr::from_ref(*message));
        let latest = &changes[changes.len().saturating_sub(MAX_SEEN_MESSAGES)..];
        let compute_message_fingerprint = |message: &Message| {
            compute_fingerprint(&[&message.url, &message.created_at.to_string(), &message.text])
        };
        latest.iter().map(|message| (compute_message_fingerprint(message), *message)).collect()
    }

    /// Adds the messages of `finding`. `requesters` are all those of the item.
    pub fn add_evidence(
        &self,
        observation: &mut MessageObservation,
        finding: &Finding,
        requesters: &[Requester],
    ) {
        let is_merged = requesters.len() > 1;
        let cited = (finding.evidence.iter().take(MAX_MESSAGE_REFS - 1))
            .map(|Evidence { source, message, url, .. }| (source, message, url));
        let requests = (finding.requesters.iter().take(MAX_REQUESTERS).filter(|_| is_merged))
            .map(|Requester { source, message, url, .. }| (source, message, url));
        observation.sources.extend(finding.evidence.iter().map(|evidence| evidence.source.clone()));
        observation
            .sources
            .extend(finding.requesters.iter().map(|requester| requester.source.clone()));
        let message_refs = &mut observation.message_refs;
        for (source, message, url) in cited.chain(requests) {
            if !message_refs.iter().any(|message_ref| message_ref.refers_to(source, message)) {
                message_refs.push(self.build_message_ref(source, message, url, finding));
            }
        }

        let is_request = |own: &MessageRef| {
            is_merged
                && requesters.iter().any(|request| own.refers_to(&request.source, &request.message))
        };
        for own in message_refs.iter_mut() {
            let mut parts = finding.parts.iter().map(|&index| &finding.evidence[index]);
            if parts.any(|part| own.refers_to(&part.source, &part.message)) {
                own.is_active_part = Some(true);
            } else if is_request(own) {
                own.is_active_part.get_or_insert(true);
            }
        }
        let evictable_count = message_refs.iter().skip(1).filter(|own| !is_request(own)).count();
        let mut excess_count = evictable_count.saturating_sub(MAX_MESSAGE_REFS - 1);
        let mut is_first = true;
        message_refs.retain(|own| {
            let is_evicted = !std::mem::take(&mut is_first) && excess_count > 0 && !is_request(own);
            excess_count -= usize::from(is_evicted);
            !is_evicted
        });
    }

    fn build_message_ref(
        &self,
        source: &SourceId,
        message: &MessageId,
        url: &str,
        finding: &Finding,
    ) -> MessageRef {
        let mut message_ref = MessageRef {
            source: source.clone(),
            message: message.clone(),
            url: url.to_owned(),
            baseline_check_count: Some(0),
            is_active_part: None,
        };
        let fetched_message = self.fetched.get_message(source, message);
        if fetched_message.is_none_or(|message| message.change_kind != ChangeKind::New) {
            message_ref.baseline_check_count =
                self.count_check_marks(&message_ref, finding.requester.as_ref());
        }
        message_ref
    }
}

/// Returns the user who asked in the conversation of `message_ref`.
pub(super) fn find_requester<'a>(item: &'a Item, message_ref: &MessageRef) -> Option<&'a UserId> {
    let mut requesters = item.request.requesters.iter();
    let own = requesters.find(|request| message_ref.refers_to(&request.source, &request.message));
    own.map(|request| &request.id).or(item.requester.as_ref())
}

pub(super) fn add_seen_messages(
    observation: &mut MessageObservation,
    changes: &[(String, &Message)],
) {
    let seen = &mut observation.seen_messages;
    seen.retain(|fingerprint| changes.iter().all(|(other, _)| other != fingerprint));
    seen.extend(changes.iter().map(|(fingerprint, _)| fingerprint.clone()));
    seen.drain(..seen.len().saturating_sub(MAX_SEEN_MESSAGES));
}
