//! Tests of access control, time bounds, pagination and message visibility.

use std::fs;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;
use slack_triage_sandbox::demo::Demo;
use slack_triage_sandbox::slack::{APP_TOKEN, BOT_TOKEN, Reply, TEAM_ID};

use super::{START_UNIX_SECONDS, SlackFixture, get_time_after_start};

const HISTORY: &str = "conversations.history";
const REPLIES: &str = "conversations.replies";

#[test]
fn history_requires_token_scope_and_membership() {
    let fixture = SlackFixture::new();
    let get_error = |token| {
        fixture.slack.handle_call(HISTORY, token, &[("channel", &fixture.ops_channel_id)]).to_json()
            ["error"]
            .clone()
    };
    assert_eq!(
        [get_error(None), get_error(Some("xoxb-other")), get_error(Some(APP_TOKEN))],
        ["not_authed", "invalid_auth", "not_allowed_token_type"]
    );
    assert_eq!(fixture.call_method(HISTORY, &[("channel", "#ops")])["error"], "channel_not_found");

    let secret = fixture.slack.create_private_channel("secret", &["ada"]);
    let count_channels = |types| {
        fixture.call_method("conversations.list", &[("types", types)])["channels"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!((count_channels(""), count_channels("public_channel,private_channel")), (1, 2));
    fixture.slack.drop_scope("groups:history");
    assert_eq!(fixture.call_method(HISTORY, &[("channel", &secret)])["needed"], "groups:history");
    fixture.slack.remove_bot("secret");
    assert_eq!(fixture.call_method(HISTORY, &[("channel", &secret)])["error"], "channel_not_found");
    fixture.slack.remove_bot("#ops");
    assert_eq!(get_error(Some(BOT_TOKEN)), "not_in_channel");
    fixture.slack.revoke_token();
    assert_eq!(get_error(Some(BOT_TOKEN)), "token_revoked");
}

#[test]
fn history_bounds_are_exclusive_and_determine_page_order() {
    let fixture = SlackFixture::new();
    let [a, _, _, _, e] =
        ["a", "b", "c", "d", "e"].map(|text| fixture.slack.add_message("ops", "ada", text));
    fixture.slack.update_settings(|settings| settings.max_page_size = Some(2));
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[]), "e d|c b|a");
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[("oldest", &a)]), "c b|e d");
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[("oldest", &a), ("latest", &e)]), "d c|b");
    assert_eq!(
        fixture.fetch_page_texts(HISTORY, &[("oldest", &a), ("latest", &e), ("inclusive", "true")]),
        "e d|c b|a"
    );
    assert_eq!(
        fixture.fetch_page_texts(HISTORY, &[("oldest", &format!("{START_UNIX_SECONDS}.3"))]),
        "e"
    );
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[("oldest", &format!("{a}0"))]), "");
    assert_eq!(fixture.call_method(HISTORY, &[("oldest", "noon")])["error"], "invalid_ts_oldest");
    assert_eq!(fixture.call_method(HISTORY, &[("cursor", "stale")])["error"], "invalid_cursor");
    fixture.slack.update_settings(|settings| settings.empty_pages = true);
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[]), "|e d||c b||a");
}

#[test]
fn reply_pages_repeat_root_in_both_orders() {
    let fixture = SlackFixture::new();
    let root = fixture.slack.add_message("ops", "ada", "root");
    for text in ["a", "b", "c"] {
        fixture.slack.add_reply("ops", &root, "bo", text);
    }
    let form = [("ts", root.as_str()), ("limit", "2")];
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[]), "root");
    assert_eq!(fixture.fetch_page_texts(REPLIES, &form), "root a b|root c");
    fixture.slack.update_settings(|settings| settings.newest_replies_first = true);
    assert_eq!(fixture.fetch_page_texts(REPLIES, &form), "root b c|root a");
    assert_eq!(fixture.call_method(REPLIES, &[("ts", "1.000000")])["error"], "thread_not_found");
}

#[test]
fn message_visibility_depends_on_clock_and_history_lag() {
    let fixture = SlackFixture::new();
    let root = fixture.slack.add_message("ops", "ada", "root");
    let reply = fixture.slack.add_reply_at("ops", &root, "bo", "later", get_time_after_start(60));
    let get_latest_reply =
        || fixture.call_method(HISTORY, &[])["messages"][0]["latest_reply"].clone();
    assert!(get_latest_reply().is_null());
    fixture.advance_clock(60);
    assert_eq!(get_latest_reply(), reply);
    fixture.slack.update_settings(|settings| settings.history_lag = Duration::from_secs(1));
    assert_eq!(fixture.fetch_page_texts(REPLIES, &[("ts", &root)]), "root");
}

#[test]
fn deleted_root_remains_tombstone_while_replies_exist() {
    let fixture = SlackFixture::new();
    let root = fixture.slack.add_message("ops", "ada", "root");
    let reply = fixture.slack.add_reply("ops", &root, "bo", "reply");
    fixture.slack.delete_message("ops", &root);
    let tombstone = &fixture.call_method(HISTORY, &[])["messages"][0];
    assert_eq!(
        (&tombstone["subtype"], &tombstone["reply_count"]),
        (&json!("tombstone"), &json!(1))
    );
    fixture.slack.delete_message("ops", &reply);
    assert_eq!(fixture.fetch_page_texts(HISTORY, &[]), "");
}

#[test]
fn rate_limit_rejects_excess_calls_until_window_expires() {
    let fixture = SlackFixture::new();
    fixture.slack.update_settings(|settings| settings.rate_limits = true);
    assert!((0..50).all(|_| fixture.call_method(HISTORY, &[])["ok"] == true));
    fixture.advance_clock(20);
    let Reply::Http(response) = fixture.call_method_raw(HISTORY, &[]) else {
        panic!("no response")
    };
    assert_eq!((response.status, response.retry_after), (429, Some(40)));
    fixture.advance_clock(40);
    assert_eq!(fixture.call_method(HISTORY, &[])["ok"], true);
    assert_eq!(fixture.slack.count_calls(HISTORY), 52);
}

#[test]
fn export_is_replayed_with_shifted_timestamps() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("old")).unwrap();
    let day = json!([
        {"ts": "100.000001", "thread_ts": "100.000001", "reply_count": 1, "user": "U1", "text": "root"},
        {"ts": "200.000001", "thread_ts": "100.000001", "user": "U1", "text": "reply"},
    ]);
    let files = [
        ("users.json", json!([{"id": "U1", "name": "cy", "team_id": "T1"}])),
        ("channels.json", json!([{"id": "C1", "name": "old", "members": ["U1"]}])),
        ("old/1970-01-01.json", day),
    ];
    for (name, content) in files {
        fs::write(directory.path().join(name), content.to_string()).unwrap();
    }
    let fixture = SlackFixture::new();
    fixture
        .slack
        .load_export(directory.path(), SignedDuration::from_secs(START_UNIX_SECONDS - 150))
        .unwrap();
    assert!(
        fixture.call_method(HISTORY, &[("channel", "C1")])["messages"][0]["reply_count"].is_null()
    );
    fixture.advance_clock(60);
    assert_eq!(
        fixture.fetch_page_texts(
            REPLIES,
            &[("channel", "C1"), ("ts", &format!("{}.000001", START_UNIX_SECONDS - 50))]
        ),
        "root reply"
    );
    assert_eq!(fixture.call_method("users.info", &[("user", "U1")])["user"]["team_id"], TEAM_ID);
}

#[test]
fn demo_contains_recent_reply_to_old_thread() {
    let fixture = SlackFixture::new();
    let demo = Demo::new(fixture.slack.clone());
    let yesterday = format!("{}.000000", START_UNIX_SECONDS - 86_400);
    let old = fixture.call_method(HISTORY, &[("channel", &demo.support), ("latest", &yesterday)]);
    assert!(old["messages"][0]["latest_reply"].as_str().unwrap() > yesterday.as_str());
}
