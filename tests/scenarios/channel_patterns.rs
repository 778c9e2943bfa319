//! Patterns in `channels`, `exclude` and `share`.

use std::path::Path;
use std::time::Duration;

use jiff::SignedDuration;
use triage_engine::config::Config;
use triage_engine::pipeline::{LiveSource, TriageRequest, TriageSource, run_triage};
use triage_engine::run::{Run, Trigger};
use triage_engine::stages::{FetchRange, Recipients, RunSettings, SourcePolicy};
use triage_sandbox::slack::Fault;

use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::{CliHarness, build_team_config};

const TEAM: [&str; 3] = ["olga", "ana", "ben"];
const PATTERNS: &str = "channels = [\"#support\", \"#ext-*\"]\nexclude = [\"#ext-test-*\"]";

fn create_harness(settings: &str) -> AppHarness {
    let harness =
        AppHarness::new("2027-03-01T09:00:00Z", &format!("schedule = \"0 * * * *\"\n{settings}"));
    harness.slack.create_channel("ext-acme", &TEAM);
    harness
}

/// Runs the next hourly slot, and returns its digest with the overflow in its thread.
async fn run_next_slot(harness: &AppHarness) -> String {
    tokio::time::sleep(Duration::from_secs(3600)).await;
    let earlier_count = harness.slack.get_posts("triage").len();
    let report = harness.run_digest().await;
    assert_eq!(report.error, None);
    harness.slack.get_posts("triage")[earlier_count..]
        .iter()
        .map(|post| post.render_text())
        .collect()
}

#[track_caller]
fn assert_text(text: &str, expected: &[&str], unexpected: &[&str]) {
    assert!(expected.iter().all(|part| text.contains(part)), "expected {expected:?} in:\n{text}");
    assert!(
        !unexpected.iter().any(|part| text.contains(part)),
        "unexpected {unexpected:?} in:\n{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn new_match_is_announced_once_and_read_from_24_hours_back() {
    let harness = create_harness(PATTERNS);
    assert_text(&run_next_slot(&harness).await, &["2 channels"], &["new to this digest"]);
    for name in ["ext-globex", "ext-initech", "ext-test-1", "ext-unjoined", "next-steps"] {
        harness.slack.create_channel(name, &TEAM);
        for hours in [20, 26] {
            let time = harness.clock.now() - SignedDuration::from_hours(hours);
            harness.slack.add_message_at(
                name,
                "ana",
                &format!("Why does {name} job {hours} fail?"),
                time,
            );
        }
    }
    harness.slack.remove_bot("ext-unjoined");
    assert_text(
        &run_next_slot(&harness).await,
        &["#ext-globex, #ext-initech: new to this digest", "ext-globex job 20"],
        &["job 26", "ext-test", "unjoined", "next-steps"],
    );
    assert_text(&run_next_slot(&harness).await, &["4 channels"], &["new to this digest"]);
}

#[tokio::test(start_paused = true)]
async fn pattern_matches_no_post_to_of_any_digest() {
    let harness = create_harness(
        "channels = \"*\"\n[[digest]]\nname = \"b\"\nchannels = \"#support\"\npost_to = \"#alerts\"",
    );
    let names: Vec<_> =
        harness.run_digest().await.sources.into_iter().map(|source| source.name).collect();
    assert_eq!(names, ["#ext-acme", "#support"]);
}

#[tokio::test(start_paused = true)]
async fn failed_listing_is_reported_as_unread_and_keeps_cursors() {
    let harness = create_harness("channels = \"#ext-*\"");
    run_next_slot(&harness).await;
    harness.slack.add_message("ext-acme", "ana", "Why do refunds fail?");
    harness.slack.set_call_hook(|call| {
        (call.method == "users.conversations").then_some(Fault::Error("missing_scope"))
    });
    let (engine, digest) = (harness.build_engine().await, &harness.config.digests[0]);
    tokio::time::sleep(Duration::from_secs(48 * 3600)).await;
    let state = engine.repositories.load_digest_state("team").await.unwrap().unwrap();
    let source = TriageSource::Live(LiveSource {
        engine: &engine,
        sources: &digest.sources,
        recipients: Recipients::default(),
        policy: SourcePolicy::Report,
        state: state.clone(),
        range: FetchRange { until: harness.clock.now(), has_explicit_start: false },
    });
    let request = TriageRequest { settings: RunSettings::from_digest(digest), source };
    let mut run = Run::start("team", Trigger::Run, harness.clock.now());
    let prepared = run_triage(&mut run, &engine.ranking, request).await.unwrap();
    assert_text(
        &prepared.digest.to_terminal(200, false),
        &["nothing could be read", "match a pattern"],
        &["ext-"],
    );
    let (before, after) = (&state.checkpoint.cursors, &prepared.changes.cursors);
    assert_eq!((after.channels.len(), &after.channels), (1, &before.channels));
    assert!(after.known_channels.contains_key(&harness.slack.get_channel_id("ext-acme")));
    assert_eq!(after.start_times["#ext-*"], before.until);
}

#[tokio::test(start_paused = true)]
async fn channel_that_stops_matching_stays_until_its_items_close() {
    let harness = create_harness(PATTERNS);
    let question = harness.slack.add_message("ext-acme", "ana", "Why do refunds fail?");
    run_next_slot(&harness).await;
    harness.slack.rename_channel("ext-acme", "old-acme");
    for _ in 0..2 {
        assert_text(
            &run_next_slot(&harness).await,
            &["refunds", "#old-acme: no pattern matches it"],
            &[],
        );
    }
    harness.slack.add_reaction("old-acme", &question, "ben", "white_check_mark");
    assert_text(&run_next_slot(&harness).await, &["refunds"], &[]);
    assert_text(&run_next_slot(&harness).await, &["1 channel"], &["acme"]);
}

#[tokio::test(start_paused = true)]
async fn channel_that_the_bot_left_is_unread_until_it_has_no_items_or_is_excluded() {
    let mut harness = create_harness(PATTERNS);
    harness.slack.create_channel("ext-quiet", &TEAM);
    harness.slack.add_message("ext-acme", "ana", "Why do refunds fail?");
    run_next_slot(&harness).await;
    ["ext-acme", "ext-quiet"].into_iter().for_each(|name| harness.slack.remove_bot(name));
    assert_text(&run_next_slot(&harness).await, &["refunds", "Could not read", "#ext-quiet"], &[]);
    assert_text(
        &run_next_slot(&harness).await,
        &["refunds", "Could not read #ext-acme"],
        &["quiet"],
    );

    let settings =
        "schedule = \"0 * * * *\"\nchannels = \"#support #ext-*\"\nexclude = \"#ext-acme\"";
    harness.config =
        Config::parse(&build_team_config(&harness.slack, settings), Path::new("")).unwrap();
    assert_text(
        &run_next_slot(&harness).await,
        &["refunds", "for the last time"],
        &["Could not read"],
    );
    assert_text(&run_next_slot(&harness).await, &["nothing needs a person"], &["acme"]);
}

#[tokio::test(start_paused = true)]
async fn share_pattern_matches_no_internal_private_channel_and_nothing_for_shared_destination() {
    let harness = create_harness(&format!("{PATTERNS}\nshare = \"#ext-*\""));
    for name in ["ext-connect", "ext-legal"] {
        harness.slack.create_private_channel(name, &["olga"]);
        harness.slack.add_message(name, "olga", &format!("Who signs for {name}?"));
    }
    harness.slack.share_channel("ext-connect");
    assert_text(&run_next_slot(&harness).await, &["signs for ext-connect"], &["legal"]);
    let notice = harness.slack.get_dms("olga")[0].render_text();
    assert_text(&notice, &[r##"share = ["#ext-*", "#ext-legal"]"##], &[]);

    harness.slack.share_channel("triage");
    assert_text(
        &run_next_slot(&harness).await,
        &["nothing could be read"],
        &["signs", "connect", "legal"],
    );
}

#[tokio::test(start_paused = true)]
async fn twenty_withheld_channels_give_one_notice_with_one_setting() {
    let harness = create_harness(PATTERNS);
    for number in 0..20 {
        let name = format!("ext-customer-{number:02}");
        harness.slack.create_private_channel(&name, &["olga"]);
        harness.slack.share_channel(&name);
    }
    for _ in 0..2 {
        assert_text(&run_next_slot(&harness).await, &["20 sources not fully read"], &["customer"]);
    }
    let [notice] = &harness.slack.get_dms("olga")[..] else { panic!("expected one notice") };
    insta::assert_snapshot!("withheld_channels", notice.render_text());
}

#[tokio::test]
async fn doctor_names_unjoined_matches_and_unread_channels() {
    let harness = CliHarness::new().await;
    for name in ["ext-acme", "ext-globex", "ext-test-1", "ext-test-2"] {
        harness.slack.create_channel(name, &TEAM);
    }
    ["ext-globex", "ext-test-2"].into_iter().for_each(|name| harness.slack.remove_bot(name));
    harness.write_config(&format!("{PATTERNS}\nshare = \"#ext-*\""));
    let output = harness.run_command("doctor --no-model").await.assert_exit_code(0).stdout;
    let expected = [
        "`exclude` or a `post_to` removes 1 more",
        "the bot is not in #ext-globex;",
        "the bot is in #alerts, which no digest reads",
    ];
    assert_text(&output, &expected, &["ext-test"]);
}

#[test]
fn invalid_pattern_or_schedule_names_the_key() {
    for (setting, expected) in [
        ("channels = \"#ext-.*\"", "channels: \"#ext-.*\" is not a pattern"),
        ("channels = \"#a\"\nexclude = \"#a\"", "in both"),
        ("channels = \"#a\"\nschedule = []", "schedule: the list is empty"),
        (
            "channels = \"#a\"\nschedule = [{ cron = \"0 9 * * *\", tz = \"UTC\" }]",
            "unknown field `tz`",
        ),
        (
            "channels = \"#a\"\nschedule = [{ cron = \"0 9 * * *\", timezone = \"Berlin\" }]",
            "schedule: timezone \"Berlin\"",
        ),
    ] {
        let text = format!("[[digest]]\nname = \"team\"\npost_to = \"#triage\"\n{setting}");
        assert_text(&Config::parse(&text, Path::new("")).err().unwrap(), &[expected], &[]);
    }
}
