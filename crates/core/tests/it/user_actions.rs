//! The effect of later runs on actions from an item's menu, and the text of rows.

use jiff::SignedDuration;
use test_support::digest_fixture::DigestFixture;
use triage_core::finding::Priority::{Action, Urgent};
use triage_core::finding::{Finding, Requester};
use triage_core::item::ItemAction::{Dismiss, Mute, SetPriority, SnoozeUntil, Undo};
use triage_core::item::ItemStatus;

const TITLE: &str = "Disk is full";

/// Posts a digest with one item, and returns that item's finding.
fn post_item(customize: fn(&mut Finding)) -> (DigestFixture, Finding) {
    let mut fixture = DigestFixture::new();
    let finding = fixture.add_finding(Urgent, TITLE, "97% on ledger-db");
    customize(finding);
    let finding = finding.clone();
    fixture.post_digest();
    (fixture, finding)
}

/// Runs a digest in which `finding` also cites a new message.
fn post_update(fixture: &mut DigestFixture, finding: &Finding) -> String {
    fixture.advance_hours(2);
    let mut finding =
        Finding { tracked_item_id: Some(fixture.get_item_id(TITLE)), ..finding.clone() };
    finding.evidence.push(fixture.add_message("now at 99%"));
    fixture.findings.ranked.push(finding);
    fixture.post_digest()
}

#[test]
fn priority_is_preserved_by_later_and_concurrent_runs() {
    let (mut fixture, finding) = post_item(|_| {});
    fixture.findings.ranked.push(finding.clone());
    let (_, concurrent_events) = fixture.prepare_digest();
    fixture.click_item(TITLE, SetPriority(Action), "Bo");
    fixture.item_set.apply_events(&concurrent_events, fixture.now);
    post_update(&mut fixture, &finding);
    assert_eq!(fixture.get_item(TITLE).priority, Action);
}

#[test]
fn dismissal_applies_until_requester_writes_again() {
    let (mut fixture, finding) = post_item(|_| {});
    fixture.click_item(TITLE, Dismiss, "Bo");
    fixture.findings.ranked.push(finding.clone());
    assert!(fixture.post_digest().contains("not an item, says Bo"));
    assert!(post_update(&mut fixture, &finding).contains("reopened"));
}

#[test]
fn muted_alert_is_counted_until_undo_or_retention() {
    for is_undone in [true, false] {
        let (mut fixture, finding) = post_item(|finding| {
            (finding.requester, finding.alert_fingerprint) = (None, Some("disk".into()))
        });
        fixture.click_item(TITLE, Mute, "Bo");
        fixture.post_digest();
        let text = post_update(&mut fixture, &finding);
        assert!(text.contains("muted from the menu") && !text.contains(TITLE), "{text}");
        if is_undone {
            fixture.click_item(TITLE, Undo, "Cy");
        } else {
            fixture.advance_hours(14 * 24);
        }
        assert!(post_update(&mut fixture, &finding).contains("1 item needs a person"));
    }
}

#[test]
fn chosen_snooze_lasts_for_days_and_ends_on_new_message() {
    let (mut fixture, finding) = post_item(|_| {});
    fixture.click_item(TITLE, SnoozeUntil(fixture.now + SignedDuration::from_hours(7 * 24)), "Bo");
    fixture.advance_hours(72);
    fixture.post_digest();
    assert_eq!(fixture.get_item(TITLE).get_status(fixture.now), ItemStatus::Snoozed);
    post_update(&mut fixture, &finding);
    assert_eq!(fixture.get_item(TITLE).get_status(fixture.now), ItemStatus::Open);
}

#[test]
fn row_names_customer_and_has_no_repeated_quote_or_stale_day() {
    let mut fixture = DigestFixture::new();
    let finding = fixture.add_finding(
        Action,
        "Send the usage report today",
        "please send the usage report today?",
    );
    let evidence = finding.evidence[0].clone();
    finding.next_step = Some("Export it".into());
    finding.requesters.push(Requester {
        id: "UADA".into(),
        name: "Ada".into(),
        is_outsider: true,
        source: evidence.source,
        message: evidence.message,
        url: evidence.url,
    });
    let first = fixture.post_digest();
    assert!(
        first.contains("report today")
            && first.contains("Ada in #support")
            && !first.contains("please"),
        "{first}"
    );
    fixture.advance_hours(24);
    let carried = fixture.post_digest();
    assert!(
        carried.contains("report Mon 1 Mar · Ada in #support") && !carried.contains("Next"),
        "{carried}"
    );
}
