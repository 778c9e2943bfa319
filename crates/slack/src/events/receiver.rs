//! Filters and deduplicates deliveries from both transports, and determines their acknowledgement.

use std::sync::Arc;

use tracing::warn;

use super::delivery_id_cache::DeliveryIdCache;
use super::payload::{Delivery, Installation};
use super::{Ack, EventHandler, InboundEvent};
use crate::outgoing::OutgoingMessage;

const BUSY_MESSAGE: &str = "The service is busy. Please try again in a minute.";

pub(super) enum DeliveryOutcome {
    /// Contains the reply for the sender of a command, if any.
    Accepted(Option<OutgoingMessage>),
    /// Not acknowledged, so that Slack retries it.
    Deferred,
    /// Addressed to another workspace.
    WrongWorkspace,
}

/// Clones share one cache of delivery ids.
#[derive(Clone)]
pub struct EventReceiver(Arc<ReceiverState>);

struct ReceiverState {
    team_id: String,
    enterprise_id: Option<String>,
    handler: Arc<dyn EventHandler>,
    delivery_ids: DeliveryIdCache,
}

impl EventReceiver {
    /// `team_id` and `enterprise_id` are the ids that `auth.test` returns for the bot token.
    pub fn new(
        team_id: String,
        enterprise_id: Option<String>,
        handler: Arc<dyn EventHandler>,
    ) -> Self {
        let enterprise_id = enterprise_id.filter(|id| !id.is_empty());
        Self(Arc::new(ReceiverState {
            team_id,
            enterprise_id,
            handler,
            delivery_ids: DeliveryIdCache::new(),
        }))
    }

    pub(super) fn process_delivery(&self, delivery: Delivery) -> DeliveryOutcome {
        let Delivery { installations, id, event: inbound_event } = delivery;
        let is_revocation = inbound_event == Some(InboundEvent::Revoked);
        if !installations
            .iter()
            .any(|installation| self.is_own_installation(installation, is_revocation))
        {
            warn!("Rejected a request addressed to another Slack workspace");
            return DeliveryOutcome::WrongWorkspace;
        }
        let Some(inbound_event) = inbound_event else { return DeliveryOutcome::Accepted(None) };
        if !id.is_empty() && !self.0.delivery_ids.insert(&id) {
            return DeliveryOutcome::Accepted(None);
        }
        let is_command = matches!(inbound_event, InboundEvent::Command { .. });
        let click_responder = match &inbound_event {
            InboundEvent::Click { responder, .. } => responder.clone(),
            _ => None,
        };
        let reply = match self.0.handler.handle_event(inbound_event) {
            Ack::Empty => return DeliveryOutcome::Accepted(None),
            Ack::Reply(reply) => reply,
            Ack::Busy => {
                self.0.delivery_ids.remove(&id);
                if !is_command {
                    // Slack retries an event, and marks a clicked button with a warning.
                    return DeliveryOutcome::Deferred;
                }
                OutgoingMessage { text: BUSY_MESSAGE.to_owned(), blocks: Vec::new() }
            }
        };
        let Some(click_responder) = click_responder else {
            return DeliveryOutcome::Accepted(is_command.then_some(reply));
        };
        // Slack does not display the acknowledgement of a click.
        tokio::spawn(async move {
            if let Err(error) = click_responder.send_response(&reply, false).await {
                warn!(%error, "Could not send the response to a click");
            }
        });
        DeliveryOutcome::Accepted(None)
    }

    /// The workspaces of one organisation share channels, but each revokes only its own token.
    fn is_own_installation(&self, installation: &Installation, is_revocation: bool) -> bool {
        let Installation { team_id, enterprise_id } = installation;
        let same_organisation = enterprise_id.is_some() && *enterprise_id == self.0.enterprise_id;
        team_id.as_ref() == Some(&self.0.team_id)
            || same_organisation && (team_id.is_none() || !is_revocation)
    }
}
