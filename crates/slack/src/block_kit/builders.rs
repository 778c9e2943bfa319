//! Builders for the block types that the bot uses.

use slack_morphism::blocks::{
    SlackActionsBlock, SlackBlock, SlackBlockButtonElement, SlackBlockMarkDownText,
    SlackContextBlock, SlackDividerBlock, SlackSectionBlock,
};
use triage_core::digest::Row;
use triage_core::id::ItemId;

use super::mrkdwn::{self, TextTarget};

/// Slack's limit on one text object.
pub const MAX_TEXT_LENGTH: usize = 3_000;
/// The maximum length of an item's status, and so the most that a click can add to a row.
pub const MAX_STATUS_LENGTH: usize = 100;

/// Without `verbatim`, Slack converts a plain `@here` to a mention and a plain domain to a link.
fn build_text_object(text: &str) -> SlackBlockMarkDownText {
    SlackBlockMarkDownText::from(if text.trim().is_empty() { "…" } else { text })
        .with_verbatim(true)
}

pub fn build_section(text: &str) -> SlackBlock {
    SlackSectionBlock::new().with_text(build_text_object(text).into()).into()
}

pub fn build_context(text: &str) -> SlackBlock {
    SlackContextBlock::new(vec![build_text_object(text).into()]).into()
}

pub fn build_divider() -> SlackBlock {
    SlackDividerBlock::new().into()
}

pub fn build_actions(buttons: impl IntoIterator<Item = SlackBlockButtonElement>) -> SlackBlock {
    SlackActionsBlock::new(buttons.into_iter().map(Into::into).collect()).into()
}

pub fn iter_item_ids<'a>(rows: &[&'a Row]) -> impl Iterator<Item = &'a ItemId> {
    rows.iter().filter_map(|row| row.item.as_ref())
}

/// Renders the lines of `row` in at most `max_length` UTF-16 units, followed by its status.
pub fn render_row_text(row: &Row, target: TextTarget, max_length: usize) -> String {
    let lines = mrkdwn::render_lines(&row.lines, target, max_length);
    match &row.status {
        Some(status) => {
            format!("{lines}\n{}", mrkdwn::render_line(status, target, MAX_STATUS_LENGTH - 2))
        }
        None => lines,
    }
}
