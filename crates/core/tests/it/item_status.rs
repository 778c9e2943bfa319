//! Statuses, roles, merged requests and expiry of items.

use jiff::SignedDuration;
use triage_core::finding::Priority::{Action, Urgent};
use triage_core::finding::{Evidence, FindingStatus, PartUpdate, Requester};
use triage_core::item::ItemAction::Done;
use triage_core::item::ItemStatus;
use triage_core::message::ChangeKind;

use test_support::digest_fixture::DigestFixture;

const TITLE: &str = "Usage report";
const NO_ACTION_HEADLINE: &str = "nothing needs a person";

fn build_requester(name: &str, evidence: &Evidence) -> Requester {
    Requester {
        id: format!("U{}", name.to_uppercase()).as_str().into(),
        name: name.into(),
        is_outsider: true,
        source: evidence.source.clone(),
        message: evidence.message.clone(),
        url: evidence.url.clone(),
    }
}

fn get_status(fixture: &DigestFixture) -> ItemStatus {
    fixture.get_item(TITLE).get_status(fixture.now)
}

#[test]
fn promise_is_listed_only_once_due_and_prevents_no_action_headline() {
    let mut fixture = DigestFixture::new();
    let due_at = fixture.now + SignedDuration::from_hours(30);
    fixture.add_finding(Action, TITLE, "can you send the report?").status =
        FindingStatus::Promised { due_at, promised_by: "UBO".into() };
    let digest = fixture.post_digest();
    assert_eq!(get_status(&fixture), ItemStatus::Promised);
    assert!(digest.contains("1 item promised") && !digest.contains(TITLE), "{digest}");

    fixture.advance_hours(32);
    let digest = fixture.post_digest();
    assert!(digest.contains(TITLE) && digest.contains("promise overdue by 2h"), "{digest}");
}

#[test]
fn question_to_requester_hides_item_unless_urgent_and_reply_reopens_it() {
    for (priority, expected) in
        [(Action, ItemStatus::WaitingOnRequester), (Urgent, ItemStatus::Open)]
    {
        let mut fixture = DigestFixture::new();
        fixture.add_finding(priority, TITLE, "it fails").status = FindingStatus::WaitingOnRequester;
        assert_eq!(fixture.post_digest().contains(TITLE), expected == ItemStatus::Open);
        assert_eq!(get_status(&fixture), expected);

        fixture.advance_hours(2);
        fixture.add_message("here is the log");
        fixture.findings.reopened.push(fixture.get_item_id(TITLE));
        assert!(fixture.post_digest().contains(TITLE));
    }
}

#[test]
fn possible_miss_is_quoted_counted_and_carried() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Urgent, TITLE, "Checkout is down, can anyone help?").is_possible_miss =
        true;
    for _ in 0..3 {
        let digest = fixture.post_digest();
        assert!(digest.contains("1 message may need a person"), "{digest}");
        assert!(digest.contains("“Checkout is down, can anyone help?”"), "{digest}");
        fixture.advance_hours(24 * 4);
    }
    let digest = fixture.run_digest();
    assert_eq!((digest.list_items().len(), digest.list_possible_misses().len()), (0, 1));
}

#[test]
fn old_outsider_item_is_counted_and_only_member_item_expires() {
    let mut fixture = DigestFixture::new();
    let finding = fixture.add_finding(Action, TITLE, "can you send the report?");
    finding.requesters = vec![build_requester("Ada", &finding.evidence[0])];
    fixture.add_finding(Action, "Wiki", "who owns the wiki?");
    fixture.post_digest();

    fixture.advance_hours(24 * 100);
    fixture.add_finding(Action, "Badge", "can I get a badge?");
    let digest = fixture.post_digest();
    let (changed, long_waits) = digest.split_once("Customers waiting over a day").unwrap();
    assert!(changed.contains("(1 new, 1 customer request over a day old)"), "{digest}");
    assert!(changed.contains("Badge") && long_waits.contains(TITLE), "{digest}");
    assert!(digest.contains("⌛ Expired") && !digest.contains('✅'), "{digest}");
    assert!(fixture.get_item("Wiki").has_expired() && fixture.get_item(TITLE).is_open());
}

#[test]
fn expired_item_prevents_no_action_headline() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Action, TITLE, "who owns the wiki?");
    fixture.post_digest();
    fixture.advance_hours(24 * 15);
    assert!(fixture.post_digest().contains("1 item expired unhandled"));
    assert!(fixture.post_digest().contains(NO_ACTION_HEADLINE));
}

#[test]
fn incident_lists_waiting_requesters_and_closes_when_last_is_resolved() {
    let mut fixture = DigestFixture::new();
    let reports: Vec<_> =
        (0..30).map(|index| fixture.add_message(&format!("down for us {index}"))).collect();
    let finding = fixture.add_finding(Urgent, TITLE, "unused");
    finding.requesters = (reports.iter().enumerate())
        .map(|(index, report)| build_requester(&format!("User{index}"), report))
        .collect();
    (finding.evidence, finding.parts) = (reports.clone(), (0..30).collect());
    assert!(fixture.post_digest().contains("18 more"));

    let item = fixture.get_item_id(TITLE);
    let message_refs =
        reports[..29].iter().map(|report| (report.source.clone(), report.message.clone()));
    fixture.findings.part_updates.push(PartUpdate {
        item,
        message_refs: message_refs.collect(),
        is_active: false,
    });
    let items = fixture.run_digest().list_items();
    assert_eq!(
        (&items[0].waiting, &items[0].evidence[0].url),
        (&vec!["User29".into()], &reports[29].url)
    );

    fixture.add_reaction(TITLE, "white_check_mark", "UBO");
    fixture.run_digest();
    assert_eq!(get_status(&fixture), ItemStatus::Open, "the check mark is on an answered report");
    fixture.batches[0].messages[29].reactions = fixture.get_message_mut(TITLE).reactions.clone();
    fixture.run_digest();
    assert_eq!(get_status(&fixture), ItemStatus::Closed);
}

#[test]
fn ranking_same_message_again_does_not_revert_done() {
    let mut fixture = DigestFixture::new();
    let finding = fixture.add_finding(Action, TITLE, "can you send the report?").clone();
    fixture.post_digest();
    fixture.click_item(TITLE, Done, "Bo");
    fixture.advance_hours(1);

    for (text, expected) in [
        ("can you send the report?", ItemStatus::Closed),
        ("EDIT: and the invoice?", ItemStatus::Open),
    ] {
        let message = fixture.get_message_mut(TITLE);
        (message.change_kind, message.text) = (ChangeKind::New, text.into());
        fixture.findings.ranked.push(finding.clone());
        fixture.run_digest();
        assert_eq!(get_status(&fixture), expected);
    }
}
