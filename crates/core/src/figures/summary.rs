//! Aggregates request timings.

use jiff::{SignedDuration, Timestamp};

use super::timing::{RequestOutcome, RequestTiming};
use crate::policy::WorkingHours;

/// Returns the reply target of a request's channel.
type TargetLookup<'a> = Box<dyn Fn(&RequestTiming) -> Option<SignedDuration> + Send + Sync + 'a>;

/// Measures waits in working time.
pub struct ServiceClock<'a> {
    pub working_hours: &'a WorkingHours,
    /// The time up to which messages were read. A wait that has not ended counts until then.
    pub read_until: Timestamp,
    pub find_reply_target: TargetLookup<'a>,
}

/// By nearest rank, so each value is the wait of a real request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percentiles {
    pub median: SignedDuration,
    pub p90: SignedDuration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceFigures {
    pub request_count: usize,
    /// The requests that got no reply from a responder, whether they still wait or not.
    pub unanswered_count: usize,
    pub open_count: usize,
    pub expired_count: usize,
    pub first_reply: Option<Percentiles>,
    pub closure: Option<Percentiles>,
    /// The requests whose channel has a reply target.
    pub targeted_count: usize,
    pub missed_target_count: usize,
}

impl ServiceClock<'_> {
    /// Returns the wait for the first reply. Without a reply, it lasts as long as the request.
    pub fn measure_reply_wait(&self, timing: &RequestTiming) -> Option<SignedDuration> {
        let reply_wait = timing.first_reply_at.map(|time| self.measure_wait_until(timing, time));
        reply_wait.or_else(|| self.measure_lifetime(timing))
    }

    /// Returns the time until the request ended, or so far if it is open.
    pub fn measure_lifetime(&self, timing: &RequestTiming) -> Option<SignedDuration> {
        match timing.outcome {
            RequestOutcome::Open => Some(self.measure_wait_until(timing, self.read_until)),
            RequestOutcome::Closed(time) | RequestOutcome::Expired(time) => {
                Some(self.measure_wait_until(timing, time))
            }
            RequestOutcome::Untimed | RequestOutcome::Discarded => None,
        }
    }

    /// Returns `None` if the request has no target, or its wait is unknown.
    pub fn has_missed_target(&self, timing: &RequestTiming) -> Option<bool> {
        Some(self.measure_reply_wait(timing)? > (self.find_reply_target)(timing)?)
    }

    pub fn compute_figures<'t>(
        &self,
        timings: impl IntoIterator<Item = &'t RequestTiming>,
    ) -> ServiceFigures {
        let (mut figures, mut reply_waits, mut lifetimes) =
            (ServiceFigures::default(), Vec::new(), Vec::new());
        for timing in timings {
            let has_missed_target = self.has_missed_target(timing);
            figures.request_count += 1;
            figures.unanswered_count += usize::from(timing.first_reply_at.is_none());
            figures.open_count += usize::from(timing.outcome == RequestOutcome::Open);
            figures.expired_count +=
                usize::from(matches!(timing.outcome, RequestOutcome::Expired(_)));
            figures.targeted_count += usize::from(has_missed_target.is_some());
            figures.missed_target_count += usize::from(has_missed_target == Some(true));
            reply_waits.extend(self.measure_reply_wait(timing));
            lifetimes.extend(self.measure_lifetime(timing));
        }
        ServiceFigures {
            first_reply: compute_percentiles(reply_waits),
            closure: compute_percentiles(lifetimes),
            ..figures
        }
    }

    fn measure_wait_until(&self, timing: &RequestTiming, end: Timestamp) -> SignedDuration {
        self.working_hours.count_working_time(timing.get_request_time(), end)
    }
}

fn compute_percentiles(mut durations: Vec<SignedDuration>) -> Option<Percentiles> {
    durations.sort_unstable();
    let select_percentile = |percent: usize| {
        durations.get((durations.len() * percent).div_ceil(100).checked_sub(1)?).copied()
    };
    Some(Percentiles { median: select_percentile(50)?, p90: select_percentile(90)? })
}
