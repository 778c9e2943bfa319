//! The roles of the users of one source.

use foldhash::HashSet;

use super::turn::Turn;
use crate::analysis::classifier::{Classifier, Speaker};
use crate::analysis::features::hash_name;
use crate::id::UserId;
use crate::message::{Author, Message};
use crate::policy::{Policy, Role};
use crate::source::SourceBatch;

/// The data that the conversations of one source share.
pub(super) struct SourceContext<'a> {
    batch: &'a SourceBatch,
    pub policy: &'a Policy,
    pub classifier: &'a dyn Classifier,
    /// The name hashes of the responders who wrote in a channel that has outsiders.
    responder_names: HashSet<u32>,
}

impl<'a> SourceContext<'a> {
    pub fn new(batch: &'a SourceBatch, policy: &'a Policy, classifier: &'a dyn Classifier) -> Self {
        let authors = batch
            .messages
            .iter()
            .take_while(|_| batch.has_outsiders)
            .map(|message| &message.author);
        let responders =
            authors.filter(|author| policy.get_role(batch, author, None) == Role::Responder);
        let responder_names = responders.map(|author| hash_name(&author.name)).collect();
        Self { batch, policy, classifier, responder_names }
    }

    pub fn get_role(&self, author: &Author, requester: Option<&UserId>) -> Role {
        self.policy.get_role(self.batch, author, requester)
    }

    /// Whether a responder or the author added a check mark to `message`.
    pub fn has_check_mark(&self, message: &Message) -> bool {
        let check_marks = message.reactions.iter().filter(|reaction| reaction.is_check_mark());
        check_marks.flat_map(|reaction| &reaction.user_ids).any(|user_id| {
            match self.policy.get_reactor_role(self.batch, user_id, None) {
                Role::Responder => true,
                Role::Requester => *user_id == message.author.id,
                Role::Bot => false,
            }
        })
    }

    pub fn select_initiator(&self, turn: &Turn) -> Speaker {
        let mentions = &turn.features.mentions;
        let addresses_team =
            !mentions.is_empty() && mentions.iter().all(|name| self.responder_names.contains(name));
        match self.get_role(&turn.entry.message.author, None) {
            _ if turn.entry.is_from_external_user() => Speaker::OutsiderInitiator,
            Role::Responder if self.batch.has_outsiders && !addresses_team => {
                Speaker::TeamInitiator
            }
            _ => Speaker::MemberInitiator,
        }
    }
}
