//! Alert state, flapping and `mute`.

use serde_json::{Value, json};

use crate::support::tool_fixture::{CHANNEL, ToolFixture, build_bot_message};

fn build_text(text: &str) -> Value {
    build_bot_message(json!({"text": text}))
}

fn build_card(color: &str, title: &str) -> Value {
    build_bot_message(json!({"attachments": [{"color": color, "title": title}]}))
}

#[tokio::test(start_paused = true)]
async fn alert_with_only_attachment_blocks_is_in_model_input() {
    let mut fixture = ToolFixture::new("");
    fixture.0.use_model = true;
    let section =
        json!({"type": "section", "text": {"type": "mrkdwn", "text": "mail-db disk 98%"}});
    fixture
        .post_message(&build_bot_message(
            json!({"text": "", "attachments": [{"blocks": [section]}]}),
        ))
        .await;
    fixture.run_digest().await;
    assert!(fixture.0.model.inputs.lock().unwrap()[0].contains("mail-db disk 98%"));
}

#[tokio::test(start_paused = true)]
async fn flapping_host_gets_one_line_and_does_not_close_other_host() {
    let fixture = ToolFixture::new("");
    fixture.post_message(&build_text("SpoolFull firing on host b")).await;
    for state in ["firing", "firing", "cleared"].repeat(12) {
        fixture.post_message(&build_text(&format!("SpoolFull {state} on host a"))).await;
    }
    assert_eq!(fixture.run_and_list_titles().await, ["SpoolFull firing on host b"]);
    let digest = fixture.take_digest_text();
    assert_eq!(digest.matches("on host a").count(), 1, "{digest}");
    assert!(digest.contains("flapping: fired 12 times"), "{digest}");
}

#[tokio::test(start_paused = true)]
async fn color_or_emoji_takes_precedence_over_title_words() {
    for (message, expected_count) in [
        (build_card("danger", "Resolved tickets per hour"), 1),
        (build_card("warning", "mail-db recovered to 85%"), 1),
        (build_text(":large_yellow_circle: mail-db is up, but slow"), 1),
        (build_card("good", "[FIRING:1] mail-db is down"), 0),
        (build_text(":white_check_mark: mail-db is down"), 0),
        (build_card("danger", "[RESOLVED] mail-db"), 0),
        (build_card("warning", "Build #12 started"), 0),
        (build_card("danger", "Issue closed by kim"), 0),
    ] {
        let fixture = ToolFixture::new("");
        fixture.post_message(&message).await;
        assert_eq!(fixture.run_digest().await.len(), expected_count, "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn edit_of_earlier_card_closes_only_same_event() {
    let build_event = |color, event: u32| {
        let link = format!("https://monitor.example/view?event={event}");
        build_bot_message(
            json!({"attachments": [{"color": color, "title": "mail-db disk", "title_link": link}]}),
        )
    };
    for (second_event, expected_count) in [(1, 0), (2, 1)] {
        let fixture = ToolFixture::new("");
        let first = fixture.post_message(&build_event("danger", 1)).await;
        fixture.post_message(&build_event("danger", second_event)).await;
        assert_eq!(fixture.run_digest().await.len(), 1);
        fixture.0.slack.replace_message(CHANNEL, &first, build_event("good", 1));
        assert_eq!(fixture.run_digest().await.len(), expected_count, "event {second_event}");
    }
}

#[tokio::test(start_paused = true)]
async fn muted_alert_is_excluded_and_counted() {
    let fixture = ToolFixture::new("mute = [\"testcertexpiry\"]");
    for text in [
        "[FIRING:1] TestCertExpiry (a-1)",
        "[FIRING:1] TestCertExpiry (a-2)",
        "[FIRING:1] TestCertExpiryProd",
    ] {
        fixture.post_message(&build_text(text)).await;
    }
    fixture.0.slack.add_message(
        CHANNEL,
        "ana",
        "Can someone tell me why TestCertExpiry is firing?",
    );
    let titles = fixture.run_and_list_titles().await;
    assert!(titles.len() == 2 && titles.iter().all(|title| !title.contains("(a-")), "{titles:?}");
    let digest = fixture.take_digest_text();
    assert!(digest.contains("2 alert messages muted"), "{digest}");
}

#[tokio::test(start_paused = true)]
async fn item_opened_before_mute_still_closes() {
    let mut fixture = ToolFixture::new("");
    fixture.post_message(&build_text("[FIRING:1] TestCertExpiry")).await;
    assert_eq!(fixture.run_digest().await.len(), 1);
    fixture.0.config.digests[0].sources.mute = vec!["TestCertExpiry".into()];
    fixture.post_message(&build_text("[RESOLVED] TestCertExpiry")).await;
    assert_eq!(fixture.run_digest().await.len(), 0);
}
