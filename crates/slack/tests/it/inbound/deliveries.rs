//! Tests payload dispatch and acknowledgement, which are identical on both transports.

use serde_json::{Value, json};
use slack_triage_slack::OutgoingMessage;
use slack_triage_slack::events::{Ack, InboundEvent, RespondError, Responder};
use triage_core::id::{ChannelId, Ts, UserId};
use triage_sandbox::slack::{AckError, BOT_TOKEN, OTHER_TEAM_ID, Payload, Post};

use super::start_app;
use test_support::slack::app::{ENTERPRISE_ID, TestApp};

fn build_text_message(text: &str) -> OutgoingMessage {
    OutgoingMessage { text: text.into(), blocks: Vec::new() }
}

fn parse_ts(text: &str) -> Ts {
    text.parse().unwrap()
}

async fn post_message_with_button(app: &TestApp, channel: &str) -> Post {
    let label = json!({"type": "plain_text", "text": "Done"});
    let button = json!({"type": "button", "text": label, "action_id": "done", "value": "item-1"});
    let blocks = json!([{"type": "actions", "elements": [button]}]);
    let request = reqwest::Client::new().post(app.server.get_api_url() + "chat.postMessage");
    let body = json!({"channel": channel, "text": "digest", "blocks": blocks});
    request.bearer_auth(BOT_TOKEN).json(&body).send().await.unwrap();
    app.slack.get_all_posts().pop().unwrap()
}

/// Returns what the handler receives for `payload`, and asserts that both transports match.
async fn send_on_both_transports(app: &TestApp, mut payload: Payload) -> Vec<InboundEvent> {
    let [http, socket] = app.create_transports();
    http.send_payload(&payload).await.unwrap();
    let first = app.handler.take_events();
    payload.body["event_id"] = json!(format!("{}-again", payload.body["event_id"]));
    socket.send_payload(&payload).await.unwrap();
    assert_eq!(app.handler.take_events(), first);
    first
}

#[tokio::test]
async fn command_gets_ephemeral_ack_and_delayed_response() {
    let app = start_app().await;
    for transport in app.create_transports() {
        *app.handler.next_ack.lock().unwrap() = Some(Ack::Reply(build_text_message("On it")));
        let command = app.slack.build_command("ana", "ops", "3h & more");
        let ack = transport.send_payload(&command).await.unwrap();
        assert_eq!(ack.parse_content().unwrap().text, "On it");
        assert_eq!(ack.payload["response_type"], "ephemeral");
        let [InboundEvent::Command { user, channel, text, responder, .. }] =
            &app.handler.take_events()[..]
        else {
            panic!("expected one command");
        };
        assert_eq!(
            [&user.0, &channel.0],
            [&app.slack.ensure_user("ana"), &app.slack.get_channel_id("ops")]
        );
        assert_eq!(text, "3h & more");
        responder.send_response(&build_text_message("All quiet"), false).await.unwrap();
        assert_eq!(app.slack.get_url_replies(&command)[0].text, "All quiet");
    }
    assert!(app.slack.get_all_posts().is_empty());
}

#[tokio::test]
async fn response_replaces_dm_but_not_channel_message() {
    let app = start_app().await;
    let cases =
        [(app.slack.get_channel_id("ops"), "digest"), (app.slack.ensure_user("ana"), "for you")];
    for (transport, (destination, expected_text)) in app.create_transports().iter().zip(cases) {
        let post = post_message_with_button(&app, &destination).await;
        transport.send_payload(&app.slack.build_click("ana", &post, "Done")).await.unwrap();
        let [InboundEvent::Click { action_id, value, message, responder, .. }] =
            &app.handler.take_events()[..]
        else {
            panic!("expected one click");
        };
        assert_eq!([action_id, value], ["done", "item-1"]);
        assert_eq!(*message, Some((ChannelId(post.channel.clone()), parse_ts(&post.ts))));
        responder
            .as_ref()
            .unwrap()
            .send_response(&build_text_message("for you"), true)
            .await
            .unwrap();
        assert_eq!(app.slack.get_all_posts().pop().unwrap().text, expected_text);
    }
}

#[tokio::test]
async fn click_reply_is_sent_to_response_url() {
    let app = start_app().await;
    let post = post_message_with_button(&app, &app.slack.get_channel_id("ops")).await;
    *app.handler.next_ack.lock().unwrap() = Some(Ack::Reply(build_text_message("Too late")));
    let click = app.slack.build_click("ana", &post, "Done");
    app.slack.create_socket_sender().send_payload(&click).await.unwrap();
    let reply =
        app.slack.wait_for_value("the reply", |slack| slack.get_url_replies(&click).pop()).await;
    assert_eq!((reply.text.as_str(), reply.in_channel), ("Too late", false));
}

#[tokio::test]
async fn responder_does_not_follow_redirect() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let responder =
        Responder::new(format!("http://{}/fake-secret", listener.local_addr().unwrap()));
    let router = axum::Router::new().fallback(async || axum::response::Redirect::temporary("/on"));
    tokio::spawn(async { axum::serve(listener, router).await });
    let expected_error = RespondError::Rejected(reqwest::StatusCode::TEMPORARY_REDIRECT);
    assert_eq!(
        responder.send_response(&build_text_message("hello"), false).await,
        Err(expected_error)
    );
    assert!(!format!("{responder:?}").contains("fake-secret"));
}

#[tokio::test]
async fn message_events_name_the_changed_message() {
    let app = start_app().await;
    let build_thread_event = |reply, is_edit| {
        vec![InboundEvent::ThreadChanged {
            channel: "C1".into(),
            root: parse_ts("1"),
            reply: parse_ts(reply),
            is_edit,
        }]
    };
    let build_message_event = |new_ts: Option<&str>, root: Option<&str>| {
        let (new_ts, root) = (new_ts.map(parse_ts), root.map(parse_ts));
        vec![InboundEvent::MessageChanged { channel: "C1".into(), new_ts, root }]
    };
    let build_edit =
        |message: Value| json!({"subtype": "message_changed", "ts": "9", "message": message});
    let (edited, malformed) = (json!({"ts": "8"}), json!([{"id": "x", "fields": [{"value": 7}]}]));
    for (mut event, expected) in [
        (
            json!({"ts": "2", "thread_ts": "1", "attachments": malformed}),
            build_thread_event("2", false),
        ),
        (
            json!({"ts": "3", "thread_ts": "1", "subtype": "thread_broadcast"}),
            build_thread_event("3", false),
        ),
        (
            build_edit(json!({"ts": "2", "thread_ts": "1", "bot_id": "B", "edited": edited})),
            build_thread_event("8", true),
        ),
        (
            build_edit(json!({"ts": "2", "thread_ts": "1", "bot_id": "B"})),
            build_thread_event("9", true),
        ),
        (build_edit(json!({"ts": "2", "thread_ts": "1", "user": "U"})), vec![]),
        (
            build_edit(json!({"ts": "2", "thread_ts": "1", "user": "U", "edited": edited})),
            build_thread_event("8", true),
        ),
        (json!({"ts": "1", "thread_ts": "1"}), build_message_event(Some("1"), None)),
        (json!({"ts": "4"}), build_message_event(Some("4"), None)),
        (
            json!({"ts": "9", "subtype": "message_deleted", "deleted_ts": "4"}),
            build_message_event(None, Some("4")),
        ),
    ] {
        (event["type"], event["channel"]) = (json!("message"), json!("C1"));
        assert_eq!(
            send_on_both_transports(&app, app.slack.build_event(event.clone())).await,
            expected,
            "{event}"
        );
    }
}

#[tokio::test]
async fn handler_receives_only_relevant_events() {
    let app = start_app().await;
    let build_mention = |bot: Value| {
        json!({"type": "app_mention", "user": "U1", "bot_id": bot, "channel": "C1",
               "ts": "2", "thread_ts": "1", "text": "why?"})
    };
    let build_home_event = |tab| json!({"type": "app_home_opened", "user": "U1", "tab": tab});
    let (user, channel, text) = (UserId::from("U1"), "C1".into(), "why?".into());
    let expected_mention = InboundEvent::Mention {
        user: user.clone(),
        channel,
        ts: parse_ts("2"),
        thread: Some(parse_ts("1")),
        text,
    };
    for (event, expected) in [
        (build_mention(Value::Null), Some(expected_mention)),
        (build_mention(json!("B1")), None),
        (build_home_event("home"), Some(InboundEvent::HomeOpened { user })),
        (build_home_event("messages"), None),
        (json!({"type": "app_uninstalled"}), Some(InboundEvent::Revoked)),
        (json!({"type": "tokens_revoked", "tokens": {"bot": ["U0"]}}), Some(InboundEvent::Revoked)),
        (json!({"type": "tokens_revoked", "tokens": {"oauth": ["U1"]}}), None),
        (json!({"type": "channel_created", "channel": {"id": "C2"}}), None),
    ] {
        let actual = send_on_both_transports(&app, app.slack.build_event(event.clone())).await;
        assert_eq!(actual, Vec::from_iter(expected), "{event}");
    }
}

#[tokio::test]
async fn redelivery_is_deduplicated() {
    let app = start_app().await;
    for transport in app.create_transports() {
        for payload in [
            app.slack.build_home_opened_event("ana", "home"),
            app.slack.build_command("ana", "ops", ""),
        ] {
            transport.send_payload(&payload).await.unwrap();
            transport.resend_payload(&payload, 1).await.unwrap();
            assert_eq!(app.handler.take_events().len(), 1);
        }
    }
}

#[tokio::test]
async fn busy_handler_defers_event_and_replies_to_command() {
    let app = start_app().await;
    let [http, socket] = app.create_transports();
    let set_busy = || *app.handler.next_ack.lock().unwrap() = Some(Ack::Busy);
    let event = app.slack.build_home_opened_event("ana", "home");
    set_busy();
    assert_eq!(http.send_payload(&event).await.unwrap_err(), AckError::Status(503));
    set_busy();
    // A socket acknowledges in order, so the later acknowledgement proves that the first was
    // omitted.
    let later = app.slack.build_home_opened_event("ana", "messages");
    tokio::select! {
        biased;
        ack = socket.resend_payload(&event, 1) => panic!("acknowledged: {ack:?}"),
        ack = socket.send_payload(&later) => assert!(ack.is_ok()),
    }
    socket.resend_payload(&event, 2).await.unwrap();
    assert_eq!(app.handler.take_events().len(), 3);

    set_busy();
    let ack = socket.send_payload(&app.slack.build_command("ana", "ops", "")).await.unwrap();
    assert!(ack.parse_content().unwrap().text.contains("try again"));
}

#[tokio::test]
async fn other_workspace_payload_is_rejected() {
    let app = start_app().await;
    let [http, socket] = app.create_transports();
    let post = post_message_with_button(&app, &app.slack.get_channel_id("ops")).await;
    let mut command = app.slack.build_command("ana", "ops", "");
    command.body["team_id"] = json!(OTHER_TEAM_ID);
    let mut click = app.slack.build_click("ana", &post, "Done");
    click.body["team"]["id"] = json!(OTHER_TEAM_ID);
    let mut event = app.slack.build_home_opened_event("ana", "home");
    event.body["team_id"] = json!(OTHER_TEAM_ID);
    event.body["authorizations"][0]["team_id"] = json!(OTHER_TEAM_ID);
    for payload in [command, click, event] {
        assert_eq!(http.send_payload(&payload).await.unwrap_err(), AckError::Status(403));
        socket.send_payload(&payload).await.unwrap();
    }
    assert_eq!(app.handler.take_events(), []);
}

#[tokio::test]
async fn shared_channel_payload_is_accepted_from_any_team() {
    let app = start_app().await;
    let root = app.slack.add_message("ops", "ana", "hello");
    let mut external_mention = app.slack.simulate_app_mention("ops", &root, "ana", "why?");
    external_mention.body["team_id"] = json!(OTHER_TEAM_ID);
    assert_eq!(send_on_both_transports(&app, external_mention).await.len(), 1);

    let move_to_grid_workspace = |mut payload: Payload| {
        payload.body["team_id"] = json!(OTHER_TEAM_ID);
        payload.body["enterprise_id"] = json!(ENTERPRISE_ID);
        payload.body["authorizations"] = Value::Null;
        payload
    };
    let socket = app.slack.create_socket_sender();
    socket
        .send_payload(&move_to_grid_workspace(app.slack.build_command("ana", "ops", "")))
        .await
        .unwrap();
    socket
        .send_payload(&move_to_grid_workspace(
            app.slack.build_event(json!({"type": "app_uninstalled"})),
        ))
        .await
        .unwrap();
    assert!(matches!(app.handler.take_events()[..], [InboundEvent::Command { .. }]));
}
