//! Tests that each message format is converted to the text that Slack displays.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use slack_triage_slack::message::{
    MessageKind, Profile, RawMessage, ResolvedNames, TeamIdentity, build_permalink, parse_permalink,
};
use triage_core::id::{MessageId, Ts};
use triage_core::message::AccountType;

pub fn parse_message(mut message: Value) -> RawMessage {
    message.as_object_mut().unwrap().entry("ts").or_insert("1800000000.000100".into());
    RawMessage::parse(&to_raw_value(&message).unwrap()).unwrap()
}

fn build_own_team() -> TeamIdentity {
    TeamIdentity { team_id: "T1".into(), enterprise_id: Some("E1".into()) }
}

fn parse_profile(user: Value) -> Profile {
    Profile::from_user(&to_raw_value(&user).unwrap(), &build_own_team())
}

pub fn build_names() -> ResolvedNames {
    let dana = json!({"id": "U1", "name": "dana.k", "profile": {"display_name": "Dana"}});
    ResolvedNames {
        own_team: build_own_team(),
        users: [("U1".into(), parse_profile(dana))].into(),
        channels: [("C1".into(), "ops".to_owned())].into(),
    }
}

fn render_text(message: Value) -> String {
    parse_message(message).render_text(&build_names())
}

fn build_section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text}})
}

fn build_rich_text(elements: Value) -> Value {
    json!({"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]})
}

#[test]
fn alert_without_text_uses_attachment() {
    let alert =
        json!({"text": "", "attachments": [{"blocks": [build_section("ledger-db disk 97%")]}]});
    assert_eq!(render_text(alert), "ledger-db disk 97%");
}

#[test]
fn unknown_block_and_subtype_preserve_text() {
    let gauge = json!({"type": "gauge", "value": 7});
    let poll = json!({"subtype": "poll_closed", "text": "Poll closed", "blocks": [gauge]});
    assert_eq!(parse_message(poll.clone()).kind, MessageKind::Message);
    assert_eq!(render_text(poll), "Poll closed");
    assert_eq!(render_text(json!({"blocks": [gauge]})), "[no text]");

    let card = json!({"type": "novel", "id": "x9", "title": "Queue", "children": [build_section("stuck")]});
    let actual = render_text(json!({"blocks": [card]}));
    assert!(
        actual.contains("Queue") && actual.contains("stuck") && !actual.contains("x9"),
        "{actual}"
    );
}

#[test]
fn tokens_and_entities_render_as_display_text() {
    for (markup, expected) in [
        ("<@U1> <@U9|lee> <@U8>", "@Dana @lee @U8"),
        ("<#C1|old-name> <#C2|layoffs> <#C3>", "#ops #private-channel #private-channel"),
        ("<!here> <!channel|channel> <!subteam^S1|@oncall>", "@here @channel @oncall"),
        (
            "<!date^1800000000^{date}|15 Jan> <!date^1800000000^{time}>",
            "15 Jan 2027-01-15 08:00 UTC",
        ),
        ("<https://a.example/?x=1&amp;y=2|R&amp;D>", "R&D (https://a.example/?x=1&y=2)"),
        ("<http://a.example|a.example> <mailto:a@b.example|a@b.example>", "a.example a@b.example"),
        ("<https://a.example/b/c|a.example/b/…>", "https://a.example/b/c"),
        ("&lt;@U1&gt; &amp;lt;", "<@U1> &lt;"),
        ("p95 < 2s and Vec<u8> > 3", "p95 < 2s and Vec<u8> > 3"),
    ] {
        assert_eq!(render_text(json!({"text": markup})), expected);
    }
}

#[test]
fn rich_text_preserves_structure_without_duplication() {
    let build_list_item =
        |text| json!({"type": "rich_text_section", "elements": [{"type": "text", "text": text}]});
    let blocks = json!([{"type": "rich_text", "elements": [
        {"type": "rich_text_section", "elements": [
            {"type": "user", "user_id": "U1"}, {"type": "text", "text": " run "},
            {"type": "text", "text": "a<b", "style": {"code": true}}, {"type": "emoji", "name": "eyes"}]},
        {"type": "rich_text_list", "style": "ordered", "elements": [build_list_item("drain"), build_list_item("restart")]},
        {"type": "rich_text_list", "style": "bullet", "indent": 1, "elements": [build_list_item("gently")]},
        {"type": "rich_text_quote", "elements": [{"type": "text", "text": "it works"}]},
        {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "exit 1"}]}]}]);
    let fallback = "<@U1> run `a&lt;b`:eyes:\n1. drain\n2. restart";
    assert_eq!(
        render_text(json!({"user": "U1", "text": fallback, "blocks": blocks})),
        "@Dana run `a<b`:eyes:\n1. drain\n2. restart\n  • gently\n> it works\n```\nexit 1\n```"
    );
}

#[test]
fn pasted_table_renders_by_row() {
    let build_cell = |text| json!({"type": "raw_text", "text": text});
    let rows = json!([
        [build_cell("host"), build_cell("lag")],
        [build_rich_text(json!([{"type": "text", "text": "a"}])), build_cell("9")]
    ]);
    let table =
        json!({"fallback": "[no preview available]", "blocks": [{"type": "table", "rows": rows}]});
    assert_eq!(
        render_text(json!({"text": "see", "attachments": [table]})),
        "see\nhost | lag\na | 9"
    );
}

#[test]
fn app_fallback_is_kept_only_if_it_adds_content() {
    let button = json!({"type": "button", "text": {"type": "plain_text", "text": "Resolve"}});
    let blocks =
        json!([build_section("Build failed on main"), {"type": "actions", "elements": [button]}]);
    let render_with =
        |fallback| render_text(json!({"bot_id": "B1", "text": fallback, "blocks": blocks}));
    assert_eq!(render_with("The build failed"), "Build failed on main");
    assert_eq!(render_with("Paging <@U1>"), "Paging @Dana\nBuild failed on main");
}

#[test]
fn attachment_with_malformed_fields_renders_each_part_once() {
    let card = json!({"id": "one", "ts": 1.5, "fallback": "Lag high", "pretext": "Lag high",
        "title": "QueueLag", "title_link": "https://a.example/1", "text": ["odd"], "footer": "monitor",
        "fields": [{"title": "depth", "value": 912}, null, {"value": "eu"}]});
    assert_eq!(
        render_text(
            json!({"text": "Lag high", "attachments": [7, card], "files": {}, "edited": true})
        ),
        "Lag high\nQueueLag (https://a.example/1)\ndepth: 912\neu\nmonitor"
    );
}

#[test]
fn unpaired_surrogate_is_replaced() {
    let json = r#"{"ts": 1800000000.000100, "text": "cut \ud83d here"}"#;
    let message = RawMessage::parse(&RawValue::from_string(json.into()).unwrap()).unwrap();
    assert_eq!(message.ts.to_string(), "1800000000.000100");
    assert_eq!(message.render_text(&build_names()).replace('\u{fffd}', ""), "cut  here");
}

#[test]
fn forwarded_message_is_rendered_and_linked_message_is_omitted() {
    let link = "https://a.slack.com/archives/C2/p1800000000000001";
    let preview =
        json!({"from_url": link, "author_name": "Lee", "text": "merger", "fallback": "merger"});
    let render_with = |key: &str| {
        let mut preview = preview.clone();
        preview[key] = true.into();
        render_text(json!({"text": "see", "attachments": [preview]}))
    };
    assert_eq!(render_with("is_share"), "see\n[forwarded from Lee] merger");
    assert_eq!(render_with("is_msg_unfurl"), "see");
    assert_eq!(render_with("unmarked"), "see");
}

#[test]
fn link_preview_renders_only_title() {
    let page = json!({"from_url": "https://a.example", "title": "Outage", "text": "Long story"});
    let app = json!({"is_app_unfurl": true, "blocks": [build_section("Long story")]});
    assert_eq!(
        render_text(json!({"text": "see", "attachments": [page, app]})),
        "see\n[link: Outage]"
    );
}

#[test]
fn preview_title_may_contain_link() {
    for (title, expected) in [
        ("<https://a.example/b.rs | b.rs>", "b.rs"),
        ("Vec<T> &amp; <!channel>", "Vec<T> & channel"),
    ] {
        let page = json!({"app_unfurl_url": "https://a.example/b.rs", "title": title});
        let message = json!({"text": "see", "attachments": [page]});
        assert_eq!(render_text(message), format!("see\n[link: {expected}]"));
    }
}

#[test]
fn app_preview_without_text_is_message_body() {
    let post = json!({"from_url": "https://a.example/1", "text": "Release 2 needs a migration"});
    let message = json!({"bot_id": "B1", "text": "", "attachments": [post]});
    assert_eq!(render_text(message), "Release 2 needs a migration");
}

#[test]
fn rich_text_link_url_entities_are_decoded() {
    let link = json!({"type": "link", "url": "https://a.example/?a&amp;b", "text": "https://a.example/?a&b"});
    assert_eq!(
        render_text(json!({"blocks": [build_rich_text(json!([link]))]})),
        "https://a.example/?a&b"
    );
}

#[test]
fn files_render_titles_and_email_body() {
    let email = json!({"mode": "email", "subject": "Refund", "from": [{"name": "Kim"}], "plain_text": "Where is it? <@U1>"});
    assert_eq!(
        render_text(
            json!({"files": [{"name": "a.png", "title": "Graph"}, {"mode": "tombstone"}, email]})
        ),
        "[file: Graph]\n[file]\n[file: Refund]\nFrom: Kim\nWhere is it? <@U1>"
    );
}

#[test]
fn split_or_linked_secret_is_masked() {
    let tail = "FAKE0".repeat(6);
    let split_elements = json!([{"type": "text", "text": "xoxb-"}, {"type": "text", "text": tail, "style": {"bold": true}}]);
    assert_eq!(render_text(json!({"blocks": [build_rich_text(split_elements)]})), "[secret]");
    let linked = "db://app:<mailto:fake@db.example|fake@db.example>/main";
    assert_eq!(render_text(json!({"text": linked})), "db://app:[secret]@db.example/main");
    let title = format!("{} ghp_{tail}", "x".repeat(105));
    assert!(render_text(json!({"files": [{"title": title}]})).ends_with(" [secret]]"));
    assert_eq!(parse_profile(json!({"name": format!("ghp_{tail}\nLee")})).name, "[secret] Lee");
}

#[test]
fn account_type_is_derived_from_user_record() {
    for (user, expected) in [
        (json!({"id": "U2", "team_id": "T1"}), AccountType::Member),
        (
            json!({"id": "W2", "team_id": "T2", "enterprise_user": {"enterprise_id": "E1", "teams": ["T2", "T1"]}}),
            AccountType::Member,
        ),
        (
            json!({"id": "W2", "team_id": "T2", "enterprise_user": {"enterprise_id": "E1", "teams": ["T2"]}}),
            AccountType::GridMember,
        ),
        (json!({"id": "W2", "team_id": "E1"}), AccountType::GridMember),
        (json!({"id": "U2", "team_id": "T1", "is_ultra_restricted": true}), AccountType::Guest),
        (json!({"id": "U2", "team_id": "T9"}), AccountType::External),
        (json!({"id": "U2", "is_stranger": true}), AccountType::External),
        (json!({"id": "U2", "team_id": "T1", "deleted": true}), AccountType::Deactivated),
        (json!({"id": "U2", "is_bot": true}), AccountType::Bot),
        (json!({"id": "USLACKBOT", "team_id": "T1"}), AccountType::Bot),
        (json!(null), AccountType::Unknown),
    ] {
        assert_eq!(parse_profile(user.clone()).account_type, expected, "{user}");
    }
}

#[test]
fn block_ids_and_metadata_tolerate_malformed_values() {
    let metadata = json!({"event_type": "x", "event_payload": {"n": [1]}});
    let message = parse_message(
        json!({"metadata": metadata, "blocks": [{"block_id": "a"}, 3, {"block_id": "b"}]}),
    );
    assert_eq!(message.parse_block_ids(), ["a", "b"]);
    assert_eq!(message.parse_metadata(), Some(metadata));
}

#[test]
fn permalink_round_trips_with_and_without_escaping() {
    let (ts, root) =
        (Ts::from_micros(1_800_000_100_000_020), Ts::from_micros(1_800_000_000_000_010));
    let reply = MessageId::Slack { ts, thread: Some(root) };
    let link = build_permalink("https://a.slack.com/", &"C1".into(), &reply);
    assert_eq!(
        link,
        "https://a.slack.com/archives/C1/p1800000100000020?thread_ts=1800000000.000010&cid=C1"
    );
    for input in [link.clone(), format!(" <{}|this>", link.replace('&', "&amp;"))] {
        assert_eq!(parse_permalink(&input), Some(("C1".into(), reply.clone())));
    }
    for other in
        ["", "why", "https://a.slack.com/archives/C1", "https://a.slack.com/archives/C1/p12"]
    {
        assert_eq!(parse_permalink(other), None);
    }
}

#[test]
fn deeply_nested_blocks_are_truncated() {
    let nested = format!("{}0{}", r#"{"elements":["#.repeat(20_000), "]}".repeat(20_000));
    let json = format!(
        r#"{{"ts":"1.0","text":"kept","blocks":[{nested},{{"type":"rich_text","elements":[{nested}]}}]}}"#
    );
    let message = RawMessage::parse(&RawValue::from_string(json).unwrap()).unwrap();
    assert_eq!(message.render_text(&build_names()), "kept");
}

/// Generates arbitrary JSON from the keys and values that Slack uses.
fn generate_slack_json() -> impl Strategy<Value = Value> {
    let key = "type|text|elements|blocks|fields|rows|title|url|style|indent|color|files|is_share|from_url|mode";
    let word = "section|context|table|rich_text(_list|_quote)?|link|date|email|[<>|@#!^&:/U1é ]{0,12}|\\PC{0,6}";
    let scalar = prop_oneof![
        word.prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from)
    ];
    scalar.prop_recursive(5, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn malformed_fields_preserve_valid_text(
        words in prop::collection::vec("[a-zäж語]{1,9}", 1..8),
        malformed in generate_slack_json(),
        field_index in 0..4,
    ) {
        let sentence = words.join(" ");
        let mut message = json!({"user": "U1", "blocks": [malformed], "attachments": [malformed], "files": [malformed], "edited": malformed});
        match field_index {
            0 => message["text"] = sentence.into(),
            1 => message["blocks"] = json!([malformed, build_section(&sentence)]),
            2 => message["blocks"] = json!([build_rich_text(json!([malformed, {"type": "text", "text": format!(" {sentence}")}]))]),
            _ => message["attachments"] = json!([{"text": sentence, "fields": malformed}, malformed]),
        }
        let actual = render_text(message).to_lowercase();
        prop_assert!(words.iter().all(|word| actual.contains(word)), "{actual}");
    }

    #[test]
    fn user_text_round_trips(typed in "a([<>&|@#!;]|U1|amp;|lt;|\\PC){0,20}z") {
        let escaped = typed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        prop_assert_eq!(&render_text(json!({"text": escaped})), &typed);
        prop_assert_eq!(&render_text(json!({"blocks": [build_rich_text(json!([{"type": "text", "text": typed}]))]})), &typed);
    }
}
