//! Shortens pasted code and logs, keeping the part that describes the error.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::{compile_regex, take_prefix, to_single_line, truncate_with_ellipsis};

/// A code block with at most this many lines keeps all of them.
const MAX_UNTRUNCATED_LINES: usize = 4;
/// Doubled for a block of one line.
const MAX_LINE_CHARS: usize = 120;
/// The characters kept before an error keyword, which usually hold the rest of its name.
const KEYWORD_CONTEXT_CHARS: usize = 20;
const MAX_JSON_FIELDS: usize = 6;

static ERROR_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        "(?i-u)error|exception|fatal|panic|fail|denied|caused by|time(?:d )?out|refused|unable|\
         cannot|could not|invalid|not found|exceeded",
    )
});
static MESSAGE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        "(?i-u)err|exc|msg|message|reason|cause|detail|level|severity|status|^(?:code|log|event)$",
    )
});

/// Keeps a code block's first and last lines, and the first and last error lines between them.
pub(super) fn compact_code_block(text: &str) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let max_chars = MAX_LINE_CHARS * if lines.len() == 1 { 2 } else { 1 };
    let compact_line =
        |line: &&str| compact_long_json(line).unwrap_or_else(|| shorten_line(line, max_chars));
    match lines.as_slice() {
        [first, middle @ .., last] if lines.len() > MAX_UNTRUNCATED_LINES => {
            let mut error_lines = middle.iter().filter(|line| ERROR_KEYWORD.is_match(line));
            let kept = [Some(first), error_lines.next(), error_lines.next_back(), Some(last)];
            kept.into_iter().flatten().map(compact_line).collect::<Vec<_>>().join(" … ")
        }
        all => all.iter().map(compact_line).collect::<Vec<_>>().join(" "),
    }
}

/// Returns the fields that describe an error, if `line` is a JSON object that has such fields and
/// exceeds `MAX_LINE_CHARS`.
pub(super) fn compact_long_json(line: &str) -> Option<String> {
    if !line.starts_with('{') || line.len() <= MAX_LINE_CHARS {
        return None;
    }
    let mut fields = Vec::new();
    collect_fields("", false, &serde_json::from_str(line).ok()?, &mut fields);
    fields.sort_by_key(|field| !ERROR_KEYWORD.is_match(field));
    fields.truncate(MAX_JSON_FIELDS);
    (!fields.is_empty()).then(|| format!("{{{} …}}", fields.join(", ")))
}

/// `is_selected` is true below a key that matches `MESSAGE_KEY`. The parser limits the depth.
fn collect_fields(key: &str, is_selected: bool, value: &Value, fields: &mut Vec<String>) {
    let text = match value {
        Value::Object(object) => {
            for (key, value) in object {
                collect_fields(key, is_selected || MESSAGE_KEY.is_match(key), value, fields);
            }
            return;
        }
        Value::Array(values) => {
            if let Some(first) = values.first() {
                collect_fields(key, is_selected, first, fields);
            }
            return;
        }
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Null | Value::Bool(_) => return,
    };
    if !text.is_empty() && (is_selected || ERROR_KEYWORD.is_match(&text)) {
        fields.push(shorten_line(&format!("{key}={text}"), MAX_LINE_CHARS));
    }
}

/// Keeps about `max_chars` of `line`: its start, and then the text at its last error keyword. A
/// log line starts with a time, a level and ids, and ends with the cause.
fn shorten_line(line: &str, max_chars: usize) -> String {
    let line = to_single_line(line);
    let (prefix, head) = (take_prefix(&line, max_chars), take_prefix(&line, max_chars / 4));
    let keyword = ERROR_KEYWORD.find_iter(&line).last().filter(|found| found.start() > head.len());
    let Some(keyword) = keyword.filter(|_| prefix.len() < line.len()) else {
        return truncate_with_ellipsis(&line, max_chars);
    };
    let find_start = |text: &str, char_count: usize| {
        text.char_indices().nth_back(char_count - 1).map_or(0, |(offset, _)| offset)
    };
    let (rest, rest_chars) = (&line[head.len()..], max_chars - max_chars / 4);
    let before_keyword = &line[head.len()..keyword.start()];
    let start = find_start(before_keyword, KEYWORD_CONTEXT_CHARS).min(find_start(rest, rest_chars));
    let separator = if start > 0 { "…" } else { "" };
    format!("{head}{separator}{}", truncate_with_ellipsis(&rest[start..], rest_chars))
}
