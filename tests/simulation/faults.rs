//! The fault types, their probabilities, and the seeded injector that samples them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::Duration;

/// A kind of external call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    StoreRead,
    Lock,
    Commit,
    Record,
    SlackCall,
    Post,
    Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    CrashBefore(Step),
    CrashAfter(Step),
    PauseKeepingLock,
    PauseLosingLock,
    StoreUnreadable,
    DiskFull,
    UnknownCommitApplied,
    UnknownCommitLost,
    ReadsFail,
    ReadRateLimited,
    PostRequestLost,
    PostReplyLost,
    PostArrivesLate,
    PostErrorBeforeStoring,
    PostErrorAfterStoring,
    PostRateLimited,
    PostConnectionRefused,
    PostRejected,
    BlocksRefused,
    MetadataDropped,
    BlockIdsDropped,
    HistoryLags,
    ModelFails,
    ModelFabricatesCitation,
    ClockJumpsAhead,
    ClockJumpsBack,
    ConcurrentRun,
    StoreLost,
    /// Every Slack call fails until the job has failed, and the job is then retried.
    Outage,
    RecordCorrupted,
    FeedFails,
    MessageEdited,
    MessageDeleted,
}

/// Returns the probability of each fault per injection point, in a simulation that enables it.
fn get_fault_probabilities() -> BTreeMap<Fault, f64> {
    use {Fault::*, Step::*};
    let steps = [
        (StoreRead, 0.002),
        (Lock, 0.02),
        (Commit, 0.02),
        (Record, 0.02),
        (SlackCall, 0.003),
        (Post, 0.1),
        (Model, 0.03),
    ];
    let crashes = steps.map(|(step, probability)| {
        [(CrashBefore(step), probability), (CrashAfter(step), probability)]
    });
    let others = [
        (PauseKeepingLock, 0.01),
        (PauseLosingLock, 0.01),
        (StoreUnreadable, 0.005),
        (DiskFull, 0.02),
        (UnknownCommitApplied, 0.03),
        (UnknownCommitLost, 0.03),
        (ReadsFail, 0.03),
        (ReadRateLimited, 0.03),
        (PostRequestLost, 0.1),
        (PostReplyLost, 0.15),
        (PostArrivesLate, 0.1),
        (PostErrorBeforeStoring, 0.1),
        (PostErrorAfterStoring, 0.15),
        (PostRateLimited, 0.2),
        (PostConnectionRefused, 0.2),
        (PostRejected, 0.1),
        (BlocksRefused, 0.15),
        (MetadataDropped, 0.4),
        (BlockIdsDropped, 0.4),
        (HistoryLags, 0.4),
        (ModelFails, 0.2),
        (ModelFabricatesCitation, 0.1),
        (ClockJumpsAhead, 0.1),
        (ClockJumpsBack, 0.1),
        (ConcurrentRun, 0.5),
        (StoreLost, 0.2),
        (Outage, 0.2),
        (RecordCorrupted, 0.2),
        (FeedFails, 0.2),
        (MessageEdited, 0.3),
        (MessageDeleted, 0.3),
    ];
    crashes.into_iter().flatten().chain(others).collect()
}

/// The number of occurrences of each fault and event.
pub type EventCounts = BTreeMap<String, usize>;

pub fn list_fault_names() -> impl Iterator<Item = String> {
    get_fault_probabilities().into_keys().map(|fault| format!("{fault:?}"))
}

pub struct FaultInjector(Mutex<InjectorState>);

struct InjectorState {
    rng: fastrand::Rng,
    probabilities: BTreeMap<Fault, f64>,
    event_counts: EventCounts,
}

impl FaultInjector {
    /// Enables a random subset of the faults, so that crashes do not always preempt the rarer ones.
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let enabled_fraction = 0.15 + 0.6 * rng.f64();
        let enabled_faults: BTreeSet<Fault> = get_fault_probabilities()
            .into_keys()
            .filter(|_| rng.f64() < enabled_fraction)
            .collect();
        let probabilities = get_fault_probabilities()
            .into_iter()
            .filter(|(fault, _)| enabled_faults.contains(fault))
            .collect();
        Self(Mutex::new(InjectorState { rng, probabilities, event_counts: EventCounts::new() }))
    }

    pub fn sample_fault(&self, fault: Fault) -> bool {
        let mut inner = self.0.lock().unwrap();
        inner
            .probabilities
            .get(&fault)
            .copied()
            .is_some_and(|probability| inner.rng.f64() < probability)
    }

    pub fn disable_faults(&self) {
        self.0.lock().unwrap().probabilities.clear();
    }

    pub fn count_event(&self, event: String) {
        *self.0.lock().unwrap().event_counts.entry(event).or_default() += 1;
    }

    pub fn get_event_counts(&self) -> EventCounts {
        self.0.lock().unwrap().event_counts.clone()
    }

    pub fn sample_number(&self, range: RangeInclusive<u64>) -> u64 {
        self.0.lock().unwrap().rng.u64(range)
    }

    pub fn sample_one_in(&self, denominator: u64) -> bool {
        self.sample_number(1..=denominator) == 1
    }

    pub fn choose_element<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.sample_number(0..=choices.len() as u64 - 1) as usize].clone()
    }

    /// Samples a duration up to a random element of `upper_bounds_seconds`, so that short durations
    /// are as common as long ones.
    pub fn sample_duration(&self, upper_bounds_seconds: &[u64]) -> Duration {
        Duration::from_millis(
            self.sample_number(1..=self.choose_element(upper_bounds_seconds) * 1000),
        )
    }
}
