//! Arithmetic on working time. An instant is working time if its local date is no holiday and its
//! local time is in `hours`, so a repeated hour counts twice and a skipped hour does not count.

use std::collections::BTreeSet;
use std::iter;

use jiff::civil::{Date, Time, date};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::weekly_hours::{
    MINUTES_PER_DAY, ParseHoursError, WeeklyHours, format_value, get_day_index,
};

/// The origin of cumulative working time.
const EPOCH_MONDAY: Date = date(1970, 1, 5);
const DAY_SECONDS: i64 = 24 * 3600;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkingHoursError {
    #[error("`hours`: {0}")]
    Hours(#[from] ParseHoursError),
    #[error("`holidays`: `{0}` is not a date; write year, month and day, as in `2027-01-18`")]
    Holiday(String),
}

/// The default is all the time, in UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkingHours {
    #[serde(serialize_with = "serialize_zone", deserialize_with = "deserialize_zone")]
    zone: TimeZone,
    hours: WeeklyHours,
    holidays: BTreeSet<Date>,
}

impl Default for WorkingHours {
    fn default() -> Self {
        Self { zone: TimeZone::UTC, hours: WeeklyHours::default(), holidays: BTreeSet::new() }
    }
}

impl WorkingHours {
    /// Without `hours`, all of every day that is not in `holidays` is working time.
    pub fn new(
        zone: TimeZone,
        hours: Option<&str>,
        holidays: &[String],
    ) -> Result<Self, WorkingHoursError> {
        let parse_holiday = |text: &String| {
            text.trim().parse().map_err(|_| WorkingHoursError::Holiday(format_value(text)))
        };
        Ok(Self {
            zone,
            hours: hours.map(WeeklyHours::parse).transpose()?.unwrap_or_default(),
            holidays: holidays.iter().map(parse_holiday).collect::<Result<_, _>>()?,
        })
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    pub fn holidays(&self) -> &BTreeSet<Date> {
        &self.holidays
    }

    pub fn is_always_working_time(&self) -> bool {
        self.hours == WeeklyHours::default() && self.holidays.is_empty()
    }

    pub fn get_local_date(&self, time: Timestamp) -> Date {
        self.zone.to_datetime(time).date()
    }

    /// Whether the local date of `time` is in `holidays`.
    pub fn is_holiday(&self, time: Timestamp) -> bool {
        self.holidays.contains(&self.get_local_date(time))
    }

    pub fn is_working_time(&self, time: Timestamp) -> bool {
        let end = time.checked_add(SignedDuration::from_nanos(1)).unwrap_or(time);
        self.count_working_time(time, end).is_positive()
    }

    /// Returns zero unless `start` precedes `end`. The cost is linear in the number of holidays
    /// and clock changes, not of days.
    pub fn count_working_time(&self, start: Timestamp, end: Timestamp) -> SignedDuration {
        let transitions = self.zone.following(start).map(|transition| transition.timestamp());
        let boundaries = transitions.take_while(|time| *time < end).chain([end.max(start)]);
        let (mut total, mut segment_start) = (SignedDuration::ZERO, start);
        for segment_end in boundaries {
            total += self.count_time_at_offset(
                segment_start,
                segment_end,
                self.zone.to_offset(segment_start),
            );
            segment_start = segment_end;
        }
        total
    }

    /// Returns the earliest instant at which `duration` of working time has passed since `start`,
    /// or `Timestamp::MAX` if there is none.
    pub fn add_working_time(&self, start: Timestamp, duration: SignedDuration) -> Timestamp {
        let add_duration_saturating =
            |time: Timestamp, step| time.checked_add(step).unwrap_or(Timestamp::MAX);
        let is_reached = |time| self.count_working_time(start, time) >= duration;
        // Working time never exceeds elapsed time, so nothing before `low` qualifies.
        let mut low = add_duration_saturating(start, duration.max(SignedDuration::ZERO));
        let (mut high, mut step) = (low, SignedDuration::from_hours(24));
        while high < Timestamp::MAX && !is_reached(high) {
            (low, high, step) = (high, add_duration_saturating(high, step), step * 2);
        }
        while high.duration_since(low) > SignedDuration::from_nanos(1) {
            let middle = add_duration_saturating(low, high.duration_since(low) / 2);
            if is_reached(middle) { high = middle } else { low = middle }
        }
        high
    }

    /// Returns the end of the working time of `date`, or of the next date that has any. An
    /// overnight shift ends on the following morning.
    pub fn find_end_of_day(&self, date: Date) -> Timestamp {
        let get_ranges = |date: Date| match self.holidays.contains(&date) {
            true => &[],
            false => self.hours.get_ranges(get_day_index(date.weekday())),
        };
        let find_end = |date: Date| {
            let last = get_ranges(date).last()?;
            let is_overnight = last.start > 0 && last.end == MINUTES_PER_DAY;
            let morning_minutes = get_ranges(date.tomorrow().ok()?)
                .first()
                .filter(|next| is_overnight && next.start == 0 && next.end < MINUTES_PER_DAY)
                .map_or(0, |next| next.end);
            let end = i64::from(last.end + morning_minutes).minutes();
            self.zone.to_timestamp(date.to_datetime(Time::MIN).checked_add(end).ok()?).ok()
        };
        let dates = iter::successors(Some(date), |date| date.tomorrow().ok());
        dates.take(7 * (self.holidays.len() + 1)).find_map(find_end).unwrap_or(Timestamp::MAX)
    }

    fn count_time_at_offset(
        &self,
        start: Timestamp,
        end: Timestamp,
        offset: Offset,
    ) -> SignedDuration {
        let epoch = EPOCH_MONDAY.to_datetime(Time::MIN);
        let (start, end) = (offset.to_datetime(start), offset.to_datetime(end));
        let (from, to) = (start.duration_since(epoch), end.duration_since(epoch));
        let count_time_between =
            |from, to| self.count_time_since_epoch(to) - self.count_time_since_epoch(from);
        let holidays = self.holidays.range(start.date()..=end.date()).map(|holiday| {
            let midnight = holiday.duration_since(EPOCH_MONDAY);
            count_time_between(
                from.max(midnight),
                to.min(midnight + SignedDuration::from_secs(DAY_SECONDS)),
            )
        });
        holidays.fold(count_time_between(from, to), |total, holiday| total - holiday)
    }

    /// Returns the working time, holidays included, in the first `elapsed` of local time after
    /// `EPOCH_MONDAY`.
    fn count_time_since_epoch(&self, elapsed: SignedDuration) -> SignedDuration {
        let week_count = elapsed.as_secs().div_euclid(7 * DAY_SECONDS);
        let in_week = elapsed - SignedDuration::from_secs(week_count * 7 * DAY_SECONDS);
        let mut total = SignedDuration::ZERO;
        for day_index in 0..7_u16 {
            for range in self.hours.get_ranges(day_index.into()) {
                let start = i64::from(day_index * MINUTES_PER_DAY + range.start);
                let length = i64::from(range.end.saturating_sub(range.start));
                total += SignedDuration::from_mins(week_count * length)
                    + (in_week - SignedDuration::from_mins(start))
                        .clamp(SignedDuration::ZERO, SignedDuration::from_mins(length));
            }
        }
        total
    }
}

/// Writes `null` for a zone without an IANA name, which only the system's zone can be.
fn serialize_zone<S: Serializer>(zone: &TimeZone, serializer: S) -> Result<S::Ok, S::Error> {
    zone.iana_name().serialize(serializer)
}

fn deserialize_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    Ok(jiff::fmt::serde::tz::optional::deserialize(deserializer)?.unwrap_or_else(TimeZone::system))
}
