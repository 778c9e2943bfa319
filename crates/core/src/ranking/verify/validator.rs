//! The state that the checks of one model response share.

use std::collections::{HashMap, HashSet};

use super::quote;
use crate::analysis::conversation::{ConversationSet, MessageIndex};
use crate::finding::{Evidence, Findings, PartUpdate};
use crate::ranking::model_input::ModelInput;
use crate::ranking::model_input::carried::index_item_topics;
use crate::ranking::model_response::Citation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DismissalReason {
    Handled,
    Chat,
    Routine,
    Uncited,
    Resolution,
}

impl DismissalReason {
    pub fn get_text(self) -> &'static str {
        match self {
            Self::Handled => "it is handled",
            Self::Chat => "it is casual conversation",
            Self::Routine => "it is routine",
            Self::Uncited => "nobody in it waits on the team",
            Self::Resolution => "it resolved an open item",
        }
    }
}

pub(super) struct ResponseValidator<'a> {
    pub input: &'a ModelInput,
    pub set: &'a ConversationSet<'a>,
    /// The (conversation, topic) indices that each tracked item cites, by its index.
    pub topics_by_item: HashMap<usize, Vec<(usize, usize)>>,
    pub findings: Findings,
    /// Maps each conversation that the response covers to its dismissal reason, or to `None` if an
    /// item cites it.
    pub covered_conversations: HashMap<usize, Option<DismissalReason>>,
    /// The (conversation, topic) indices that an `urgent` or `action` item cites, or that a valid
    /// resolution ends.
    pub decided_topics: HashSet<(usize, usize)>,
    /// The parts that a message outside their conversations resolved.
    pub resolved_parts: Vec<PartUpdate>,
}

impl<'a> ResponseValidator<'a> {
    pub fn new(input: &'a ModelInput, set: &'a ConversationSet<'a>) -> Self {
        Self {
            input,
            set,
            topics_by_item: index_item_topics(set),
            findings: Findings { omitted_count: input.omitted_count, ..Findings::default() },
            covered_conversations: HashMap::new(),
            decided_topics: HashSet::new(),
            resolved_parts: Vec::new(),
        }
    }

    pub fn validate_citation(&mut self, citation: &Citation) -> Option<(MessageIndex, Evidence)> {
        let verified = quote::verify_citation(citation, self.input, self.set);
        self.findings.dropped_citations += usize::from(verified.is_none());
        verified
    }

    pub fn get_topic_key(&self, index: MessageIndex) -> (usize, usize) {
        (index.conversation, self.set.get_message(index).topic_index)
    }
}
