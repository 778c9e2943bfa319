//! Parses the `hours` key into ranges of local time for each weekday.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::Weekday;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::text::{compile_regex, to_single_line, truncate_with_ellipsis};
use crate::time_parser::parse_weekday;

pub(super) const MINUTES_PER_DAY: u16 = 24 * 60;
const MAX_ERROR_VALUE_CHARS: usize = 100;
const EXAMPLE: &str = "`Mon-Fri 09:00-18:00` or `Mon-Thu 9-12, 13-17; Fri 9-13`";

/// Matches a time range, a day or day range, or a separator, at the start of the text.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"([0-9]{1,2})(?:[:.h]?([0-9]{2}))? ?(am|pm)?";
    compile_regex(&format!(
        r"^(?:{time} ?(?:-|to) ?{time}|(?:and|from)\b|([a-z]+)(?:(?: ?- ?| to )([a-z]+))?|[ ,;:&/]+)"
    ))
});

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseHoursError {
    #[error("`{0}` is not a weekday or a time range; write {EXAMPLE}")]
    UnknownToken(String),
    #[error(
        "`{0}` is not a range between two times of day; use 00:00 to 24:00, as in `09:00-18:00`"
    )]
    InvalidRange(String),
    #[error(
        "`{0}` could end in the afternoon or the next morning; write both times as 24-hour \
         `HH:MM`, as in `09:00-17:00` or `22:00-06:00`"
    )]
    AmbiguousRange(String),
    #[error("`{0}` needs a time range after its days; write {EXAMPLE}")]
    MissingRange(String),
}

/// For each weekday from Monday, the sorted and disjoint ranges of minutes since local midnight.
/// At least one day has a range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct WeeklyHours([Vec<Range<u16>>; 7]);

impl Default for WeeklyHours {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Vec::from_iter(Some(0..MINUTES_PER_DAY))))
    }
}

impl WeeklyHours {
    /// A time range applies to the days that precede it, or to every day if none does.
    pub fn parse(text: &str) -> Result<Self, ParseHoursError> {
        let text = to_single_line(text).to_lowercase().replace(['–', '—', '−', '‑'], "-");
        if matches!(text.as_str(), "always" | "24/7" | "24x7") {
            return Ok(Self::default());
        }
        let mut hours = Self(Default::default());
        let (mut days, mut has_range, mut rest) = (Vec::new(), false, text.as_str());
        while !rest.is_empty() {
            let token = TOKEN
                .captures(rest)
                .ok_or_else(|| ParseHoursError::UnknownToken(format_value(rest)))?;
            if token.get(1).is_some() {
                let range = parse_range(&token)?;
                if days.is_empty() {
                    days.extend(0..7);
                }
                days.iter().for_each(|&day| hours.insert_range(day, range.clone()));
                has_range = true;
            } else if let Some(first) = token.get(7) {
                if std::mem::take(&mut has_range) {
                    days.clear();
                }
                let parsed = parse_days(first.as_str(), token.get(8).map(|last| last.as_str()));
                days.extend(
                    parsed.ok_or_else(|| ParseHoursError::UnknownToken(format_value(&token[0])))?,
                );
            }
            rest = &rest[token[0].len()..];
        }
        if has_range { Ok(hours) } else { Err(ParseHoursError::MissingRange(format_value(&text))) }
    }

    /// `day_index` counts from Monday and wraps.
    pub fn get_ranges(&self, day_index: usize) -> &[Range<u16>] {
        &self.0[day_index % 7]
    }

    /// A range that does not end after its start continues on the next day.
    fn insert_range(&mut self, day_index: usize, range: Range<u16>) {
        if range.end <= range.start {
            self.insert_range(day_index, range.start..MINUTES_PER_DAY);
            if range.end > 0 {
                self.insert_range(day_index + 1, 0..range.end);
            }
            return;
        }
        let (ranges, mut merged) = (&mut self.0[day_index % 7], range);
        ranges.retain(|other| {
            let is_disjoint = other.end < merged.start || merged.end < other.start;
            if !is_disjoint {
                merged = merged.start.min(other.start)..merged.end.max(other.end);
            }
            is_disjoint
        });
        ranges.insert(ranges.partition_point(|other| other.start < merged.start), merged);
    }
}

pub(super) fn format_value(text: &str) -> String {
    truncate_with_ellipsis(&to_single_line(text), MAX_ERROR_VALUE_CHARS)
}

pub(super) fn get_day_index(weekday: Weekday) -> usize {
    usize::from(weekday.to_monday_zero_offset().unsigned_abs())
}

fn parse_days(first: &str, last: Option<&str>) -> Option<Vec<usize>> {
    let (first, last) = match (first, last) {
        ("daily", None) => ("mon", "sun"),
        ("weekday" | "weekdays", None) => ("mon", "fri"),
        ("weekend" | "weekends", None) => ("sat", "sun"),
        (first, last) => (first, last.unwrap_or(first)),
    };
    let (first, last) = (get_day_index(parse_weekday(first)?), get_day_index(parse_weekday(last)?));
    Some((first..=first + (last + 7 - first) % 7).collect())
}

fn parse_range(token: &Captures) -> Result<Range<u16>, ParseHoursError> {
    let get_group = |index| token.get(index).map(|group| group.as_str());
    let parse_minutes = |first_group: usize| {
        let hour: u16 = get_group(first_group)?.parse().ok()?;
        let minute: u16 = get_group(first_group + 1).unwrap_or("0").parse().ok()?;
        let hour = match get_group(first_group + 2) {
            None => hour,
            Some(_) if !(1..=12).contains(&hour) => return None,
            Some(suffix) => hour % 12 + if suffix == "pm" { 12 } else { 0 },
        };
        Some(hour * 60 + minute).filter(|minutes| minute < 60 && *minutes <= MINUTES_PER_DAY)
    };
    let get_token_text = || token[0].trim_end().to_owned();
    let (start, end) = parse_minutes(1)
        .zip(parse_minutes(4))
        .filter(|&(start, end)| start < MINUTES_PER_DAY && start != end)
        .ok_or_else(|| ParseHoursError::InvalidRange(get_token_text()))?;
    // `9-5` usually means 09:00-17:00, and would otherwise parse as a shift of 20 hours.
    let is_twelve_hour_end = get_group(6).is_none() && token[4].len() == 1 && end > 0;
    if end < start && start < 13 * 60 && is_twelve_hour_end {
        return Err(ParseHoursError::AmbiguousRange(get_token_text()));
    }
    Ok(start..end)
}
