//! `eval`, on a generated export.

use serde_json::json;

use crate::support::cli_harness::CliHarness;

#[tokio::test]
async fn eval_scores_urgent_items_against_urgent_labels() {
    // The rules rank the two outages `urgent`, and the two questions `action`.
    let cases = [
        ("checkout", "Checkout is down for all customers", "urgent"),
        ("login", "Production login is down, nobody can sign in", "action"),
        ("keys", "How do I rotate the signing key for staging?", "urgent"),
        ("billing", "Can someone resend invoice 12?", "urgent"),
    ];
    let (harness, ts) = (CliHarness::new().await, "1799056800.000100");
    for (channel, text, _) in cases {
        std::fs::create_dir_all(harness.resolve_path(format!("export/{channel}"))).unwrap();
        let messages = json!([{"type": "message", "user": "UANA", "ts": ts, "text": text}]);
        harness.write_file(&format!("export/{channel}/2027-01-04.json"), messages.to_string());
    }
    let channels = cases.map(|(channel, ..)| json!({"id": channel, "name": channel}));
    harness.write_file("export/channels.json", json!(channels).to_string());
    harness.write_file("export/users.json", json!([{"id": "UANA", "name": "ana"}]).to_string());
    let expected_items = cases.map(
        |(channel, _, priority)| json!({"channel": channel, "ts": [ts], "priority": priority}),
    );
    let labels = json!([{
        "name": "monday", "since": "2027-01-04T00:00:00Z", "until": "2027-01-04T12:00:00Z",
        "needs": expected_items,
    }]);
    let command = format!(
        "eval --no-model --export {} --labels {}",
        harness.resolve_path("export").display(),
        harness.write_file("labels.json", labels.to_string()).display()
    );

    let report = harness.run_command(&format!("{command} --json")).await;
    let total = &report.assert_exit_code(0).parse_json()["total"];
    assert_eq!((&total["recall"], &total["precision"]), (&json!(1.0), &json!(1.0)));
    assert_eq!(
        total["urgent"],
        json!({"needs": 3, "matched": 1, "items": 2, "recall": 1.0 / 3.0, "precision": 0.5})
    );
    let table = harness.run_command(&command).await.assert_exit_code(0);
    table.assert_output_contains("URGENT RECALL").assert_output_contains("0.33");
}
