//! The request status that the rules derive for edits, files and interleaved requests.

use proptest::prelude::*;
use triage_core::finding::FindingStatus;

use super::*;

const REQUEST_LINE: &str = "90 ana: How do I rotate the signing key for staging?";
const NOUNS: &str = "invoice refund export webhook checkout search billing report login token \
    queue cache index schema backup replica gateway worker upload coupon ledger payout tenant region";

fn count_open_requests(batch: SourceBatch) -> usize {
    filter_actionable_findings(&rank_batches(&[batch], &[])).len()
}

/// Builds a batch whose first message was edited `edit_age_minutes` ago.
fn build_edited_batch(lines: &[&str], edit_age_minutes: i64) -> SourceBatch {
    let mut batch = build_channel_batch("help", lines);
    batch.messages[0].edited_at =
        Some(get_fixed_time() - SignedDuration::from_mins(edit_age_minutes));
    batch
}

#[test]
fn addendum_withdraws_request() {
    let line = format!("{REQUEST_LINE} EDIT: never mind, found it");
    assert_eq!(count_open_requests(build_edited_batch(&[&line], 60)), 0);
}

#[test]
fn addendum_reopens_request_only_if_edited_after_answer() {
    let line = format!("{REQUEST_LINE} EDIT: that did not work, it is still the old key");
    let lines = [line.as_str(), "80> ben: Run the rotate job."];
    assert_eq!(count_open_requests(build_edited_batch(&lines, 70)), 1);
    assert_eq!(count_open_requests(build_edited_batch(&lines, 85)), 0);
}

#[test]
fn file_without_text_is_request_only_from_outsider() {
    for (author, expected_count) in [("eve@acme.com", 1), ("ana", 0)] {
        let line = format!("90 {author}: [file: screenshot.png]");
        let batch = build_channel_batch("help", &[line]);
        assert_eq!(count_open_requests(batch), expected_count, "{author}");
    }
}

#[test]
fn unrelated_top_level_notes_leave_request_open() {
    let notes = ["89 ben: Note a", "88 ben: Note b", "87 ben: Note c", "86 ben: One more note"];
    for note_count in 1..=notes.len() {
        let lines = [&[REQUEST_LINE], &notes[..note_count]].concat();
        assert_eq!(count_open_requests(build_channel_batch("help", &lines)), 1, "{lines:?}");
    }
}

#[test]
fn top_level_question_to_outsider_does_not_change_threaded_request() {
    let lines = [
        "90 eve@acme.com: The weekly export has no totals row, can you check?",
        "85> ben: Which report is it?",
        "70> eve@acme.com: The one called Regional Sales",
        "88 ben: @eve@acme.com how was the training day last month?",
    ];
    assert_eq!(count_open_requests(build_channel_batch("help", &lines)), 1);
}

#[test]
fn thanks_for_promise_leaves_request_promised() {
    let lines = [
        "30 eve@acme.com: Could you send us the signed contract?",
        "25> ben: I'll send it tomorrow.",
        "20> eve@acme.com: Great, thank you!",
    ];
    let findings = rank_batches(&[build_channel_batch("help", &lines)], &[]);
    assert!(matches!(findings.ranked[0].status, FindingStatus::Promised { .. }));
}

#[test]
fn author_gets_one_item_for_each_subject_but_not_for_each_message() {
    let first = "90 eve@acme.com: The weekly export has no totals row";
    let cases = [
        ("84 eve@acme.com: Our new accountant cannot open the billing page", 2),
        ("89 eve@acme.com: Our accountant needs them before Friday", 1),
        ("84 eve@acme.com: The monthly export has none either", 1),
    ];
    for (second, expected_count) in cases {
        let batch = build_channel_batch("help", &[first, second]);
        assert_eq!(count_open_requests(batch), expected_count, "{second}");
    }
}

#[test]
fn answer_in_thread_of_other_subject_leaves_earlier_request_open() {
    let lines = [
        "90 eve@acme.com: The weekly export has no totals row",
        "89 eve@acme.com: Could you resend the March invoice?",
        "80> ben: Done, resent.",
    ];
    let findings = rank_batches(&[build_channel_batch("help", &lines)], &[]);
    let titles = Vec::from_iter(findings.ranked.iter().map(|finding| finding.title.as_str()));
    assert_eq!(titles, ["The weekly export has no totals row"]);
}

#[test]
fn top_level_statement_closes_incident_only_if_it_reports_recovery() {
    let report = "90 ana: Checkout is down, and customers cannot pay";
    let cases = [
        ("89 ben: The checkout design notes are in the wiki under Projects", 1),
        ("89 ben: Checkout is back up, I rolled back the release", 0),
    ];
    for (statement, expected_count) in cases {
        let batch = build_channel_batch("help", &[report, statement]);
        assert_eq!(count_open_requests(batch), expected_count, "{statement}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_nouns_are_not_urgent(
        nouns in prop::sample::subsequence(Vec::from_iter(NOUNS.split(' ')), 6..20).prop_shuffle(),
    ) {
        let text = nouns.join(" ");
        let findings = rank_batches(&[build_channel_batch("help", &[format!("5 ana: {text}")])], &[]);
        prop_assert!(findings.ranked.iter().all(|finding| finding.priority != Priority::Urgent));
    }
}
