//! Extracts the text of attachments, forwarded messages, link previews, files and e-mails.

use triage_core::message::Field;
use triage_core::message::mask::mask_secrets;
use triage_core::text::{to_single_line, truncate_with_ellipsis};

use super::block_text::push_blocks;
use super::buffer::MarkupBuffer;
use super::json::Object;
use super::markup::{Token, escape_entities, escape_literal, format_link, tokenize_markup};
use super::permalink::parse_permalink;
use super::structure::parse_color;

const MAX_TITLE_CHARS: usize = 120;
/// Slack shows only the start of an e-mail or a snippet until it is opened.
const MAX_EMAIL_CHARS: usize = 4_000;
const MAX_SNIPPET_CHARS: usize = 1_000;
/// The maximum number of fields per message that are kept as structure.
const MAX_FIELDS: usize = 50;
/// The maximum nesting depth of forwarded messages.
const MAX_FORWARD_DEPTH: usize = 3;

pub(super) fn push_attachment(buffer: &mut MarkupBuffer, attachment: &Object<'_>, depth: usize) {
    let preview_url = attachment.find_first_text(&["from_url", "original_url", "app_unfurl_url"]);
    let previews_message = attachment.is_true("is_msg_unfurl")
        || attachment.is_true("is_reply_unfurl")
        || attachment.get("message_blocks").is_some()
        || preview_url.as_deref().and_then(parse_permalink).is_some();
    // If the message has no text, no user pasted a link: an app posted the preview as its message.
    let previews_link =
        (preview_url.is_some() || attachment.is_true("is_app_unfurl")) && !buffer.markup.is_empty();
    if attachment.is_true("is_share") {
        push_forwarded_message(buffer, attachment, depth);
    } else if previews_message {
        // Omitted, because Slack shows it only to users with access to the other channel.
    } else if previews_link {
        if let Some(title) = attachment.get_text("title") {
            // Some apps write the title as a link of its own.
            let title: String = tokenize_markup(&title).map(Token::into_display_text).collect();
            buffer.push(&format!("[link: {}]", format_title(&title)));
        }
    } else {
        push_card(buffer, attachment);
    }
}

/// Appends an attachment from an app, or a table that a user pasted.
fn push_card(buffer: &mut MarkupBuffer, attachment: &Object<'_>) {
    let get_field = |key| attachment.get_text(key).unwrap_or_default();
    let mut card = MarkupBuffer::default();
    card.push(&get_field("pretext"));
    card.push(&get_field("author_name"));
    if let Some(title) = attachment.get_text("title") {
        card.push_unless_duplicate(&format_link(&escape_literal(&get_field("title_link")), &title));
    }
    card.push_unless_duplicate(&get_field("text"));
    for entry in attachment.get_objects("fields") {
        let parts: Vec<_> =
            ["title", "value"].iter().filter_map(|key| entry.get_text(key)).collect();
        card.push(&parts.join(": "));
        if let [label, value] = &parts[..]
            && buffer.structure.fields.len() < MAX_FIELDS
        {
            let (label, value) = (label.to_string(), value.to_string());
            buffer.structure.fields.push(Field { label, value });
        }
    }
    push_blocks(&mut card, &attachment.get_objects("blocks"), 0);
    if card.markup.is_empty() || card.is_incomplete {
        card.prepend_fallback(&get_field("fallback"), true);
    }
    card.push(&get_field("footer"));

    // The message's text may duplicate the card's first line.
    if card
        .markup
        .strip_prefix(&buffer.markup)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('\n'))
    {
        buffer.markup.clear();
    }
    buffer.push_unless_duplicate(&card.markup);

    let get_part = |key| attachment.get_text(key).map(String::from);
    let structure = &mut buffer.structure;
    structure.color = structure.color.max(parse_color(&get_field("color")));
    structure.title = structure.title.take().or(get_part("title")).or(card.structure.title);
    structure.link =
        structure.link.take().or(get_part("title_link").as_deref().map(escape_literal));
    structure.author = structure.author.take().or(get_part("author_name"));
    structure.footer = structure.footer.take().or(get_part("footer"));
}

fn push_forwarded_message(buffer: &mut MarkupBuffer, forward: &Object<'_>, depth: usize) {
    let mut body = MarkupBuffer::default();
    body.push(&forward.get_text("text").unwrap_or_default());
    if body.markup.is_empty() {
        push_blocks(&mut body, &forward.get_objects("blocks"), 0);
    }
    if body.markup.is_empty() {
        for original in forward.get_objects("message_blocks") {
            push_blocks(&mut body, &original.get_object("message").get_objects("blocks"), 0);
        }
    }
    if depth < MAX_FORWARD_DEPTH {
        for attachment in forward.get_objects("attachments") {
            push_attachment(&mut body, &attachment, depth + 1);
        }
    }
    for file in forward.get_objects("files") {
        push_file(&mut body, &file);
    }
    if body.markup.is_empty() {
        body.prepend_fallback(&forward.get_text("fallback").unwrap_or_default(), true);
    }
    let author = forward.find_first_text(&["author_name", "author_subname"]);
    let from = author.map(|name| format!(" from {}", format_title(&name))).unwrap_or_default();
    buffer.push(&format!("[forwarded{from}] {}", body.markup));
}

pub(super) fn push_file(buffer: &mut MarkupBuffer, file: &Object<'_>) {
    let transcript = file.get_object("transcription").get_object("preview").get_text("content");
    if let Some(transcript) = transcript {
        return buffer.push(&escape_literal(&transcript));
    }
    match file.find_first_text(&["subject", "title", "name"]) {
        Some(title) => buffer.push(&format!("[file: {}]", format_title(&title))),
        None => buffer.push("[file]"),
    }
    if is_email(file) {
        let senders = file.get_objects("from");
        if let Some(name) = senders.first().and_then(|it| it.find_first_text(&["name", "address"]))
        {
            buffer.push(&format!("From: {}", format_title(&name)));
        }
        buffer.push(&format_email_body(file));
    } else if file.find_first_text(&["mode", "filetype"]).as_deref() == Some("snippet")
        && let Some(preview) = file.get_text("preview")
    {
        let code = mask_and_truncate_text(&preview, MAX_SNIPPET_CHARS);
        buffer.push(&format!("```\n{}\n```", escape_entities(&code)));
    }
}

pub(super) fn is_email(file: &Object<'_>) -> bool {
    file.find_first_text(&["mode", "filetype"]).as_deref() == Some("email")
}

pub(super) fn format_email_body(file: &Object<'_>) -> String {
    let body = file.find_first_text(&["plain_text", "preview_plain_text"]).unwrap_or_default();
    escape_entities(&mask_and_truncate_text(&body, MAX_EMAIL_CHARS)).into_owned()
}

pub(super) fn format_title(title: &str) -> String {
    escape_literal(&to_single_line(&mask_and_truncate_text(title, MAX_TITLE_CHARS)))
}

/// Masks before truncating, since a truncated secret would not be detected.
fn mask_and_truncate_text(text: &str, max_chars: usize) -> String {
    truncate_with_ellipsis(mask_secrets(text).trim(), max_chars)
}
