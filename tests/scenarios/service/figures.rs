//! Service figures: the weekly post, and the report.

use serde_json::{Value, json};
use triage_engine::jobs::{build_service_clock, load_service_history};

use super::assert_contains;
use super::scheduling::start_service;
use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::model_responses::{build_question_response, parse_messages};

const SETTINGS: &str = r##"schedule = "0 8,15 * * Mon-Fri"
weekly_schedule = "0 9 * * Mon"
hours = "Mon-Fri 09:00-17:00"
channels = ["#support", "#security"]
[digest.watch]
reply_within = { "#support" = "1h" }
batch_interval = "12h"
"##;
const ANSWER: &str = "Done, I have resent it.";

/// Makes an item of each conversation with a question, unless its requester has said thanks.
pub fn build_response(model_input: &str) -> Value {
    let (mut items, mut handled) = (Vec::new(), Vec::new());
    for conversation in model_input.split("\n\n") {
        match parse_messages(conversation).find(|(_, text)| text.contains("thank you")) {
            Some((id, _)) => handled.push(id),
            None => items
                .extend(build_question_response(conversation)["items"].as_array().unwrap().clone()),
        }
    }
    json!({"items": items, "passed": {"handled": handled}})
}

pub fn list_figure_posts(harness: &AppHarness) -> Vec<String> {
    let posts = harness.slack.get_posts("triage").into_iter().map(|post| post.render_text());
    posts.filter(|text| text.contains("service figures")).collect()
}

#[tokio::test(start_paused = true)]
async fn weekly_post_counts_every_request_once_in_working_time() {
    let harness = AppHarness::new("2027-03-01T09:30:00Z", SETTINGS);
    harness.model.set_response_builder(|model_input| Ok(build_response(model_input)));
    let slack = &harness.slack;
    slack.create_channel("security", &["olga", "ana", "ben"]);
    let service = start_service(&harness).await;
    let advance_clock_to =
        async |time: &str| harness.clock.sleep_until(&format!("2027-03-{time}:00Z")).await;

    // The first is answered between two digests, the second overnight, and the third never.
    for (number, asked_at, answered_at) in [
        (1, "01T10:00", Some("01T10:10")),
        (2, "02T16:00", Some("03T10:30")),
        (3, "05T13:00", None),
    ] {
        advance_clock_to(asked_at).await;
        let question = format!("Can someone resend invoice {number}?");
        let root = slack.add_message("support", "ana", &question);
        slack.add_message("security", "ben", &format!("Who rotated vault key {number}?"));
        if let Some(time) = answered_at {
            advance_clock_to(time).await;
            slack.add_reply("support", &root, "olga", ANSWER);
            slack.add_reply("support", &root, "ana", "Perfect, thank you!");
        }
    }
    advance_clock_to("08T07:00").await;
    slack.make_channel_private("security");
    let replica = start_service(&harness).await;
    advance_clock_to("08T09:05").await;
    service.stop().await;
    replica.stop().await;
    let service = start_service(&harness).await;
    advance_clock_to("08T12:00").await;
    service.stop().await;
    let [post] = &list_figure_posts(&harness)[..] else { panic!("expected one post") };
    insta::assert_snapshot!("weekly_figures", post);

    // Closed items are purged after 14 days, and their requests still count.
    advance_clock_to("30T08:30").await;
    harness.run_digest().await;
    advance_clock_to("30T15:30").await;
    harness.run_digest().await;
    let (engine, digest) = (harness.build_engine().await, &harness.config.digests[0]);
    let since = "2027-03-01T00:00:00Z".parse().unwrap();
    let history = load_service_history(&engine.repositories, digest, since, harness.clock.now())
        .await
        .unwrap();
    assert!(history.items.iter().all(|item| !item.title.contains("invoice 2")));
    let requests = history.timings.iter().filter(|timing| timing.source_name == "#support");
    let figures = build_service_clock(digest, history.read_until).compute_figures(requests);
    assert_eq!((figures.request_count, figures.unanswered_count, figures.expired_count), (3, 1, 1));
    assert_eq!(figures.first_reply.unwrap().median.as_mins(), 150);
}

#[tokio::test]
async fn figures_are_first_in_report_and_last_in_item_list() {
    let harness = CliHarness::new().await;
    let asked_at = get_time_minutes_ago(200);
    let root =
        harness.slack.add_message_at("support", "ana", "Can someone resend invoice 1?", asked_at);
    harness.slack.add_reply_at(
        "support",
        &root,
        "olga",
        ANSWER,
        asked_at + jiff::SignedDuration::from_mins(12),
    );
    harness.slack.add_message_at(
        "support",
        "ben",
        "Why do refunds fail since noon?",
        get_time_minutes_ago(60),
    );
    harness.run_command("preview --no-model").await.assert_exit_code(0);
    harness.run_command("items").await.assert_output_contains("Requests: 0");
    harness.run_command("run --no-model").await.assert_exit_code(0);

    let table = harness.run_command("items").await.stdout;
    assert_contains(
        &table,
        "Requests: 2, 1 without a reply, 1 still open\nFirst reply: median 12m, p90 1h",
    );
    assert_contains(&table, "Times count every hour");
    let page = harness.run_command("report --output -").await.assert_exit_code(0).stdout;
    assert_contains(page.split_once("digest posted").unwrap().0, "<b>12m</b>median first reply");
}

#[tokio::test]
async fn export_report_needs_no_config() {
    let harness = CliHarness::new().await;
    std::fs::remove_file(harness.resolve_path("slack-triage.toml")).unwrap();
    let (root, reply) = ("1600000000.000000", "1600001800.000000");
    let messages = json!([
        {"type": "message", "user": "U1", "ts": root, "thread_ts": root, "text": "Can someone resend invoice 1?"},
        {"type": "message", "user": "U2", "ts": reply, "thread_ts": root, "text": ANSWER},
        {"type": "message", "user": "U3", "ts": "1600010000.000000", "text": "Why do refunds fail since noon?"},
        {"type": "message", "user": "U4", "ts": "1600028000.000000", "text": "Good night"},
    ]);
    harness.write_file("export/channels.json", json!([{"id": "C1", "name": "help"}]).to_string());
    harness.write_file("export/help/2020-09-13.json", messages.to_string());
    let page =
        harness.run_command("report --export export --output -").await.assert_exit_code(0).stdout;
    for expected in ["<b>30m</b>median first reply", "p90 5h", "1 without a reply", "1 open item"] {
        assert_contains(&page, expected);
    }
    assert!(!page.contains("invoice"));
}

#[tokio::test]
async fn user_and_channel_names_stay_text_in_the_report_and_csv() {
    const NAME: &str = "=1+<img src=x>";
    let harness = CliHarness::new().await;
    let asked_at = get_time_minutes_ago(200);
    let ts =
        harness.slack.add_message_at("support", NAME, "Can someone resend invoice 1?", asked_at);
    harness.slack.add_reaction("support", &ts, "@<script>", "eyes");
    harness.run_command("run --no-model").await.assert_exit_code(0);
    let csv = harness.run_command("items --format csv").await.stdout;
    assert!(csv.contains(&format!(",'{NAME},")) && csv.contains(",'@<script>,"), "{csv}");

    let messages = json!([{"type": "message", "user": "U1", "ts": "1600000000.000000", "text": "Can someone resend invoice 1?"}]);
    harness.write_file("export/channels.json", json!([{"id": "C1", "name": NAME}]).to_string());
    harness.write_file(&format!("export/{NAME}/2020-09-13.json"), messages.to_string());
    for (flags, expected) in [("", "&lt;script&gt;"), ("--export export", "&lt;img src=x&gt;")] {
        let page = harness.run_command(&format!("report {flags} --output -")).await.stdout;
        assert_contains(&page, expected);
        assert!(!page.contains("<script") && !page.contains("<img"), "{page}");
    }
}
