//! Converts rich text to the equivalent Slack markup.

use super::buffer::MarkupBuffer;
use super::json::Tree;
use super::markup::{escape_entities, escape_literal, format_link};

const MAX_INDENT: usize = 8;
/// Slack's own rich text has up to eight levels of arrays and objects. Deeper levels than this are
/// omitted.
pub(super) const MAX_LEVELS: usize = 48;

pub(super) fn push_parts<'a>(
    buffer: &mut MarkupBuffer,
    parts: impl IntoIterator<Item = &'a Tree<'a>>,
) {
    for part in parts {
        match part.object.get_text("type").as_deref().unwrap_or_default() {
            "rich_text_list" => push_list(buffer, part),
            "rich_text_preformatted" => {
                buffer
                    .push(&format!("```\n{}\n```", render_inline_element(part).trim_matches('\n')));
            }
            "rich_text_quote" => {
                render_inline_element(part)
                    .lines()
                    .for_each(|line| buffer.push(&format!("&gt; {line}")));
            }
            _ => buffer.push(&render_inline_element(part)),
        }
    }
}

fn push_list(buffer: &mut MarkupBuffer, Tree { object: list, elements }: &Tree<'_>) {
    let indent = "  ".repeat(list.parse_field("indent").unwrap_or(0).min(MAX_INDENT));
    let ordered = list.get_text("style").as_deref() == Some("ordered");
    let first = u64::from(list.parse_field::<u32>("offset").unwrap_or(0)) + 1;
    for (number, item) in (first..).zip(elements.iter().flatten()) {
        let bullet = if ordered { format!("{number}.") } else { "•".to_owned() };
        buffer.push(&format!("{indent}{bullet} {}", render_inline_element(item)));
    }
}

fn render_inline_element(Tree { object: element, elements }: &Tree<'_>) -> String {
    if let Some(children) = elements {
        return children.iter().map(render_inline_element).collect();
    }
    let get_field = |key| escape_entities(&element.get_text(key).unwrap_or_default()).into_owned();
    let markup = match element.get_text("type").as_deref().unwrap_or_default() {
        "user" => format!("<@{}>", get_field("user_id")),
        "channel" => format!("<#{}>", get_field("channel_id")),
        "usergroup" => format!("<!subteam^{}>", get_field("usergroup_id")),
        "broadcast" => format!("<!{}>", get_field("range")),
        "emoji" => format!(":{}:", get_field("name")),
        "date" => format!("<!date^{}|{}>", get_field("timestamp"), get_field("fallback")),
        // A link's URL is the only element value that may contain entities.
        _ if element.get("url").is_some() => format_link(
            &escape_literal(&element.get_text("url").unwrap_or_default()),
            &get_field("text"),
        ),
        _ => escape_entities(
            &element.find_first_text(&["text", "label", "value"]).unwrap_or_default(),
        )
        .into(),
    };
    // Bold and italics are dropped: they do not affect meaning, and their delimiters could split a
    // secret.
    let style = element.get_object("style");
    if style.is_true("code") {
        format!("`{markup}`")
    } else if style.is_true("strike") {
        format!("~{markup}~")
    } else {
        markup
    }
}
