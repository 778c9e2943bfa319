//! An item's menu, "Track this", and actions that apply to two digests.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use test_support::model::Reply;
use triage_sandbox::slack::Slack;

use super::{
    QUESTION, add_guest_and_external_user, assert_contains, assert_omits, choose_option,
    create_harness_with_question, post_digest,
};
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::model_responses::build_order_response;
use crate::support::serve_process::{InboundTransport, ServeProcess};

test_support::define_transport_tests!(assignee_gets_one_dm, shortcut_tracks_missed_message);

const TICKET_URL: &str = "ticket_url = \"https://tickets.example/new?title={title}&body={link}\"";

async fn wait_for_text(harness: &CliHarness, channel: &str, expected: &str) -> String {
    let find_text = |slack: &Slack| {
        Some(slack.get_posts(channel).pop()?.render_text()).filter(|text| text.contains(expected))
    };
    harness.slack.wait_for_value(expected, find_text).await
}

async fn submit_dialog(harness: &CliHarness, server: &ServeProcess, label: &str, choice: Value) {
    let modal =
        harness.slack.get_modal(&choose_option(harness, server, "olga", label).await).unwrap();
    server.send_payload(&harness.slack.build_submission("olga", &modal, choice)).await;
}

async fn assign_item(harness: &CliHarness, server: &ServeProcess, user: &str) -> String {
    submit_dialog(
        harness,
        server,
        "Assign…",
        json!({"selected_user": harness.slack.ensure_user(user)}),
    )
    .await;
    wait_for_text(harness, "triage", &format!("👀 {user} has it")).await
}

async fn wait_for_ephemeral(harness: &CliHarness, expected: &str) {
    let find_notice = |slack: &Slack| {
        slack.get_ephemerals("olga").into_iter().find(|it| it.content.text.contains(expected))
    };
    harness.slack.wait_for_value(expected, find_notice).await;
}

async fn assignee_gets_one_dm(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(transport).await;
    post_digest(&harness, "a").await;
    for user in ["ben", "olga", "ben"] {
        assign_item(&harness, &server, user).await;
    }
    server.terminate_process().await.assert_exit_code(0);
    let [dm] = &harness.render_dms("ben")[..] else { panic!("expected one DM") };
    assert!(dm.contains("olga assigned you") && dm.contains(QUESTION), "{dm}");
    assert!(harness.render_dms("olga").is_empty());
    assert!(harness.slack.get_all_posts().iter().all(|post| post.extract_mentions().is_empty()));
}

#[tokio::test]
async fn assignee_without_access_gets_no_dm() {
    let harness = create_harness_with_question().await;
    add_guest_and_external_user(&harness);
    harness.slack.make_channel_private("support");
    harness.write_config("share = [\"#support\"]");
    let server = harness.start_server(InboundTransport::Socket).await;
    post_digest(&harness, "a").await;
    for user in ["gus", "xena", "nora"] {
        assign_item(&harness, &server, user).await;
        wait_for_ephemeral(&harness, &format!("{user} got no DM")).await;
        assert!(harness.render_dms(user).is_empty());
    }
}

#[tokio::test]
async fn concurrent_menu_choices_are_all_kept() {
    let harness = create_harness_with_question().await;
    let (slack, server) = (&harness.slack, harness.start_server(InboundTransport::Http).await);
    let post = post_digest(&harness, "a").await;
    let modal =
        slack.get_modal(&choose_option(&harness, &server, "olga", "Assign…").await).unwrap();
    let payloads = [
        slack.build_click("ana", &post, "Mine"),
        slack.build_click("ben", &post, "Change priority to urgent"),
        slack.build_submission("olga", &modal, json!({"selected_user": slack.ensure_user("ben")})),
    ];
    futures_util::future::join_all(payloads.iter().map(|payload| server.send_payload(payload)))
        .await;
    for expected in ["have it", "now urgent"] {
        wait_for_text(&harness, "triage", expected).await;
    }
    choose_option(&harness, &server, "ana", "Mine").await;
    wait_for_text(&harness, "triage", "👀 ben has it").await;
    assert_contains(&post_digest(&harness, "b").await.render_text(), "1 urgent");
}

#[tokio::test]
async fn snooze_ends_at_chosen_time_unless_it_is_past() {
    let harness = create_harness_with_question().await;
    harness.write_config("timezone = \"Asia/Tokyo\"");
    let server = harness.start_server(InboundTransport::Socket).await;
    post_digest(&harness, "a").await;
    let now = get_time_minutes_ago(0).as_second();
    submit_dialog(&harness, &server, "Snooze until…", json!({"selected_date_time": now - 60}))
        .await;
    wait_for_ephemeral(&harness, "Not snoozed").await;
    let midnight_utc = (now / 86_400 + 3) * 86_400;
    submit_dialog(&harness, &server, "Snooze until…", json!({"selected_date_time": midnight_utc}))
        .await;
    assert_contains(&wait_for_text(&harness, "triage", "💤 until").await, "09:00 JST");
}

#[tokio::test]
async fn ticket_url_keeps_title_as_text() {
    let harness = CliHarness::new().await;
    let text = "Why is a+b=c#d/{link}%20 返金 &amp;body=x?";
    let ts = harness.slack.add_message("support", "ana", text);
    add_guest_and_external_user(&harness);
    harness.write_config(TICKET_URL);
    let server = harness.start_server(InboundTransport::Socket).await;
    let post = post_digest(&harness, "a").await;
    let click = choose_option(&harness, &server, "ben", "Make a ticket").await;
    let url = harness.slack.get_url_replies(&click)[0].get_button("Open the form").url.unwrap();
    let url = reqwest::Url::parse(&url).unwrap();
    let query: HashMap<_, _> = url.query_pairs().collect();
    assert_eq!(query["title"], format!("Asked: {}", text.replace("&amp;", "&")));
    assert_eq!(query["body"], harness.slack.get_permalink("support", &ts));
    assert_eq!((query.len(), url.fragment()), (2, None));
    for user in ["gus", "xena"] {
        assert_contains(
            &server.click_button(user, &post, "Make a ticket").await,
            "you cannot open",
        );
    }

    for template in ["https://{title}.example/", "javascript:{title}", "https://a.example/{name}"] {
        harness.write_config(&format!("ticket_url = \"{template}\""));
        harness.run_command("run").await.assert_exit_code(2).assert_output_contains("ticket_url");
    }
}

async fn shortcut_tracks_missed_message(transport: InboundTransport) {
    let harness = CliHarness::new().await;
    add_guest_and_external_user(&harness);
    let slack = &harness.slack;
    slack.create_private_channel("security", &["olga"]);
    let secret = slack.add_message("security", "olga", "The signing key moved.");
    let missed = slack.add_message("support", "ana", "The quarterly numbers moved.");
    harness.write_config("channels = [\"#support\", \"#security\"]");
    let server = harness.start_server(transport).await;
    assert_omits(&post_digest(&harness, "a").await.render_text(), "quarterly");
    for (user, channel, ts, expected) in [
        ("gus", "support", &missed, "Not tracked"),
        ("xena", "support", &missed, "Not tracked"),
        ("olga", "security", &secret, "Not tracked"),
        ("ben", "support", &missed, "Tracked in `team`"),
        ("olga", "support", &missed, "Tracked in `team`"),
    ] {
        let shortcut = slack.build_shortcut(user, channel, ts, "track_this");
        server.send_payload(&shortcut).await;
        assert_contains(&server.wait_for_reply(&shortcut).await, expected);
    }
    let digest = post_digest(&harness, "b").await.render_text();
    assert!(
        digest.contains("1 item needs a person* (1 new)") && digest.contains("quarterly"),
        "{digest}"
    );
}

#[tokio::test]
async fn responders_done_and_mine_apply_to_earlier_and_later_digests() {
    let harness = CliHarness::new().await;
    let root = harness.slack.add_message("support", "ana", QUESTION);
    let build_table = |(name, responder): (&str, &str)| {
        harness.slack.create_channel(name, &["olga", "ben"]);
        format!(
            "[[digest]]\nname = \"{name}\"\nchannels = \"#support\"\npost_to = \"#{name}\"\nresponders = [\"{id}\"]\nowners = [\"{id}\"]\n",
            id = harness.slack.ensure_user(responder)
        )
    };
    harness.write_config(
        &[("earlier", "ben"), ("later", "ben"), ("latest", "ben"), ("other", "olga")]
            .map(build_table)
            .concat(),
    );
    let server = harness.start_server(InboundTransport::Socket).await;
    let run_digest = async |name: &str| {
        harness.run_command(&format!("run {name} --key a")).await.assert_exit_code(0);
    };
    run_digest("earlier").await;
    run_digest("team").await;
    for (label, expected) in [("Mine", "ben has it"), ("Done", "marked done by ben")] {
        choose_option(&harness, &server, "ben", label).await;
        wait_for_text(&harness, "earlier", expected).await;
    }
    run_digest("later").await;
    wait_for_text(&harness, "later", "marked done by ben").await;
    run_digest("other").await;
    assert_omits(&wait_for_text(&harness, "other", "1 item needs a person").await, "ben");

    harness.slack.add_reply("support", &root, "ana", "It fails again, please look.");
    run_digest("latest").await;
    assert_contains(
        &wait_for_text(&harness, "latest", "1 item needs a person").await,
        "ben has it",
    );
}

#[tokio::test]
async fn dialog_resets_the_menu_of_an_alert_and_assigns_its_item() {
    let harness = CliHarness::new().await;
    harness.write_config("[digest.watch]\nbatch_interval = \"1s\"");
    harness.api.set_response_builder(|input| Reply::StructuredOutput(build_order_response(input)));
    let server = harness.start_server(InboundTransport::Socket).await;
    let ts = harness.slack.add_message("support", "ana", "Customers cannot pay for order 1");
    server.send_payload(&harness.slack.build_message_event("support", &ts)).await;
    wait_for_text(&harness, "triage", "Urgent: ").await;
    // The watch counts a post after it has stored the post's `ts`, which a click must find.
    let wait_for_count = async {
        while !server.get_endpoint("/metrics").await.1.contains("kind=\"alert\"} 1") {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait_for_count).await.unwrap();
    assign_item(&harness, &server, "ben").await;
}
