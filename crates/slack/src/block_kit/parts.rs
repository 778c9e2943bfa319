//! Splits a digest into messages within Slack's limits.

use slack_morphism::blocks::SlackBlock;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use triage_core::delivery::Marker;
use triage_core::digest::{
    Digest, DigestView, ItemControls, Line, OverflowLocation, Row, RowActions,
};
use triage_core::id::ItemId;
use triage_core::item::ItemSet;

use super::builders::{self, MAX_STATUS_LENGTH, MAX_TEXT_LENGTH, iter_item_ids};
use super::mrkdwn::{self, TextTarget, count_utf16_units};
use super::thread_summary::render_thread_summary;
use super::{button, plain};
use crate::outgoing::{OutgoingMessage, embed_marker};

/// All the text of one message, its notification included.
pub const MAX_MESSAGE_CHARS: usize = 10_000;
/// The post and the messages in its thread.
pub const MAX_PARTS: usize = 10;
/// A `response_url` accepts five messages, and the command may need some for notices.
const MAX_PRIVATE_PARTS: usize = 3;
const MAX_BLOCKS: usize = 50;
/// Slack has rejected blocks near 13,200 characters, and does not document what it counts.
const MAX_JSON_CHARS: usize = 12_500;
const MAX_ROW_LENGTH: usize = 2_000;
const MAX_NOTIFICATION_LENGTH: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DigestPart {
    pub message: OutgoingMessage,
    /// The fallback for one plain text attempt, if Slack rejects the blocks.
    #[serde(rename = "plain")]
    pub plain_text: String,
    #[serde(rename = "shows")]
    pub item_ids: Vec<ItemId>,
    #[serde(rename = "plain_shows")]
    pub plain_text_item_ids: Vec<ItemId>,
}

/// Returns the post, then the messages for its thread. `button_run_id` is the run that the buttons
/// refer to, or `None` for no buttons.
///
/// `current_items` never moves an item to another part, so a posted part can be updated by itself.
pub fn render_digest(
    digest: &Digest,
    marker: &Marker,
    button_run_id: Option<&str>,
    current_items: &ItemSet,
) -> Vec<DigestPart> {
    let (view, updated_view) =
        (digest.build_view(&ItemSet::default()), digest.build_view(current_items));
    let layout = Layout::new(digest, &view, Some(marker), button_run_id);
    let row_ranges = layout.split_rows(MAX_PARTS);
    let updated_layout = Layout::new(digest, &updated_view, Some(marker), button_run_id);
    let render_part = |(part_index, row_range): (usize, &Range<usize>)| {
        let overflow = layout.build_overflow_lines(
            part_index,
            &row_ranges,
            OverflowLocation::InThread,
            OverflowLocation::NextDigest,
        );
        let rows = &layout.rows[row_range.clone()];
        let (plain_text, plain_text_item_ids) = plain::render_plain_text(
            &layout.build_header(part_index),
            rows,
            &overflow,
            layout.get_footer(part_index),
        );
        let message = updated_layout.render_message(part_index, row_range.clone(), &overflow);
        DigestPart {
            message,
            plain_text,
            item_ids: iter_item_ids(rows).cloned().collect(),
            plain_text_item_ids,
        }
    };
    row_ranges.iter().enumerate().map(render_part).collect()
}

/// Appends the blocks of `second` to `first`. Returns both unchanged if the result would exceed the
/// limits.
pub fn merge_messages(first: OutgoingMessage, second: OutgoingMessage) -> Vec<OutgoingMessage> {
    let merged = OutgoingMessage {
        text: first.text.clone(),
        blocks: [first.blocks.as_slice(), &second.blocks].concat(),
    };
    if is_within_limits(&merged, 0) { vec![merged] } else { vec![first, second] }
}

/// Renders `digest` for one user, without buttons or a thread. It is one of `digest_count` that
/// share a `response_url`.
pub fn render_private_digest(digest: &Digest, digest_count: usize) -> Vec<OutgoingMessage> {
    let view = digest.build_view(&ItemSet::default());
    let layout = Layout::new(digest, &view, None, None);
    let row_ranges = layout.split_rows(MAX_PRIVATE_PARTS / digest_count);
    let render_part = |(part_index, row_range): (usize, &Range<usize>)| {
        layout.render_message(
            part_index,
            row_range.clone(),
            &layout.build_overflow_lines(
                part_index,
                &row_ranges,
                OverflowLocation::Below,
                OverflowLocation::NotShown,
            ),
        )
    };
    row_ranges.iter().enumerate().map(render_part).collect()
}

struct Layout<'a> {
    digest: &'a Digest,
    view: &'a DigestView,
    /// The rows of `view`, then its appendix.
    rows: Vec<&'a Row>,
    marker: Option<&'a Marker>,
    run_id: Option<&'a str>,
}

impl<'a> Layout<'a> {
    fn new(
        digest: &'a Digest,
        view: &'a DigestView,
        marker: Option<&'a Marker>,
        run_id: Option<&'a str>,
    ) -> Self {
        Self {
            digest,
            view,
            rows: view.rows.iter().chain(&view.appendix).collect(),
            marker,
            run_id,
        }
    }

    /// Returns the row range of each message. The appendix follows the footer, so it is never in
    /// the first.
    fn split_rows(&self, max_parts: usize) -> Vec<Range<usize>> {
        let longest_overflow = [OverflowLocation::InThread, OverflowLocation::NotShown]
            .map(|overflow| overflow.to_line(usize::MAX));
        let (mut row_ranges, mut start) = (Vec::new(), 0);
        while row_ranges.is_empty() || (start < self.rows.len() && row_ranges.len() < max_parts) {
            let part_index = row_ranges.len();
            let last = if part_index == 0 { self.view.rows.len() } else { self.rows.len() };
            let is_within_size = |end: &usize| {
                let open_count = self.rows[start..*end]
                    .iter()
                    .filter(|row| row.actions == RowActions::Triage)
                    .count();
                is_within_limits(
                    &self.render_message(part_index, start..*end, &longest_overflow),
                    open_count * MAX_STATUS_LENGTH,
                )
            };
            // Each row takes at least one block.
            let ends: Vec<usize> = (start + 1..=last).take(MAX_BLOCKS).collect();
            let end = start + ends.partition_point(is_within_size);
            row_ranges.push(start..end);
            start = end;
        }
        row_ranges
    }

    /// Returns the lines of the first message that count the items not included in it.
    fn build_overflow_lines(
        &self,
        part_index: usize,
        row_ranges: &[Range<usize>],
        deferred: OverflowLocation,
        omitted: OverflowLocation,
    ) -> Vec<Line> {
        let (0, Some(first), Some(last)) = (part_index, row_ranges.first(), row_ranges.last())
        else {
            return Vec::new();
        };
        [(deferred, first.end..last.end), (omitted, last.end..self.rows.len())]
            .into_iter()
            .map(|(overflow, rows)| (overflow, iter_item_ids(&self.rows[rows]).count()))
            .filter(|(_, item_count)| *item_count > 0)
            .map(|(overflow, item_count)| overflow.to_line(item_count))
            .collect()
    }

    /// `row_end` is the end of the part's row range. Only a post's first message has a summary.
    fn build_thread_summary(&self, part_index: usize, row_end: usize) -> Vec<SlackBlock> {
        // A digest of format 1 was posted without a summary, which would now move its rows.
        let is_format_1 = self.digest.header.controls == ItemControls::Buttons;
        match part_index == 0 && self.marker.is_some() && !is_format_1 {
            true => render_thread_summary(&self.rows[row_end..]),
            false => Vec::new(),
        }
    }

    fn build_header(&self, part_index: usize) -> Vec<Line> {
        match part_index {
            0 => [&self.view.headline].into_iter().chain(&self.view.period).cloned().collect(),
            _ => vec![self.digest.build_continuation_line()],
        }
    }

    fn get_footer(&self, part_index: usize) -> &[Line] {
        if part_index == 0 { &self.view.footer } else { &[] }
    }

    fn render_message(
        &self,
        part_index: usize,
        row_range: Range<usize>,
        overflow: &[Line],
    ) -> OutgoingMessage {
        let header = self.build_header(part_index);
        let mut blocks = vec![builders::build_section(&mrkdwn::render_line(
            &header[0],
            TextTarget::Block,
            MAX_TEXT_LENGTH,
        ))];
        if let Some(marker) = self.marker {
            let marker = Marker { key: marker.key.with_part(part_index), ..marker.clone() };
            embed_marker(&mut blocks, &marker);
        }
        let render_block_text =
            |lines: &[Line]| mrkdwn::render_lines(lines, TextTarget::Block, MAX_TEXT_LENGTH);
        if header.len() > 1 {
            blocks.push(builders::build_context(&render_block_text(&header[1..])));
        }
        for section in
            self.rows[row_range.clone()].chunk_by(|previous, next| previous.section == next.section)
        {
            let title = render_block_text(&[section[0].section.title()]);
            for (row_index, row) in section.iter().enumerate() {
                let text = builders::render_row_text(row, TextTarget::Block, MAX_ROW_LENGTH);
                blocks.push(builders::build_section(&if row_index == 0 {
                    format!("{title}\n{text}")
                } else {
                    text
                }));
                if let (Some(run), Some(marker)) = (self.run_id, self.marker) {
                    let (digest, controls) = (&marker.key.digest, self.digest.header.controls);
                    blocks.extend(button::build_row_controls(
                        digest,
                        Some(run),
                        part_index,
                        row,
                        controls,
                    ));
                }
            }
        }
        if !overflow.is_empty() {
            blocks.push(builders::build_section(&render_block_text(overflow)));
        }
        blocks.extend(self.build_thread_summary(part_index, row_range.end));
        if !self.get_footer(part_index).is_empty() {
            blocks.extend([
                builders::build_divider(),
                builders::build_context(&render_block_text(self.get_footer(part_index))),
            ]);
        }
        let notification =
            if part_index == 0 { &self.view.build_notification() } else { &header[0] };
        OutgoingMessage {
            text: mrkdwn::render_line(notification, TextTarget::Text, MAX_NOTIFICATION_LENGTH),
            blocks,
        }
    }
}

/// Whether `message` would be within Slack's limits if its text were longer by `added_length`.
fn is_within_limits(message: &OutgoingMessage, added_length: usize) -> bool {
    let blocks = json!(message.blocks);
    // Counts each block with its separator, and not the opening bracket.
    let (text, json) = (measure_text_length(&blocks), count_utf16_units(&blocks.to_string()) - 1);
    message.blocks.len() <= MAX_BLOCKS
        && count_utf16_units(&message.text) + text + added_length <= MAX_MESSAGE_CHARS
        // JSON writes a quotation mark or a backslash as two characters.
        && json + 2 * added_length <= MAX_JSON_CHARS
}

fn measure_text_length(value: &Value) -> usize {
    match value {
        Value::Array(elements) => elements.iter().map(measure_text_length).sum(),
        Value::Object(fields) => match fields.get("text") {
            Some(Value::String(text)) => count_utf16_units(text),
            _ => fields.values().map(measure_text_length).sum(),
        },
        _ => 0,
    }
}
