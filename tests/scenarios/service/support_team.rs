//! Two weeks of a support team with 25 customer channels, two time zones and a holiday.

use std::path::Path;
use std::time::Duration;

use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use triage_engine::config::Config;
use triage_engine::run::Outcome;
use triage_sandbox::slack::Server;
use triage_server::Service;
use triage_slack::events::DialogChoice;

use super::figures::{build_response, list_figure_posts};
use super::scheduling::start_service;
use super::team_fixture::{TeamFixture, add_customer};
use super::{assert_contains, assert_omits};
use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::{CliHarness, build_team_config};
use crate::support::model_responses::{build_order_response, parse_messages};

const SHARE: &str = r##"share = ["#ext-*"]"##;
/// `batch_interval` is long, since the test's run time grows with the number of polls.
const SETTINGS: &str = r##"channels = ["#alerts", "#ext-*"]
exclude = ["#ext-test-*"]
responders = ["@support"]
timezone = "Europe/Berlin"
hours = "Mon-Fri 09:00-18:00"
holidays = ["2026-01-19"]
schedule = [
  { cron = "0 9 * * Mon-Fri", timezone = "Europe/Berlin" },
  { cron = "0 9 * * Mon-Fri", timezone = "America/New_York" },
]
weekly_schedule = "30 17 * * Fri"
ticket_url = "https://tickets.example/new?title={title}&body={link}"
[digest.watch]
notify = ["@support"]
escalate_to = ["@leads"]
reply_within = { "#ext-00" = "30m", "*" = "4h" }
batch_interval = "1h"
"##;
const MUTED_ALERT: &str = "StagingDiskFull";

/// Extends `build_response` with an item for each alert, and one for all reports of an outage.
fn build_team_response(model_input: &str) -> Value {
    let mut response = build_response(model_input);
    let alerts = parse_messages(model_input).filter(|(_, text)| text.contains(MUTED_ALERT)).map(|(id, _)| {
        json!({"priority": "action", "title": "The staging disk is full", "cite": [{"id": id, "quote": MUTED_ALERT}]})
    });
    let outage = build_order_response(model_input);
    let items = response["items"].as_array_mut().unwrap();
    items.extend(alerts.chain(outage["items"].as_array().unwrap().clone()));
    response["settled"] = outage["settled"].clone();
    response
}

/// An invoice request has an item, and costs a model request, only if the watch ran before its answer.
fn remove_poll_dependent_lines(text: &str) -> String {
    let is_kept = |line: &&str| !line.contains("resend invoice") && !line.starts_with("Spent");
    text.lines().filter(is_kept).collect::<Vec<_>>().join("\n")
}

/// The dates are in the past, so that the CLI, which has the real clock, can report on them.
#[tokio::test(start_paused = true)]
async fn support_team_runs_two_weeks_from_slack() {
    let harness = set_up_workspace().await;
    let server = harness.slack.start_server().await.unwrap();
    let team = TeamFixture { service: start_service(&harness).await, harness };
    run_first_monday(&team).await;
    run_outage(&team).await;
    run_rest_of_first_week(&team).await;
    run_second_week(&team).await;
    team.service.stop().await;
    assert_snapshot!("weekly_posts", list_figure_posts(&team.harness).join("\n\n"));

    let ledger = team.harness.build_engine().await.repositories.ledger;
    let runs = ledger.list_runs(Timestamp::UNIX_EPOCH).await.unwrap();
    assert!(runs.iter().all(|run| run.outcome != Outcome::Missed));
    assert_eq!(team.list_posts("slot").len(), 1 + 9 * 2, "the setup, then nine days in two zones");
    let watch_posts = team.list_posts("watch");
    for post in team.harness.slack.get_all_posts() {
        assert_omits(&post.render_text(), "excluded channel");
        assert!(
            post.extract_mentions().is_empty() || watch_posts.iter().any(|it| it.ts == post.ts)
        );
    }

    team.harness.clock.add_offset(SignedDuration::from_hours(24));
    let team = TeamFixture { service: Service::new(team.harness.build_engine().await), ..team };
    team.send_command("ben", "status", "Watch: no poll has succeeded since Fri 23 Jan").await;
    check_cli_output(&team.harness, server).await;
}

/// The first run withholds every customer channel, and the owner pastes the suggested setting.
async fn set_up_workspace() -> AppHarness {
    let mut harness = AppHarness::new("2026-01-12T06:00:00Z", SETTINGS);
    let slack = harness.slack.clone();
    (0..24).for_each(|number| add_customer(&slack, number));
    slack.create_channel("ext-test-1", &["olga"]);
    slack.set_user_group("support", &["olga", "ana", "ben"]);
    slack.set_user_group("leads", &["olga"]);
    harness.model.set_response_builder(|model_input| Ok(build_team_response(model_input)));
    harness.run_digest().await;
    let [notice] = &slack.get_dms("olga")[..] else { panic!("expected one owner notice") };
    assert_contains(&notice.render_text(), "24 channels were withheld");
    assert_contains(&notice.render_text(), SHARE);
    let config = build_team_config(&slack, &format!("{SHARE}\n{SETTINGS}"));
    harness.config = Config::parse(&config, Path::new("")).unwrap();
    harness
}

/// Uses each option of the menu.
async fn run_first_monday(team: &TeamFixture) {
    let slack = &team.harness.slack;
    team.advance_clock_to("12T07:00").await;
    slack.add_message("ext-test-1", "olga", "Does the excluded channel work?");
    let requests = [
        "Why does our export time out?",
        "Can you raise our API limit?",
        "Could you add SSO to our plan?",
        "Is anyone going to the conference?",
        "Why do our webhooks arrive twice?",
        "Can you send us the signed contract today?",
    ];
    for (number, text) in requests.iter().enumerate() {
        team.add_request(number, text);
        tokio::time::sleep(Duration::from_mins(1)).await;
    }
    team.fire_alert(MUTED_ALERT);
    team.advance_clock_to("12T08:10").await;
    assert_snapshot!("first_digest", team.render_last_digest());
    for user in ["ben", "ana", "ben"] {
        team.choose_option(user, "export", "Mine").await;
    }
    team.choose_option("ana", "webhooks", "Change priority to urgent").await;
    team.choose_option("ben", "conference", "Not an item").await;
    team.choose_option("ben", "disk", "Mute this alert").await;
    let ben = DialogChoice::Assignee(slack.ensure_user("ben").as_str().into());
    team.submit_dialog("API limit", "Assign…", ben).await;
    let snooze_end = DialogChoice::SnoozeEnd("2026-01-20T07:00:00Z".parse().unwrap());
    team.submit_dialog("SSO", "Snooze until…", snooze_end).await;
    let ticket = team.choose_option("ana", "export", "Make a ticket").await;
    assert_contains(&ticket.unwrap().to_string(), "https://tickets.example/new?title=");
    assert_snapshot!("first_digest_after_clicks", team.render_last_digest());
    let [assignment] = &slack.get_dms("ben")[..] else { panic!("expected one DM") };
    assert_snapshot!("assignment", assignment.render_text());

    team.advance_clock_to("12T17:00").await;
    let watch_posts: Vec<_> =
        team.list_posts("watch").iter().map(|post| post.render_text()).collect();
    assert_snapshot!("reminders", watch_posts.join("\n\n"));
    team.fire_alert(MUTED_ALERT);
    team.advance_clock_to("13T08:10").await;
    assert_snapshot!("second_digest", team.render_last_digest());
    team.choose_option("ben", "contract", "Done").await;
}

/// Two customers report one outage between slots.
async fn run_outage(team: &TeamFixture) {
    team.advance_clock_to("13T09:00").await;
    let first = team.add_request(22, "We cannot pay for order 7, the page shows an error.");
    team.advance_clock_to("13T10:05").await;
    let second = team.add_request(23, "Our shoppers cannot pay for order 7 either.");
    team.advance_clock_to("13T11:10").await;
    let get_alert = || {
        let mut posts = team.list_posts("watch");
        posts.retain(|post| post.render_text().contains("order 7"));
        assert_eq!(posts.len(), 1);
        posts.remove(0)
    };
    team.choose_post_option(&get_alert(), "ana", "order 7", "Mine").await;
    assert_snapshot!("alert", get_alert().render_text());
    for (number, root) in [(22, first), (23, second)] {
        let reply = "Done, order 7 can be paid again.";
        team.harness.slack.add_reply(&format!("ext-{number}"), &root, "ana", reply);
    }
    team.advance_clock_to("13T14:10").await;
    assert_contains(&get_alert().render_text(), "Resolved: ");
}

/// Uses the commands and "Track this".
async fn run_rest_of_first_week(team: &TeamFixture) {
    team.advance_clock_to("14T09:00").await;
    team.add_answered_requests(6..16, 20).await;
    let statement = team.add_request(16, "Our renewal is due at the end of the month.");
    team.advance_clock_to("14T14:10").await;
    let model_input = team.harness.model.inputs.lock().unwrap().last().cloned().unwrap();
    assert_contains(&model_input, "no item: Is anyone going to the conference?");
    team.track_message("ext-16", &statement).await;
    team.advance_clock_to("15T08:10").await;
    let open_items = team.send_command("olga", "", "webhooks").await;
    assert_snapshot!("triage_command", open_items);
    assert_contains(&team.send_command("ana", "team", "webhooks").await, "4 items need a person");
    assert_snapshot!("mine", team.send_command("ben", "mine", "API limit").await);
    team.send_command("ben", "status", "Watch: on, with 1 post in the last 24 hours").await;
}

/// A customer joins on Friday evening, and Monday is a holiday. Uses App Home.
async fn run_second_week(team: &TeamFixture) {
    let slack = &team.harness.slack;
    team.advance_clock_to("16T17:00").await;
    add_customer(slack, 24);
    team.add_request(24, "How do we invite our colleagues?");
    let post_count = slack.get_posts("triage").len();
    team.advance_clock_to("20T06:59").await;
    assert_eq!(slack.get_posts("triage").len(), post_count, "no slot or reminder is due");
    team.advance_clock_to("20T08:10").await;
    assert_snapshot!("digest_after_holiday", team.render_last_digest());
    team.choose_option("ana", "export", "Done").await;
    team.advance_clock_to("21T09:00").await;
    team.add_answered_requests(17..22, 35).await;
    team.advance_clock_to("23T14:10").await;
    let catchup = team.send_command("olga", "catchup 7d", "colleagues").await;
    assert_snapshot!("catchup", remove_poll_dependent_lines(&catchup));

    assert_snapshot!("home", remove_poll_dependent_lines(&team.render_home("ben").await));
    let ts = slack.add_message("ext-05", "customer05", "Where is our January invoice?");
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_contains(&team.click_home("ben", "Refresh").await, "January invoice");
    slack.delete_message("ext-05", &ts);
    let assigned = team.click_home("ben", "Assigned to me").await;
    assert_snapshot!("home_assigned", remove_poll_dependent_lines(&assigned));
    assert_contains(&team.render_home("ben").await, "[Assigned to me ▾]");
    let closed = team.click_home("ben", "Closed or muted").await;
    assert_snapshot!("home_closed", remove_poll_dependent_lines(&closed));
    assert_omits(&team.click_home("ben", "Undo").await, "staging disk");
    assert_contains(&team.click_home("ben", "Unassigned").await, "staging disk");
    slack.ensure_guest("gus");
    for user in ["gus", "customer04"] {
        assert_omits(&team.render_home(user).await, "webhooks");
    }
    team.advance_clock_to("23T17:00").await;
}

/// Runs the binary on a copy of the store, and on an export of one channel.
async fn check_cli_output(harness: &AppHarness, slack_server: Server) {
    tokio::time::resume();
    let cli = CliHarness { slack: harness.slack.clone(), slack_server, ..CliHarness::new().await };
    cli.write_config(&format!("{SHARE}\n{SETTINGS}"));
    cli.slack.create_channel("ext-unjoined", &["olga"]);
    cli.slack.remove_bot("ext-unjoined");
    let doctor = cli.run_command("doctor --no-model").await;
    let doctor = doctor.assert_output_contains("the bot is not in #ext-unjoined");
    doctor.assert_output_contains("the bot is in #support, which no digest reads");

    let store = triage_store::open_embedded(&cli.resolve_path("state")).await.unwrap();
    triage_store::copy_store(&*harness.store, &*store).await.unwrap();
    store.close().await;
    let items = cli.run_command("items --all --format json").await.parse_json();
    let format_item = |item: &Value| {
        let fields =
            ["source", "status", "assignee", "missed_target"].map(|it| item[it].to_string());
        let close_hours = item["close_seconds"].as_u64().map(|seconds| seconds / 3600);
        format!("{} {close_hours:?} {}\n", fields.join(" "), item["title"])
    };
    let rows: String = items.as_array().unwrap().iter().map(format_item).collect();
    assert_snapshot!("items", remove_poll_dependent_lines(&rows));
    let labels = cli.run_command("items --labels").await.assert_exit_code(0).stdout;
    for corrected_channel in ["ext-03", "ext-04", "ext-16"] {
        assert_contains(&labels, corrected_channel);
    }
    let page = cli.run_command("report --weeks 520 --output -").await.assert_exit_code(0).stdout;
    for expected in ["median first reply", "<b>24</b>requests", "Missed<br>target", "#ext-24"] {
        assert_contains(&page, expected);
    }

    cli.write_file("export/channels.json", json!([{"id": "C1", "name": "ext-06"}]).to_string());
    cli.write_file(
        "export/ext-06/2026-01-14.json",
        json!(cli.slack.get_messages("ext-06")).to_string(),
    );
    let export_page = cli.run_command("report --export export --output -").await.stdout;
    assert_contains(&export_page, "<b>20m</b>median first reply");
}
