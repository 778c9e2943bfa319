//! Builds the model input: one numbered line per message, grouped by channel and conversation.
//!
//! Invariant: untrusted text never starts a line, so it cannot forge an author or a heading.

mod annotations;
pub(crate) mod carried;
mod code;
mod compact;
mod excerpt;
mod headings;
mod link;
mod names;
mod preface;
mod render;

use std::collections::HashMap;

pub(crate) use self::compact::sanitize_for_prompt;
use self::excerpt::ConversationExcerpt;
pub use self::preface::{Correction, CorrectionLabel, TeamContext};
use crate::analysis::conversation::{ConversationSet, MessageIndex};
use crate::ranking::rules;
use crate::text::estimate_tokens;

/// When the input exceeds the token budget, a conversation's limit is the budget divided by the
/// conversation count, capped at this divisor.
const MAX_BUDGET_DIVISOR: usize = 8;
/// When the input exceeds the token budget, selection stops after skipping this many conversations
/// that do not fit.
const MAX_SKIPPED_CONVERSATIONS: usize = 20;

#[derive(Default)]
pub struct ModelInput {
    rendered: render::RenderedInput,
    /// The number of new or updated messages that exceeded the token budget.
    pub(crate) omitted_count: usize,
}

impl ModelInput {
    /// Builds the input for ranking, which is empty if no message is new or updated.
    pub fn new(set: &ConversationSet, team_context: &TeamContext, max_tokens: usize) -> Self {
        Self::build(set, team_context, max_tokens, carried::select_affected_items(set))
    }

    /// Builds the input for a follow-up question, which includes every open item that fits.
    pub fn for_follow_up(
        set: &ConversationSet,
        team_context: &TeamContext,
        max_tokens: usize,
    ) -> Self {
        Self::build(set, team_context, max_tokens, carried::select_open_items(set))
    }

    /// The changed conversations take precedence over `carried_items` in the token budget.
    fn build(
        set: &ConversationSet,
        team_context: &TeamContext,
        max_tokens: usize,
        carried_items: Vec<carried::CarriedItem>,
    ) -> Self {
        let preface = preface::render_preface(set, team_context, max_tokens / 2);
        let token_budget = max_tokens.saturating_sub(estimate_tokens(&preface));
        let order = order_conversations_round_robin(set);
        let mut excerpts = select_all_excerpts(set, &order, token_budget)
            .unwrap_or_else(|| select_excerpts_within_budget(set, &order, token_budget));

        let changed_messages = set
            .iter_changed()
            .flat_map(|(_, conversation)| &conversation.messages)
            .filter(|entry| entry.message.is_changed());
        let omitted_count = changed_messages.count()
            - excerpts.iter().map(|excerpt| excerpt.covered_count).sum::<usize>();
        if excerpts.is_empty() && omitted_count > 0 {
            return Self { omitted_count, ..Self::default() };
        }
        let unfetched_items =
            carried::add_excerpts(set, carried_items, &mut excerpts, token_budget);
        if excerpts.is_empty() {
            return Self::default();
        }
        excerpts.sort_by_key(|excerpt| excerpt.conversation_index);
        Self {
            omitted_count,
            rendered: render::render_model_input(set, preface, &unfetched_items, excerpts),
        }
    }

    pub fn text(&self) -> &str {
        &self.rendered.text
    }

    /// The model is not called for an empty input.
    pub fn is_empty(&self) -> bool {
        self.rendered.lines.is_empty()
    }

    pub(crate) fn get_line(&self, number: i64) -> Option<(MessageIndex, &str)> {
        get_element_by_number(&self.rendered.lines, number)
            .map(|(index, text)| (*index, text.as_str()))
    }

    /// Returns the index of each message that has a line.
    pub(crate) fn iter_messages(&self) -> impl Iterator<Item = MessageIndex> {
        self.rendered.lines.iter().map(|(index, _)| *index)
    }

    pub(crate) fn get_item(&self, number: i64) -> Option<usize> {
        get_element_by_number(&self.rendered.items, number).copied()
    }
}

fn get_element_by_number<T>(list: &[T], number: i64) -> Option<&T> {
    list.get(usize::try_from(number).ok()?.checked_sub(1)?)
}

/// Orders conversation indices round-robin across sources, by descending weight within each source.
fn order_conversations_round_robin(set: &ConversationSet) -> Vec<usize> {
    let mut by_weight: Vec<_> = set
        .iter_changed()
        .map(|(index, conversation)| (rules::compute_weight(conversation), index))
        .collect();
    by_weight.sort_unstable_by(|a, b| b.cmp(a));
    let mut count_by_source = HashMap::new();
    let mut assign_round = |index: usize| {
        *count_by_source
            .entry(&set.conversations[index].source.id)
            .and_modify(|count| *count += 1)
            .or_insert(0_usize)
    };
    let mut order: Vec<_> =
        by_weight.into_iter().map(|(_, index)| (assign_round(index), index)).collect();
    order.sort_by_key(|&(round, _)| round);
    order.into_iter().map(|(_, index)| index).collect()
}

fn select_all_excerpts(
    set: &ConversationSet,
    order: &[usize],
    mut token_budget: usize,
) -> Option<Vec<ConversationExcerpt>> {
    let build_excerpt = |&index: &usize| {
        let excerpt = ConversationExcerpt::build_complete(set, index, token_budget)?;
        token_budget -= excerpt.token_count;
        Some(excerpt)
    };
    order.iter().map(build_excerpt).collect()
}

fn select_excerpts_within_budget(
    set: &ConversationSet,
    order: &[usize],
    mut token_budget: usize,
) -> Vec<ConversationExcerpt> {
    let max_excerpt_tokens = token_budget / order.len().clamp(1, MAX_BUDGET_DIVISOR);
    let (mut excerpts, mut skipped_count) = (Vec::new(), 0);
    for &index in order {
        let limit = max_excerpt_tokens.min(token_budget);
        match ConversationExcerpt::build_complete(set, index, limit)
            .or_else(|| ConversationExcerpt::build_truncated(set, index, limit))
        {
            Some(excerpt) => {
                token_budget -= excerpt.token_count;
                excerpts.push(excerpt);
            }
            None if skipped_count < MAX_SKIPPED_CONVERSATIONS => skipped_count += 1,
            None => break,
        }
    }
    excerpts
}
