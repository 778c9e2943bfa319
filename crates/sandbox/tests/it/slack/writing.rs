//! Tests of post limits, fault injection and post inspection.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use slack_triage_sandbox::slack::{BOT_TOKEN, Fault, Post};

use super::SlackFixture;

const POST: &str = "chat.postMessage";

fn build_section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text}})
}

fn post_message(form: &[(&str, &str)]) -> Post {
    let fixture = SlackFixture::new();
    assert_eq!(fixture.call_method(POST, form)["error"], Value::Null);
    fixture.slack.get_posts("ops").remove(0)
}

#[test]
fn block_validation_accepts_limit_and_rejects_limit_plus_one() {
    fn build_plain_text(length: usize) -> Value {
        json!({"type": "plain_text", "text": "é".repeat(length)})
    }
    type BlocksBuilder = fn(usize) -> Value;
    let cases: [(usize, &str, BlocksBuilder); 8] = [
        (50, "invalid_blocks", |size| json!(vec![build_section("a"); size])),
        (3_000, "invalid_blocks", |size| json!([build_section(&"é".repeat(size))])),
        (150, "invalid_blocks", |size| json!([{"type": "header", "text": build_plain_text(size)}])),
        (
            10,
            "invalid_blocks",
            |size| json!([{"type": "context", "elements": vec![build_plain_text(1); size]}]),
        ),
        (
            75,
            "invalid_blocks",
            |size| json!([{"type": "actions", "elements": [{"type": "button", "text": build_plain_text(size)}]}]),
        ),
        (255, "invalid_blocks", |size| json!([{"type": "divider", "block_id": "b".repeat(size)}])),
        (1, "invalid_blocks", |size| {
            json!(vec![json!({"type": "divider", "block_id": "same"}); size])
        }),
        (11, "msg_blocks_too_long", |size| json!(vec![build_section(&"a".repeat(1_000)); size])),
    ];
    let fixture = SlackFixture::new();
    let get_post_error = |blocks: Value| {
        fixture.call_method(POST, &[("blocks", &blocks.to_string())])["error"].clone()
    };
    for (limit, code, build) in cases {
        assert_eq!(
            (get_post_error(build(limit)), get_post_error(build(limit + 1))),
            (Value::Null, json!(code)),
            "limit {limit}"
        );
    }
    assert_eq!(
        [
            get_post_error(json!([build_section("")])),
            get_post_error(json!([])),
            get_post_error(json!({}))
        ],
        ["invalid_blocks", "no_text", "invalid_blocks_format"]
    );
}

#[test]
fn metadata_is_returned_on_request_preserved_on_update_and_dropped_if_invalid() {
    let fixture = SlackFixture::new();
    let metadata = json!({"event_type": "digest", "event_payload": {"key": "k"}});
    let blocks = json!([build_section("old")]).to_string();
    let post =
        fixture.call_method(POST, &[("blocks", &blocks), ("metadata", &metadata.to_string())]);
    fixture.call_method("chat.update", &[("ts", post["ts"].as_str().unwrap()), ("text", "new")]);
    assert_eq!(fixture.slack.get_posts("ops")[0].render_text(), "new");
    let read_metadata = |include_all| {
        fixture.call_method("conversations.history", &[("include_all_metadata", include_all)])["messages"]
            [0]["metadata"]
            .clone()
    };
    assert_eq!(
        (read_metadata("true"), read_metadata("false")),
        (metadata, json!({"event_type": "digest"}))
    );

    let dotted = fixture.call_method(
        POST,
        &[("text", "a"), ("metadata", r#"{"event_type":"a.b","event_payload":{}}"#)],
    );
    assert_eq!(
        (&dotted["warning"], &dotted["message"]["metadata"]),
        (&json!("invalid_metadata_schema"), &Value::Null)
    );
    let user_message_ts = fixture.slack.add_message("ops", "ada", "mine");
    assert_eq!(
        fixture.call_method("chat.update", &[("ts", &user_message_ts), ("text", "a")])["error"],
        "cant_update_message"
    );
}

#[test]
fn mentions_and_links_match_slack_parsing() {
    let text = "@here me@x.example &lt;!channel&gt; <@U1> https://bare.example <https://a.example/?x&amp;y|label>";
    let auto_parsed = post_message(&[("blocks", &json!([build_section(text)]).to_string())]);
    assert_eq!(auto_parsed.extract_mentions(), ["@here", "U1"]);
    assert_eq!(auto_parsed.extract_links(), ["https://bare.example", "https://a.example/?x&y"]);
    assert_eq!(
        auto_parsed.render_text(),
        "@here me@x.example <!channel> @U1 https://bare.example label"
    );

    let verbatim = json!([{"type": "context", "elements": [{"type": "mrkdwn", "text": text, "verbatim": true}]}]);
    let verbatim =
        post_message(&[("blocks", &verbatim.to_string()), ("text", "<!everyone> @channel")]);
    assert_eq!(verbatim.extract_mentions(), ["@everyone", "U1"]);
    assert_eq!(verbatim.extract_links(), ["https://a.example/?x&y"]);
    assert_eq!(
        post_message(&[("text", "@channel"), ("link_names", "1")]).extract_mentions(),
        ["@channel"]
    );

    let elements =
        json!([{"type": "text", "text": "<!channel>"}, {"type": "broadcast", "range": "here"}]);
    let rich = json!([{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}]);
    assert_eq!(post_message(&[("blocks", &rich.to_string())]).extract_mentions(), ["@here"]);
}

#[tokio::test]
async fn http_faults_store_post_only_if_call_executes() {
    let fixture = SlackFixture::new();
    let server = fixture.slack.start_server().await.unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = server.get_api_url() + POST;
    let send_post = || {
        client.post(&url).bearer_auth(BOT_TOKEN).form(&[("channel", "#ops"), ("text", "a")]).send()
    };
    for (fault, status, stored) in [
        (Fault::RateLimited(7), Some(429), 0),
        (Fault::StatusBefore(503), Some(503), 0),
        (Fault::StatusAfter(500), Some(500), 1),
        (Fault::RequestLost, None, 0),
        (Fault::ReplyLost, None, 1),
        (Fault::InvalidBody, Some(200), 1),
    ] {
        let before = fixture.slack.get_all_posts().len();
        fixture.slack.enqueue_fault(POST, fault.clone());
        let actual_status = send_post().await.ok().map(|response| response.status().as_u16());
        assert_eq!(
            (actual_status, fixture.slack.get_all_posts().len() - before),
            (status, stored),
            "{fault:?}"
        );
    }
    assert!(
        send_post().await.unwrap().headers()["x-oauth-scopes"]
            .to_str()
            .unwrap()
            .contains("chat:write")
    );
    server.stop_serving().await;
    let new_client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert!(new_client.post(&url).send().await.unwrap_err().is_connect());
}

#[tokio::test]
async fn call_hook_modifies_workspace_and_delays_before_or_after_execution() {
    let hour = Duration::from_secs(3_600);
    for (fault, stored) in [(Fault::DelayBefore(hour), 0), (Fault::DelayAfter(hour), 1)] {
        let slack = SlackFixture::new().slack;
        let inner = slack.clone();
        slack.set_call_hook(move |call| {
            inner.add_message("ops", "ada", &call.method);
            Some(fault.clone())
        });
        let reply = slack
            .handle_call_with_delays(POST, Some(BOT_TOKEN), &[("channel", "ops"), ("text", "a")])
            .now_or_never();
        assert_eq!((reply, slack.get_all_posts().len()), (None, stored));
        assert_eq!(slack.get_messages("ops")[0]["text"], POST);
    }
}
