//! Every message is fetched, and every source that cannot be fetched is reported.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use triage_engine::jobs::{TimeRange, create_preview};
use triage_engine::run::{Run, Trigger};

use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};

/// An Atom feed on loopback, with a secret in its URL.
pub struct FakeFeed {
    pub url: String,
    body: Arc<Mutex<String>>,
}

impl FakeFeed {
    pub async fn start_server() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/history.atom?key=feed-secret", listener.local_addr().unwrap());
        let body = Arc::new(Mutex::new(String::new()));
        let shared_body = body.clone();
        let router =
            axum::Router::new().fallback(async move || shared_body.lock().unwrap().clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, body }
    }

    pub fn set_entries(&self, entries: &[(&str, &str, Timestamp)]) {
        let feed = maud::html! {
            feed xmlns="http://www.w3.org/2005/Atom" {
                title { "Status" }
                @for (id, title, date) in entries {
                    entry { id { (id) } title { (title) } updated { (date) } link href={ "https://status.example.com/" (id) } {} }
                }
            }
        };
        *self.body.lock().unwrap() = feed.into_string();
    }
}

async fn get_model_input(harness: &CliHarness) -> String {
    harness.run_command("brief").await.assert_exit_code(0).stdout
}

async fn post_digest(harness: &CliHarness, key: &str, expected_exit_code: i32) -> Value {
    harness
        .run_command(&format!("run --json --key {key}"))
        .await
        .assert_exit_code(expected_exit_code)
        .parse_json()
}

fn build_alert(text: &str) -> Value {
    json!({"subtype": "bot_message", "bot_id": "B0ALERTS", "username": "alertmanager", "text": text})
}

#[tokio::test]
async fn brief_command_prints_exact_model_input() {
    let harness = CliHarness::new().await;
    harness.slack.add_message_at("support", "ana", "Is checkout down?", get_time_minutes_ago(30));
    let printed = get_model_input(&harness).await;
    post_digest(&harness, "a", 0).await;
    let remove_time_line =
        |model_input: &str| model_input.lines().skip(1).collect::<Vec<_>>().join("\n");
    assert_eq!(
        remove_time_line(&printed),
        remove_time_line(&harness.api.get_requests()[0].get_input_text())
    );
}

#[tokio::test]
async fn fetch_parses_blank_alert_and_unknown_block() {
    let harness = CliHarness::new().await;
    let mut blank = build_alert("");
    blank["attachments"] = json!([{"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "ledger-db disk 97%"}}]}]);
    harness.slack.add_raw_message("alerts", blank);
    for index in 0..29 {
        harness.slack.add_message("support", "ana", &format!("Note {index}"));
    }
    let poll = json!({"subtype": "poll_closed", "user": harness.slack.ensure_user("ben"), "text": "Lunch poll", "blocks": [{"type": "gauge", "value": 7}]});
    harness.slack.add_raw_message("support", poll);

    assert_eq!(post_digest(&harness, "a", 0).await["sources"][0]["messages"], 30);
    let model_input = harness.api.get_requests()[0].get_input_text();
    assert!(
        model_input.contains("ledger-db disk 97%") && model_input.contains("Lunch poll"),
        "{model_input}"
    );
}

#[tokio::test]
async fn reply_to_old_thread_is_ranked_once_with_parent() {
    let harness = CliHarness::new().await;
    let root = harness.slack.add_message_at(
        "support",
        "ana",
        "Are refunds slow today",
        get_time_minutes_ago(3 * 24 * 60),
    );
    post_digest(&harness, "morning", 0).await;
    harness.slack.add_reply("support", &root, "ana", "now every refund fails");

    assert_eq!(post_digest(&harness, "afternoon", 0).await["sources"][0]["messages"], 1);
    let model_input = harness.api.get_requests()[0].get_input_text();
    assert!(
        model_input.contains("Are refunds slow today")
            && model_input.contains("now every refund fails"),
        "{model_input}"
    );
    assert_eq!(post_digest(&harness, "evening", 0).await["sources"][0]["messages"], 0);
}

#[tokio::test]
async fn unread_channel_is_reported_and_fetched_later() {
    let harness = CliHarness::new().await;
    harness.slack.add_message_at("support", "ana", "Is checkout down?", get_time_minutes_ago(600));
    harness.slack.remove_bot("support");
    assert_eq!(post_digest(&harness, "a", 3).await["sources"][0]["status"], "unread");
    let digest = &harness.render_digests()[0];
    assert!(
        digest.contains("#support")
            && digest.contains("not in the channel")
            && !digest.contains("Nothing needs"),
        "{digest}"
    );

    harness.slack.invite_bot("support");
    assert_eq!(post_digest(&harness, "b", 0).await["sources"][0]["messages"], 1);
}

#[tokio::test]
async fn missing_channel_does_not_block_others_and_is_fetched_once_created() {
    let harness = CliHarness::new().await;
    harness.write_config("channels = \"#support, #billing\"");
    harness.slack.add_message("support", "ana", "Is checkout down?");
    assert_eq!(post_digest(&harness, "a", 3).await["sources"][1]["status"], "unread");
    assert!(
        harness.render_digests()[0].contains("checkout")
            && harness.render_dms("olga")[0].contains("billing")
    );

    harness.slack.create_channel("billing", &["ana"]);
    harness.slack.add_message_at(
        "billing",
        "ana",
        "Where is my invoice?",
        get_time_minutes_ago(600),
    );
    assert_eq!(post_digest(&harness, "b", 0).await["sources"][1]["messages"], 1);
}

async fn run_digest_at(harness: &AppHarness, time: &str) -> String {
    harness.clock.sleep_until(time).await;
    harness.run_digest().await;
    harness.slack.get_posts("triage").pop().unwrap().render_text()
}

#[tokio::test(start_paused = true)]
async fn replaced_channel_is_fetched_until_inactive() {
    let harness = AppHarness::new("2027-01-04T08:10:00Z", "");
    let questions = ["Is the refund stuck?", "Why is checkout down?", "Who is on call?"];
    let mut question_timestamps = vec![harness.slack.add_message("support", "ana", questions[0])];
    run_digest_at(&harness, "2027-01-04T08:20:00Z").await;
    harness.clock.sleep_until("2027-01-04T10:00:00Z").await;
    question_timestamps.push(harness.slack.add_message("support", "ben", questions[1]));
    harness.slack.rename_channel("support", "support-old");
    harness.slack.create_channel("support", &["ana"]);
    harness.slack.add_message("support", "ana", questions[2]);

    for time in ["2027-01-04T15:10:00Z", "2027-01-05T08:10:00Z"] {
        let digest = run_digest_at(&harness, time).await;
        let mut expected = questions.into_iter().chain(["#support-old: its name in the config"]);
        assert!(expected.all(|substring| digest.contains(substring)), "{digest}");
    }
    question_timestamps
        .iter()
        .for_each(|ts| harness.slack.add_reaction("support-old", ts, "olga", "white_check_mark"));
    assert!(run_digest_at(&harness, "2027-01-05T15:10:00Z").await.contains("checked off"));
    run_digest_at(&harness, "2027-01-20T08:10:00Z").await;
    run_digest_at(&harness, "2027-01-20T15:10:00Z").await;
    assert!(!run_digest_at(&harness, "2027-01-21T08:10:00Z").await.contains("support-old"));
}

#[tokio::test(start_paused = true)]
async fn withheld_replaced_channel_keeps_items_and_reports_removal() {
    for (has_item, expected) in [(true, "1 item needs a person"), (false, "will not be read again")]
    {
        let harness = AppHarness::new("2027-01-04T08:10:00Z", "");
        harness.slack.add_message(
            "support",
            "ana",
            if has_item { "Is the refund stuck?" } else { "Good morning" },
        );
        run_digest_at(&harness, "2027-01-04T08:20:00Z").await;
        harness.slack.rename_channel("support", "support-old");
        harness.slack.create_channel("support", &["ana"]);
        harness.slack.ensure_guest("gus");
        harness.slack.join_channel("triage", "gus");
        let mut digest = run_digest_at(&harness, "2027-01-13T08:10:00Z").await;
        if has_item {
            harness.slack.leave_channel("triage", "gus");
            digest = run_digest_at(&harness, "2027-01-13T15:10:00Z").await;
        }
        assert!(digest.contains(expected), "{digest}");
    }
}

#[tokio::test(start_paused = true)]
async fn preview_without_since_starts_at_end_of_last_digest() {
    let harness = AppHarness::new("2027-01-04T08:10:00Z", "");
    harness.run_digest().await;
    harness.clock.sleep_until("2027-01-04T09:00:00Z").await;
    harness.slack.add_message("support", "ana", "Is the refund stuck?");
    harness.clock.sleep_until("2027-01-07T09:00:00Z").await;
    let (engine, range) =
        (harness.build_engine().await, TimeRange { since: None, until: Some(harness.clock.now()) });
    let mut run = Run::start("team", Trigger::Preview, harness.clock.now());
    let preview =
        create_preview(&engine, &mut run, &harness.config.digests[0], None, range).await.unwrap();
    assert_eq!(preview.rendered.prepared.digest.list_items().len(), 1);
}

#[tokio::test]
async fn renamed_and_archived_channels_are_tracked_and_reported() {
    let harness = CliHarness::new().await;
    post_digest(&harness, "a", 0).await;
    harness.slack.rename_channel("support", "helpdesk");
    harness.slack.archive_channel("alerts");
    harness.slack.add_message("helpdesk", "ana", "Is checkout down?");
    post_digest(&harness, "b", 0).await;
    let digest = &harness.render_digests()[1];
    assert!(
        ["checkout", "renamed from #support", "archived"]
            .iter()
            .all(|substring| digest.contains(substring)),
        "{digest}"
    );
}

#[tokio::test]
async fn recovery_does_not_resolve_alert_of_other_host() {
    let harness = CliHarness::new().await;
    harness.slack.add_raw_message_at(
        "alerts",
        build_alert("[FIRING] QueueLag host=b"),
        get_time_minutes_ago(100),
    );
    for index in 0..20 {
        harness.slack.add_raw_message_at(
            "alerts",
            build_alert("[FIRING] QueueLag host=a"),
            get_time_minutes_ago(90 - 2 * index),
        );
        harness.slack.add_raw_message_at(
            "alerts",
            build_alert("[RESOLVED] QueueLag host=a"),
            get_time_minutes_ago(89 - 2 * index),
        );
    }
    assert_eq!(get_model_input(&harness).await.matches("host=a").count(), 1);

    let report =
        harness.run_command("run --json --no-model").await.assert_exit_code(0).parse_json();
    let open: Vec<&Value> = report["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["priority"] != "fyi")
        .collect();
    assert!(
        matches!(open.as_slice(), [only] if only["title"].as_str().unwrap().contains("host=b")),
        "{open:?}"
    );
    assert!(
        harness.render_digests()[0].lines().filter(|line| line.contains("host=a")).count() <= 1,
        "{}",
        harness.render_digests()[0]
    );
}

#[tokio::test]
async fn ignored_bot_is_counted_and_excluded() {
    let harness = CliHarness::new().await;
    harness.write_config("ignore = \"AlertManager\"");
    harness.slack.add_raw_message("alerts", build_alert("[FIRING] QueueLag host=b"));
    assert_eq!(
        post_digest(&harness, "a", 0).await["sources"][1],
        json!({"name": "#alerts", "status": "read", "messages": 0, "ignored": 1})
    );
}

#[tokio::test]
async fn feed_entry_is_new_after_content_change_but_not_date_change() {
    let (harness, feed) = (CliHarness::new().await, FakeFeed::start_server().await);
    harness.write_config(&format!("channels = []\nfeeds = [\"{}\"]", feed.url));
    let last_year =
        ("inc-1", "an old incident", Timestamp::now() - SignedDuration::from_hours(9_000));
    let mut counts = Vec::new();
    for (key, title, age) in
        [("a", "minor delays", 60), ("b", "full outage", 60), ("c", "full outage", 0)]
    {
        feed.set_entries(&[("inc-41", title, get_time_minutes_ago(age)), last_year]);
        let report = post_digest(&harness, key, 0).await;
        assert!(!report.to_string().contains("feed-secret"));
        counts.push(report["sources"][0]["messages"].clone());
    }
    assert_eq!(counts, [1, 1, 0]);
    assert!(harness.render_digests()[1].contains("full outage"), "{}", harness.render_digests()[1]);
    assert!(!format!("{:?}", harness.slack.get_all_posts()).contains("feed-secret"));
}

#[tokio::test]
async fn invalid_feed_is_reported_and_does_not_block_digest() {
    let (harness, feed) = (CliHarness::new().await, FakeFeed::start_server().await);
    *feed.body.lock().unwrap() = "<html><body>Sign in</body></html>".into();
    harness.write_config(&format!("feeds = [\"{}\"]", feed.url));
    harness.slack.add_message("support", "ana", "Is checkout down?");
    assert_eq!(post_digest(&harness, "a", 3).await["sources"][2]["status"], "unread");
    assert!(harness.render_digests()[0].contains("checkout"));
}

#[tokio::test]
async fn alert_burst_does_not_displace_low_volume_channel() {
    let harness = CliHarness::new().await;
    harness.slack.ensure_bot("pager");
    for host in 0..60 {
        let alert = format!("[FIRING] Disk almost full on host-{host}");
        harness.slack.add_message_at("alerts", "pager", &alert, get_time_minutes_ago(600));
    }
    harness.slack.add_message_at(
        "support",
        "ana",
        "Can someone reissue my invoice?",
        get_time_minutes_ago(120),
    );
    harness.run_command("run --no-model").await.assert_exit_code(0);
    let digests = harness.render_digests();
    assert!(digests.len() > 1 && digests[0].contains("reissue my invoice"), "{digests:#?}");
}
