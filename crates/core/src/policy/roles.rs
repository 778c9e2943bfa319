//! Determines the role of a user in a conversation.

use super::Policy;
use crate::id::UserId;
use crate::message::{AccountType, Author};
use crate::source::SourceBatch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A member of the team.
    Responder,
    /// The user who asked, or any other user outside the team.
    Requester,
    /// Its replies and reactions answer, close and assign nothing.
    Bot,
}

impl Policy {
    /// Returns the role of `user` in a conversation of `batch`. `requester` is the user who asked
    /// in that conversation, and is never its responder.
    pub fn get_role(&self, batch: &SourceBatch, user: &Author, requester: Option<&UserId>) -> Role {
        let is_responder = match (&self.responders, user.account_type) {
            (_, AccountType::Bot) => return Role::Bot,
            _ if requester == Some(&user.id) => false,
            (Some(responders), _) => responders.contains(&user.id),
            (None, AccountType::Guest | AccountType::External) => false,
            // A user whose lookup failed may be an outsider, whose reply must not close an item.
            (None, AccountType::Unknown) => !batch.has_outsiders,
            (None, _) => true,
        };
        if is_responder { Role::Responder } else { Role::Requester }
    }

    /// Like `get_role`, for a user who reacted to a message of `batch`.
    pub fn get_reactor_role(
        &self,
        batch: &SourceBatch,
        user_id: &UserId,
        requester: Option<&UserId>,
    ) -> Role {
        self.get_role(batch, &batch.get_reactor(user_id), requester)
    }

    /// Whether roles distinguish the team from other users in `batch`. Otherwise every user except
    /// the requester is a responder.
    pub fn has_known_team(&self, batch: &SourceBatch) -> bool {
        self.responders.is_some() || batch.has_outsiders
    }
}
