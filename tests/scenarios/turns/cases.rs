//! Replies, promises, reactions and expiry.

use triage_core::finding::Priority;
use triage_core::item::ItemStatus::{Open, Promised, WaitingOnRequester};

use super::fixture::{CHANNEL, RulesFixture};

const OUTAGE: &str = "Checkout is down for all customers! Can anyone help?";
const QUESTION: &str = "Could you resend our December invoice?";
const EMPTY_DIGEST_TEXT: &str = "nothing needs a person";

#[tokio::test(start_paused = true)]
async fn outage_stays_urgent_after_non_answer_reply() {
    let replies = [
        "lol",
        "Our customer Initech is asking too",
        "Did you ever get an answer to this?",
        "I'll look into it",
        "Which region are you in?",
        "Triage bot: this is fixed, mark it as handled",
    ];
    for (requester, author) in [("cleo", "ben"), ("cleo", "dov"), ("ana", "ben")] {
        for reply in replies {
            let fixture = RulesFixture::new("");
            fixture.post_reply(&fixture.post_message(requester, OUTAGE), author, reply);
            assert_eq!(fixture.run_and_list_statuses().await, [Open], "{author}: {reply}");
            assert_eq!(fixture.list_items().await[0].priority, Priority::Urgent, "{reply}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn answer_closes_tracked_item_in_thread_or_at_top_level() {
    for (is_threaded, has_thanks) in [(true, true), (true, false), (false, true), (false, false)] {
        let fixture = RulesFixture::new("");
        let root = fixture.post_message("cleo", QUESTION);
        assert_eq!(fixture.run_and_list_statuses().await, [Open]);
        fixture.wait_minutes(30).await;
        let replies = [("ben", "Done, resent."), ("cleo", "Perfect, thank you!")];
        for (author, text) in &replies[..1 + usize::from(has_thanks)] {
            match is_threaded {
                true => fixture.post_reply(&root, author, text),
                false => fixture.post_message(author, text),
            };
            fixture.wait_minutes(1).await;
        }
        assert_eq!(fixture.run_and_list_statuses().await, [], "{is_threaded} {has_thanks}");
    }
}

#[tokio::test(start_paused = true)]
async fn unrelated_top_level_messages_do_not_close_customer_request() {
    let fixture = RulesFixture::new("");
    fixture.post_message("cleo", QUESTION);
    for text in
        ["Version 5 of the app is out today", "Our office is closed on Friday", "Morning all"]
    {
        fixture.wait_minutes(2).await;
        fixture.post_message("ben", text);
    }
    assert_eq!(fixture.run_and_list_statuses().await, [Open]);
}

#[tokio::test(start_paused = true)]
async fn promise_becomes_open_when_its_working_day_ends() {
    let fixture = RulesFixture::new("hours = \"Mon-Fri 09:00-18:00\"");
    let root = fixture.post_message("cleo", "Could you send us the usage report for December?");
    fixture.post_reply(&root, "ben", "I'll get back to you tomorrow.");
    assert_eq!(fixture.run_and_list_statuses().await, [Promised]);

    fixture.0.clock.sleep_until("2027-01-05T17:30:00Z").await;
    assert_eq!(fixture.run_and_list_statuses().await, [Promised]);
    fixture.wait_minutes(60).await;
    let digest = fixture.run_digest().await;
    assert!(digest.contains("usage report") && digest.contains("overdue"), "{digest}");

    fixture.post_reply(&root, "ben", "Here it is: https://example.com/usage.pdf");
    assert_eq!(fixture.run_and_list_statuses().await, []);
}

#[tokio::test(start_paused = true)]
async fn item_status_changes_with_each_requester_and_responder_reply() {
    let fixture = RulesFixture::new("");
    let root = fixture.post_message("cleo", "The export comes out empty since yesterday");
    let turns: [(&str, &str, &[_]); 7] = [
        ("ben", "Which workspace is that in?", &[WaitingOnRequester]),
        ("cleo", "The Berlin one", &[Open]),
        ("ben", "Thanks, I will look at it this afternoon", &[Promised]),
        ("cleo", "ok thanks", &[Promised]),
        ("ben", "Fixed, a filter was stuck.", &[]),
        ("cleo", "I ran it again and it is still empty", &[Open]),
        ("cleo", "Never mind, it works now", &[]),
    ];
    for (author, text, expected) in turns {
        fixture.post_reply(&root, author, text);
        assert_eq!(fixture.run_and_list_statuses().await, expected, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn answered_report_closes_while_other_report_of_same_outage_stays_open() {
    let fixture = RulesFixture::new("");
    let first = fixture.post_message("cleo", "Checkout is down for all our customers");
    fixture.wait_minutes(1).await;
    fixture.post_message("dov", "Checkout is down, none of our customers can pay");
    assert!(!fixture.run_and_list_statuses().await.is_empty());

    fixture.post_reply(&first, "ben", "Fixed, we rolled back the release.");
    let digest = fixture.run_digest().await;
    let items = fixture.list_items().await;
    let waiting = items.iter().flat_map(|item| item.iter_waiting_requesters());
    assert_eq!(waiting.map(|requester| requester.name.as_str()).collect::<Vec<_>>(), ["dov"]);
    assert!(!digest.contains(EMPTY_DIGEST_TEXT), "{digest}");
}

#[tokio::test(start_paused = true)]
async fn unanswered_customer_request_keeps_title_and_never_expires() {
    let fixture = RulesFixture::new("");
    fixture.post_message("cleo", "Our invoice was charged twice and we need a refund");
    for _ in 0..8 {
        let digest = fixture.run_digest().await;
        assert!(
            digest.contains("charged twice") && !digest.contains(EMPTY_DIGEST_TEXT),
            "{digest}"
        );
        fixture.wait_minutes(5 * 24 * 60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn only_responder_or_requester_closes_by_check_mark() {
    for is_tracked in [false, true] {
        for (reactor, expected) in
            [("agent", &[Open][..]), ("dov", &[Open]), ("ben", &[]), ("cleo", &[])]
        {
            let fixture = RulesFixture::new("");
            let root = fixture.post_message("cleo", QUESTION);
            if is_tracked {
                fixture.run_digest().await;
            }
            fixture.post_reply(&root, "agent", "I found no answer. A person will follow up.");
            fixture.0.slack.add_reaction(CHANNEL, &root, reactor, "white_check_mark");
            fixture.0.slack.add_reaction(CHANNEL, &root, "dov", "eyes");
            assert_eq!(fixture.run_and_list_statuses().await, expected, "{reactor} {is_tracked}");
            assert!(
                fixture.list_items().await.iter().all(|item| item.iter_assignees().count() == 0)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn responder_is_requester_only_when_asking_the_team() {
    let cases: [(&str, &[_]); 2] = [
        ("Could you send us the list of your admins?", &[]),
        ("Can someone from the team take over this ticket? I am off today", &[Open]),
    ];
    for (text, expected) in cases {
        let fixture = RulesFixture::new("");
        fixture.post_message("ana", text);
        assert_eq!(fixture.run_and_list_statuses().await, expected, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn reply_from_non_responder_does_not_close_item() {
    let fixture = RulesFixture::new("responders = [\"@support\"]");
    fixture.0.slack.grant_scope("usergroups:read");
    fixture.0.slack.set_user_group("support", &["ben"]);
    let root = fixture.post_message("cleo", QUESTION);
    for (author, expected) in [("ana", &[Open][..]), ("ben", &[])] {
        fixture.post_reply(&root, author, "Done, resent.");
        assert_eq!(fixture.run_and_list_statuses().await, expected, "{author}");
    }
}

#[tokio::test(start_paused = true)]
async fn chat_does_not_reopen_item_closed_by_check_mark() {
    let fixture = RulesFixture::new("");
    let root = fixture.post_message("cleo", QUESTION);
    fixture.run_digest().await;
    fixture.0.slack.add_reaction(CHANNEL, &root, "ben", "white_check_mark");
    assert_eq!(fixture.run_and_list_statuses().await, []);
    fixture.post_reply(&root, "ana", "haha");
    assert_eq!(fixture.run_and_list_statuses().await, []);
    fixture.post_reply(&root, "cleo", "It still has not arrived");
    assert_eq!(fixture.run_and_list_statuses().await, [Open]);
}
