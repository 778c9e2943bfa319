//! Tests the payloads sent to the app against an independent Slack library.

use axum::Router;
use axum::http::{HeaderMap, Uri};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use slack_morphism::events::{SlackCommandEvent, SlackInteractionEvent, SlackPushEvent};
use slack_morphism::signature_verifier::SlackEventSignatureVerifier;
use slack_triage_sandbox::slack::{APP_TOKEN, AckError, Payload, PayloadKind, SIGNING_SECRET};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use super::SlackFixture;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

async fn connect_socket(fixture: &SlackFixture) -> Socket {
    let opened =
        fixture.slack.handle_call("apps.connections.open", None, &[("token", APP_TOKEN)]).to_json();
    let url = opened["url"].as_str().unwrap();
    let (mut socket, _) = connect_async(url).await.unwrap();
    assert_eq!(receive_message(&mut socket).await["type"], "hello");
    assert!(connect_async(url).await.is_err(), "a ticket must be single-use");
    socket
}

async fn receive_message(socket: &mut Socket) -> Value {
    loop {
        let message = socket.next().await.unwrap().unwrap();
        if message.is_text() {
            return serde_json::from_slice(&message.into_data()).unwrap();
        }
    }
}

async fn acknowledge_envelope(socket: &mut Socket) -> Value {
    let envelope = receive_message(socket).await;
    let ack = json!({"envelope_id": envelope["envelope_id"], "payload": {"text": "On it"}});
    socket.send(ack.to_string().into()).await.unwrap();
    envelope
}

fn build_all_payloads(fixture: &SlackFixture) -> Vec<Payload> {
    let slack = &fixture.slack;
    let button = json!({"type": "button", "action_id": "done", "value": "1", "text": {"type": "plain_text", "text": "Done"}});
    let blocks = json!([{"type": "actions", "elements": [button]}]);
    fixture.call_method("chat.postMessage", &[("blocks", &blocks.to_string())]);
    let view = json!({"type": "home", "blocks": blocks}).to_string();
    fixture
        .call_method("views.publish", &[("user_id", &slack.ensure_user("ada")), ("view", &view)]);
    let (post, message_ts) =
        (slack.get_posts("ops").remove(0), slack.add_message("ops", "ada", "hello"));
    vec![
        slack.build_command("ada", "ops", "3h & more"),
        slack.build_click("ada", &post, "Done"),
        slack.build_home_click("ada", "done"),
        slack.build_message_event("ops", &message_ts),
        slack.simulate_message_edit("ops", &message_ts, "hello again"),
        slack.simulate_message_deletion("ops", &message_ts),
        slack.simulate_app_mention("ops", &post.ts, "ada", "why?"),
        slack.build_home_opened_event("ada", "home"),
    ]
}

#[tokio::test]
async fn payloads_deserialize_with_slack_morphism() {
    let fixture = SlackFixture::new();
    let _server = fixture.slack.start_server().await.unwrap();
    for Payload { kind, body } in build_all_payloads(&fixture) {
        let error = match kind {
            PayloadKind::Event => serde_json::from_value::<SlackPushEvent>(body.clone()).err(),
            PayloadKind::Command => serde_json::from_value::<SlackCommandEvent>(body.clone()).err(),
            PayloadKind::Interaction => {
                serde_json::from_value::<SlackInteractionEvent>(body.clone()).err()
            }
        };
        assert!(error.is_none(), "{error:?} in {body}");
    }
}

#[tokio::test]
async fn sockets_receive_payloads_round_robin_and_disconnect() {
    let fixture = SlackFixture::new();
    let _server = fixture.slack.start_server().await.unwrap();
    let app = fixture.slack.create_socket_sender();
    let payloads = build_all_payloads(&fixture);
    assert_eq!(app.send_payload(&payloads[0]).await.unwrap_err(), AckError::Unreachable);

    let mut sockets = [connect_socket(&fixture).await, connect_socket(&fixture).await];
    for (index, payload) in payloads.iter().enumerate() {
        let (ack, envelope) =
            tokio::join!(app.send_payload(payload), acknowledge_envelope(&mut sockets[index % 2]));
        assert_eq!(envelope["payload"], payload.body);
        assert_eq!(
            ack.unwrap().parse_content().is_ok(),
            index == 0,
            "only a command's ack is shown"
        );
    }
    let (_, retry_envelope) =
        tokio::join!(app.resend_payload(&payloads[3], 2), acknowledge_envelope(&mut sockets[0]));
    assert_eq!(retry_envelope["retry_attempt"], 2);

    fixture.slack.send_disconnect("refresh_requested");
    assert_eq!(receive_message(&mut sockets[0]).await["reason"], "refresh_requested");
    let _stalled = connect_socket(&fixture).await;
    fixture.slack.stall_connections();
    assert_eq!(
        (fixture.slack.count_active_connections(), fixture.slack.count_opened_connections()),
        (0, 3)
    );
}

#[tokio::test]
async fn http_requests_are_signed_and_routed() {
    async fn verify_signature(uri: Uri, headers: HeaderMap, body: String) -> String {
        let get_header = |name| headers[name].to_str().unwrap();
        let verifier = SlackEventSignatureVerifier::new(&SIGNING_SECRET.to_owned().into());
        verifier
            .verify(get_header("x-slack-signature"), &body, get_header("x-slack-request-timestamp"))
            .unwrap();
        uri.to_string()
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let fixture = SlackFixture::new();
    let app =
        fixture.slack.create_http_sender(&format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, Router::new().fallback(verify_signature)).into_future());
    for (payload, path) in build_all_payloads(&fixture).iter().zip([
        "commands",
        "interactions",
        "interactions",
        "events",
    ]) {
        assert_eq!(app.send_payload(payload).await.unwrap().payload, format!("/slack/{path}"));
    }
}

#[tokio::test]
async fn response_url_accepts_five_replies_within_30_minutes() {
    let fixture = SlackFixture::new();
    let _server = fixture.slack.start_server().await.unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let send_reply = async |payload: &Payload| {
        let request = client.post(payload.body["response_url"].as_str().unwrap());
        request
            .json(&json!({"text": "new", "replace_original": true}))
            .send()
            .await
            .unwrap()
            .status()
    };
    let payloads = build_all_payloads(&fixture);
    for expected in [200, 200, 200, 200, 200, 404] {
        assert_eq!(send_reply(&payloads[1]).await, expected);
    }
    assert_eq!(fixture.slack.get_url_replies(&payloads[1]).len(), 5);
    assert_eq!(fixture.slack.get_posts("ops")[0].render_text(), "new");
    fixture.advance_clock(30 * 60 + 1);
    assert_eq!(send_reply(&payloads[0]).await, 404);
}
