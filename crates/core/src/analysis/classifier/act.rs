//! The classes of a message, and their effect on a request.

use std::ops::{Index, IndexMut};

use strum::{EnumCount, EnumString, VariantArray};

use crate::analysis::features::TextFeatures;

pub const ACT_COUNT: usize = Act::COUNT;
/// Keeps every probability within the range of `f32`.
const MAX_LOGIT: f32 = 25.0;

pub trait Classifier: Sync {
    /// Returns the probability of each act. `features` are those of `text`.
    fn classify_text(&self, text: &str, features: &TextFeatures, speaker: Speaker) -> ActScores;

    /// Returns the factor by which `context` multiplies the probability of each act.
    fn get_transition_factors(&self, context: TurnContext) -> &ActScores;
}

/// What is known about a turn apart from its text.
#[derive(Clone, Copy)]
pub struct TurnContext {
    pub speaker: Speaker,
    /// The phase before the turn.
    pub phase: Phase,
    /// Whether the previous turn was a responder's.
    pub follows_responder: bool,
}

impl TurnContext {
    pub const COUNT: usize = Speaker::COUNT * Phase::COUNT * 2;

    /// Returns a distinct index below `COUNT`.
    pub fn to_index(self) -> usize {
        (self.speaker as usize * Phase::COUNT + self.phase as usize) * 2
            + usize::from(self.follows_responder)
    }
}

/// A dialogue act. The serialized names are the labels of the training data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Act {
    /// Asks for something, reports a fault or says that an answer failed.
    Ask,
    /// Reports an ongoing, urgent incident.
    Incident,
    /// Needs no response and answers nothing.
    Chat,
    /// Fulfills the request.
    Answer,
    /// Says that the author will act.
    Promise,
    /// Says that the requester needs nothing more.
    Confirm,
    /// Acknowledges or delegates the request without fulfilling it.
    Hold,
    /// Asks the requester for something.
    AskBack,
    /// Supplies what a responder asked for.
    Detail,
    /// Acknowledges a promise.
    Wait,
    /// Reports the same need as another user.
    MeToo,
    /// Says that the requester will try an answer or supply details later.
    Later,
}

impl Act {
    pub fn is_request(self) -> bool {
        matches!(self, Self::Ask | Self::Incident)
    }
}

/// The author's role and position. An initiator writes where no request has been made yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Speaker {
    /// A responder in a channel that has outsiders, who mostly addresses them.
    TeamInitiator,
    OutsiderInitiator,
    MemberInitiator,
    /// The user who made the request.
    Requester,
    /// Another user who is not a responder.
    Peer,
    Responder,
}

impl Speaker {
    pub fn is_initiator(self) -> bool {
        self.get_side() == Side::Initiator
    }

    pub fn get_side(self) -> Side {
        match self {
            Self::TeamInitiator | Self::OutsiderInitiator | Self::MemberInitiator => {
                Side::Initiator
            }
            Self::Requester | Self::Peer => Side::Requester,
            Self::Responder => Side::Responder,
        }
    }
}

/// The speakers that have the same acts and the same text weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Side {
    Initiator,
    Requester,
    Responder,
}

impl Side {
    /// Returns the side's acts other than `Act::Chat`, which every side has.
    pub const fn list_acts(self) -> &'static [Act] {
        use Act::*;
        match self {
            Self::Initiator => &[Ask, Incident],
            Self::Requester => &[Ask, Incident, Confirm, Detail, Wait, MeToo, Later],
            Self::Responder => &[Answer, Promise, Hold, AskBack, MeToo],
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Phase {
    #[default]
    NoRequest,
    Open,
    Promised,
    WaitingOnRequester,
    Closed,
}

impl Phase {
    /// Returns the phase after `act`, or `None` if `act` has no effect on the request.
    pub fn apply_act(self, speaker: Speaker, act: Act) -> Option<Self> {
        match (speaker, act) {
            (Speaker::Responder, _) if self == Self::NoRequest => None,
            (Speaker::Responder, Act::Answer) => Some(Self::Closed),
            (Speaker::Responder, Act::Promise) => Some(Self::Promised),
            (Speaker::Responder, Act::AskBack) => Some(Self::WaitingOnRequester),
            (Speaker::Responder, _) => None,
            (_, Act::Ask | Act::Incident) => Some(Self::Open),
            _ if self == Self::NoRequest => None,
            (_, Act::Detail) => Some(Self::Open),
            (Speaker::Requester, Act::Confirm) => Some(Self::Closed),
            _ => None,
        }
    }
}

/// One number for each act.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ActScores(pub [f32; ACT_COUNT]);

impl ActScores {
    /// Returns the distribution in which `act` is certain.
    pub fn from_act(act: Act) -> Self {
        let mut scores = Self::default();
        scores[act] = 1.0;
        scores
    }

    /// Computes the softmax of `logits`, one for each of `side.list_acts()`, and of a logit of 0
    /// for `Act::Chat`.
    pub fn from_logits(side: Side, logits: impl IntoIterator<Item = f32>) -> Self {
        let mut scores = Self::from_act(Act::Chat);
        for (&act, logit) in side.list_acts().iter().zip(logits) {
            scores[act] = logit.clamp(-MAX_LOGIT, MAX_LOGIT).exp();
        }
        let sum: f32 = scores.0.iter().sum();
        Self(scores.0.map(|score| score / sum))
    }

    pub fn find_most_likely_act(&self) -> Act {
        let acts = Act::VARIANTS.iter().copied();
        acts.max_by(|left, right| self[*left].total_cmp(&self[*right])).unwrap_or(Act::Chat)
    }

    pub fn get_request_probability(&self) -> f32 {
        self[Act::Ask] + self[Act::Incident]
    }

    /// Keeps the fraction `factor` of each of `acts`, and moves the rest to `target`.
    pub(crate) fn discount_acts(&mut self, acts: &[Act], factor: f32, target: Act) {
        for &act in acts {
            self[target] += self[act] * (1.0 - factor);
            self[act] *= factor;
        }
    }
}

impl Index<Act> for ActScores {
    type Output = f32;

    fn index(&self, act: Act) -> &f32 {
        &self.0[act as usize]
    }
}

impl IndexMut<Act> for ActScores {
    fn index_mut(&mut self, act: Act) -> &mut f32 {
        &mut self.0[act as usize]
    }
}
