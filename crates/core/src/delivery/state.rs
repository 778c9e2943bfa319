//! The delivery state machine of a post. Each transition to `Sending` permits exactly one request.

use serde::{Deserialize, Serialize};

use crate::id::Ts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    #[default]
    Planned,
    Sending,
    Sent(Ts),
    /// Slack rejected the request, so the post is not in the channel.
    Rejected,
    /// The post may be in the channel. A missing marker is inconclusive, so it is never resent.
    Unconfirmed,
    /// A preview that the user discarded.
    Discarded,
}

/// An event that may change a `DeliveryState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryEvent {
    /// Slack's response or the marker confirmed that the post is in the channel.
    Confirmed(Ts),
    /// The request definitely had no effect, and a retry may succeed.
    NotSent,
    Rejected,
    /// The response was lost, or the sending process terminated.
    NoResponse,
    Discarded,
}

impl DeliveryState {
    /// Whether the post is definitely not in the channel and has not been discarded.
    pub fn is_sendable(self) -> bool {
        matches!(self, Self::Planned | Self::Rejected)
    }

    pub fn apply_event(self, event: DeliveryEvent) -> Self {
        match (self, event) {
            (Self::Sent(_), _) => self,
            (_, DeliveryEvent::Confirmed(ts)) => Self::Sent(ts),
            // Another run may have marked a slow sender's post `Unconfirmed`. The sender's result
            // takes precedence.
            (Self::Sending | Self::Unconfirmed, DeliveryEvent::NotSent) => Self::Planned,
            (Self::Sending | Self::Unconfirmed, DeliveryEvent::Rejected) => Self::Rejected,
            (Self::Sending, DeliveryEvent::NoResponse) => Self::Unconfirmed,
            (Self::Planned | Self::Rejected, DeliveryEvent::Discarded) => Self::Discarded,
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unconfirmed_or_sent_post_is_not_resent() {
        let unconfirmed = DeliveryState::Sending.apply_event(DeliveryEvent::NoResponse);
        assert!(!unconfirmed.is_sendable());
        assert!(!unconfirmed.apply_event(DeliveryEvent::Discarded).is_sendable());

        let sent = unconfirmed.apply_event(DeliveryEvent::Confirmed(Ts::from_micros(1)));
        for event in [
            DeliveryEvent::NotSent,
            DeliveryEvent::Rejected,
            DeliveryEvent::NoResponse,
            DeliveryEvent::Discarded,
        ] {
            assert_eq!(sent.apply_event(event), sent);
        }
    }
}
