//! Lists in a digest's first message the urgent and changed items whose rows are in its thread.

use slack_morphism::blocks::SlackBlock;
use triage_core::digest::{Row, RowActions, Section};

use super::builders;
use super::mrkdwn::{self, TextTarget, count_utf16_units};

const HEADING: &str = "*Urgent, new or changed*, with controls in the thread:";
const MAX_LINE_LENGTH: usize = 300;
/// These limits allow about 30 lines, and reserve over half of a message for full rows.
const MAX_BLOCK_LENGTH: usize = 2_600;
const MAX_BLOCK_COUNT: usize = 2;
/// The longest bullet with its space, and the line break before it.
const BULLET_LENGTH: usize = 4;

/// A click changes only a line's bullet, and never to a longer one, so the message cannot grow.
pub fn render_thread_summary(thread_rows: &[&Row]) -> Vec<SlackBlock> {
    let (mut texts, mut block_length) = (Vec::<String>::new(), MAX_BLOCK_LENGTH);
    for (row, summary) in thread_rows.iter().filter_map(|row| Some((row, row.summary.as_ref()?))) {
        let line = mrkdwn::render_line(summary, TextTarget::Block, MAX_LINE_LENGTH);
        let line_length = count_utf16_units(&line) + BULLET_LENGTH;
        if block_length + line_length > MAX_BLOCK_LENGTH {
            if texts.len() == MAX_BLOCK_COUNT {
                break;
            }
            texts.push(if texts.is_empty() { HEADING } else { "" }.to_owned());
            block_length = 0;
        }
        let bullet = match (row.actions, row.section) {
            (RowActions::Undo, _) => '✅',
            (_, Section::Urgent) => '🔴',
            _ => '•',
        };
        let block_index = texts.len() - 1;
        texts[block_index] += &format!("\n{bullet} {line}");
        block_length += line_length;
    }
    texts.iter().map(|text| builders::build_section(text.trim_start())).collect()
}
