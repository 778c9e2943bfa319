//! Parsing of `hours` and `holidays`, and arithmetic on working time.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use triage_core::policy::WorkingHours;

pub fn build_hours(hours: &str, holidays: &[&str]) -> WorkingHours {
    let holidays: Vec<String> = holidays.iter().map(|date| date.to_string()).collect();
    WorkingHours::new(TimeZone::get("America/New_York").unwrap(), Some(hours), &holidays).unwrap()
}

pub fn parse_local_time(time: &str) -> Timestamp {
    TimeZone::get("America/New_York").unwrap().to_timestamp(time.parse().unwrap()).unwrap()
}

#[test]
fn adding_skips_nights_weekends_and_holidays() {
    let hours = build_hours("Mon-Fri 09:00-17:00", &["2027-01-18"]);
    for (start, minutes, expected) in [
        ("2027-01-08T16:30", 60, "2027-01-11T09:30"),
        ("2027-01-08T16:00", 60, "2027-01-08T17:00"),
        ("2027-01-09T12:00", 1, "2027-01-11T09:01"),
        ("2027-01-09T12:00", 0, "2027-01-09T12:00"),
        ("2027-01-15T16:30", 60, "2027-01-19T09:30"),
        ("2027-03-12T16:30", 60, "2027-03-15T09:30"),
    ] {
        let end =
            hours.add_working_time(parse_local_time(start), SignedDuration::from_mins(minutes));
        assert_eq!(end, parse_local_time(expected), "{start} + {minutes} min");
    }
    assert!(hours.is_holiday(parse_local_time("2027-01-18T23:30")));
    assert!(!hours.is_holiday(parse_local_time("2027-01-17T23:30")));
    assert_eq!(hours.add_working_time(Timestamp::UNIX_EPOCH, SignedDuration::MAX), Timestamp::MAX);
}

#[test]
fn counting_accounts_for_dst_transitions() {
    let count_hours = |hours: &WorkingHours, start, end| {
        hours.count_working_time(parse_local_time(start), parse_local_time(end)).as_hours()
    };
    let night_hours = build_hours("22:00-06:00", &[]);
    assert_eq!(count_hours(&night_hours, "2027-03-13T12:00", "2027-03-14T12:00"), 7);
    assert_eq!(count_hours(&night_hours, "2027-11-06T12:00", "2027-11-07T12:00"), 9);
    assert_eq!(count_hours(&night_hours, "2027-11-07T12:00", "2027-11-06T12:00"), 0);
    let office_hours = build_hours("Mon-Fri 9-17", &["2027-01-18", "2027-01-23"]);
    assert_eq!(count_hours(&office_hours, "2027-01-01T00:00", "2028-01-01T00:00"), 260 * 8);
}

#[test]
fn end_of_day_is_end_of_next_working_day() {
    for (hours, date, expected) in [
        ("Mon-Fri 9-12, 13-17", "2027-01-08", "2027-01-08T17:00"),
        ("Mon-Fri 9-17", "2027-01-16", "2027-01-19T17:00"),
        ("Mon-Fri 22:00-06:00", "2027-01-08", "2027-01-09T06:00"),
        ("always", "2027-01-08", "2027-01-09T00:00"),
    ] {
        let end = build_hours(hours, &["2027-01-18"]).find_end_of_day(date.parse().unwrap());
        assert_eq!(end, parse_local_time(expected), "{hours} on {date}");
    }
}

#[test]
fn equivalent_formats_parse_to_same_hours() {
    for spellings in [
        "Mon-Fri 09:00-17:00|mon–fri 9–17|Monday to Friday: 9am to 5pm|weekdays 0900-1700",
        "Mon-Fri 09:00-17:00|Mon,Tue, Wed-Fri 9.00 - 17.00|Mon-Fri 9-13, 12-17",
        "Mon-Tue 9-12, 13-17; Sat 10-14|Sat 10-14, Mon and Tue 13-17 9-12",
        "Sun-Thu 9-17|Mon-Thu, Sun 9-17",
        "Sun 22:00-06:00|Sun 22-24; Mon 0-6|Sun 10pm-6am|Sun 22-6",
        "always|24/7|00:00-24:00|Mon-Sun 0-24",
    ] {
        let expected = build_hours(spellings.split('|').next().unwrap(), &[]);
        for hours in spellings.split('|') {
            assert_eq!(build_hours(hours, &[]), expected, "{hours}");
        }
    }
}

#[test]
fn errors_name_key_value_and_fix() {
    let get_error = |hours, holidays: &[String]| {
        WorkingHours::new(TimeZone::UTC, hours, holidays).unwrap_err().to_string()
    };
    let invalid_hours =
        ["", "Mon-Fri", "Mon-Fry 9-17", "Mon 9-25", "9:75-17", "9-9", "Mon 9-5", "Mon 9"];
    let mut errors = invalid_hours.map(|hours| get_error(Some(hours), &[])).to_vec();
    errors.push(get_error(None, &["18/01/2027".into()]));
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn serialization_round_trips() {
    for hours in [WorkingHours::default(), build_hours("Mon-Fri 22-6", &["2027-01-18"])] {
        let json = serde_json::to_string(&hours).unwrap();
        assert_eq!(serde_json::from_str::<WorkingHours>(&json).unwrap(), hours);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn adding_then_counting_returns_duration(start in 0..365 * 86_400_i64, seconds in 1..900_000_i64) {
        let hours = build_hours("Mon-Thu 9-12, 13-17; Sat 22-4", &["2027-01-18", "2027-03-14"]);
        let start = parse_local_time("2027-01-01T00:00") + SignedDuration::from_secs(start);
        let duration = SignedDuration::from_secs(seconds);
        let end = hours.add_working_time(start, duration);
        prop_assert_eq!(hours.count_working_time(start, end), duration);
        prop_assert!(hours.is_working_time(end - SignedDuration::from_nanos(1)));
    }
}
