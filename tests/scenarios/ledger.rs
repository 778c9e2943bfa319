//! The commands `runs`, `report` and `replay`, and backup and erasure of the state that they read.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use test_support::model::Reply;
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, Run, RunSummary, Trigger};

use crate::support::cli_harness::CliHarness;
use crate::support::migration::MigrationFixture;
use crate::support::model_responses;

const UNSAFE_STRINGS: [&str; 6] = [
    "=HYPERLINK(\"https://example.com\",\"x\")",
    " \t+1+1",
    "@SUM(A1)",
    "a,b\t\"c\"\r\nd",
    "</li><script>alert(1)</script><img src=x>",
    "\u{1b}]0;title\u{7}\u{1b}[2J支払い",
];

fn build_row(digest: &str, outcome: Outcome, days_ago: i64) -> RunSummary {
    let time = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
    Run::start(digest, Trigger::Schedule, time).to_summary(outcome, None)
}

async fn create_harness_with_rows(rows: &[RunSummary]) -> CliHarness {
    let harness = CliHarness::new().await;
    let repositories = Repositories::open(
        triage_store::open_embedded(&harness.resolve_path("state")).await.unwrap(),
    )
    .await
    .unwrap();
    repositories.ledger.write_runs(rows).await.unwrap();
    repositories.close().await;
    harness
}

#[tokio::test]
async fn unsafe_text_is_escaped_in_every_format() {
    let rows = UNSAFE_STRINGS.map(|text| RunSummary {
        detail: Some(text.into()),
        ..build_row(text, Outcome::Failed, 0)
    });
    let harness = create_harness_with_rows(&rows).await;

    for (format, delimiter) in [("csv", b','), ("tsv", b'\t')] {
        let text = harness
            .run_command(&format!("runs --format {format}"))
            .await
            .assert_exit_code(0)
            .stdout;
        assert_eq!(text.lines().count(), 1 + rows.len(), "{text}");
        let mut reader =
            csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.as_bytes());
        let records: Vec<_> = reader.records().map(Result::unwrap).collect();
        let cells: Vec<&str> = records.iter().flatten().collect();
        assert!(cells.iter().all(|cell| !cell.trim().starts_with(['=', '+', '-', '@'])), "{text}");
        assert!(cells.iter().all(|cell| !cell.contains(char::is_control)), "{text}");
        assert!(
            cells.contains(&format!("'{}", UNSAFE_STRINGS[0]).as_str())
                && cells.contains(&"a,b \"c\" d")
        );
    }

    let ledger = harness.read_ledger().await;
    assert!(UNSAFE_STRINGS.iter().all(|text| ledger.iter().any(|row| row["detail"] == *text)));

    for command in ["runs".to_owned(), format!("runs show {}", rows[5].run)] {
        let text = harness
            .run_command(&command)
            .await
            .assert_exit_code(0)
            .assert_output_contains("支払い")
            .stdout;
        assert!(!text.contains(['\u{1b}', '\u{7}']), "{text:?}");
    }
    let page = harness
        .run_command("report --output -")
        .await
        .assert_exit_code(0)
        .assert_output_contains("&lt;script&gt;")
        .stdout;
    assert!(
        ["<script", "<img", "<a ", "<link", "\u{1b}"].iter().all(|markup| !page.contains(markup))
    );
}

#[tokio::test]
async fn csv_has_every_json_field() {
    let harness = create_harness_with_rows(&[build_row("team", Outcome::Posted, 0)]).await;
    let csv = harness.run_command("runs --format csv").await.assert_exit_code(0).stdout;
    let mut header: Vec<&str> = csv.lines().next().unwrap().split(',').collect();
    let ledger = harness.read_ledger().await;
    let mut fields: Vec<&str> = ledger[0].as_object().unwrap().keys().map(String::as_str).collect();
    header.sort();
    fields.sort();
    assert_eq!(header, fields);
}

#[tokio::test]
async fn runs_and_report_total_selected_period() {
    let build_posted_row = |digest, days_ago, cost_usd| RunSummary {
        cost_usd,
        ..build_row(digest, Outcome::Posted, days_ago)
    };
    let rows = [
        build_posted_row("team", 400, 8.0),
        build_posted_row("team", 20, 1.0),
        build_posted_row("other", 1, 0.25),
        build_row("team", Outcome::Missed, 2),
    ];
    let harness = create_harness_with_rows(&rows).await;

    harness
        .run_command("runs")
        .await
        .assert_exit_code(0)
        .assert_output_contains("$9.2500 for 4 runs");
    harness
        .run_command("runs --since 30d --digest Team")
        .await
        .assert_exit_code(0)
        .assert_output_contains("$1.0000 for 2 runs");
    harness
        .run_command("runs --digest teem")
        .await
        .assert_exit_code(0)
        .assert_output_contains("No run matches");
    harness
        .run_command("runs --format csv show last")
        .await
        .assert_exit_code(2)
        .assert_output_contains("takes --json");
    harness
        .run_command("runs --config slack-triage.toml show 1999")
        .await
        .assert_exit_code(2)
        .assert_output_contains("There is no run");
    harness
        .run_command("runs show 2")
        .await
        .assert_exit_code(2)
        .assert_output_contains("4 runs start with");

    let page = harness.run_command("report --output -").await.assert_exit_code(0);
    page.assert_output_contains("<b>2</b> digests posted")
        .assert_output_contains("<b>$1.25</b> spent")
        .assert_output_contains("<b>1</b> run with a fault");
    harness
        .run_command("report --weeks 104 --output -")
        .await
        .assert_exit_code(0)
        .assert_output_contains("<b>$9.25</b> spent");
}

#[tokio::test]
async fn empty_ledger_returns_empty_results_in_every_format() {
    let harness = CliHarness::new().await;
    assert_eq!(harness.read_ledger().await, [Value::Null; 0]);
    assert_eq!(
        harness.run_command("runs --format tsv").await.assert_exit_code(0).stdout.lines().count(),
        1
    );
    harness
        .run_command("replay last")
        .await
        .assert_exit_code(2)
        .assert_output_contains("No run has read a new message");
    harness
        .run_command("report")
        .await
        .assert_exit_code(0)
        .assert_output_contains("Wrote report.html");
    assert!(
        std::fs::read_to_string(harness.resolve_path("report.html")).unwrap().contains("No runs")
    );
}

#[tokio::test]
async fn replay_shows_prompt_diff_without_calling_slack() {
    let harness = CliHarness::new().await;
    for (user, text) in [
        ("ana", "Why do refunds fail?"),
        ("ben", "Who has the keys?"),
        ("olga", "Great demo, right?"),
    ] {
        harness.slack.add_message("support", user, text);
    }
    harness.slack.add_message("alerts", "ben", "FYI, the new certificate ends in 2029.");
    harness.run_command("run").await.assert_exit_code(0);
    harness.slack.reset_call_counts();

    harness.write_file("strict.md", "Be strict.");
    harness.api.set_response_builder(|model_input| {
        let items = [
            model_responses::build_item(model_input, "urgent", "Refunds", "refunds fail"),
            model_responses::build_item(model_input, "action", "Keys", "has the keys"),
            model_responses::build_item(model_input, "fyi", "Certificate", "certificate ends"),
        ];
        Reply::StructuredOutput(
            json!({"items": items, "passed": {"chat": [model_responses::build_citation(model_input, "Great demo")["id"]]}}),
        )
    });
    let stdout = harness
        .run_command("replay last --prompt strict.md --model claude-haiku-5-5")
        .await
        .assert_exit_code(0)
        .stdout;
    insta::assert_snapshot!(stdout.lines().filter(|line| !line.contains('$')).collect::<Vec<_>>().join("\n"), @r"
       BEFORE  AFTER   TITLE
    ~  action  urgent  Refunds
       action  action  Keys
    +          fyi     Certificate
    -  action          Asked: Great demo, right?
    ");
    assert!(stdout.contains("3 of 4 changed"), "{stdout}");

    let requests = harness.api.get_requests();
    assert_eq!(requests[1].get_input_text(), requests[0].get_input_text());
    assert!(
        requests[1].get_system_prompt().contains("Be strict.")
            && requests[1].get_model() == "claude-haiku-5-5"
    );
    assert!(harness.slack.get_call_counts().is_empty());
    assert_eq!(harness.read_ledger().await[1]["trigger"], "replay");
}

#[tokio::test]
async fn restore_preserves_state_without_duplicate_posts() {
    let harness = CliHarness::new().await;
    let fixture = MigrationFixture::seed_store(&harness).await;
    harness.run_command("state backup backups/one").await.assert_exit_code(0);
    harness
        .run_command("state backup backups/one")
        .await
        .assert_exit_code(2)
        .assert_output_contains("not empty");
    harness
        .run_command("state restore backups/one")
        .await
        .assert_exit_code(2)
        .assert_output_contains("already contains state");

    std::fs::remove_dir_all(harness.resolve_path("state")).unwrap();
    harness
        .run_command("state restore backups")
        .await
        .assert_exit_code(2)
        .assert_output_contains("not a state directory");
    assert_eq!(std::fs::read_dir(harness.resolve_path("backups")).unwrap().count(), 1);
    harness.run_command("state restore backups/one").await.assert_exit_code(0);
    fixture.assert_state_preserved(&harness).await;
}

#[tokio::test]
async fn restoring_stale_backup_does_not_repost() {
    let harness = CliHarness::new().await;
    harness.run_command("run --key first").await.assert_exit_code(0);
    harness.run_command("state backup old").await.assert_exit_code(0);
    harness.slack.add_message("support", "ana", "Why do refunds fail?");
    harness.run_command("run --key second").await.assert_exit_code(0);

    std::fs::remove_dir_all(harness.resolve_path("state")).unwrap();
    harness.run_command("state restore old").await.assert_exit_code(0);
    harness
        .run_command("run --key second")
        .await
        .assert_exit_code(0)
        .assert_output_contains("Already posted");
    assert_eq!(harness.render_digests().len(), 2);
    // The backup predates the item, so the next run must recover it from Slack.
    harness
        .run_command("run --key third")
        .await
        .assert_exit_code(0)
        .assert_output_contains("refunds fail");
}

#[tokio::test]
async fn erase_records_removes_message_text_except_titles() {
    let harness = CliHarness::new().await;
    harness.slack.add_message(
        "support",
        "ana",
        "The marmalade shipment is late, who can chase it?",
    );
    harness.api.set_response_builder(|model_input| {
        Reply::StructuredOutput(json!({"items": [model_responses::build_item(model_input, "action", "Late delivery", "marmalade shipment")]}))
    });
    harness.run_command("run --key first").await.assert_exit_code(0);
    let is_on_disk = |text: &str| {
        let files = glob::glob(&format!("{}/**/*", harness.resolve_path("state").display()))
            .unwrap()
            .flatten();
        files
            .filter_map(|file| std::fs::read(file).ok())
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    assert!(is_on_disk("marmalade"));

    harness
        .run_command("state erase-records")
        .await
        .assert_exit_code(0)
        .assert_output_contains("Deleted 2 records");
    assert!(!is_on_disk("marmalade") && is_on_disk("Late delivery"));
    harness
        .run_command("runs show last")
        .await
        .assert_exit_code(0)
        .assert_output_contains("There is no record");
    harness
        .run_command("run --key second")
        .await
        .assert_exit_code(0)
        .assert_output_contains("Late delivery");
}
