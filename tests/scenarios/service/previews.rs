//! The preview's DM, and its buttons Post and Discard.

use std::sync::Arc;

use jiff::SignedDuration;
use triage_sandbox::slack::{Payload, Slack, TEAM_ID};
use triage_server::Service;
use triage_slack::events::{EventReceiver, http};

use super::{QUESTION, assert_contains, create_harness_with_question, post_digest};
use crate::support::app_harness::AppHarness;
use crate::support::serve_process::InboundTransport;

test_support::define_transport_tests!(
    post_button_sends_previewed_digest_once,
    post_button_requires_owner_or_full_channel_member,
    superseded_or_discarded_preview_is_not_posted,
);

async fn post_button_sends_previewed_digest_once(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(transport).await;
    let preview = server.request_preview("ben").await;
    let preview_text = preview.render_text();
    assert!(
        preview_text.contains("It cost $0.0") && preview_text.ends_with("[Post] [Discard]"),
        "{preview_text}"
    );
    assert_eq!(harness.render_digests().len(), 0);
    harness.slack.add_message("support", "ben", "Is the invoice job stuck as well?");

    let clicks = [(); 2].map(|()| harness.slack.build_click("ben", &preview, "Post"));
    tokio::join!(server.send_payload(&clicks[0]), server.send_payload(&clicks[1]));
    let mut answers =
        [server.wait_for_reply(&clicks[0]).await, server.wait_for_reply(&clicks[1]).await];
    answers.sort();
    assert_eq!(
        answers,
        ["Posted. Open the digest", "This preview has already been posted. Open the digest"]
    );

    let [post] = &harness.slack.get_posts("triage")[..] else {
        panic!("{:?}", harness.render_digests())
    };
    let (previewed, _) = preview_text.split_once("\nOnly you have this preview").unwrap();
    assert_eq!(post.render_text().replace("\n[Done] [More ▾]", ""), previewed);
    assert_eq!(
        harness.slack.get_dms("ben")[0].extract_links(),
        [harness.slack.get_permalink("triage", &post.ts)]
    );
    assert_eq!(harness.api.get_requests().len(), 1);
    assert_contains(&server.click_button("ben", &preview, "Discard").await, "Too late");

    assert_contains(
        &post_digest(&harness, "next").await.render_text(),
        "2 items need a person* (1 new)",
    );
}

async fn post_button_requires_owner_or_full_channel_member(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let gus = harness.slack.ensure_guest("gus");
    ["support", "alerts", "triage"]
        .iter()
        .for_each(|channel| harness.slack.join_channel(channel, &gus));
    harness.slack.ensure_user("nina");
    harness.slack.leave_channel("triage", "olga");
    let server = harness.start_server(transport).await;

    for user in ["gus", "nina"] {
        let preview = server.request_preview(user).await;
        assert_contains(
            &server.click_button(user, &preview, "Post").await,
            "Only the digest's owners and full members",
        );
    }
    assert_eq!(harness.render_digests().len(), 0);
    let preview = server.request_preview("olga").await;
    assert_contains(&server.click_button("olga", &preview, "Post").await, "Posted.");
}

async fn superseded_or_discarded_preview_is_not_posted(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(transport).await;
    let (discarded, superseded) =
        (server.request_preview("ana").await, server.request_preview("ben").await);

    assert_contains(
        &server.click_button("ana", &discarded, "Discard").await,
        "Discarded. Nothing was posted",
    );
    assert_eq!(harness.slack.get_dms("ana")[0].extract_buttons(), []);
    assert_contains(&server.click_button("ana", &discarded, "Post").await, "was discarded");

    let digest = post_digest(&harness, "a").await.render_text();
    assert!(digest.contains(QUESTION) && digest.contains("1 new"), "{digest}");
    assert_contains(&server.click_button("ben", &superseded, "Post").await, "newer digest");
    assert_contains(&server.run_slash_command("ben", "triage", "status").await, "Last run: posted");
    assert_eq!((harness.render_digests().len(), harness.render_dms("olga").len()), (1, 0));
}

/// Runs in-process, because the clock of the real binary cannot be advanced.
#[tokio::test]
async fn expired_preview_reports_expiry() {
    let harness = AppHarness::new("2027-03-01T09:00Z", "");
    let _server = harness.slack.start_server().await.unwrap();
    let service: Arc<Service> = Service::new(harness.build_engine().await);
    let receiver = EventReceiver::new(TEAM_ID.into(), None, service.create_handler());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let inbound =
        harness.slack.create_http_sender(&format!("http://{}", listener.local_addr().unwrap()));
    let router = http::build_router(receiver, triage_sandbox::slack::SIGNING_SECRET.into());
    tokio::spawn(axum::serve(listener, router).into_future());
    let fetch_reply = async |payload: Payload| {
        inbound.send_payload(&payload).await.unwrap();
        harness
            .slack
            .wait_for_value("an answer", |slack: &Slack| slack.get_url_replies(&payload).pop())
            .await
            .render_text()
    };

    assert_contains(
        &fetch_reply(harness.slack.build_command("ana", "triage", "preview")).await,
        "in your DMs",
    );
    harness.clock.add_offset(SignedDuration::from_mins(121));
    let click = harness.slack.build_click("ana", &harness.slack.get_dms("ana")[0], "Post");
    assert_contains(&fetch_reply(click).await, "This preview has expired");
    assert_eq!(harness.slack.get_posts("triage"), []);
}
