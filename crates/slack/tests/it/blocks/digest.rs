//! Tests the rendering of a digest as messages.

use std::collections::BTreeSet;

use slack_triage_slack::block_kit::{self, Button, MAX_PARTS};
use triage_core::delivery::Marker;
use triage_core::digest::ItemControls;
use triage_core::finding::Priority::{Action, Fyi, Urgent};
use triage_core::finding::{Evidence, Requester};
use triage_core::item::ItemAction::{self, Done, Mine, Snooze};
use triage_core::source::SourceBatch;

use super::{build_marker, format_blocks, render_parts, validate_message, validate_plain_text};
use test_support::digest_fixture::{DigestFixture, build_channel_source};

fn build_typical_fixture() -> DigestFixture {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Action, "Key needs rotating", "who can rotate the staging key?");
    fixture.add_finding(Action, "Refund is stuck", "order 7 was never refunded");
    fixture.post_digest();
    fixture.click_item("Refund is stuck", Done, "Bo");
    fixture.advance_hours(24);
    let extra_evidence = fixture.add_message("same here");
    let outage =
        fixture.add_finding(Urgent, "Checkout is down", "every card_payment call returns a 502");
    outage.evidence.push(extra_evidence);
    outage.next_step = Some("Roll back this morning's deploy".into());
    outage.owner = Some("Payments on-call".into());
    outage.runbook = Some("https://wiki.example.com/checkout".into());
    fixture.add_finding(Action, "Can we get a sandbox account?", "Can we get a sandbox account?");
    fixture.add_finding(Fyi, "Freeze starts Friday", "no deploys from Friday noon");
    fixture.findings.possible_misses = vec![fixture.add_message("is staging up?")];
    fixture.batches.push(SourceBatch::from_error(
        build_channel_source("ops"),
        "the bot is not in it; invite it",
    ));
    fixture
}

#[test]
fn typical_digest_matches_snapshot() {
    let mut fixture = build_typical_fixture();
    let digest = fixture.run_digest();
    let [part] = &render_parts(&digest, &fixture.item_set)[..] else { panic!("one message") };
    validate_message(&part.message);
    assert_eq!((part.item_ids.len(), &part.item_ids), (5, &part.plain_text_item_ids));
    insta::assert_snapshot!(format!(
        "{}\n\n{}",
        part.message.text,
        format_blocks(&part.message.blocks)
    ));
    insta::assert_snapshot!("plain", part.plain_text);
}

#[test]
fn click_updates_recorded_digest_and_keeps_its_released_buttons() {
    let mut fixture = build_typical_fixture();
    fixture.header.controls = Default::default();
    let recorded = serde_json::to_string(&fixture.run_digest()).unwrap();
    fixture.click_item("Checkout is down", Mine, "Bo");
    fixture.click_item("Checkout is down", Mine, "Cy");
    fixture.click_item("Can we get a sandbox account?", Done, "Di");
    fixture.click_item("Key needs rotating", Snooze, "Di");
    let content = validate_message(
        &render_parts(&serde_json::from_str(&recorded).unwrap(), &fixture.item_set)[0].message,
    );
    let text = format_blocks(&content.blocks);
    for status in ["Bo and Cy have it", "marked done by Di", "snoozed for a day"] {
        assert!(text.contains(status), "{text}");
    }
    let buttons = content.extract_buttons();
    let parsed = buttons
        .iter()
        .map(|button| Button::parse(&button.action_id, button.value.as_ref().unwrap()));
    let build_expected_buttons = |title, actions: &[ItemAction]| {
        let build_button = |&action| {
            let (digest, run) = ("team".into(), Some("run-1".into()));
            Some(Button::Item { digest, run, part: 0, item: fixture.get_item_id(title), action })
        };
        actions.iter().map(build_button).collect::<Vec<_>>()
    };
    let expected = [
        build_expected_buttons("Checkout is down", &[Done, Mine, Snooze]),
        build_expected_buttons("Can we get a sandbox account?", &[ItemAction::Undo]),
        build_expected_buttons("Key needs rotating", &[Done, Mine, Snooze]),
    ];
    assert_eq!(parsed.collect::<Vec<_>>(), expected.concat());
}

#[test]
fn empty_digest_is_one_block_with_marker() {
    let digest = DigestFixture::new().run_digest();
    let parts = render_parts(&digest, &Default::default());
    let [block] = &validate_message(&parts[0].message).blocks[..] else { panic!("one block") };
    assert_eq!(Marker::parse(block["block_id"].as_str().unwrap()), Some(build_marker(&digest)));
    assert!(parts.len() == 1 && !parts[0].plain_text.contains('\n'));
}

#[test]
fn large_digest_shows_top_items_and_counts_overflow() {
    let mut fixture = DigestFixture::new();
    let long_text = "👩‍👩‍👧障害".repeat(600);
    fixture.add_finding(Urgent, &long_text, &format!("至急{long_text}"));
    for index in 1..70 {
        fixture.add_finding(
            Action,
            &format!("Ask {index}"),
            "could someone have a look at this today?",
        );
    }
    let digest = fixture.run_digest();
    let parts = render_parts(&digest, &fixture.item_set);
    let first = format_blocks(&validate_message(&parts[0].message).blocks);
    assert_eq!(parts[0].item_ids[0], digest.list_items()[0].id);
    assert_eq!(first.matches('👩').count(), 2 * first.matches("👩‍👩‍👧").count());
    assert!(first.contains(&format!("{} more items in the thread", 70 - parts[0].item_ids.len())));
    for (index, part) in parts.iter().enumerate() {
        let block_id = validate_message(&part.message).blocks[0]["block_id"].clone();
        assert_eq!(Marker::parse(block_id.as_str().unwrap()).unwrap().key.part, index);
    }
    assert_eq!(parts.iter().flat_map(|part| &part.item_ids).collect::<BTreeSet<_>>().len(), 70);

    fixture.item_set.apply_events(&digest.build_shown_events(&parts[0].item_ids), fixture.now);
    let new_count = fixture.run_digest().list_items().iter().filter(|item| item.new).count();
    assert_eq!(new_count, 70 - parts[0].item_ids.len());
}

#[test]
fn items_exceeding_part_limit_are_counted() {
    let mut fixture = DigestFixture::new();
    for index in 0..1_000 {
        fixture.add_finding(
            Action,
            &format!("Ask {index}"),
            "could someone have a look at this today?",
        );
    }
    let digest = fixture.run_digest();
    let parts = render_parts(&digest, &fixture.item_set);
    let omitted_count = 1_000 - parts.iter().map(|part| part.item_ids.len()).sum::<usize>();
    assert_eq!(parts.len(), MAX_PARTS);
    assert!(
        format_blocks(&parts[0].message.blocks)
            .contains(&format!("{omitted_count} more items did not fit"))
    );

    let private: Vec<_> =
        block_kit::render_private_digest(&digest, 1).iter().map(validate_message).collect();
    let omitted_count =
        1_000 - private.iter().map(|content| content.extract_links().len()).sum::<usize>();
    assert!(
        private.len() == 3 && private.iter().all(|content| content.extract_buttons().is_empty())
    );
    assert!(
        format_blocks(&private[0].blocks)
            .contains(&format!("{omitted_count} more items did not fit"))
    );
}

#[test]
fn unread_sources_are_counted_in_post_and_listed_in_thread() {
    let mut fixture = build_typical_fixture();
    fixture.batches.truncate(1);
    for index in 0..200 {
        let reason = format!("the bot is not in it; type /invite @triage in #room-{index}");
        fixture
            .batches
            .push(SourceBatch::from_error(build_channel_source(&format!("room-{index}")), reason));
    }
    let parts = render_parts(&fixture.run_digest(), &fixture.item_set);
    let texts: Vec<_> =
        parts.iter().map(|part| format_blocks(&validate_message(&part.message).blocks)).collect();
    assert!(texts[0].contains("200 sources not fully read") && parts[0].item_ids.len() == 5);
    assert!(format_blocks(&parts[0].message.blocks).contains("Could not read #room-0:"));
    assert!(validate_plain_text(&parts[0].plain_text).text.contains("200 sources unread"));
    assert_eq!(texts.concat().matches("Could not read #room-").count(), 200);
}

/// Returns a fixture with `carried_count` day-old requests of customers, the first of them urgent,
/// and `new_count` findings.
fn build_support_fixture(carried_count: usize, new_count: usize) -> DigestFixture {
    const REQUESTS: [(&str, &str, &str); 4] = [
        ("Lyra", "Invoice was charged twice", "we see two payments for January"),
        ("Orion", "Export skips archived orders", "our CSV lacks anything older than a year"),
        ("Vega", "Needs SSO before the rollout", "could you switch on Okta for us?"),
        ("Rigel", "Webhooks arrive late", "events reach us after ten minutes"),
    ];
    let mut fixture = DigestFixture::new();
    fixture.header.controls = ItemControls::Menu { has_ticket_url: true };
    for index in 0..carried_count + new_count {
        if index == carried_count {
            fixture.post_digest();
            fixture.advance_hours(24);
        }
        let (name, title, text) = REQUESTS[index % REQUESTS.len()];
        let priority = if index == 0 { Urgent } else { Action };
        let finding = fixture.add_finding(priority, &format!("{title} ({index})"), text);
        let Evidence { source, message, url, .. } = finding.evidence[0].clone();
        let (id, name) = (name.into(), name.into());
        finding.requesters = vec![Requester { id, name, is_outsider: true, source, message, url }];
    }
    fixture
}

#[test]
fn first_message_has_every_urgent_and_new_item_and_counts_long_waits() {
    for (carried_count, new_count) in [(4, 2), (20, 10), (5, 25), (60, 3)] {
        let mut fixture = build_support_fixture(carried_count, new_count);
        let digest = fixture.run_digest();
        let parts = render_parts(&digest, &fixture.item_set);
        let first = validate_message(&parts[0].message).render_text();
        for index in [0].into_iter().chain(carried_count..carried_count + new_count) {
            assert_eq!(first.matches(&format!("({index})")).count(), 1, "{index} in:\n{first}");
        }
        assert!(first.contains(&format!("{carried_count} customer requests over")), "{first}");
        if carried_count + new_count == 30 {
            insta::assert_snapshot!(format!("thirty_items_{new_count}_new"), first);
        }

        let ids: Vec<_> = parts[1..].iter().flat_map(|part| part.item_ids.clone()).collect();
        ids.into_iter().for_each(|id| fixture.click_item_by_id(id, Done, "Bo"));
        let updated = render_parts(&digest, &fixture.item_set).remove(0);
        let text = validate_message(&updated.message).render_text();
        assert_eq!(text.matches("\n✅ ").count(), first.matches("\n• ").count(), "{text}");
    }
}
