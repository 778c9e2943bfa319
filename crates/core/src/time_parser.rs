//! Parses human-readable times. An input without a complete date resolves to the most recent match.

use jiff::civil::{Date, Time, Weekday};
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

use crate::id::Ts;
use crate::text::{to_single_line, truncate_with_ellipsis};

const MAX_CHARS: usize = 100;
const DATE_FORMATS: [&str; 7] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
const TIME_FORMATS: [&str; 6] = ["%H:%M", "%H:%M:%S%.f", "%I%p", "%I %p", "%I:%M%p", "%I:%M %p"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseTimeError {
    #[error("`{0}` is not a time; try `3h`, `2d`, `yesterday`, `monday 09:00` or `2026-01-31`")]
    Unknown(String),
    #[error("`{text}` could be either of two dates; write `{month_first}` or `{day_first}`")]
    Ambiguous { text: String, month_first: Date, day_first: Date },
}

/// A time without an offset is interpreted in `zone`, a date without a time is midnight, and `3h`
/// means three hours before `now`.
pub fn parse_time(
    text: &str,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<Timestamp, ParseTimeError> {
    let text = truncate_with_ellipsis(&to_single_line(text), MAX_CHARS);
    let lower = text.to_lowercase();
    let (lower, zone) = match lower.strip_suffix("utc").or_else(|| lower.strip_suffix("gmt")) {
        Some(rest) => (rest.trim_end(), TimeZone::UTC),
        None => (lower.as_str(), zone.clone()),
    };
    let now = now.to_zoned_datetime(zone);
    let exact = parse_unix_timestamp(lower)
        .or_else(|| parse_iso_8601(lower, now.time_zone()))
        .or_else(|| Some(rfc2822::parse(&text).ok()?.timestamp()))
        .or_else(|| parse_relative_time(lower, &now));
    let time = match exact {
        Some(time) => Some(time),
        None => parse_day_and_time(lower, &now)?,
    };
    // Rejects two-digit years, which would otherwise parse as first-century dates.
    time.filter(|time| *time >= Timestamp::UNIX_EPOCH).ok_or(ParseTimeError::Unknown(text))
}

/// Requires 9 or 10 digits: a shorter number is more likely a duration without a unit, or a date
/// without dashes.
fn parse_unix_timestamp(text: &str) -> Option<Timestamp> {
    let digits = text.find('.').unwrap_or(text.len());
    text.parse().ok().filter(|_| (9..=10).contains(&digits)).map(Ts::to_timestamp)
}

fn parse_iso_8601(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let text = text.replace(" +", "+").replace(" -", "-");
    let pieces = Pieces::parse(&text).ok()?;
    let zone = match pieces.to_numeric_offset() {
        Some(offset) => offset.to_time_zone(),
        None => pieces.to_time_zone().ok()?.unwrap_or_else(|| zone.clone()),
    };
    resolve_timestamp(pieces.date(), pieces.time().unwrap_or(Time::MIN), &zone)
}

fn parse_relative_time(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let span: Span = match text.split_once(' ') {
        None if text == "now" => Span::new(),
        Some(("a" | "an", unit)) => format!("1 {unit}").parse().ok()?,
        Some(("last" | "past", rest)) => {
            rest.parse().or_else(|_| format!("1 {rest}").parse()).ok()?
        }
        _ if text.starts_with('+') => return None,
        _ => text.parse().ok()?,
    };
    Some(now.checked_sub(span.abs()).ok()?.timestamp())
}

fn parse_day_and_time(
    text: &str,
    now: &ZonedDateTime,
) -> Result<Option<Timestamp>, ParseTimeError> {
    let text = text.replace("a.m.", "am").replace("p.m.", "pm");
    let words = text.split([' ', ',']).filter(|word| !matches!(*word, "" | "at"));
    let words: Vec<_> = words.map(strip_ordinal_suffix).collect();
    let (day, time) = (0..words.len())
        .find_map(|split| {
            Some((&words[..split], Some(parse_time_of_day(&words[split..].join(" "))?)))
        })
        .unwrap_or((&words, None));
    let resolve_time_on_date =
        |date| resolve_timestamp(date, time.unwrap_or(Time::MIN), now.time_zone());
    let find_latest_time = |predicate: &dyn Fn(Date) -> bool| {
        let days = now.date().series(-1.day()).take(8).filter(|date| predicate(*date));
        days.filter_map(resolve_time_on_date).find(|time| *time <= now.timestamp())
    };
    let is_on_weekday = |date: Date, name| Some(date.weekday()) == parse_weekday(name);
    let resolve_date = |words: &[&str]| {
        let text = words.join(" ");
        let parse_date_in_year = |year| parse_date(&format!("{text} {year}")).ok().flatten();
        let mut recent = [now.year(), now.year() - 1].into_iter().filter_map(parse_date_in_year);
        Ok::<_, ParseTimeError>(
            parse_date(&text)?.or_else(|| recent.find(|date| *date <= now.date())),
        )
    };
    Ok(match day {
        [] => time.and_then(|_| find_latest_time(&|_| true)),
        ["today"] => resolve_time_on_date(now.date()),
        ["yesterday"] => now.date().yesterday().ok().and_then(resolve_time_on_date),
        ["last", name] => find_latest_time(&|date| is_on_weekday(date, name) && date != now.date()),
        [name] if parse_weekday(name).is_some() => {
            find_latest_time(&|date| is_on_weekday(date, name))
        }
        [name, rest @ ..] if parse_weekday(name).is_some() => resolve_date(rest)?
            .filter(|date| is_on_weekday(*date, name))
            .and_then(resolve_time_on_date),
        _ => resolve_date(day)?.and_then(resolve_time_on_date),
    })
}

fn strip_ordinal_suffix(word: &str) -> &str {
    let number = ["st", "nd", "rd", "th"].iter().find_map(|suffix| word.strip_suffix(suffix));
    number.filter(|number| number.parse::<u8>().is_ok()).unwrap_or(word)
}

pub(crate) fn parse_time_of_day(text: &str) -> Option<Time> {
    let text = match text {
        "noon" => "12:00",
        "midnight" => "00:00",
        other => other,
    };
    TIME_FORMATS.iter().find_map(|format| Time::strptime(format, text).ok())
}

pub(crate) fn parse_weekday(name: &str) -> Option<Weekday> {
    let name = if matches!(name, "tues" | "weds" | "thur" | "thurs") { &name[..3] } else { name };
    ["%A", "%a"].iter().find_map(|format| strtime::parse(format, name).ok()?.weekday())
}

fn parse_date(text: &str) -> Result<Option<Date>, ParseTimeError> {
    let parse_date_with_format =
        |format, text| Date::strptime(format, text).ok().filter(|date| date.year() >= 1970);
    let slashed = text.replace(['.', '-'], "/");
    match (
        parse_date_with_format("%m/%d/%Y", &*slashed),
        parse_date_with_format("%d/%m/%Y", &*slashed),
    ) {
        (Some(month_first), Some(day_first)) if month_first != day_first => {
            Err(ParseTimeError::Ambiguous { text: text.to_owned(), month_first, day_first })
        }
        (None, None) => {
            Ok(DATE_FORMATS.iter().find_map(|format| parse_date_with_format(format, text)))
        }
        (month_first, day_first) => Ok(month_first.or(day_first)),
    }
}

fn resolve_timestamp(date: Date, time: Time, zone: &TimeZone) -> Option<Timestamp> {
    zone.to_timestamp(date.to_datetime(time)).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Parses `text` at 10:30 on Monday 9 March 2026 in New York, the day after daylight saving
    /// time began.
    fn parse_test_input(text: &str) -> Result<Timestamp, ParseTimeError> {
        let zone = TimeZone::get("America/New_York").unwrap();
        parse_time(text, "2026-03-09T10:30-04".parse().unwrap(), &zone)
    }

    #[test]
    fn equivalent_formats_parse_to_same_timestamp() {
        let cases = [
            ("2026-03-09T10:30-04", "now| NOW \r\n|0h"),
            ("2026-03-09T09:00-04", "90 minutes ago|1h30m|1.5H|-90m|PT90M|last 90 min|09:00|9:00"),
            ("2026-03-09T09:00-04", "9am|9\u{202f}AM|today at 9:00 am|Mon 09:00|13:00 UTC"),
            ("2026-03-09T09:30-04", "an hour ago|past hour"),
            ("2026-03-09T00:00-04", "today|Monday|midnight|2026-03-09|20260309|2026/3/9"),
            ("2026-03-08T00:00-05", "yesterday|sun|8 March 2026|Mar 8, 2026"),
            (
                "2026-03-08T09:00-04",
                "Sun 8 Mar 09:00|March 8th at 9 a.m.|Sunday, March 8, 2026 9:00",
            ),
            ("2025-12-24T00:00-05", "Dec 24|24th December"),
            ("2026-03-08T12:00-04", "noon|12pm|yesterday 12:00"),
            ("2026-03-07T10:30-05", "2d|2 days|47h"),
            ("2026-03-05T00:00-05", "thurs|last thursday"),
            ("2026-03-02T00:00-05", "last monday"),
            ("2026-03-02T10:30-05", "1w|last week"),
            ("2026-03-02T11:00-05", "monday 11:00"),
            ("2026-01-31T14:05Z", "2026-01-31T14:05:00Z|2026-01-31 15:05:00 +0100|1769868300"),
            ("2026-01-31T14:05Z", "2026-01-31 09:05|2026-01-31 9:05|2026-01-31 14:05 UTC"),
            ("2026-01-31T14:05Z", "31.01.2026 9:05|1/31/2026 9:05 AM|2026-01-31T09:05:00"),
            ("2026-01-31T14:05Z", "Sat, 31 Jan 2026 14:05:00 GMT|2026-01-31T23:05[Asia/Tokyo]"),
            ("2026-01-31T14:05:00.000123Z", "1769868300.000123"),
        ];
        for (expected, inputs) in cases {
            for text in inputs.split('|') {
                assert_eq!(parse_test_input(text), Ok(expected.parse().unwrap()), "{text}");
            }
        }
    }

    #[test]
    fn ambiguous_date_error_lists_both_interpretations() {
        assert_eq!(
            parse_test_input("01/02/2024 09:00").unwrap_err().to_string(),
            "`01/02/2024` could be either of two dates; write `2024-01-02` or `2024-02-01`"
        );
    }

    #[test]
    fn unsupported_input_is_rejected() {
        for text in
            "|3|2024|+3h|soon|25:00|2026-02-30|01/02/24|last call|utc|9000y|Mon 8 Mar".split('|')
        {
            assert_eq!(parse_test_input(text), Err(ParseTimeError::Unknown(text.into())));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn arbitrary_input_parses_or_returns_bounded_error(text in "([0-9]{1,12}|[-+:/., TZdhy]|last|mon|pm|\\PC){0,12}") {
            match parse_test_input(&text) {
                Ok(time) => prop_assert!(time >= Timestamp::UNIX_EPOCH),
                Err(error) => prop_assert!(error.to_string().chars().count() < 2 * MAX_CHARS),
            }
        }
    }
}
