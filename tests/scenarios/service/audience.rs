//! The watch's posts, the weekly post, `/triage status` and App Home's controls, for a guest, an
//! external user and a member who cannot open a private source.

use triage_engine::jobs::post_weekly_figures;
use triage_sandbox::slack::Slack;
use triage_slack::events::InboundEvent;

use super::{add_guest_and_external_user, assert_contains, assert_omits};
use crate::support::cli_harness::CliHarness;
use crate::support::serve_process::InboundTransport;
use crate::support::watch_harness::{WatchHarness, sleep_seconds};

const START: &str = "2027-03-01T09:00Z";
const SETTINGS: &str =
    "channels = [\"#support\", \"#security\"]\n[digest.watch]\nreply_within = \"5m\"";
const READERS: [fn(&Slack) -> String; 3] = [
    |slack| slack.ensure_guest("gus"),
    |slack| slack.ensure_external_user("xena"),
    |slack| slack.ensure_user("nora"),
];

/// Returns a harness whose private #triage contains an alert from the private #security.
async fn create_harness_with_alert() -> WatchHarness {
    let mut harness = WatchHarness::new(START, SETTINGS);
    harness.slack.create_private_channel("security", &["olga", "ana", "ben"]);
    harness.slack.make_channel_private("triage");
    harness.start_replica().await;
    harness.send_message("security", "ana", "Customers cannot pay for order 1");
    sleep_seconds(60).await;
    harness.run_digest().await;
    let [_] = harness.expect_posts();
    harness
}

#[tokio::test(start_paused = true)]
async fn posts_omit_a_source_that_a_new_reader_of_post_to_cannot_open() {
    for (index, create_reader) in READERS.into_iter().enumerate() {
        let harness = create_harness_with_alert().await;
        let (slack, reader) = (&harness.slack, create_reader(&harness.slack));
        if index == 1 {
            slack.share_channel("triage");
        }
        slack.join_channel("triage", &reader);
        harness.send_message("security", "ben", "Our team cannot pay for order 1 either");
        harness.send_message("security", "ben", "Customers cannot pay for order 2");
        sleep_seconds(20 * 60).await;
        let [alert] = harness.expect_posts();
        assert_omits(&alert.render_text(), "2 reports");

        let (engine, digest) = (harness.build_engine().await, &harness.config.digests[0]);
        post_weekly_figures(&engine, digest, harness.clock.now()).await.unwrap();
        let figures = slack.get_posts("triage").pop().unwrap().render_text();
        assert!(figures.contains("*Requests*: 0") && figures.contains("This omits"), "{figures}");
        assert_omits(&figures, "security");
    }
}

#[tokio::test(start_paused = true)]
async fn refresh_and_filters_show_no_item_of_a_private_source() {
    let harness = create_harness_with_alert().await;
    let [alert] = harness.expect_posts();
    harness.send_message("security", "ben", "Customers cannot pay for order 2");
    sleep_seconds(60).await;
    harness.click_button("ana", &alert, "Done").await;
    let mut users = READERS.map(|create_reader| create_reader(&harness.slack)).to_vec();
    users.iter().for_each(|user| harness.slack.join_channel("triage", user));
    users.push(harness.slack.ensure_user("ben"));
    for (index, user) in users.iter().enumerate() {
        for (action_id, value) in [("refresh", ""), ("filter", "urgent"), ("filter", "closed")] {
            harness.send_event(InboundEvent::Click {
                user: user.as_str().into(),
                action_id: action_id.into(),
                value: value.into(),
                message: None,
                id: String::new(),
                responder: None,
            });
            sleep_seconds(30).await;
            let home = harness.slack.get_home_view(user).unwrap().render_text();
            assert_eq!(home.contains("order"), index == READERS.len(), "{user} {value}: {home}");
        }
    }
}

#[tokio::test]
async fn status_describes_the_watch_only_to_readers_of_post_to() {
    let harness = CliHarness::new().await;
    add_guest_and_external_user(&harness);
    harness.slack.create_private_channel("security", &["olga"]);
    harness.write_config(SETTINGS);
    let server = harness.start_server(InboundTransport::Socket).await;
    for user in ["gus", "xena"] {
        assert_omits(&server.run_slash_command(user, "support", "status").await, "Watch");
    }
    let status = server.run_slash_command("ben", "support", "status").await;
    assert_contains(&status, "Watch: ");
    assert_omits(&status, "security");
}
