//! Resolves the time that a promise names. The rules pass the promise's text, and the model returns
//! a short English expression in the same vocabulary, so it does no date arithmetic.

use std::sync::LazyLock;

use jiff::civil::{Date, Time, Weekday};
use jiff::{SignedDuration, Timestamp, ToSpan};
use regex::{Captures, Regex};

use super::working_hours::WorkingHours;
use crate::text::{compile_regex, take_prefix};
use crate::time_parser::{parse_time_of_day, parse_weekday};

const DEFAULT_WORKING_TIME: SignedDuration = SignedDuration::from_hours(4);
const MAX_DAYS: u16 = 7;
const MAX_TEXT_CHARS: usize = 1_000;
const MONTHS: &str = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";

static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?x)(?:^|(?-u:\b)(?:in|within|me|us|takes?|eta:?|next)\ (?:(?:about|around|under|the\ next)\ |~)?)
        (?:[0-9]+\ ?(?:-|–|to)\ ?)?
        (?<count>[0-9]{1,4}|(?:half\ an|(?:a\ )?(?:couple|few)(?:\ of)?|an?|the|one|two|three|four|five|ten)(?-u:\b))
        \ ?(?<working>business\ |working\ )?
        (?<unit>m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|months?)(?-u:\b)(?<past>\ ago)?",
    )
});
static DAY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(&format!(
        r"(?x)(?-u:\b)(?<past>(?:since|last|from)\ )?(?:
        (?<iso>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})
        |(?<month>{MONTHS})[a-z]*\ (?<day>[0-9]{{1,2}})(?:st|nd|rd|th)?
        |(?<day_first>[0-9]{{1,2}})(?:st|nd|rd|th)?\ (?<month_last>{MONTHS})[a-z]*
        |(?<later>day\ after\ tomorrow)
        |(?<tomorrow>tomorrow|tmrw?|in\ the\ morning|overnight|next\ (?:business|working)\ day)
        |(?<today>today|tonight|this\ (?:morning|afternoon|evening))
        |(?<week_end>eow|this\ week|end\ of\ (?:the\ )?week)
        |(?<distant>next\ (?:week|sprint|month|quarter)|end\ of\ (?:the\ )?month)
        |(?<next>next\ )?(?<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|wed|thu(?:rs?)?|fri|^sat|^sun)
        )(?-u:\b)(?<possessive>['’]s)?"
    ))
});
static TIME_OF_DAY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?x)(?:^|(?:by|at|before|around|until|day|tomorrow|mon|tue|wed|thu|fri|sat|sun|-[0-9]{2})\ )
        (?<time>[0-9]{1,2}(?::[0-9]{2})?\ ?[ap]m|[0-9]{1,2}:[0-9]{2}|noon)(?-u:\b)
        |(?<morning>(?:day|tomorrow|this|the)\ morning|first\ thing)
        |(?-u:\b)(?<end>eod|cob|end\ of\ (?:the\ )?day|close\ of\ business)(?-u:\b)",
    )
});

/// Returns the latest future time that `text` names, relative to `promised_at` and at most seven
/// days after it. A day without a time means the end of its working time. If `text` names no
/// time, the result is four working hours after `promised_at`.
pub fn resolve_due_time(text: &str, promised_at: Timestamp, hours: &WorkingHours) -> Timestamp {
    let text = take_prefix(text.trim(), MAX_TEXT_CHARS).to_lowercase();
    let today = hours.get_local_date(promised_at);
    let time_match = TIME_OF_DAY.captures_iter(&text).last();
    let time_of_day = time_match.as_ref().and_then(|found| match found.name("time") {
        Some(time) => parse_time_of_day(time.as_str()),
        None => found.name("morning").and_then(|_| parse_time_of_day("noon")),
    });
    let resolve_time_on_date = |date: Date| match time_of_day {
        Some(time) => resolve_local_time(date, time, hours),
        None => Some(hours.find_end_of_day(date)),
    };
    let days = DAY
        .captures_iter(&text)
        .filter_map(|found| resolve_time_on_date(parse_day(&found, today)?));
    let durations =
        DURATION.captures_iter(&text).filter_map(|found| add_duration(&found, promised_at, hours));
    let resolve_undated_time = || {
        let day_count = time_match.as_ref().map_or(0, |_| 1 + usize::from(time_of_day.is_some()));
        today
            .series(1.day())
            .take(day_count)
            .filter_map(resolve_time_on_date)
            .find(|due| *due > promised_at)
    };
    match days.chain(durations).filter(|due| *due > promised_at).max().or_else(resolve_undated_time)
    {
        Some(due) => {
            let limit = promised_at.to_zoned_datetime(hours.zone().clone());
            limit
                .checked_add(i64::from(MAX_DAYS).days())
                .map_or(due, |max| due.min(max.timestamp()))
        }
        None => hours.add_working_time(promised_at, DEFAULT_WORKING_TIME),
    }
}

fn resolve_local_time(date: Date, time: Time, hours: &WorkingHours) -> Option<Timestamp> {
    hours.zone().to_timestamp(date.to_datetime(time)).ok()
}

fn add_days(date: Date, day_count: u16) -> Option<Date> {
    date.checked_add(i64::from(day_count).days()).ok()
}

fn parse_day(found: &Captures, today: Date) -> Option<Date> {
    let get_group = |name| found.name(name).map(|group| group.as_str());
    let find_weekday = |weekday: Weekday, skipped_count| {
        today.series(1.day()).skip(skipped_count).take(7).find(|date| date.weekday() == weekday)
    };
    if get_group("past").or(get_group("possessive")).is_some() {
        return None;
    }
    if let Some(date) = get_group("iso") {
        return date.parse().ok();
    }
    if let Some(name) = get_group("weekday") {
        return find_weekday(parse_weekday(name)?, get_group("next").is_some().into());
    }
    if let Some(month) = get_group("month").or(get_group("month_last")) {
        let day = get_group("day").or(get_group("day_first"))?;
        let parse_date_in_year =
            |year| Date::strptime("%Y %b %d", format!("{year} {month} {day}")).ok();
        // A date more than six months ahead is more likely a past date.
        let range = today..add_days(today, 183)?;
        return (today.year()..=today.year() + 1)
            .filter_map(parse_date_in_year)
            .find(|date| range.contains(date));
    }
    let offsets = [("today", 0), ("tomorrow", 1), ("later", 2), ("distant", MAX_DAYS + 1)];
    match offsets.into_iter().find(|(name, _)| get_group(name).is_some()) {
        Some((_, day_count)) => add_days(today, day_count),
        None => find_weekday(Weekday::Friday, 0),
    }
}

/// Minutes and hours are elapsed time. Days and longer units end with a day's working time.
fn add_duration(found: &Captures, start: Timestamp, hours: &WorkingHours) -> Option<Timestamp> {
    if found.name("past").is_some() {
        return None;
    }
    let count: u16 = match &found["count"] {
        "a" | "an" | "the" | "one" | "half an" => 1,
        "two" => 2,
        "three" => 3,
        "four" => 4,
        "five" => 5,
        "ten" => 10,
        words if words.contains("couple") => 2,
        words if words.contains("few") => 3,
        digits => digits.parse().ok()?,
    };
    let (today, is_working) = (hours.get_local_date(start), found.name("working").is_some());
    let duration = match &found["unit"] {
        "m" | "min" | "mins" | "minute" | "minutes" => SignedDuration::from_mins(count.into()),
        _ if &found["count"] == "half an" => SignedDuration::from_mins(30),
        unit if unit.starts_with('h') => SignedDuration::from_hours(count.into()),
        unit if unit.starts_with('d') && is_working => {
            let dates = today.series(1.day()).skip(1).take(usize::from(4 * MAX_DAYS));
            let mut ends: Vec<_> = dates.map(|date| hours.find_end_of_day(date)).collect();
            ends.dedup();
            return ends.into_iter().take(count.into()).next_back();
        }
        unit if unit.starts_with('d') => {
            return Some(hours.find_end_of_day(add_days(today, count)?));
        }
        _ => return Some(Timestamp::MAX),
    };
    match is_working {
        true => Some(hours.add_working_time(start, duration)),
        false => start.checked_add(duration).ok(),
    }
}
