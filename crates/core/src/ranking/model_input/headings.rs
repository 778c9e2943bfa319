//! The heading lines of a tracked item.

use super::compact::sanitize_for_prompt;
use crate::analysis::conversation::{Conversation, ConversationSet};
use crate::finding::{FindingStatus, Priority};
use crate::text::{estimate_tokens, truncate_with_ellipsis};

const MAX_TITLE_CHARS: usize = 100;
/// An item number with as many digits as any real one, for estimates.
const MAX_ITEM_NUMBER: usize = 9_999;

/// Returns the indices of each topic's open items, or of its first item if all are closed.
pub(super) fn iter_item_indices(
    set: &ConversationSet,
    conversation: &Conversation,
) -> impl Iterator<Item = usize> {
    let items = conversation.topics.iter().flat_map(|topic| topic.item_indices.iter().enumerate());
    items
        .filter(|&(position, &item_index)| {
            position == 0 || !set.tracked_items[item_index].is_closed
        })
        .map(|(_, &item_index)| item_index)
}

/// Returns the item's title line, and a status line unless it is an open `action` item.
pub(super) fn format_item(set: &ConversationSet, item_index: usize, number: usize) -> String {
    let item = &set.tracked_items[item_index];
    let title = truncate_with_ellipsis(&sanitize_for_prompt(&item.title), MAX_TITLE_CHARS);
    if item.is_closed {
        return format!("Closed item: {title}\n");
    }
    let status = match &item.status {
        FindingStatus::Promised { due_at, .. } => {
            let due = set.policy.working_hours.zone().to_datetime(*due_at);
            format!("It is promised, due {}.\n", due.strftime("%a %F %H:%M"))
        }
        FindingStatus::WaitingOnRequester => "It waits on its asker.\n".into(),
        FindingStatus::Open if item.priority == Priority::Urgent => "It is urgent.\n".into(),
        FindingStatus::Open => String::new(),
    };
    format!("Open item {number}: {title}\n{status}")
}

pub(super) fn estimate_item_tokens(set: &ConversationSet, item_index: usize) -> usize {
    estimate_tokens(&format_item(set, item_index, MAX_ITEM_NUMBER))
}
