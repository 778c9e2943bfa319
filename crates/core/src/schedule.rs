//! The slots at which a digest is due.

use std::collections::BTreeSet;
use std::iter;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    #[error(
        "`{cron}` is not a cron schedule ({cause}); give minute, hour, day, month and weekday, \
         as in `0 8,15 * * Mon-Fri`"
    )]
    Malformed { cron: String, cause: String },
    #[error("the schedule `{0}` never fires; check its day and month")]
    NeverFires(String),
}

/// A cron pattern in a time zone. Every slot is a whole second.
///
/// A fixed time of day fires once on both daylight saving transition days: at the end of a skipped
/// hour, and in the first occurrence of a repeated hour. A pattern with `*` or `/` in its time
/// fields fires by elapsed time.
#[derive(Clone, Debug)]
pub struct ZonedCron {
    cron: Cron,
    zone: TimeZone,
}

/// The slots of several patterns. A slot that two patterns share is one slot.
#[derive(Clone, Debug)]
pub struct Schedule {
    patterns: Vec<ZonedCron>,
    /// A pattern has no slot on these dates, in its own time zone.
    holidays: BTreeSet<Date>,
}

impl ZonedCron {
    /// `cron` has five fields, or six with the seconds first.
    pub fn new(cron: &str, zone: TimeZone) -> Result<Self, ScheduleError> {
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let parsed = parser.parse(cron).map_err(|cause| ScheduleError::Malformed {
            cron: cron.to_owned(),
            cause: cause.to_string().trim_end_matches('.').to_owned(),
        })?;
        let pattern = Self { cron: parsed, zone };
        match pattern.find_next_slot(Timestamp::UNIX_EPOCH, &BTreeSet::new()) {
            Some(_) => Ok(pattern),
            None => Err(ScheduleError::NeverFires(cron.to_owned())),
        }
    }

    fn find_latest_slot(&self, mut now: Timestamp, holidays: &BTreeSet<Date>) -> Option<Timestamp> {
        loop {
            let slot =
                self.cron.find_previous_occurrence(&self.truncate_to_second(now)?, true).ok()?;
            if !holidays.contains(&slot.date()) {
                return Some(slot.timestamp());
            }
            now = self.get_second_before(slot.date())?;
        }
    }

    fn find_next_slot(&self, mut after: Timestamp, holidays: &BTreeSet<Date>) -> Option<Timestamp> {
        loop {
            let slot =
                self.cron.find_next_occurrence(&self.truncate_to_second(after)?, false).ok()?;
            if !holidays.contains(&slot.date()) {
                return Some(slot.timestamp());
            }
            after = self.get_second_before(slot.date().tomorrow().ok()?)?.max(slot.timestamp());
        }
    }

    fn get_second_before(&self, date: Date) -> Option<Timestamp> {
        let start = date.to_zoned_datetime(self.zone.clone()).ok()?.timestamp();
        start.checked_sub(SignedDuration::from_secs(1)).ok()
    }

    fn truncate_to_second(&self, time: Timestamp) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

impl Schedule {
    pub fn new(patterns: Vec<ZonedCron>, holidays: BTreeSet<Date>) -> Self {
        Self { patterns, holidays }
    }

    /// The last slot at or before `now`.
    pub fn find_latest_slot(&self, now: Timestamp) -> Option<Timestamp> {
        self.patterns
            .iter()
            .filter_map(|pattern| pattern.find_latest_slot(now, &self.holidays))
            .max()
    }

    /// The first slot later than `after`.
    pub fn find_next_slot(&self, after: Timestamp) -> Option<Timestamp> {
        self.patterns
            .iter()
            .filter_map(|pattern| pattern.find_next_slot(after, &self.holidays))
            .min()
    }

    /// The slots later than `after`, up to and including `until`.
    pub fn iter_slots(
        &self,
        after: Timestamp,
        until: Timestamp,
    ) -> impl Iterator<Item = Timestamp> {
        iter::successors(self.find_next_slot(after), |slot| self.find_next_slot(*slot))
            .take_while(move |slot| *slot <= until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_schedule(cron: &str, zone: &str) -> Schedule {
        Schedule::new(vec![build_pattern(cron, zone)], BTreeSet::new())
    }

    fn build_pattern(cron: &str, zone: &str) -> ZonedCron {
        ZonedCron::new(cron, TimeZone::get(zone).unwrap()).unwrap()
    }

    fn parse_timestamp(time: &str) -> Timestamp {
        time.parse().unwrap()
    }

    fn list_new_york_slots(cron: &str, midnight: &str) -> Vec<String> {
        let schedule = build_schedule(cron, "America/New_York");
        let slots = schedule.iter_slots(
            parse_timestamp(midnight),
            parse_timestamp(midnight) + SignedDuration::from_hours(22),
        );
        let local = slots.map(|slot| slot.to_zoned_datetime(schedule.patterns[0].zone.clone()));
        local.map(|slot| slot.strftime("%H:%M%:z").to_string()).collect()
    }

    #[test]
    fn hour_list_fires_once_on_dst_transition_days() {
        let (spring, autumn) = ("2026-03-08T00:00-05", "2026-11-01T00:00-04");
        assert_eq!(list_new_york_slots("30 2,14 * * *", spring), ["03:00-04:00", "14:30-04:00"]);
        assert_eq!(list_new_york_slots("0 2,3 * * *", spring), ["03:00-04:00"]);
        assert_eq!(list_new_york_slots("30 1,13 * * *", autumn), ["01:30-04:00", "13:30-05:00"]);
    }

    #[test]
    fn latest_and_next_slots_are_consistent_for_one_year() {
        let second = SignedDuration::from_secs(1);
        for zone in ["America/New_York", "Europe/London", "Australia/Lord_Howe", "America/Havana"] {
            for cron in ["30 1,13 * * *", "15 2,14 * * *", "0 0,12 * * *"] {
                let schedule = build_schedule(cron, zone);
                let year = schedule.iter_slots(
                    parse_timestamp("2026-01-01T00:01Z"),
                    parse_timestamp("2027-01-01T00:01Z"),
                );
                let slots: Vec<_> = year.collect();
                assert_eq!(slots.len(), 2 * 365, "{cron} in {zone}");
                for pair in slots.windows(2) {
                    for now in [pair[0], pair[0] + 3_601 * second, pair[1] - second] {
                        assert_eq!(
                            schedule.find_latest_slot(now),
                            Some(pair[0]),
                            "{cron} {zone} {now}"
                        );
                        assert_eq!(
                            schedule.find_next_slot(now),
                            Some(pair[1]),
                            "{cron} {zone} {now}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn each_pattern_skips_holidays_in_its_own_zone() {
        let patterns = [("0 8 * * *", "Asia/Tokyo"), ("0 18 * * *", "America/New_York")];
        let schedule = Schedule::new(
            patterns.map(|(cron, zone)| build_pattern(cron, zone)).into(),
            ["2027-01-18", "2027-01-19"].map(|date| date.parse().unwrap()).into(),
        );
        // Both patterns fire at 23:00 UTC, which is the next date in Tokyo.
        let expected =
            [16, 17, 19, 20].map(|day| parse_timestamp(&format!("2027-01-{day}T23:00Z")));
        let slots = schedule.iter_slots(parse_timestamp("2027-01-16T00:00Z"), expected[3]);
        assert_eq!(slots.collect::<Vec<_>>(), expected);
        assert_eq!(
            schedule.find_latest_slot(parse_timestamp("2027-01-19T22:00Z")),
            Some(expected[1])
        );
    }

    #[test]
    fn slots_are_whole_seconds() {
        let schedule = build_schedule("*/10 * * * * *", "UTC");
        let (before, slot) =
            (parse_timestamp("2026-01-05T08:00:09.9Z"), parse_timestamp("2026-01-05T08:00:10Z"));
        assert_eq!(schedule.find_next_slot(before), Some(slot));
        assert_eq!(
            schedule.find_latest_slot(parse_timestamp("2026-01-05T08:00:10.5Z")),
            Some(slot)
        );
        assert_eq!(schedule.iter_slots(before, slot).collect::<Vec<_>>(), [slot]);
        assert_eq!(schedule.iter_slots(slot, slot).count(), 0);
    }

    #[test]
    fn malformed_or_never_firing_pattern_is_rejected() {
        let get_error = |cron| ZonedCron::new(cron, TimeZone::UTC).unwrap_err();
        assert_eq!(get_error("0 8 30 2 *"), ScheduleError::NeverFires("0 8 30 2 *".into()));
        for cron in ["", "daily", "0 25 * * *", "0 8 * *", "0 0 8 * * * 2020"] {
            assert!(matches!(get_error(cron), ScheduleError::Malformed { .. }), "{cron}");
        }
    }
}
