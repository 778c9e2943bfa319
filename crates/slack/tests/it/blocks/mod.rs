//! Validates outgoing messages with the sandbox's checks.

mod digest;
mod replies;
mod untrusted_text;

use serde::Serialize;
use serde_json::{Value, json};
use slack_triage_slack::block_kit::{self, DigestPart, HomeFilter, HomeSection, MAX_MESSAGE_CHARS};
use slack_triage_slack::{OutgoingMessage, SlackBlock};
use test_support::digest_fixture::DigestFixture;
use triage_core::access::AccessFilter;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey, Marker};
use triage_core::digest::Digest;
use triage_core::item::ItemSet;
use triage_sandbox::slack::{BOT_TOKEN, Content, Slack};

fn build_marker(digest: &Digest) -> Marker {
    let key = IdempotencyKey::new("team", DeliveryTrigger::Slot(digest.header.until));
    Marker { key, since: digest.header.since, resume: digest.header.until }
}

fn render_parts(digest: &Digest, current_items: &ItemSet) -> Vec<DigestPart> {
    block_kit::render_digest(digest, &build_marker(digest), Some("run-1"), current_items)
}

fn build_home_section(fixture: &DigestFixture) -> HomeSection {
    HomeSection {
        digest: "team".into(),
        items: AccessFilter::allow_all().apply(fixture.item_set.clone()),
        unstored_ids: Default::default(),
        is_current: false,
        controls: fixture.header.controls,
        zone: jiff::tz::TimeZone::get(&fixture.header.zone).unwrap(),
        next_run: Some(fixture.now),
        last_outcome: Some("posted".into()),
    }
}

fn render_home(fixture: &DigestFixture, sections: &[HomeSection]) -> Content {
    validate_home_view(&block_kit::render_home(
        &"UBO".into(),
        HomeFilter::Open,
        sections,
        0.42,
        fixture.now,
    ))
}

/// Posts `message` with the settings under which Slack detects the most mentions and links.
fn validate_message(message: &OutgoingMessage) -> Content {
    let slack = Slack::new();
    let channel = slack.create_channel("triage", &[]);
    slack.invite_bot(&channel);
    let blocks = json!(message.blocks).to_string();
    let mut form = vec![("channel", &*channel), ("text", &message.text), ("link_names", "true")];
    form.extend((!message.blocks.is_empty()).then_some(("blocks", &*blocks)));
    let reply = slack.handle_call("chat.postMessage", Some(BOT_TOKEN), &form).to_json();
    assert_eq!(reply["ok"], true, "{reply}");
    let text_char_count = message.text.chars().count();
    let block_char_count: usize =
        iter_block_texts(&message.blocks).map(|text| text.chars().count()).sum();
    assert!(
        text_char_count < 4_000 && text_char_count + block_char_count <= MAX_MESSAGE_CHARS,
        "text has {text_char_count} characters, blocks have {block_char_count}"
    );
    let content = slack.get_all_posts().remove(0).content;
    assert_eq!(content.extract_mentions(), [""; 0], "{message:?}");
    content
}

fn validate_plain_text(text: &str) -> Content {
    validate_message(&OutgoingMessage { text: text.into(), blocks: Vec::new() })
}

fn validate_home_view(blocks: &[SlackBlock]) -> Content {
    let slack = Slack::new();
    let user = slack.ensure_user("bo");
    let view = json!({"type": "home", "blocks": blocks}).to_string();
    let form = [("user_id", &user), ("view", &view)];
    let reply = slack.handle_call("views.publish", Some(BOT_TOKEN), &form).to_json();
    assert!(reply["ok"] == true && view.len() < 250_000, "{reply}");
    let content = slack.get_home_view("bo").unwrap();
    assert_eq!(content.extract_mentions(), [""; 0]);
    content
}

/// Each block's text, or the labels of its buttons and a placeholder for each menu.
fn iter_block_texts(blocks: &[impl Serialize]) -> impl Iterator<Item = String> {
    let to_text = |value: &Value| value.as_str().unwrap().to_owned();
    blocks.iter().map(|block| json!(block)).map(move |block| {
        match block["type"].as_str().unwrap() {
            "section" => to_text(&block["text"]["text"]),
            "context" => to_text(&block["elements"][0]["text"]),
            "actions" => block["elements"]
                .as_array()
                .unwrap()
                .iter()
                .map(|control| control["text"]["text"].as_str().unwrap_or(" ▾").to_owned())
                .collect(),
            _ => String::new(),
        }
    })
}

fn format_blocks(blocks: &[impl Serialize]) -> String {
    let kinds = blocks.iter().map(|block| json!(block)["type"].as_str().unwrap().to_owned());
    kinds
        .zip(iter_block_texts(blocks))
        .map(|(kind, text)| format!("[{kind}] {text}").trim().to_owned() + "\n")
        .collect()
}
