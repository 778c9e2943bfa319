//! Real messages and exports, with every expectation derived from the files themselves.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use slack_triage_slack::export::Export;
use slack_triage_slack::message::{MessageKind, RawMessage, ResolvedNames};
use triage_core::id::Ts;
use triage_core::message::ChangeKind;
use triage_core::source::{FetchStatus, SourceBatch};

const NOTICE_SUBTYPES: [&str; 8] = [
    "channel_join",
    "channel_leave",
    "channel_name",
    "channel_topic",
    "channel_canvas_updated",
    "channel_tab_added",
    "reminder_add",
    "welcome_party",
];

pub fn get_data_directory() -> PathBuf {
    Path::new(&std::env::var("SHARED_DIR").expect("SHARED_DIR is not set")).join("data")
}

pub fn list_directory(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|child| child.unwrap().path()).collect()
}

fn load_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn as_slice(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn get_expected_kind(message: &Value) -> MessageKind {
    match message["subtype"].as_str().unwrap_or_default() {
        "tombstone" => MessageKind::Tombstone,
        subtype if NOTICE_SUBTYPES.contains(&subtype) => MessageKind::Notice,
        _ => MessageKind::Message,
    }
}

/// The fields that Slack shows. With blocks other than rich text, `text` is only a fallback.
fn collect_displayed_fields(message: &Value) -> Vec<&str> {
    let mut fields = Vec::new();
    let blocks = as_slice(&message["blocks"]);
    if blocks.iter().all(|block| block["type"] == "rich_text") {
        fields.push(&message["text"]);
    }
    for block in
        blocks.iter().filter(|block| block["type"] != "rich_text" && block["type"] != "actions")
    {
        fields.push(&block["text"]["text"]);
        fields.extend(
            as_slice(&block["fields"])
                .iter()
                .chain(as_slice(&block["elements"]))
                .map(|element| &element["text"]),
        );
    }
    for attachment in as_slice(&message["attachments"])
        .iter()
        .filter(|attachment| attachment["is_app_unfurl"] != true)
    {
        fields.extend(["pretext", "title", "text"].map(|key| &attachment[key]));
    }
    fields.extend(
        as_slice(&message["files"]).iter().flat_map(|file| [&file["title"], &file["plain_text"]]),
    );
    fields.into_iter().filter_map(Value::as_str).collect()
}

/// Splits `markup` into word sequences at tokens and line breaks.
fn split_phrases(markup: &str) -> Vec<String> {
    let outside_tokens =
        markup.split('<').map(|part| part.split_once('>').map_or(part, |(_, after)| after));
    // `REDACTED` placeholders replace passwords in the data, and are masked like passwords.
    let lines = outside_tokens.flat_map(str::lines).flat_map(|line| line.split("REDACTED"));
    lines.map(normalize_words).filter(|phrase| !phrase.is_empty()).collect()
}

fn normalize_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !["", "amp", "lt", "gt"].contains(word)).collect::<Vec<_>>().join(" ")
}

#[test]
fn sample_text_is_extracted_once() {
    let samples = list_directory(&get_data_directory().join("messages"));
    assert_eq!(samples.len(), 23);
    for path in samples {
        let (sample, name) = (load_json(&path), path.display());
        let message =
            RawMessage::parse(&serde_json::value::to_raw_value(&sample).unwrap()).unwrap();
        assert_eq!(message.kind, get_expected_kind(&sample), "{name}");
        let text = message.render_text(&ResolvedNames::default());
        assert_eq!(text.is_empty(), message.kind == MessageKind::Tombstone, "{name}");
        if message.kind != MessageKind::Message {
            continue;
        }
        assert!(
            !["<@", "<#", "<!", "<http", "&amp;", "[no text]"].iter().any(|raw| text.contains(raw)),
            "{name}"
        );
        let (actual_words, fields) = (normalize_words(&text), collect_displayed_fields(&sample));
        let source_words = normalize_words(&fields.join("\n"));
        for phrase in fields.iter().flat_map(|field| split_phrases(field)) {
            let (actual_count, expected_count) =
                (actual_words.matches(&phrase).count(), source_words.matches(&phrase).count());
            // A single word may also occur in a link, a name or a footer.
            assert!(
                actual_count == expected_count
                    || (actual_count > expected_count && !phrase.contains(' ')),
                "{name}: {phrase}"
            );
        }
    }
}

/// Returns the channel and `ts` of every regular message, read directly from the day files.
fn list_regular_messages(export: &Path) -> Vec<(String, Ts)> {
    let mut messages = Vec::new();
    for directory in list_directory(export).into_iter().filter(|child| child.is_dir()) {
        let channel = format!("#{}", directory.file_name().unwrap().display());
        for day in list_directory(&directory).iter().map(|day| load_json(day)) {
            let day_messages = as_slice(&day)
                .iter()
                .filter(|message| get_expected_kind(message) == MessageKind::Message);
            messages.extend(day_messages.map(|message| {
                (channel.clone(), message["ts"].as_str().unwrap().parse().unwrap())
            }));
        }
    }
    messages.sort();
    messages
}

fn list_new_messages(batches: &[SourceBatch]) -> Vec<(String, Ts)> {
    let mut new_messages = Vec::new();
    for batch in batches {
        assert_eq!(batch.fetch_status, FetchStatus::Read);
        assert!(batch.messages.iter().all(|message| message.text != "[no text]"));
        let messages =
            batch.messages.iter().filter(|message| message.change_kind == ChangeKind::New);
        new_messages
            .extend(messages.map(|message| (batch.source.name.clone(), message.created_at.into())));
    }
    new_messages
}

#[test]
fn time_range_has_expected_count_and_roots_of_late_replies() {
    let windows = load_json(&get_data_directory().join("windows.json"));
    assert_eq!(as_slice(&windows["windows"]).len(), 3);
    for window in as_slice(&windows["windows"]) {
        let get_field = |key: &str| window[key].as_str().unwrap();
        let (since, until): (Timestamp, _) =
            (get_field("since").parse().unwrap(), get_field("until").parse().unwrap());
        let export = Export::open(&get_data_directory().join(get_field("path"))).unwrap();
        let batches = export.read_channels(&[], since, until, &[]).unwrap();
        let new_messages: Vec<_> = batches.iter().flat_map(SourceBatch::iter_changed).collect();
        assert_eq!(
            window["messages_without_join_leave"],
            new_messages.len(),
            "{}",
            get_field("path")
        );

        let all: BTreeSet<Ts> = batches
            .iter()
            .flat_map(|batch| &batch.messages)
            .filter_map(|message| message.id.ts())
            .collect();
        let roots = new_messages.iter().filter_map(|message| message.id.thread());
        let old_roots = roots.filter(|root| root.to_timestamp() < since && all.contains(root));
        assert_eq!(window["replies_to_older_parents"], old_roots.count());
        let url_prefix =
            format!("https://{}.slack.com/archives/", get_field("workspace").replace("-jp", "jp"));
        assert!(new_messages.iter().all(|message| message.url.starts_with(&url_prefix)
            || message.url.starts_with("https://slack.com/")));
    }
}

#[test]
fn export_messages_are_new_in_exactly_one_week() {
    let exports = list_directory(&get_data_directory().join("exports"));
    assert_eq!(exports.len(), 3);
    for path in exports {
        let (export, expected) = (Export::open(&path).unwrap(), list_regular_messages(&path));
        let iter_times = || expected.iter().map(|(_, ts)| ts.to_timestamp());
        let (mut since, last) = (iter_times().min().unwrap(), iter_times().max().unwrap());
        assert_eq!(export.find_last_activity(&[]).unwrap(), last);
        let mut new_messages = Vec::new();
        while since <= last {
            let until = since + jiff::SignedDuration::from_hours(7 * 24);
            new_messages
                .extend(list_new_messages(&export.read_channels(&[], since, until, &[]).unwrap()));
            since = until;
        }
        new_messages.sort();
        assert!(
            new_messages == expected,
            "{}: {} new of {}",
            path.display(),
            new_messages.len(),
            expected.len()
        );
    }
}
