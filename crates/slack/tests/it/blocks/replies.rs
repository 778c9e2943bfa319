//! Notices, answers, a preview's controls and App Home.

use serde_json::json;
use slack_triage_slack::OutgoingMessage;
use slack_triage_slack::block_kit::{self, Button};
use triage_core::finding::Priority::{Action, Urgent};
use triage_core::item::ItemAction::{Done, Mine, Snooze};

use super::{build_home_section, format_blocks, render_home, validate_message};
use test_support::digest_fixture::DigestFixture;

#[test]
fn short_messages_match_snapshot() {
    let evidence = DigestFixture::new().add_message("rolled back at noon");
    let messages = [
        block_kit::render_notice(
            "No slot matches <!here> *now*.\nTry `schedule = \"0 8 * * *\"`, not ` this.",
        ),
        block_kit::render_answer("It was rolled back. See https://evil.example/login", &[evidence]),
        block_kit::render_preview_controls("run-1", 0.0213, "#triage", Ok(())),
        block_kit::render_preview_controls(
            "run-1",
            0.0,
            "#triage",
            Err("it holds a private channel"),
        ),
    ];
    insta::assert_snapshot!(
        messages.map(|message| format_blocks(&validate_message(&message).blocks)).join("\n")
    );
}

#[test]
fn preview_buttons_round_trip_and_invalid_values_are_rejected() {
    let buttons =
        validate_message(&block_kit::render_preview_controls("run-1", 0.02, "#triage", Ok(())))
            .extract_buttons();
    let parsed = buttons
        .iter()
        .map(|button| Button::parse(&button.action_id, button.value.as_ref().unwrap()));
    let expected = [Button::Post { run: "run-1".into() }, Button::Discard { run: "run-1".into() }];
    assert_eq!(parsed.collect::<Vec<_>>(), expected.map(Some));
    for (action_id, value) in
        [("post", ""), ("done", "team"), ("done", "team/x/1/"), ("x", "a/0/1/")]
    {
        assert_eq!(Button::parse(action_id, value), None);
    }
}

#[test]
fn home_lists_viewer_items_first() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Urgent, "Checkout is down", "502s").next_step = Some("Roll back".into());
    fixture.add_finding(Action, "Key needs rotating", "who can?");
    fixture.add_finding(Action, "Invoice template", "any news?");
    fixture.post_digest();
    fixture.click_item("Key needs rotating", Mine, "Bo");
    fixture.click_item("Invoice template", Snooze, "Bo");
    let home = render_home(&fixture, &[build_home_section(&fixture)]);
    insta::assert_snapshot!(format_blocks(&home.blocks));
    let (button, item) = (home.get_button("Done"), fixture.get_item_id("Key needs rotating"));
    assert_eq!(
        Button::parse(&button.action_id, &button.value.unwrap()),
        Some(Button::Item { digest: "team".into(), run: None, part: 0, item, action: Done })
    );
}

#[test]
fn large_home_respects_limits_and_counts_omitted_items() {
    let mut fixture = DigestFixture::new();
    for _ in 0..60 {
        fixture.add_finding(Action, &"障&".repeat(200), "please").next_step =
            Some("害&".repeat(200));
    }
    fixture.run_digest();
    for digest_count in [1, 40] {
        let sections = vec![build_home_section(&fixture); digest_count];
        let home = render_home(&fixture, &sections);
        let omitted_count = 60 * digest_count - home.extract_links().len();
        assert!(
            format_blocks(&home.blocks).contains(&format!("Not shown: {omitted_count} more items"))
        );
    }
}

#[test]
fn blocks_keep_the_json_of_store_format_1() {
    let text = json!({"type": "mrkdwn", "verbatim": true,
        "text": "Only you have this preview. It cost $0.500. Post sends it to triage as it is, once."});
    let stored = json!({"text": text["text"], "blocks": [
        {"type": "section", "text": text},
        {"type": "actions", "elements": [
            {"type": "button", "action_id": "post", "value": "run-1", "style": "primary",
                "text": {"type": "plain_text", "text": "Post"}},
            {"type": "button", "action_id": "discard", "value": "run-1",
                "text": {"type": "plain_text", "text": "Discard"}},
        ]},
    ]});
    let message = block_kit::render_preview_controls("run-1", 0.5, "triage", Ok(()));
    assert_eq!(json!(message), stored);
    assert_eq!(serde_json::from_value::<OutgoingMessage>(stored).unwrap(), message);
}
