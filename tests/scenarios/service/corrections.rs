//! A responder's corrections are sent to the model as examples, while their text is stored and
//! accessible.

use super::{QUESTION, assert_contains, assert_omits, choose_option, post_digest};
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::serve_process::InboundTransport;

/// Returns the harness after `user` has dismissed an item, and the `ts` of its message.
async fn dismiss_item(user: &str) -> (CliHarness, String) {
    let harness = CliHarness::new().await;
    let ts = harness.slack.add_message_at("support", "ana", QUESTION, get_time_minutes_ago(300));
    harness.slack.join_channel("triage", &harness.slack.ensure_user("nora"));
    harness.write_config(&format!("responders = [\"{}\"]", harness.slack.ensure_user("ben")));
    let server = harness.start_server(InboundTransport::Socket).await;
    post_digest(&harness, "a").await;
    choose_option(&harness, &server, user, "Not an item").await;
    server.terminate_process().await.assert_exit_code(0);
    (harness, ts)
}

async fn get_next_model_input(harness: &CliHarness, key: &str) -> String {
    harness.slack.add_message("alerts", "olga", &format!("Who owns disk {key}?"));
    post_digest(harness, key).await;
    harness.api.get_requests().pop().unwrap().get_input_text()
}

#[tokio::test]
async fn example_is_omitted_after_deletion_access_change_or_erasure() {
    for cause in ["deletion", "access", "erasure"] {
        let (harness, ts) = dismiss_item("ben").await;
        assert_contains(
            &get_next_model_input(&harness, "b").await,
            &format!("| no item: {QUESTION}"),
        );
        match cause {
            "deletion" => harness.slack.delete_message("support", &ts),
            "access" => harness.slack.make_channel_private("support"),
            _ => _ = harness.run_command("state erase-records").await.assert_exit_code(0),
        }
        assert_omits(&get_next_model_input(&harness, "c").await, "refunds fail");
    }
}

#[tokio::test]
async fn dismissal_by_non_responder_is_no_example() {
    let (harness, _) = dismiss_item("nora").await;
    assert_omits(&get_next_model_input(&harness, "b").await, "refunds fail");
}

#[tokio::test]
async fn corrections_become_labels_that_eval_scores() {
    let (harness, ts) = dismiss_item("ben").await;
    harness.run_command("items").await.assert_output_contains("Requests: 0");
    let labels = harness.run_command("items --labels").await.assert_exit_code(0).stdout;
    assert_omits(&labels, "refunds");
    harness.write_file("labels.json", labels);
    let date = ts.parse::<triage_core::id::Ts>().unwrap().to_timestamp().strftime("%F");
    let messages = serde_json::json!(harness.slack.get_messages("support"));
    harness.write_file(&format!("export/support/{date}.json"), messages.to_string());
    harness.write_file("export/channels.json", r#"[{"id": "C1", "name": "support"}]"#);
    let command = "eval --export export --labels labels.json --no-model";
    let table = harness.run_command(command).await.assert_exit_code(0).stdout;
    let cells: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(4).collect();
    assert_eq!(
        cells,
        [&format!("support-{ts}"), "0", "0", "1"],
        "expected 0 labelled items and 1 ranked item"
    );
}
