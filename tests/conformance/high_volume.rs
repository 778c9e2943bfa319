//! A single question in a low-volume channel is reported from a window of 100,000 messages.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use test_support::model::Reply;
use triage_core::id::Ts;

use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};

const MESSAGE_COUNT: usize = 100_000;
const QUESTION: &str = "Can someone reissue the invoice for order 4471?";

/// Generates twenty hours of alerts, chat and other unanswered questions.
fn generate_messages(harness: &CliHarness) -> Vec<(Timestamp, Value)> {
    let users: Vec<_> =
        (0..30).map(|index| harness.slack.ensure_user(&format!("person{index}"))).collect();
    let start = get_time_minutes_ago(21 * 60);
    let build_message = |index: usize| {
        let user = &users[index / 7 % users.len()];
        let message = match index % 50 {
            0 => {
                json!({"user": user, "text": format!("Does anyone know why job {index} is slow?")})
            }
            1..25 => {
                json!({"user": user, "text": format!("batch {index} went through on my side")})
            }
            _ => json!({
                "subtype": "bot_message", "bot_id": "B0PAGER", "username": "Pager",
                "text": format!("[FIRING] Disk almost full on host-{}", index % 997),
            }),
        };
        (start + SignedDuration::from_millis(720 * index as i64), message)
    };
    (1..MESSAGE_COUNT).map(build_message).collect()
}

#[track_caller]
fn assert_all_read(report: &Value) {
    let sources = report["sources"].as_array().unwrap();
    assert!(sources.iter().all(|source| source["status"] == "read"), "{sources:?}");
    let read_count: u64 = sources.iter().map(|source| source["messages"].as_u64().unwrap()).sum();
    assert_eq!(read_count, MESSAGE_COUNT as u64);
}

#[tokio::test(flavor = "multi_thread")]
async fn digest_includes_question_when_model_returns_no_items() {
    let harness = CliHarness::new().await;
    harness.api.set_response_builder(|_| Reply::StructuredOutput(json!({"items": []})));
    for (time, message) in generate_messages(&harness) {
        harness.slack.add_raw_message_at("alerts", message, time);
    }
    harness.slack.add_message_at("support", "ana", QUESTION, get_time_minutes_ago(10 * 60));

    assert_all_read(&harness.run_command("run --json").await.assert_exit_code(0).parse_json());
    let [request] = &harness.api.get_requests()[..] else { panic!("not exactly one request") };
    assert!(
        request.get_input_text().contains(QUESTION),
        "the model input does not contain QUESTION"
    );
    assert!(harness.render_digests()[0].contains(QUESTION), "{}", harness.render_digests()[0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn export_digest_includes_question_without_model() {
    let harness = CliHarness::new().await;
    let question = (get_time_minutes_ago(10 * 60), json!({"user": "U0ANA", "text": QUESTION}));
    let mut days = BTreeMap::<String, Vec<Value>>::new();
    for (channel, messages) in
        [("alerts", generate_messages(&harness)), ("support", vec![question])]
    {
        for (time, mut message) in messages {
            message["ts"] = json!(Ts::from(time));
            let file = format!("export/{channel}/{}.json", time.strftime("%F"));
            days.entry(file).or_default().push(message);
        }
    }
    for (file, messages) in days {
        harness.write_file(&file, Value::from(messages).to_string());
    }
    let channels = json!([{"id": "C1", "name": "alerts"}, {"id": "C2", "name": "support"}]);
    harness.write_file("export/channels.json", channels.to_string());

    let report = harness
        .run_command("preview --export export --no-model --json")
        .await
        .assert_exit_code(0)
        .parse_json();
    assert_all_read(&report);
    harness
        .run_command("preview --export export --no-model")
        .await
        .assert_exit_code(0)
        .assert_output_contains(QUESTION);
}
