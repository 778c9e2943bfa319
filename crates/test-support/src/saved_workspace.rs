//! Loads a fixture that `write_fixture` saved, and checks that a store contains all of its state.
//!
//! The digest `team` has a posted slot with clicks, an answered mention and an unposted preview.
//! The digest `ops` has an unconfirmed post.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use triage_core::delivery::DeliveryTrigger;
use triage_core::id::Ts;
use triage_engine::context::Engine;
use triage_engine::jobs::{RunReport, publish_digest};
use triage_engine::run::{Outcome, Run, Trigger};
use triage_sandbox::slack::{BOT_TOKEN, Button, Payload, Post, SIGNING_SECRET, Slack, TEAM_ID};
use triage_server::Service;
use triage_slack::events::{EventReceiver, http};
use triage_store::Store;

use super::app_harness::AppHarness;
use super::cli_harness::{CliHarness, build_team_config, seed_workspace};

/// Written by release 0.1.
pub const FORMAT_1_FIXTURE: &str = "format-1-service";
pub const FORMAT_2_FIXTURE: &str = "format-2";

pub const UNCLICKED: &str = "Why do refunds fail?";
pub const ASSIGNED: &str = "Who renews the certificate?";
pub const DONE: &str = "Who has the keys?";
pub const ALSO_DONE: &str = "Who pays for the licence?";
pub const SNOOZED: &str = "Is the invoice job stuck?";
pub const REOPENED: &str = "Who approves the vendor?";
pub const PREVIEWED: &str = "Is the wiki slow for anyone else?";
pub const UNCONFIRMED: &str = "Who restarts the nightly export?";

pub const CHANNELS: [&str; 5] = ["support", "alerts", "triage", "ops", "ops-digest"];

/// Returns the config of the second digest, whose owner is `olga`.
pub fn build_ops_config() -> String {
    let slack = Slack::new();
    seed_workspace(&slack);
    build_team_config(&slack, "name = \"ops\"\nchannels = [\"#ops\"]\npost_to = \"#ops-digest\"")
}

/// The contents of `slack.json`.
#[derive(Serialize, Deserialize)]
pub struct SavedWorkspace {
    pub saved_at: Timestamp,
    pub slot: Timestamp,
    /// The event of the answered mention.
    pub mention: Value,
    /// Each message with its channel's name, or with the user's id if it is a DM.
    pub messages: Vec<(String, Value)>,
}

pub fn get_fixture_path(fixture: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(fixture).join(name)
}

pub fn copy_recursively(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

pub fn create_ops_channels(slack: &Slack) {
    CHANNELS[3..].iter().for_each(|name| drop(slack.create_channel(name, &["olga", "ana"])));
}

/// Returns the first button with `label` that follows `question` in `post`.
pub fn find_button(post: &Post, question: &str, label: &str) -> Button {
    let text = post.render_text();
    let preceding_text =
        &text[..text.find(question).unwrap_or_else(|| panic!("{question}: {text}"))];
    // The options of a menu are not rendered, so their menus are counted instead.
    let control = Some(format!("[{label}]")).filter(|button| text.contains(button));
    let index = preceding_text.matches(control.as_deref().unwrap_or("[More ▾]")).count();
    post.extract_buttons().into_iter().filter(|button| button.label == label).nth(index).unwrap()
}

/// Asserts that the ledger has the fixture's runs, and that each one's records open and replay.
pub async fn assert_records_replay(harness: &CliHarness) {
    let ledger = harness.read_ledger().await;
    for outcome in ["posted", "previewed", "unconfirmed"] {
        let row = ledger.iter().find(|row| row["outcome"] == outcome).expect(outcome);
        let run = row["run"].as_str().unwrap();
        let output = harness.run_command(&format!("runs show {run}")).await;
        output.assert_exit_code(0).assert_output_contains("Asked: ");
        let output = harness.run_command(&format!("replay {run}")).await;
        output.assert_exit_code(0).assert_output_contains(" changed");
    }
}

/// Continues from `store`, one minute after `fixture` was saved.
pub async fn assert_service_resumes(fixture: &str, store: Arc<dyn Store>) {
    let json = std::fs::read(get_fixture_path(fixture, "slack.json")).unwrap();
    let saved: SavedWorkspace = serde_json::from_slice(&json).unwrap();
    let now = saved.saved_at + SignedDuration::from_mins(1);
    let mut harness =
        AppHarness { store, ..AppHarness::new(&now.to_string(), &build_ops_config()) };
    let time_override = Arc::new(Mutex::new(None));
    let (clock, slack_time) = (harness.clock.clone(), time_override.clone());
    harness.slack =
        Slack::with_clock(Arc::new(move || slack_time.lock().unwrap().unwrap_or(clock.now())));
    let slack = &harness.slack;
    seed_workspace(slack);
    create_ops_channels(slack);

    // Slack has no marker yet, so only the store can prevent a second post.
    let report = publish_by_rules(&harness, 0, DeliveryTrigger::Slot(saved.slot)).await;
    assert_eq!(report.outcome, Outcome::AlreadyPosted);
    let report = publish_by_rules(&harness, 1, DeliveryTrigger::Key("lost".into())).await;
    assert_eq!(report.outcome, Outcome::Unconfirmed);
    assert_eq!([slack.get_posts("triage"), slack.get_posts("ops-digest")], [[], []]);

    for (channel, message) in &saved.messages {
        let time = message["ts"].as_str().unwrap().parse::<Ts>().unwrap().to_timestamp();
        *time_override.lock().unwrap() = Some(time);
        restore_message(slack, channel, message, time);
    }
    *time_override.lock().unwrap() = None;
    click_saved_buttons(&harness, saved.mention).await;

    let report = publish_by_rules(&harness, 0, DeliveryTrigger::Key("next".into())).await;
    assert_carried_items(&report, &[ASSIGNED, ALSO_DONE, REOPENED, PREVIEWED]);
    let digest = slack.get_posts("triage").pop().unwrap().render_text();
    assert!(digest.contains("olga has it"), "{digest}");
    let report = publish_by_rules(&harness, 1, DeliveryTrigger::Key("next".into())).await;
    assert_carried_items(&report, &[UNCONFIRMED]);
    assert_eq!(slack.get_posts("ops-digest").len(), 2);
    harness.store.close().await;
}

fn restore_message(slack: &Slack, channel: &str, message: &Value, time: Timestamp) {
    if message["bot_id"].is_null() {
        slack.add_raw_message_at(channel, message.clone(), time);
        return;
    }
    // Posted through the API, so that the fake lets a user click it and the bot update it.
    let to_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let channel =
        if CHANNELS.contains(&channel) { slack.get_channel_id(channel) } else { channel.into() };
    let mut form = vec![("channel", channel)];
    form.extend(
        ["text", "blocks", "metadata"]
            .iter()
            .filter_map(|&name| Some((name, to_text(message.get(name)?)))),
    );
    form.extend(
        message
            .get("thread_ts")
            .filter(|root| **root != message["ts"])
            .map(|root| ("thread_ts", to_text(root))),
    );
    slack.handle_call("chat.postMessage", Some(BOT_TOKEN), &form);
    assert_eq!(slack.get_all_posts().pop().unwrap().ts, message["ts"]);
}

async fn click_saved_buttons(harness: &AppHarness, mention: Value) {
    let slack = &harness.slack;
    let _slack_server = slack.start_server().await.unwrap();
    let service = Service::new(harness.build_engine().await);
    let receiver = EventReceiver::new(TEAM_ID.into(), None, service.create_handler());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let sender = slack.create_http_sender(&format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(
        axum::serve(listener, http::build_router(receiver, SIGNING_SECRET.into())).into_future(),
    );
    let send_payload = async |payload: &Payload| drop(sender.send_payload(payload).await.unwrap());

    // The preview predates these clicks, and posting it must not undo them.
    let saved_digest = slack.get_posts("triage").remove(0);
    for (index, (question, label)) in
        [(UNCLICKED, "Done"), (ALSO_DONE, "Undo")].into_iter().enumerate()
    {
        let button = find_button(&saved_digest, question, label);
        send_payload(&slack.build_button_click("ana", &saved_digest, &button)).await;
        let is_updated =
            |slack: &Slack| (slack.get_posts("triage")[0].update_count > index).then_some(());
        slack.wait_for_value(label, is_updated).await;
    }
    let updated_digest = slack.get_posts("triage")[0].render_text();
    assert!(updated_digest.contains("done by ana"), "{updated_digest}");

    let preview = slack.get_dms("ben").remove(0);
    for expected in ["Posted.", "already been posted"] {
        let click = slack.build_click("ben", &preview, "Post");
        send_payload(&click).await;
        let reply =
            slack.wait_for_value("a reply", |slack| slack.get_url_replies(&click).pop()).await;
        assert!(reply.render_text().contains(expected), "{}", reply.render_text());
    }
    send_payload(&slack.build_event(mention)).await;
    service.stop().await;
    let posts = slack.get_posts("triage");
    let [_digest, _answer, posted_preview] = &posts[..] else { panic!("{posts:#?}") };
    assert!(posted_preview.render_text().contains(PREVIEWED));
    assert_eq!(harness.model.count_calls(), 0, "the mention was answered again");
}

async fn publish_by_rules(
    harness: &AppHarness,
    digest_index: usize,
    trigger: DeliveryTrigger,
) -> RunReport {
    let mut dependencies = harness.build_dependencies().await;
    dependencies.model.use_model = false;
    let (engine, digest) =
        (Engine::new(harness.config.clone(), dependencies), &harness.config.digests[digest_index]);
    let mut run = Run::start(&digest.name, Trigger::Run, harness.clock.now());
    publish_digest(&engine, &mut run, digest, trigger).await
}

/// Asserts that `report` read no message again, and has exactly the items of `questions`.
#[track_caller]
fn assert_carried_items(report: &RunReport, questions: &[&str]) {
    assert_eq!((report.outcome, report.sources[0].messages), (Outcome::Posted, 0));
    let mut titles: Vec<_> = report.items.iter().map(|item| item.title.clone()).collect();
    let mut expected: Vec<_> =
        questions.iter().map(|question| format!("Asked: {question}")).collect();
    titles.sort();
    expected.sort();
    assert_eq!(titles, expected);
}
