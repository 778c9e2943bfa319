//! Extracts the text of known and unknown Block Kit blocks.

use serde_json::value::RawValue;

use super::buffer::MarkupBuffer;
use super::json::{self, Object};
use super::markup::{escape_entities, escape_literal, format_link};
use super::rich_text;

/// Slack's own blocks nest about six levels deep. Deeper levels than this are omitted.
const MAX_DEPTH: usize = 24;

/// In an unknown block type, a string under one of these keys is display text.
const TEXT_KEYS: [&str; 13] = [
    "text",
    "title",
    "subtitle",
    "body",
    "description",
    "details",
    "output",
    "content",
    "label",
    "caption",
    "summary",
    "status",
    "value",
];
/// Controls and decoration.
const IGNORED_KEYS: [&str; 7] =
    ["accessory", "actions", "confirm", "options", "placeholder", "icon", "hero_image"];

pub(super) fn push_blocks(buffer: &mut MarkupBuffer, blocks: &[Object<'_>], depth: usize) {
    for block in blocks {
        push_block(buffer, block, depth + 1);
    }
}

fn push_block(buffer: &mut MarkupBuffer, block: &Object<'_>, depth: usize) {
    let get_text = || block.get_text("text").unwrap_or_default();
    match block.get_text("type").as_deref().unwrap_or_default() {
        "mrkdwn" => buffer.push(&get_text()),
        "plain_text" | "markdown" => buffer.push(&escape_literal(&get_text())),
        "raw_text" | "raw_number" => {
            buffer.push(&escape_entities(
                &block.find_first_text(&["text", "value"]).unwrap_or_default(),
            ));
        }
        "rich_text" => rich_text::push_parts(
            buffer,
            &json::parse_trees(block.get("elements"), rich_text::MAX_LEVELS),
        ),
        kind @ ("section" | "header") => {
            if kind == "header" && buffer.structure.title.is_none() {
                let title = block.get_object("text").get_text("text");
                buffer.structure.title = title.as_deref().map(escape_literal);
            }
            for key in ["text", "fields"] {
                block.get(key).into_iter().for_each(|value| push_value(buffer, value, true, depth));
            }
        }
        "context" => {
            let elements = block.get("elements").map(json::parse_array).unwrap_or_default();
            let is_icon =
                |element: &&RawValue| Object::from_value(element).get("alt_text").is_some();
            push_row(buffer, elements.into_iter().filter(|element| !is_icon(element)), " ", depth);
        }
        "table" | "data_table" => {
            buffer.push(&escape_literal(&block.get_text("caption").unwrap_or_default()));
            for row in block.get("rows").map(json::parse_array).unwrap_or_default() {
                push_row(buffer, json::parse_array(row), " | ", depth);
            }
        }
        kind @ ("image" | "video" | "file" | "call") => {
            let title =
                block.get_object("title").get_text("text").or_else(|| block.get_text("alt_text"));
            let title =
                title.map(|title| format!(": {}", escape_literal(&title))).unwrap_or_default();
            buffer.push(&format!("[{kind}{title}]"));
        }
        // Button labels, such as "Resolve", would be misread as the state of an alert.
        "actions" | "context_actions" | "button" | "divider" => {}
        "link" => {
            buffer.push(&format_link(
                &escape_entities(&block.get_text("url").unwrap_or_default()),
                &escape_entities(&get_text()),
            ));
        }
        _ => {
            buffer.is_incomplete = true;
            for (key, value) in block.iter_fields() {
                let is_key_in = |keys: &[&str]| keys.iter().any(|known| known.as_bytes() == key);
                if !is_key_in(&IGNORED_KEYS) {
                    push_value(buffer, value, is_key_in(&TEXT_KEYS), depth);
                }
            }
        }
    }
}

fn push_value(buffer: &mut MarkupBuffer, value: &RawValue, is_text: bool, depth: usize) {
    match value.get().as_bytes().first() {
        _ if depth > MAX_DEPTH => buffer.is_incomplete = true,
        Some(b'{') => push_block(buffer, &Object::from_value(value), depth + 1),
        Some(b'[') => {
            for item in json::parse_array(value) {
                push_value(buffer, item, is_text, depth + 1);
            }
        }
        Some(b'"') if is_text => buffer.push(&json::parse_text(value).unwrap_or_default()),
        _ => {}
    }
}

fn push_row<'a>(
    buffer: &mut MarkupBuffer,
    cells: impl IntoIterator<Item = &'a RawValue>,
    separator: &str,
    depth: usize,
) {
    let flatten_cell = |value| {
        let mut cell = MarkupBuffer::default();
        push_value(&mut cell, value, true, depth + 1);
        buffer.is_incomplete |= cell.is_incomplete;
        cell.markup
    };
    let row = cells.into_iter().map(flatten_cell).collect::<Vec<_>>().join(separator);
    buffer.push(&row);
}
