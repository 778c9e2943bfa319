//! Tests which messages are selected as new, included as context, or dropped.

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use slack_triage_slack::history::{FetchRequest, Selection, select_messages};
use triage_core::id::{MessageId, Ts};
use triage_core::message::{AccountType, ChangeKind, Field, StatusColor, Structure};
use triage_core::source::{Source, SourceBatch, SourceKind};

use crate::message_parsing::{build_names, parse_message};

pub fn minutes_to_timestamp(minutes: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + minutes * 60).unwrap()
}

pub fn minutes_to_ts(minutes: i64) -> Ts {
    minutes_to_timestamp(minutes).into()
}

/// Builds a message from Dana with `text` at minute `minute`, plus the extra `fields`.
pub fn build_message(minute: i64, text: &str, fields: Value) -> Value {
    let mut message = json!({"ts": minutes_to_ts(minute), "user": "U1", "text": text});
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    message
}

pub fn build_top_level_message(minute: i64, text: &str) -> Value {
    build_message(minute, text, json!({}))
}

pub fn build_reply(minute: i64, root: i64, text: &str) -> Value {
    build_message(minute, text, json!({"thread_ts": minutes_to_ts(root)}))
}

/// Returns each message's text, prefixed with `+` if it is new and `~` if it was updated.
pub fn summarize_batch(batch: &SourceBatch) -> Vec<String> {
    let get_prefix = |change_kind| match change_kind {
        ChangeKind::New => "+",
        ChangeKind::Updated => "~",
        ChangeKind::Context => "",
    };
    batch
        .messages
        .iter()
        .map(|message| format!("{}{}", get_prefix(message.change_kind), message.text))
        .collect()
}

fn build_request() -> FetchRequest {
    FetchRequest::from_range(minutes_to_timestamp(1_000), minutes_to_timestamp(2_000))
}

fn select_from_json(messages: &[Value], request: &FetchRequest) -> Selection {
    select_messages(
        messages.iter().cloned().map(parse_message).collect(),
        request,
        &["BOURS".to_owned()],
    )
}

fn convert_to_batch(selection: Selection) -> SourceBatch {
    let source = Source { id: "C1".into(), name: "#ops".into(), kind: SourceKind::Channel };
    selection.into_batch(source, &build_names(), "https://a.slack.com/")
}

fn select_batch(messages: &[Value], request: &FetchRequest) -> SourceBatch {
    convert_to_batch(select_from_json(messages, request))
}

#[test]
fn late_reply_selects_only_its_thread() {
    let messages = [
        build_reply(2_000, 1, "next window"),
        build_reply(1_000, 1, "now every refund fails"),
        build_top_level_message(999, "unrelated"),
        build_reply(5, 1, "looking"),
        build_reply(1, 1, "is a refund stuck?"),
    ];
    let batch = select_batch(&messages, &build_request());
    assert_eq!(
        summarize_batch(&batch),
        ["is a refund stuck?", "looking", "+now every refund fails"]
    );
    assert_eq!(batch.messages[0].id, MessageId::Slack { ts: minutes_to_ts(1), thread: None });
    assert!(batch.messages[2].url.contains("/C1/p1800060000000000?thread_ts=1800000060.000000"));
}

#[test]
fn notices_and_own_posts_are_excluded_but_advance_cursor() {
    let messages = [
        build_message(1_001, "joined", json!({"subtype": "channel_join"})),
        build_message(1_002, "", json!({"subtype": "huddle_thread"})),
        build_message(1_003, "digest", json!({"bot_id": "BOURS"})),
        build_message(1_004, "same name", json!({"bot_id": "B2", "username": "BOURS"})),
    ];
    let selection = select_from_json(&messages, &build_request());
    assert_eq!(selection.timestamps(), [1_001, 1_002, 1_003, 1_004].map(minutes_to_ts));
    assert_eq!(summarize_batch(&convert_to_batch(selection)), ["+same name"]);
}

#[test]
fn broadcast_is_deduplicated_and_tombstone_is_empty_context() {
    let broadcast = build_message(
        1_002,
        "fixed",
        json!({"subtype": "thread_broadcast", "thread_ts": minutes_to_ts(1_001)}),
    );
    let tombstone =
        build_message(1_001, "This message was deleted.", json!({"subtype": "tombstone"}));
    let root = MessageId::Slack { ts: minutes_to_ts(1_001), thread: None };
    let request = FetchRequest { cited_messages: vec![root.clone()], ..build_request() };
    let batch = select_batch(
        &[build_top_level_message(1_001, "oops"), broadcast.clone(), tombstone, broadcast],
        &request,
    );
    assert_eq!(summarize_batch(&batch), ["", "+fixed"]);
    assert_eq!(batch.deleted, [root]);
}

#[test]
fn without_hashes_bot_edit_is_updated_once_and_user_edit_is_ignored() {
    let edited = json!({"ts": minutes_to_ts(1_500)});
    let messages = [
        build_message(1, "resolved", json!({"bot_id": "B1", "edited": edited})),
        build_message(2, "typo", json!({"edited": edited})),
        build_message(1, "firing", json!({"bot_id": "B1"})),
    ];
    let selection = select_from_json(&messages, &build_request());
    let cursor = build_request().cursor.with_complete_fetch(
        selection.timestamps().to_vec(),
        minutes_to_timestamp(2_000),
        Default::default(),
    );
    assert_eq!(summarize_batch(&convert_to_batch(selection)), ["~resolved"]);
    assert_eq!(
        select_batch(
            &messages,
            &FetchRequest { cursor, until: minutes_to_timestamp(3_000), ..build_request() }
        )
        .messages,
        []
    );
}

#[test]
fn new_message_selects_preceding_context_and_messages_after_cited() {
    let mut messages: Vec<Value> = [10, 11, 12, 13, 14, 900, 996, 997, 998, 999]
        .map(|minute| build_top_level_message(minute, &minute.to_string()))
        .into();
    let request = FetchRequest {
        cited_messages: vec![MessageId::Slack { ts: minutes_to_ts(10), thread: None }],
        ..build_request()
    };
    assert_eq!(summarize_batch(&select_batch(&messages, &request)), ["10"]);
    messages.push(build_top_level_message(1_400, "hours later"));
    assert_eq!(summarize_batch(&select_batch(&messages, &build_request())), ["+hours later"]);
    messages[10] = build_top_level_message(1_001, "yes");
    let expected = ["10", "11", "12", "13", "997", "998", "999", "+yes"];
    assert_eq!(summarize_batch(&select_batch(&messages, &request)), expected);
}

#[test]
fn ignore_matches_name_or_id_and_counts_excluded_messages() {
    let bot = json!({"user": "U7", "bot_id": "B7", "bot_profile": {"name": "Deploy Bot"}});
    let messages = [
        build_message(1, "root", json!({"user": "U2"})),
        build_reply(1_001, 1, "me"),
        build_message(1_500, "bot", bot),
    ];
    for (entry, expected) in [
        ("deploy bot", &["root", "+me"][..]),
        ("b7", &["root", "+me"]),
        ("<@U7>", &["root", "+me"]),
        ("@DANA", &["+bot"]),
        (" dana.k", &["+bot"]),
        ("U1", &["+bot"]),
    ] {
        let selection = select_from_json(
            &messages,
            &FetchRequest { ignore: vec![entry.into()], ..build_request() },
        );
        assert_eq!(selection.timestamps().len(), 2);
        let batch = convert_to_batch(selection);
        assert_eq!(summarize_batch(&batch), expected, "{entry}");
        assert_eq!(batch.ignored_count, 1);
    }
}

#[test]
fn authors_have_account_types_and_only_required_ids_are_looked_up() {
    let workflow =
        json!({"user": null, "bot_id": "B3", "workflow_id": "Wf1", "username": "Intake"});
    let partner = json!({"user": "U5", "user_team": "T9", "user_profile": {"real_name": "Kim"}});
    let reactions = json!([{"name": "+1", "count": 2, "users": ["U1"]}, {"name": "+1::skin-tone-3", "count": 1, "users": ["U2"]}]);
    let messages = [
        build_message(1, "<@U99> <#C99>", json!({"user": "U98"})),
        build_message(1_001, "<@U4> in <#C4>", workflow),
        build_message(1_002, "hello", partner),
        build_message(1_003, "hi", json!({"user": "U6", "reactions": reactions})),
    ];
    let selection = select_from_json(&messages, &build_request());
    assert_eq!(selection.collect_user_ids(), ["U4".into(), "U5".into(), "U6".into()].into());
    assert_eq!(selection.collect_channel_ids(), ["C4".into()].into());
    let batch = convert_to_batch(selection);
    let authors = batch.messages.iter().map(|message| {
        (message.author.id.as_str(), &*message.author.name, message.author.account_type)
    });
    assert_eq!(
        authors.collect::<Vec<_>>(),
        [
            ("Wf1", "Intake", AccountType::Bot),
            ("U5", "Kim", AccountType::External),
            ("U6", "U6", AccountType::Unknown)
        ]
    );
    let [reaction] = &batch.messages[2].reactions[..] else {
        panic!("expected skin tones to merge into one reaction")
    };
    assert_eq!((&*reaction.name, reaction.count, reaction.user_ids.len()), ("+1", 3, 2));
}

#[test]
fn attachment_structure_is_preserved() {
    let select_card = |color: &str| {
        let card = json!({"color": color, "author_name": "cron", "title": "R&amp;D disk",
            "title_link": "https://a.example/1", "footer": "monitor",
            "fields": [{"title": "Host", "value": "db-1"}, {"title": "Password", "value": "Zx81kqPw7"}]});
        let fields = json!({"bot_id": "B1", "icons": {"emoji": ":fire:"}, "attachments": [card]});
        select_batch(&[build_message(1_001, "", fields)], &build_request()).messages.remove(0)
    };
    let build_field = |label: &str, value: &str| Field { label: label.into(), value: value.into() };
    let expected = Structure {
        color: Some(StatusColor::Red),
        icon: Some(":fire:".into()),
        title: Some("R&D disk".into()),
        link: Some("https://a.example/1".into()),
        author: Some("cron".into()),
        fields: vec![build_field("Host", "db-1"), build_field("Password", "[secret]")],
        footer: Some("monitor".into()),
        is_bulk_mail: false,
    };
    assert_eq!(select_card("danger").structure.as_deref(), Some(&expected));
    assert!(select_card("danger").text.starts_with("cron\nR&D disk"));
    for (color, expected) in [
        ("#D63232", Some(StatusColor::Red)),
        ("daa038", Some(StatusColor::Yellow)),
        ("#0a0", Some(StatusColor::Green)),
        ("24292f", None),
    ] {
        assert_eq!(select_card(color).structure.unwrap().color, expected, "{color}");
    }
}

#[test]
fn content_hash_distinguishes_typo_from_change_and_stores_no_text() {
    let original = "The chekout page is now loading for teh 3 customers";
    let selection = select_from_json(&[build_top_level_message(1_001, original)], &build_request());
    let cursor = build_request().cursor.with_partial_fetch(selection.timestamps().to_vec());
    let stored = serde_json::to_string(&selection.record_content_hashes(cursor)).unwrap();
    assert!(!stored.contains("customers"), "{stored}");
    let request =
        FetchRequest { cursor: serde_json::from_str(&stored).unwrap(), ..build_request() };
    for (text, is_updated) in [
        (original, false),
        ("the checkout page is now loading for teh 3 customers!", false),
        ("The chek out page is now loading for teh 3 customers", false),
        ("The chekout page is not loading for teh 3 customers", true),
        ("The chekout page is now loading for teh 30 customers", true),
        ("The chekout page is now crashing for teh 3 customers", true),
        ("The chekout page is now loading for teh 3 customers nvm", true),
    ] {
        let batch = select_batch(&[build_top_level_message(1_001, text)], &request);
        assert_eq!(batch.iter_changed().count(), usize::from(is_updated), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn message_is_new_in_exactly_one_range(
        posts in prop::collection::btree_map(0..120i64, (0..120i64, 0..4u8), 1..25),
        window_ends in prop::collection::btree_set(0..120i64, 0..8),
        order in any::<u64>(),
    ) {
        let build_generated_message = |(&minute, &(other, kind)): (&i64, &(i64, u8))| match kind {
            0 => build_top_level_message(minute, "a"),
            1 => build_reply(minute, other.min(minute), "b"),
            2 => build_message(minute, "c", json!({"bot_id": "B1", "edited": {"ts": minutes_to_ts(minute + other)}})),
            _ => build_message(minute, "d", json!({"subtype": "thread_broadcast", "thread_ts": minutes_to_ts(other.min(minute))})),
        };
        let duplicated = posts.iter().chain(&posts).map(build_generated_message);
        let mut shuffled: Vec<(u64, Value)> = (1..).map(|index| order.wrapping_mul(index)).zip(duplicated).collect();
        shuffled.sort_by_key(|(sort_key, _)| *sort_key);
        let messages: Vec<Value> = shuffled.into_iter().map(|(_, message)| message).collect();

        let mut request = FetchRequest::from_range(minutes_to_timestamp(0), minutes_to_timestamp(0));
        let mut new = Vec::new();
        for window_end in window_ends.into_iter().chain([120, 300]) {
            request.until = minutes_to_timestamp(window_end);
            let selection = select_from_json(&messages, &request);
            request.cursor = request.cursor.with_complete_fetch(selection.timestamps().to_vec(), request.until, Default::default());
            new.extend(convert_to_batch(selection).messages.iter().filter(|message| message.change_kind == ChangeKind::New).map(|message| message.created_at));
        }
        prop_assert_eq!(new, posts.keys().map(|&minute| minutes_to_timestamp(minute)).collect::<Vec<_>>());
    }
}
