//! Grouping of top-level messages into conversations.

use proptest::prelude::*;

use super::*;

/// Returns the conversation index of each of `lines`.
fn group_lines(lines: &[impl AsRef<str>]) -> Vec<usize> {
    let batches = [build_channel_batch("help", lines)];
    let set = ConversationSet::new(&batches, &[], &DEFAULT_POLICY, get_fixed_time());
    let mut assignments: Vec<_> = set.iter_messages_with_conversation_index().collect();
    assignments.sort_by_key(|(_, message)| message.created_at);
    assignments.into_iter().map(|(index, _)| index).collect()
}

#[test]
fn low_volume_channel_links_late_unaddressed_answer() {
    for delay_minutes in [2, 45, 180] {
        let answer_age = 300 - delay_minutes;
        let lines = [
            "300 orbit.com: Could you resend the March invoice?".to_owned(),
            format!("{answer_age} ben: Done, resent."),
            format!("{} orbit.com: Perfect, thank you!", answer_age - 1),
        ];
        assert_eq!(group_lines(&lines), [0, 0, 0], "after {delay_minutes} minutes");
    }
}

#[test]
fn high_volume_channel_separates_interleaved_conversations() {
    let lines = [
        "9 ana: How do I rotate the signing key for staging?",
        "9 cleo: Does anyone know why the printer on floor two is offline?",
        "8 ben: @ana which region?",
        "8 dev: the printer ran out of toner",
        "7 ana: Frankfurt",
        "7 cleo: @dev ah, where do we keep it?",
        "6 ben: then use the admin page",
    ];
    assert_eq!(group_lines(&lines), [0, 1, 0, 1, 0, 1, 0]);
}

#[test]
fn new_subject_on_later_day_starts_conversation() {
    let lines = [
        "6000 ana: The design review moved to the large room on Thursday.",
        "3000 ben: We published the quarterly roadmap in the wiki this morning.",
        "10 ana: Our new colleague starts in the Lisbon office next week.",
    ];
    assert_eq!(group_lines(&lines), [0, 1, 2]);
}

#[test]
fn unrelated_requests_start_separate_conversations() {
    let lines = [
        "180 ana: Why do refunds fail?",
        "179 ben: Is the invoice job stuck as well?",
        "60 ana: Who has the keys?",
    ];
    assert_eq!(group_lines(&lines), [0, 1, 2]);
}

#[test]
fn roots_with_own_threads_start_separate_conversations() {
    let lines = [
        "90 eve@acme.com: The export has no totals row",
        "89> ben: Enable totals in the export settings.",
        "88 eve@acme.com: The export dates are in the wrong format",
        "87> ben: Change the locale in your profile.",
    ];
    assert_eq!(group_lines(&lines), [0, 0, 1, 1]);
}

#[test]
fn second_outsider_with_own_subject_starts_conversation() {
    let lines = [
        "90 eve@acme.com: Our invoice has the old address on it",
        "89 max@acme.com: and the labels print off centre",
    ];
    assert_eq!(group_lines(&lines), [0, 1]);
}

#[test]
fn requester_reminder_continues_request_after_days() {
    let lines = [
        "9000 ana: How do I rotate the signing key for staging?",
        "20 ben: We published the quarterly roadmap in the wiki this morning.",
        "10 ana: Any update on this?",
    ];
    assert_eq!(group_lines(&lines), [0, 1, 0]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn later_messages_do_not_change_earlier_assignments(
        messages in prop::collection::vec(
            (0..200usize, "[a-e]", "(@[a-e] |thanks |invoice |how do I |請求書|\\PC{1,9} ){0,6}"),
            1..24,
        ),
        prefix_index: prop::sample::Index,
    ) {
        let mut age = 5000;
        let lines = Vec::from_iter(messages.iter().map(|(gap_minutes, author, text)| {
            age -= gap_minutes;
            format!("{age} {author}: {text}")
        }));
        let prefix_length = prefix_index.index(lines.len());
        prop_assert_eq!(&group_lines(&lines[..prefix_length]), &group_lines(&lines)[..prefix_length]);
    }
}
