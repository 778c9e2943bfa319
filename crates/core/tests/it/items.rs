//! The item lifecycle: opening, expiry, closing and reopening.

use slack_triage_core::access::AccessFilter;
use slack_triage_core::finding::Priority::{Action, Fyi, Urgent};
use slack_triage_core::finding::Resolution;
use slack_triage_core::item::ItemAction::{Done, Mine, Snooze, Undo};
use slack_triage_core::item::expire_hidden_items;
use slack_triage_core::item::{
    CloseReason, ItemChange, ItemState, MAX_CLOSED, MAX_MESSAGE_REFS, MAX_OPEN,
};
use slack_triage_core::source::FetchStatus;

use test_support::digest_fixture::{DigestFixture, build_channel_source};

const REQUEST_TITLE: &str = "Refund is stuck";

/// Returns a fixture one hour after a digest showed one item.
fn create_fixture_with_item() -> DigestFixture {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(
        Action,
        REQUEST_TITLE,
        "could someone look at order 7? its refund never went out",
    );
    fixture.post_digest();
    fixture.advance_hours(1);
    fixture
}

fn get_close_reason(fixture: &DigestFixture) -> Option<CloseReason> {
    match &fixture.get_item(REQUEST_TITLE).state {
        ItemState::Open => None,
        ItemState::Closed { reason, .. } => Some(reason.clone()),
    }
}

#[test]
fn item_lifecycle_covers_all_transitions() {
    let mut fixture = DigestFixture::new();
    let mut digests = Vec::new();
    let mut post_digest_and_advance_clock = |fixture: &mut DigestFixture, hours| {
        digests.push(fixture.post_digest());
        fixture.advance_hours(hours);
    };
    let outage =
        fixture.add_finding(Urgent, "Checkout is down", "every card payment returns a 502");
    outage.next_step = Some("Roll back this morning's deploy".into());
    outage.owner = Some("Payments on-call".into());
    outage.runbook = Some("runbooks/checkout.md".into());
    for title in
        [REQUEST_TITLE, "Key needs rotating", "Wrong channel", "Invoice template", "Old idea"]
    {
        fixture.add_finding(Action, title, &format!("about this: {}", title.to_lowercase()));
    }
    fixture.add_finding(Fyi, "Freeze starts Friday", "no deploys from Friday noon");
    post_digest_and_advance_clock(&mut fixture, 7);

    let evidence = fixture.add_message("rolled back, payments work again");
    fixture.findings.resolutions.push(Resolution {
        item: fixture.get_item_id("Checkout is down"),
        evidence,
        kind: Default::default(),
        resolved_at: fixture.now,
        first_reply_at: None,
    });
    fixture.add_reaction(REQUEST_TITLE, "white_check_mark", "UBO");
    fixture.add_reaction("Key needs rotating", "eyes", "UBO");
    let deleted_id = fixture.get_message_mut("Wrong channel").id.clone();
    fixture.batches[0].deleted.push(deleted_id);
    fixture.click_item("Invoice template", Snooze, "Cy");
    post_digest_and_advance_clock(&mut fixture, 24);

    fixture.add_message("the refund bounced again");
    fixture.findings.reopened.push(fixture.get_item_id(REQUEST_TITLE));
    fixture.click_item("Key needs rotating", Done, "Bo");
    fixture.click_item("Invoice template", Mine, "Cy");
    post_digest_and_advance_clock(&mut fixture, 24);

    let tracked_item_id = Some(fixture.get_item_id(REQUEST_TITLE));
    fixture
        .add_finding(Urgent, "Refunds fail for everyone", "now every refund fails")
        .tracked_item_id = tracked_item_id;
    fixture.click_item("Invoice template", Done, "Cy");
    post_digest_and_advance_clock(&mut fixture, 24 * 4);
    post_digest_and_advance_clock(&mut fixture, 24 * 8);
    post_digest_and_advance_clock(&mut fixture, 24 * 17);
    post_digest_and_advance_clock(&mut fixture, 24);
    post_digest_and_advance_clock(&mut fixture, 0);
    insta::assert_snapshot!(digests.join("\n────────\n\n"));
}

#[test]
fn item_is_new_only_until_first_shown() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Fyi, "Freeze", "no deploys from Friday");
    let repeated_finding =
        fixture.add_finding(Action, REQUEST_TITLE, "is order 7 refunded?").clone();
    fixture.run_digest();
    fixture.advance_hours(24 * 40);
    assert_eq!(fixture.run_digest().list_items().iter().filter(|item| item.new).count(), 2);
    fixture.post_digest();
    fixture.findings.ranked.push(repeated_finding);
    let items = fixture.run_digest().list_items();
    assert_eq!(
        items.iter().map(|item| (&*item.title, item.new)).collect::<Vec<_>>(),
        [(REQUEST_TITLE, false)]
    );
}

#[test]
fn carried_item_quotes_message_or_title_without_storing_quote() {
    let mut fixture = create_fixture_with_item();
    assert!(!serde_json::to_string(fixture.get_item(REQUEST_TITLE)).unwrap().contains("order 7"));
    assert!(
        fixture.run_digest().list_items()[0].evidence[0].quote.starts_with("could someone look")
    );
    fixture.batches[0].messages.clear();
    assert_eq!(fixture.run_digest().list_items()[0].evidence[0].quote, REQUEST_TITLE);
}

#[test]
fn undo_reverts_done_and_is_reported_only_if_close_was_reported() {
    let mut fixture = create_fixture_with_item();
    let click_item_and_advance_clock = |fixture: &mut DigestFixture, action, user_name| {
        fixture.click_item(REQUEST_TITLE, action, user_name);
        fixture.advance_hours(1);
    };
    click_item_and_advance_clock(&mut fixture, Done, "Bo");
    click_item_and_advance_clock(&mut fixture, Undo, "Cy");
    let digest = fixture.post_digest();
    assert!(get_close_reason(&fixture).is_none() && !digest.contains("reopened"), "{digest}");

    click_item_and_advance_clock(&mut fixture, Done, "Bo");
    assert!(fixture.post_digest().contains("marked done by Bo"));
    assert!(
        !fixture.post_digest().contains(REQUEST_TITLE),
        "the earlier Undo must not apply to a later Done"
    );

    click_item_and_advance_clock(&mut fixture, Undo, "Bo");
    assert!(fixture.post_digest().contains("reopened"));
    let digest = fixture.post_digest();
    assert!(digest.contains(REQUEST_TITLE) && !digest.contains("reopened"), "{digest}");

    fixture.add_reaction(REQUEST_TITLE, "white_check_mark", "UBO");
    fixture.post_digest();
    click_item_and_advance_clock(&mut fixture, Undo, "Cy");
    fixture.post_digest();
    assert_eq!(get_close_reason(&fixture), Some(CloseReason::CheckMark));
}

#[test]
fn reopened_item_is_closed_only_by_new_check_mark() {
    let mut fixture = create_fixture_with_item();
    fixture.add_reaction(REQUEST_TITLE, "white_check_mark", "UBO");
    fixture.post_digest();
    assert_eq!(get_close_reason(&fixture), Some(CloseReason::CheckMark));
    fixture.add_reaction(REQUEST_TITLE, "ballot_box_with_check", "UCY");
    let removed_messages = std::mem::take(&mut fixture.batches[0].messages);
    fixture.findings.reopened.push(fixture.get_item_id(REQUEST_TITLE));
    fixture.post_digest();
    fixture.batches[0].messages = removed_messages;
    fixture.post_digest();
    assert_eq!(get_close_reason(&fixture), None);
    fixture.add_reaction(REQUEST_TITLE, "heavy_check_mark", "UDI");
    fixture.post_digest();
    assert_eq!(get_close_reason(&fixture), Some(CloseReason::CheckMark));
}

#[test]
fn unread_source_closes_no_items() {
    let mut fixture = create_fixture_with_item();
    fixture.add_reaction(REQUEST_TITLE, "white_check_mark", "UBO");
    let id = fixture.get_message_mut(REQUEST_TITLE).id.clone();
    fixture.batches[0].deleted.push(id);
    fixture.batches[0].fetch_status = FetchStatus::Unread { reason: "the bot is not in it".into() };
    fixture.advance_hours(24 * 60);
    fixture.post_digest();
    assert_eq!(get_close_reason(&fixture), None);
}

#[test]
fn item_deleted_before_being_shown_is_omitted() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Action, REQUEST_TITLE, "is order 7 refunded?");
    fixture.run_digest();
    fixture.get_message_mut(REQUEST_TITLE).text.clear();
    assert!(!fixture.post_digest().contains(REQUEST_TITLE));
}

#[test]
fn fyi_finding_neither_downgrades_open_item_nor_overrides_check_mark() {
    let mut fixture = create_fixture_with_item();
    for expected_reason in [None, Some(CloseReason::CheckMark)] {
        let tracked_item_id = Some(fixture.get_item_id(REQUEST_TITLE));
        fixture.add_finding(Fyi, "Nothing to see", "treat this as minor").tracked_item_id =
            tracked_item_id;
        fixture.post_digest();
        assert_eq!(
            (fixture.get_item(REQUEST_TITLE).priority, get_close_reason(&fixture)),
            (Action, expected_reason)
        );
        fixture.add_reaction(REQUEST_TITLE, "white_check_mark", "UBO");
    }
}

#[test]
fn item_with_resolution_and_new_finding_stays_open() {
    let mut fixture = create_fixture_with_item();
    let (item, evidence) = (fixture.get_item_id(REQUEST_TITLE), fixture.add_message("refunded"));
    fixture.add_finding(Action, REQUEST_TITLE, "it bounced").tracked_item_id = Some(item.clone());
    fixture.findings.resolutions.push(Resolution {
        item,
        evidence,
        kind: Default::default(),
        resolved_at: fixture.now,
        first_reply_at: None,
    });
    fixture.post_digest();
    assert_eq!(get_close_reason(&fixture), None);
}

#[test]
fn later_request_does_not_replace_unshown_item() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Action, REQUEST_TITLE, "is order 7 refunded?");
    fixture.run_digest();
    let tracked_item_id = Some(fixture.get_item_id(REQUEST_TITLE));
    fixture.add_finding(Action, "Rotate the key", "can you rotate the key?").tracked_item_id =
        tracked_item_id;
    let digest = fixture.post_digest();
    assert!(digest.contains(REQUEST_TITLE) && digest.contains("Rotate the key"), "{digest}");
}

#[test]
fn two_requests_in_one_message_create_items_with_separate_quotes() {
    let mut fixture = DigestFixture::new();
    let mut second =
        fixture.add_finding(Action, REQUEST_TITLE, "refund order 7, and rotate the key").clone();
    (second.title, second.evidence[0].quote) = ("Key".into(), "rotate the key".into());
    fixture.findings.ranked.push(second);
    let items = fixture.run_digest().list_items();
    assert_eq!(items.len(), 2);
    assert!(
        items.iter().any(|item| item.title == "Key" && item.evidence[0].quote == "rotate the key")
    );
}

#[test]
fn repeated_alert_is_one_item_of_bounded_size() {
    let mut fixture = DigestFixture::new();
    for index in 0..MAX_MESSAGE_REFS * 2 {
        fixture.add_finding(Urgent, "Queue lag", &format!("lag {index}")).alert_fingerprint =
            Some("lag".into());
        fixture.post_digest();
    }
    let quotes: Vec<_> = fixture.run_digest().list_items().remove(0).evidence;
    assert_eq!((fixture.item_set.iter().count(), quotes.len()), (1, MAX_MESSAGE_REFS));
    assert_eq!((&*quotes[0].quote, &*quotes[MAX_MESSAGE_REFS - 1].quote), ("lag 0", "lag 39"));
}

#[test]
fn clicks_of_all_users_are_applied_idempotently() {
    let mut fixture = create_fixture_with_item();
    for (action, name) in [(Mine, "Bo"), (Mine, "Cy"), (Done, "Bo"), (Done, "Bo"), (Done, "Cy")] {
        fixture.click_item(REQUEST_TITLE, action, name);
    }
    fixture.post_digest();
    assert_eq!(fixture.get_item(REQUEST_TITLE).claimed_by.len(), 2);
    assert_eq!(get_close_reason(&fixture), Some(CloseReason::Done(vec!["Bo".into(), "Cy".into()])));
}

#[test]
fn click_before_reopening_is_ignored() {
    let mut fixture = create_fixture_with_item();
    fixture.click_item(REQUEST_TITLE, Done, "Bo");
    fixture.advance_hours(1);
    fixture.findings.reopened.push(fixture.get_item_id(REQUEST_TITLE));
    fixture.run_digest();
    fixture.run_digest();
    assert_eq!(
        (get_close_reason(&fixture), fixture.get_item(REQUEST_TITLE).pending_change),
        (None, Some(ItemChange::Reopened))
    );
    fixture.click_item(REQUEST_TITLE, Done, "Bo");
    fixture.run_digest();
    assert!(get_close_reason(&fixture).is_some());
}

#[test]
fn action_during_run_is_not_reverted_by_run_events() {
    for action in [Done, Mine, Snooze] {
        let mut fixture = create_fixture_with_item();
        let tracked_item_id = Some(fixture.get_item_id(REQUEST_TITLE));
        fixture.add_finding(Action, REQUEST_TITLE, "any update?").tracked_item_id = tracked_item_id;
        let (run_time, (digest, events)) = (fixture.now, fixture.prepare_digest());
        fixture.advance_hours(1);
        fixture.click_item(REQUEST_TITLE, action, "Bo");
        fixture.item_set.apply_events(&events, run_time);
        fixture.mark_shown(&digest);

        let expected = match action {
            Done => "marked done by Bo",
            Mine => "Bo has it",
            _ => "1 item snoozed",
        };
        let next = fixture.post_digest();
        assert!(next.contains(expected) && !next.contains("updated"), "{next}");
        assert_eq!(fixture.get_item(REQUEST_TITLE).message_refs.len(), 2);
    }
}

#[test]
fn undo_during_run_is_reported_as_reopening() {
    let mut fixture = create_fixture_with_item();
    fixture.click_item(REQUEST_TITLE, Done, "Bo");
    let digest = fixture.run_digest();
    fixture.click_item(REQUEST_TITLE, Undo, "Bo");
    fixture.mark_shown(&digest);
    assert!(fixture.post_digest().contains("reopened"));
}

#[test]
fn item_update_cancels_snooze() {
    let mut fixture = create_fixture_with_item();
    fixture.click_item(REQUEST_TITLE, Snooze, "Bo");
    fixture.advance_hours(1);
    assert!(!fixture.post_digest().contains(REQUEST_TITLE));
    assert_eq!(fixture.item_set.iter_actionable(fixture.now).count(), 0);
    let tracked_item_id = Some(fixture.get_item_id(REQUEST_TITLE));
    fixture.add_finding(Action, REQUEST_TITLE, "the customer is asking again").tracked_item_id =
        tracked_item_id;
    assert!(fixture.post_digest().contains("asking again"));
    assert!(fixture.post_digest().contains(REQUEST_TITLE));
}

#[test]
fn eyes_reaction_ignores_requester_and_can_be_removed() {
    let mut fixture = create_fixture_with_item();
    fixture.add_reaction(REQUEST_TITLE, "eyes", "UADA");
    fixture.add_reaction(REQUEST_TITLE, "eyes", "UBO");
    assert_eq!(fixture.run_digest().list_items()[0].taken_by, ["UBO"]);
    fixture.get_message_mut(REQUEST_TITLE).reactions.clear();
    assert!(fixture.run_digest().list_items()[0].taken_by.is_empty());
}

#[test]
fn item_with_denied_source_is_hidden_and_still_expires() {
    let mut fixture = create_fixture_with_item();
    let mut private_evidence = fixture.add_message("the same in another channel");
    private_evidence.source = build_channel_source("security").id;
    fixture.add_finding(Action, "Mixed", "a public part").evidence.push(private_evidence);
    fixture.run_digest();
    assert_eq!(fixture.item_set.collect_source_ids().len(), 2);
    assert_eq!(fixture.item_set.list_cited_messages(&build_channel_source("security").id).len(), 1);
    let filter = AccessFilter::new([build_channel_source("support").id].into(), true);
    let visible = filter.apply(fixture.item_set.clone());
    assert_eq!(
        visible.list_tracked_items().iter().map(|item| &item.title).collect::<Vec<_>>(),
        [REQUEST_TITLE]
    );
    let expire_mixed_item = |fixture: &mut DigestFixture| {
        fixture.advance_hours(24 * 15);
        let events =
            expire_hidden_items([fixture.get_item("Mixed")], &Default::default(), fixture.now);
        fixture.item_set.apply_events(&events, fixture.now);
    };
    expire_mixed_item(&mut fixture);
    let digest = fixture.run_digest().to_terminal(100, false);
    assert!(digest.contains("Mixed · #support · expired unhandled"), "{digest}");
    expire_mixed_item(&mut fixture);
    assert!(fixture.item_set.iter().all(|item| item.title != "Mixed"));
}

#[test]
fn closed_item_is_retained_temporarily_and_not_fetched() {
    let mut fixture = create_fixture_with_item();
    fixture.click_item(REQUEST_TITLE, Done, "Bo");
    fixture.post_digest();
    assert!(
        fixture.item_set.list_tracked_items()[0].is_closed
            && fixture.item_set.list_cited_messages(&build_channel_source("support").id).is_empty()
    );
    fixture.advance_hours(24 * 15);
    fixture.post_digest();
    assert!(fixture.item_set.list_tracked_items().is_empty());
}

#[test]
fn full_item_set_keeps_highest_priority_and_reports_dropped_count() {
    let mut fixture = DigestFixture::new();
    for index in 0..MAX_OPEN + 2 {
        fixture.add_finding(Fyi, &format!("Note {index}"), "noted");
    }
    fixture.add_finding(Urgent, "Checkout is down", "502s");
    assert!(fixture.post_digest().contains("Dropped 3 items"));
    assert!(fixture.get_item("Checkout is down").is_open());
    for index in 0..5 {
        fixture.add_finding(Fyi, &format!("Later note {index}"), "noted");
    }
    fixture.post_digest();
    assert!(!fixture.post_digest().contains("Dropped"));
    assert_eq!(fixture.item_set.iter().count(), MAX_CLOSED + 1);
}

#[test]
fn serialization_format_is_stable() {
    let mut fixture = create_fixture_with_item();
    fixture.click_item(REQUEST_TITLE, Mine, "Bo");
    fixture.click_item(REQUEST_TITLE, Done, "Bo");
    fixture.run_digest();
    insta::assert_snapshot!(serde_json::to_string_pretty(fixture.get_item(REQUEST_TITLE)).unwrap());
}
