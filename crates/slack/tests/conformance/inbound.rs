//! Captured events, requests that Slack's own SDK signs, and the manifest against Slack's schema.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};
use slack_triage_slack::events::InboundEvent;
use triage_sandbox::slack::{Payload, PayloadKind, SIGNING_SECRET, Slack, TEAM_ID};

use test_support::slack::app::TestApp;
use test_support::slack::python::run_python_tool;

const MANIFEST: &str = include_str!("../../../../deploy/slack-manifest.yml");

fn get_sample_path(path: &str) -> PathBuf {
    let shared_directory = PathBuf::from(env::var_os("SHARED_DIR").expect("SHARED_DIR is not set"));
    shared_directory.join("slack-samples").join(path)
}

#[tokio::test]
async fn captured_events_are_accepted_on_both_transports() {
    let mut event_count = 0;
    for file in fs::read_dir(get_sample_path("captured")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let Some(name) = name.strip_prefix("SlackWebhookEvent.") else { continue };
        let body: Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
        let app = TestApp::start(Slack::new(), body["team_id"].as_str().unwrap()).await;
        let mut payload = Payload { kind: PayloadKind::Event, body };
        for transport in app.create_transports() {
            transport
                .send_payload(&payload)
                .await
                .unwrap_or_else(|error| panic!("{name}: {error:?}"));
            match (name, &app.handler.take_events()[..]) {
                ("botMessage.json", accepted) => {
                    assert!(matches!(accepted, [InboundEvent::ThreadChanged { .. }]))
                }
                ("app_home_opened_home.json", accepted) => {
                    assert!(matches!(accepted, [InboundEvent::HomeOpened { .. }]))
                }
                (_, [InboundEvent::MessageChanged { .. }]) => {
                    assert_eq!(payload.body["event"]["type"], "message")
                }
                (_, accepted) => assert_eq!(accepted, [], "{name}"),
            }
            payload.body["event_id"] = json!("another");
        }
        // An ignored event does not prove that it parsed, so each message is also sent as a reply.
        let event = &mut payload.body["event"];
        let is_hidden = event["hidden"] == true;
        if event["type"] == "message" && !is_hidden {
            event["thread_ts"] = json!("1.000000");
            payload.body["event_id"] = json!("reply");
            app.slack.create_socket_sender().send_payload(&payload).await.unwrap();
            assert!(
                matches!(app.handler.take_events()[..], [InboundEvent::ThreadChanged { .. }]),
                "{name}"
            );
        }
        event_count += 1;
    }
    assert_eq!(event_count, 28);
}

#[tokio::test]
async fn sdk_signed_requests_are_accepted() {
    let app = TestApp::start(Slack::new(), TEAM_ID).await;
    app.slack.create_channel("ops", &["ana"]);
    let command = app.slack.build_command("ana", "ops", "#支援 100% + more").body;
    let event = app.slack.build_event(json!({"type": "app_uninstalled", "note": "é 🎉\r\n"})).body;
    let click = json!({
        "type": "block_actions", "team": {"id": TEAM_ID}, "user": {"id": "U1"},
        "actions": [{"action_id": "done", "value": "é"}],
    });
    for (route, body) in [
        ("commands", serde_urlencoded::to_string(command).unwrap()),
        ("events", event.to_string()),
        ("interactions", serde_urlencoded::to_string([("payload", click.to_string())]).unwrap()),
    ] {
        for (secret, status, expected_count) in
            [("another-secret", 401, 0), (SIGNING_SECRET, 200, 1)]
        {
            let mut request = reqwest::Client::new().post(format!("{}/slack/{route}", app.url));
            for (name, value) in
                run_python_tool("sign", secret, &body).unwrap().as_object().unwrap()
            {
                request = request.header(name, value.as_str().unwrap());
            }
            assert_eq!(
                request.body(body.clone()).send().await.unwrap().status(),
                status,
                "{route}"
            );
            assert_eq!(app.handler.take_events().len(), expected_count, "{route}");
        }
    }
}

#[test]
fn manifest_matches_slack_schema() {
    let schema = get_sample_path("manifest/manifest.schema.1.0.0.json");
    let validate_manifest =
        |manifest: &str| run_python_tool("manifest", schema.to_str().unwrap(), manifest);
    assert_eq!(validate_manifest(MANIFEST).unwrap()["settings"]["socket_mode_enabled"], true);
    let invalid_manifest = MANIFEST.replace("should_escape: true", "should_escape: 3");
    assert!(validate_manifest(&invalid_manifest).unwrap_err().contains("ValidationError"));
}
