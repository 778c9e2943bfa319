//! Short messages: notices, answers and the controls of a preview.

use jiff::ZonedDateTime;
use slack_morphism::blocks::SlackBlockButtonElement;
use triage_core::access::Visible;
use triage_core::digest::{Line, Row, build_source_lines};
use triage_core::finding::Evidence;
use triage_core::id::ItemId;
use triage_core::item::ItemSet;
use triage_core::text::{format_usd, to_printable, truncate_with_ellipsis};
use url::Url;

use super::builders::{self, MAX_TEXT_LENGTH};
use super::button;
use super::mrkdwn::{self, TextTarget};
use crate::outgoing::OutgoingMessage;

/// Renders `text`, which may contain untrusted values. Preserves only line breaks and `code`
/// formatting.
pub fn render_notice(text: &str) -> OutgoingMessage {
    let render_text = |target| {
        let truncated = mrkdwn::truncate_to_length(text.trim(), MAX_TEXT_LENGTH, |text| {
            escape_multiline_text(text, target)
        });
        truncated.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "…".to_owned())
    };
    OutgoingMessage {
        text: render_text(TextTarget::Text),
        blocks: vec![builders::build_section(&render_text(TextTarget::Block))],
    }
}

/// A short notice that ends in a link.
pub fn render_notice_with_link(text: &str, label: &str, url: &str) -> OutgoingMessage {
    let line = Line::new(text).append_text(" ").append_link(label, url);
    render_line_list(&[line])
}

/// Renders `lines` as one section.
pub fn render_line_list(lines: &[Line]) -> OutgoingMessage {
    let render_text = |target| mrkdwn::render_lines(lines, target, MAX_TEXT_LENGTH);
    OutgoingMessage {
        text: render_text(TextTarget::Text),
        blocks: vec![builders::build_section(&render_text(TextTarget::Block))],
    }
}

/// A reply whose only links are those of its evidence.
pub fn render_answer(text: &str, evidence: &[Evidence]) -> OutgoingMessage {
    let mut message = render_notice(text);
    if !evidence.is_empty() {
        let sources =
            mrkdwn::render_lines(&build_source_lines(evidence), TextTarget::Block, MAX_TEXT_LENGTH);
        message.blocks.push(builders::build_section(&sources));
    }
    message
}

/// The DM to an assignee. Returns `None` if item `id` is not among those that they may see.
pub fn render_assignment(
    assigner_name: &str,
    items: &Visible<ItemSet>,
    id: &ItemId,
    now: &ZonedDateTime,
) -> Option<OutgoingMessage> {
    let mut lines = Row::from_item(items.get(id)?, now).lines;
    lines.insert(
        0,
        Line::new(format!("{} assigned you an item:", truncate_with_ellipsis(assigner_name, 80))),
    );
    let render_text = |target| mrkdwn::render_lines(&lines, target, MAX_TEXT_LENGTH);
    let hint = builders::build_context("App Home and `/triage mine` list your items.");
    Some(OutgoingMessage {
        text: render_text(TextTarget::Text),
        blocks: vec![builders::build_section(&render_text(TextTarget::Block)), hint],
    })
}

/// Renders `url` as a button, which allows a longer URL than a link.
pub fn render_ticket_link(url: Url) -> OutgoingMessage {
    let mut message = render_notice("The ticket's form has the item's title and link filled in.");
    let button =
        SlackBlockButtonElement::new("Open the form".into()).with_action_id("open_ticket".into());
    message.blocks.push(builders::build_actions([button.with_url(url)]));
    message
}

/// Renders the message that follows a preview. If `postable` is an error, it shows the reason and
/// only the Discard button.
pub fn render_preview_controls(
    run: &str,
    cost_usd: f64,
    post_to: &str,
    postable: Result<(), &str>,
) -> OutgoingMessage {
    let (cost, post_to) = (format_usd(cost_usd), truncate_with_ellipsis(post_to, 100));
    let explanation = match postable {
        Ok(()) => format!("Post sends it to {post_to} as it is, once."),
        Err(reason) => {
            format!("It cannot be posted to {post_to}: {}.", reason.trim_end_matches('.'))
        }
    };
    let mut message =
        render_notice(&format!("Only you have this preview. It cost {cost}. {explanation}"));
    message.blocks.push(button::build_preview_buttons(run, postable.is_ok()));
    message
}

fn escape_multiline_text(text: &str, target: TextTarget) -> String {
    let escape_line = |line: &str| {
        let line = to_printable(line);
        let segments: Vec<_> = line.split('`').collect();
        let escape_segment = |(index, segment): (usize, &&str)| match index % 2 {
            0 => mrkdwn::escape_text(segment, target),
            _ if index + 1 < segments.len() && !segment.trim().is_empty() => {
                format!("`{}`", mrkdwn::escape_code(segment, target))
            }
            _ => mrkdwn::escape_text(&format!("`{segment}"), target),
        };
        segments.iter().enumerate().map(escape_segment).collect::<String>()
    };
    text.lines().map(escape_line).collect::<Vec<_>>().join("\n")
}
