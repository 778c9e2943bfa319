//! Validates Block Kit structure and size limits. Unlisted blocks and elements are rejected.

use std::collections::BTreeSet;

use serde_json::Value;

use super::call::ErrorBody;
use super::json::{as_json_array, get_str_field};

const MAX_MESSAGE_BLOCKS: usize = 50;
const MAX_VIEW_BLOCKS: usize = 100;
/// Slack does not document this limit. The smallest message known to have been rejected had 11,341
/// characters of text.
const MAX_MESSAGE_TEXT_CHARS: usize = 11_000;

type ValidationResult = Result<(), String>;

pub fn check_message(blocks: &[Value]) -> Result<(), ErrorBody> {
    check_blocks(blocks, MAX_MESSAGE_BLOCKS)
        .map_err(|reason| ErrorBody::with_detail("invalid_blocks", &reason))?;
    let length: usize = collect_objects(blocks)
        .iter()
        .map(|object| get_str_field(object, "text").chars().count())
        .sum();
    if length > MAX_MESSAGE_TEXT_CHARS { Err("msg_blocks_too_long".into()) } else { Ok(()) }
}

pub fn check_view(blocks: &[Value]) -> ValidationResult {
    check_blocks(blocks, MAX_VIEW_BLOCKS)
}

pub fn check_modal(view: &Value) -> ValidationResult {
    let blocks = as_json_array(&view["blocks"]);
    if view["type"] != "modal" {
        return Err("must provide an object of type modal [json-pointer:/view]".into());
    }
    if blocks.iter().any(|block| block["type"] == "input") {
        check_plain_text(&view["submit"], 24)?;
    }
    check_plain_text(&view["title"], 24)
        .and(check_optional_string(view, "private_metadata", 3_000))
        .and(check_view(blocks))
}

/// Assigns an id to every block, as Slack does. Existing ids are kept if `keep_existing` is set.
pub fn assign_block_ids(blocks: &[Value], keep_existing: bool) -> Vec<Value> {
    let mut blocks = blocks.to_vec();
    for (index, block) in blocks.iter_mut().enumerate() {
        if !keep_existing || block["block_id"].is_null() {
            block["block_id"] = format!("auto{index}").into();
        }
    }
    blocks
}

/// Every object within `values`, at any depth, parents first.
pub fn collect_objects<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut found = Vec::new();
    for value in values {
        match value {
            Value::Object(fields) => {
                found.extend([value].into_iter().chain(collect_objects(fields.values())))
            }
            Value::Array(elements) => found.extend(collect_objects(elements)),
            _ => {}
        }
    }
    found
}

fn check_blocks(blocks: &[Value], limit: usize) -> ValidationResult {
    if blocks.len() > limit {
        return Err(format!("no more than {limit} items allowed [json-pointer:/blocks]"));
    }
    for (index, block) in blocks.iter().enumerate() {
        check_block(block).map_err(|reason| format!("{reason} [json-pointer:/blocks/{index}]"))?;
    }
    check_unique_values(blocks, "block_id")
}

fn check_block(block: &Value) -> ValidationResult {
    check_optional_string(block, "block_id", 255)?;
    match get_str_field(block, "type") {
        "divider" => check_allowed_keys(block, &["block_id"]),
        "header" => check_allowed_keys(block, &["block_id", "text", "level"])
            .and(check_plain_text(&block["text"], 150)),
        "section" => {
            check_allowed_keys(block, &["block_id", "text", "fields", "accessory", "expand"])?;
            if block.get("fields").is_some() {
                check_array_items(block, "fields", 10, |field| check_text_object(field, 2_000))?;
            }
            if block.get("text").is_some() || block.get("fields").is_none() {
                check_text_object(&block["text"], 3_000)?;
            }
            block.get("accessory").map_or(Ok(()), check_element)
        }
        "context" => check_array_items(block, "elements", 10, |part| {
            if part["type"] == "image" { check_image(part) } else { check_text_object(part, 3_000) }
        }),
        "actions" => check_array_items(block, "elements", 25, check_element)
            .and(check_unique_values(as_json_array(&block["elements"]), "action_id")),
        "input" => check_plain_text(&block["label"], 2_000).and(check_element(&block["element"])),
        "image" => check_image(block),
        "markdown" => check_string(block, "text", 12_000),
        "rich_text" => check_array_items(block, "elements", usize::MAX, check_rich_text_element),
        "table" => {
            check_array_items(block, "rows", 100, |row| check_array_length(row, "cells", 20))
        }
        other => Err(format!("unsupported type: {other}")),
    }
}

fn check_element(element: &Value) -> ValidationResult {
    check_optional_string(element, "action_id", 255)?;
    let check_option = |option: &Value| {
        check_plain_text(&option["text"], 75).and(check_string(option, "value", 150))
    };
    match get_str_field(element, "type") {
        "button" => {
            check_allowed_keys(
                element,
                &["text", "action_id", "value", "url", "style", "confirm", "accessibility_label"],
            )?;
            if element.get("style").is_some_and(|style| style != "primary" && style != "danger") {
                return Err("style must be primary or danger".into());
            }
            check_plain_text(&element["text"], 75)
                .and(check_optional_string(element, "value", 2_000))
                .and(check_optional_string(element, "url", 3_000))
        }
        "overflow" => check_array_items(element, "options", 5, check_option),
        "static_select" => check_array_items(element, "options", 100, check_option),
        "users_select" | "datetimepicker" => Ok(()),
        "image" => check_image(element),
        other => Err(format!("unsupported element: {other}")),
    }
}

fn check_rich_text_element(part: &Value) -> ValidationResult {
    match get_str_field(part, "type") {
        "rich_text_list" => {
            check_array_items(part, "elements", usize::MAX, check_rich_text_element)
        }
        "rich_text_section" | "rich_text_quote" | "rich_text_preformatted" => {
            check_array_items(part, "elements", usize::MAX, |inline_element| {
                let key = match get_str_field(inline_element, "type") {
                    "text" => "text",
                    "link" => "url",
                    "user" => "user_id",
                    "usergroup" => "usergroup_id",
                    "channel" => "channel_id",
                    "broadcast" => "range",
                    "emoji" => "name",
                    "date" => "format",
                    other => return Err(format!("unsupported element: {other}")),
                };
                check_string(inline_element, key, usize::MAX)
            })
        }
        other => Err(format!("unsupported element: {other}")),
    }
}

fn check_image(image: &Value) -> ValidationResult {
    check_string(image, "image_url", 3_000).and(check_string(image, "alt_text", 2_000))
}

fn check_text_object(object: &Value, limit: usize) -> ValidationResult {
    if object["type"] == "mrkdwn" {
        check_allowed_keys(object, &["text", "verbatim"]).and(check_string(object, "text", limit))
    } else {
        check_plain_text(object, limit)
    }
}

fn check_plain_text(object: &Value, limit: usize) -> ValidationResult {
    if object["type"] != "plain_text" {
        return Err("must be a text object of an allowed type".into());
    }
    check_allowed_keys(object, &["text", "emoji"]).and(check_string(object, "text", limit))
}

fn check_string(object: &Value, key: &str, limit: usize) -> ValidationResult {
    match get_str_field(object, key).chars().count() {
        0 => Err(format!("{key} must be more than 0 characters")),
        length if length > limit => {
            Err(format!("{key} must be less than {} characters", limit + 1))
        }
        _ => Ok(()),
    }
}

fn check_optional_string(object: &Value, key: &str, limit: usize) -> ValidationResult {
    object.get(key).map_or(Ok(()), |_| check_string(object, key, limit))
}

fn check_array_length(array: &Value, name: &str, limit: usize) -> ValidationResult {
    match as_json_array(array).len() {
        0 => Err(format!("{name} must provide at least 1 item")),
        length if length > limit => Err(format!("no more than {limit} {name} allowed")),
        _ => Ok(()),
    }
}

fn check_array_items(
    object: &Value,
    key: &str,
    limit: usize,
    check: impl Fn(&Value) -> ValidationResult,
) -> ValidationResult {
    check_array_length(&object[key], key, limit)?;
    as_json_array(&object[key]).iter().try_for_each(check)
}

fn check_allowed_keys(object: &Value, allowed: &[&str]) -> ValidationResult {
    let mut keys = object.as_object().into_iter().flat_map(|fields| fields.keys());
    let extra = keys.find(|key| *key != "type" && !allowed.contains(&key.as_str()));
    extra.map_or(Ok(()), |key| Err(format!("invalid additional property: {key}")))
}

fn check_unique_values(objects: &[Value], key: &str) -> ValidationResult {
    let mut seen = BTreeSet::new();
    let repeated =
        objects.iter().filter_map(|object| object[key].as_str()).find(|id| !seen.insert(*id));
    repeated.map_or(Ok(()), |id| Err(format!("{key} {id} already exists")))
}
