//! A bot's message, parsed as an alert.

use std::sync::LazyLock;

use regex::Regex;

use super::group::AlertGroup;
use super::identity::Identity;
use super::layout::{self, Layout};
use super::pairing;
use super::pattern::compile_pattern;
use super::state;
use super::state_words::AlertState;
use crate::message::Message;

static SEVERE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:critical|sev ?[01]|p[01]|outage|down|unreachable|emergency|urgency\W+high|high urgency)\b",
    )
});

pub(crate) struct ParsedAlert {
    pub state: AlertState,
    pub is_severe: bool,
    /// An acknowledgement or escalation, which does not count as a new firing.
    pub is_progress: bool,
    pub(super) identity: Identity,
    pub(super) group: Option<AlertGroup>,
}

impl ParsedAlert {
    /// Returns `None` if the bot's `message` has no alert state.
    pub fn from_message(message: &Message) -> Option<Self> {
        let layout = Layout::from_message(message);
        let state = state::parse_state(&layout)?;
        let identity = Identity::from_layout(&layout);
        Some(Self {
            state,
            is_severe: SEVERE.is_match(layout.text),
            is_progress: state::is_progress(&layout),
            group: AlertGroup::from_layout(&layout, &identity),
            identity,
        })
    }

    /// Returns a string that is equal for all messages with the same identity.
    pub fn get_key(&self) -> &str {
        &self.identity.key
    }

    /// Whether this thread reply names another subject than the alert in `root`.
    pub fn contradicts_root(&self, root: &Message) -> bool {
        self.group.is_none()
            && pairing::has_contradiction(
                &Identity::from_layout(&Layout::from_message(root)),
                &self.identity,
            )
    }
}

/// Whether `first` and `second` have the same primary link, so that they show the same event.
pub(crate) fn has_same_link(first: &Message, second: &Message) -> bool {
    let link = layout::find_primary_link(first);
    link.is_some() && link == layout::find_primary_link(second)
}
