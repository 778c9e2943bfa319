//! Renders an alert, a reminder or their overflow post. The only module that writes a mention.

use triage_core::delivery::Marker;
use triage_core::digest::{ItemControls, WatchPostView};
use triage_core::watch::Mention;

use super::builders::{self, MAX_TEXT_LENGTH};
use super::button;
use super::mrkdwn::{self, TextTarget};
use crate::outgoing::{OutgoingMessage, embed_marker};

const MAX_MENTIONS: usize = 50;
/// With a block for each line, an overflow post stays within Slack's limit on a message.
const MAX_LINE_LENGTH: usize = 600;
const MAX_HEADLINE_LENGTH: usize = 1_000;

/// Returns the post, and its fallback without blocks.
pub fn render_watch_post(
    view: &WatchPostView,
    mentions: &[Mention],
    marker: &Marker,
    controls: ItemControls,
) -> (OutgoingMessage, OutgoingMessage) {
    let mentions: String = mentions.iter().take(MAX_MENTIONS).filter_map(format_mention).collect();
    let render_headline =
        |target| mrkdwn::render_line(&view.headline, target, MAX_HEADLINE_LENGTH) + &mentions;
    let render_lines = |target| {
        let max_length = if view.item.is_some() { MAX_TEXT_LENGTH } else { MAX_LINE_LENGTH };
        view.lines.iter().map(move |line| mrkdwn::render_line(line, target, max_length))
    };
    let mut blocks = vec![builders::build_section(&render_headline(TextTarget::Block))];
    embed_marker(&mut blocks, marker);
    match &view.item {
        Some((item, actions, menu)) => {
            let details = mrkdwn::render_lines(&view.lines, TextTarget::Block, MAX_TEXT_LENGTH);
            blocks.push(builders::build_section(&details));
            let (digest, state) = (&marker.key.digest, (item, *actions, *menu));
            blocks.extend(button::build_item_controls(digest, None, 0, state, controls));
        }
        None => blocks
            .extend(render_lines(TextTarget::Block).map(|line| builders::build_context(&line))),
    }
    let text = render_headline(TextTarget::Text);
    let plain_lines: Vec<_> =
        [text.clone()].into_iter().chain(render_lines(TextTarget::Text)).collect();
    (
        OutgoingMessage { text, blocks },
        OutgoingMessage { text: plain_lines.join("\n"), blocks: Vec::new() },
    )
}

/// Returns `None` for an id that could terminate the mention's markup.
fn format_mention(mention: &Mention) -> Option<String> {
    let (prefix, id) = match mention {
        Mention::User(id) => ("@", id.as_str()),
        Mention::Group(id) => ("!subteam^", id.as_str()),
    };
    id.bytes().all(|byte| byte.is_ascii_alphanumeric()).then(|| format!(" <{prefix}{id}>"))
}
