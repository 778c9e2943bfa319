//! Resolution of the time that a promise names.

use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use triage_core::policy::resolve_due_time;

use crate::working_hours::{build_hours, parse_local_time};

fn assert_due_times(promised_at: &str, cases: &[(&str, &str)]) {
    let hours = build_hours("Mon-Fri 09:00-18:00", &["2027-01-18"]);
    for (expected, texts) in cases {
        for text in texts.split('|') {
            let due = resolve_due_time(text, parse_local_time(promised_at), &hours);
            assert_eq!(hours.zone().to_datetime(due), expected.parse().unwrap(), "{text}");
        }
    }
}

#[test]
fn named_time_resolves_against_time_of_promise() {
    let wednesday = "2027-01-06T10:00";
    assert_due_times(
        wednesday,
        &[
            ("2027-01-06T10:30", "Give me 30 mins|back in half an hour|30m|in 20-30 minutes"),
            ("2027-01-06T11:00", "I'll have it in an hour|within the hour|1h"),
            ("2027-01-06T15:00", "by 3pm|today at 15:00|15:00|today 15:00"),
            ("2027-01-06T18:00", "by EOD|later today|this afternoon|by end of day|on Wednesday"),
            ("2027-01-07T09:00", "by 9am|tomorrow 09:00|thu 9:00|2027-01-07 09:00"),
            ("2027-01-07T12:00", "tomorrow morning|first thing tomorrow|by noon on Thursday"),
            (
                "2027-01-07T18:00",
                "I'll get back to you tomorrow.|Not today, but by EOD tomorrow|1d",
            ),
            ("2027-01-08T18:00", "by Friday|fri|end of the week|in 2 days|by Jan 8th|2027-01-08"),
            ("2027-01-11T18:00", "Monday|on Saturday|within 3 business days"),
        ],
    );
}

#[test]
fn named_time_is_capped_at_seven_days() {
    let texts = "next week|in 3 weeks|2027-06-01|in 9999 hours|next Wednesday|next sprint";
    assert_due_times("2027-01-06T10:00", &[("2027-01-13T10:00", texts)]);
}

#[test]
fn absent_or_past_time_defaults_to_four_working_hours() {
    let texts = "|On it|broken since Monday, I'll look|2 hours ago I saw it|2026-01-01|\
                 I'll check Tuesday's logs|I sat down with them and will reply|in 0 minutes";
    assert_due_times("2027-01-08T16:30", &[("2027-01-11T11:30", texts)]);
    assert_due_times("2027-01-06T19:00", &[("2027-01-07T13:00", "by EOD")]);
}

#[test]
fn tomorrow_skips_weekend_and_holiday() {
    assert_due_times("2027-01-15T16:30", &[("2027-01-19T18:00", "tomorrow")]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_resolves_to_next_seven_days(text in "((in|by|next|[0-9]{1,5}|days|business|h|jan|fri|pm|9999-12-31|\\PC) ?){0,6}") {
        let promised_at = parse_local_time("2027-01-06T10:00");
        let due = resolve_due_time(&text, promised_at, &build_hours("Mon-Fri 9-18", &[]));
        prop_assert!(promised_at < due && due <= promised_at + SignedDuration::from_hours(7 * 24));
    }
}

#[test]
fn word_is_not_parsed_as_count_and_unit() {
    // "and" is not "an d", and "them" is not "the m".
    let texts = "Leave it with me and I'll look|I'll check what is in them";
    assert_due_times("2027-01-06T10:00", &[("2027-01-06T14:00", texts)]);
}
