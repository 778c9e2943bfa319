//! Fetches large digests ahead of their slots, and keeps a recent scan of them for commands.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};
use triage_engine::config::DigestConfig;
use triage_engine::error::{Result, catch_panic};
use triage_engine::jobs::{estimate_fetch_cost, prefetch_digests};
use triage_engine::prefetch_state::FetchCost;
use triage_engine::repository::Lock;

use crate::service::Service;

/// The costs change as digests are posted and events arrive, so they are estimated this often.
const PLANNING_INTERVAL: Duration = Duration::from_hours(1);
/// A background scan replaces a snapshot this long before it expires.
const RESCAN_MARGIN: SignedDuration = SignedDuration::from_hours(3);
/// One prefetch serves all of a digest's slots within this interval.
const MIN_PREFETCH_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_secs(30);
/// The minimum interval between two writes of the index.
const INDEX_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// A replica without snapshots delays each slot by this, so that the prefetching replica posts it.
const STANDBY_DELAY: Duration = Duration::from_secs(5);
const PREFETCH_LOCK: &str = "prefetch";

/// The digests that are due together.
struct SlotPlan<'a> {
    slot: Timestamp,
    digests: Vec<&'a DigestConfig>,
    cost: FetchCost,
}

impl SlotPlan<'_> {
    fn get_start(&self) -> Timestamp {
        self.slot - self.cost.get_lead_time()
    }
}

struct Prefetcher<'a> {
    service: &'a Service,
    /// Whether a slot is being prefetched, which interrupts the scan for commands.
    is_prefetching: watch::Sender<bool>,
    lock: Mutex<Option<Lock>>,
}

/// By digest name, the last slot that was prefetched or needed no prefetch.
type PlannedSlots<'a> = BTreeMap<&'a str, Timestamp>;

impl Service {
    pub(crate) async fn run_prefetcher(&self) {
        let prefetcher = Prefetcher {
            service: self,
            is_prefetching: watch::Sender::new(false),
            lock: Mutex::default(),
        };
        let slots = async {
            let mut planned = PlannedSlots::new();
            loop {
                self.run_prefetch_step(prefetcher.prefetch_next_slot(&mut planned)).await;
            }
        };
        let scans = async {
            loop {
                self.run_prefetch_step(prefetcher.scan_and_wait()).await;
            }
        };
        tokio::join!(biased; slots, scans);
    }

    async fn run_prefetch_step(&self, step: impl Future<Output = Result<()>>) {
        self.health.wait_for_valid_token().await;
        if let Err(error) = catch_panic(step).await {
            tracing::warn!("Cannot prefetch, and will retry: {error}");
            sleep(RETRY_DELAY).await;
        }
    }

    pub(crate) async fn run_index_writer(&self) {
        loop {
            self.prefetch_signals.event_added.notified().await;
            while let Err(error) = self.engine.repositories.message_index.save_events().await {
                tracing::warn!("Cannot write the message index, and will retry: {error}");
                sleep(RETRY_DELAY).await;
            }
            sleep(INDEX_WRITE_INTERVAL).await;
        }
    }

    /// Call when event delivery starts, at startup or after an interruption.
    pub(crate) fn record_event_gap_end(&self) {
        self.engine.prefetch.set_events_since(Some(self.engine.clock.now()));
        self.prefetch_signals.gap_ended.notify_one();
    }

    pub(crate) async fn yield_to_prefetching_replica(&self) {
        if self.prefetch_signals.is_standby.load(Ordering::Relaxed) {
            self.engine.shutdown.run_until_cancelled(sleep(STANDBY_DELAY)).await;
        }
    }
}

impl<'a> Prefetcher<'a> {
    /// Prefetches the next slot if that is due, and otherwise waits.
    async fn prefetch_next_slot(&self, planned: &mut PlannedSlots<'a>) -> Result<()> {
        let (service, engine) = (self.service, &self.service.engine);
        self.is_prefetching.send_replace(false);
        let now = engine.clock.now();
        let plan = self.plan_next_slot(planned, now).await?;
        let start = plan.as_ref().map_or(Timestamp::MAX, SlotPlan::get_start);
        let Some(SlotPlan { slot, digests, cost }) = plan.filter(|_| start <= now) else {
            service.sleep_during_period(now..start.min(now + PLANNING_INTERVAL)).await;
            return Ok(());
        };
        let is_prefetched = cost.needs_prefetch() && self.acquire_lock().await?;
        for digest in &digests {
            engine.prefetch.set_slot_cost(&digest.name, is_prefetched.then_some(cost));
        }
        let planned_until = slot.max(now + cost.get_lead_time() + MIN_PREFETCH_INTERVAL);
        if is_prefetched {
            tracing::info!(%slot, channels = cost.channel_count, "Prefetching");
            self.is_prefetching.send_replace(true);
            let policy = engine.prefetch.get_slot_policy(cost, planned_until);
            // From the slot on, the digests fetch the remaining channels themselves.
            tokio::select! {
                biased;
                () = service.sleep_during_period(now..planned_until) => {}
                result = prefetch_digests(engine, &digests, policy) => result?,
            }
        }
        planned.extend(digests.iter().map(|digest| (&*digest.name, planned_until)));
        Ok(())
    }

    /// Returns the slot whose prefetch must start first.
    async fn plan_next_slot(
        &self,
        planned: &PlannedSlots<'a>,
        now: Timestamp,
    ) -> Result<Option<SlotPlan<'a>>> {
        let (engine, mut slots) = (&self.service.engine, BTreeMap::<_, Vec<_>>::new());
        for digest in &engine.config.digests {
            let after = planned.get(&*digest.name).map_or(now, |slot| now.max(*slot));
            if let Some(slot) = digest.schedule.find_next_slot(after) {
                slots.entry(slot).or_default().push(digest);
            }
        }
        let mut plans = Vec::new();
        for (slot, digests) in slots {
            let cost = estimate_fetch_cost(engine, &digests).await?;
            plans.push(SlotPlan { slot, digests, cost });
        }
        Ok(plans.into_iter().min_by_key(SlotPlan::get_start))
    }

    /// Returns when the next scan is due: after an interval, a gap in events or an interruption.
    async fn scan_and_wait(&self) -> Result<()> {
        let mut prefetching = self.is_prefetching.subscribe();
        drop(prefetching.wait_for(|is_prefetching| !is_prefetching).await);
        let wait_for_prefetch = async { drop(prefetching.wait_for(|it| *it).await) };
        tokio::select! {
            biased;
            () = wait_for_prefetch => return Ok(()),
            result = self.scan_for_commands() => result?,
        }
        let _ =
            timeout(PLANNING_INTERVAL, self.service.prefetch_signals.gap_ended.notified()).await;
        Ok(())
    }

    /// Scans each digest that is too large for a command to fetch, daily and after a gap in events.
    async fn scan_for_commands(&self) -> Result<()> {
        let engine = &self.service.engine;
        for digest in &engine.config.digests {
            let cost = estimate_fetch_cost(engine, &[digest]).await?;
            let policy =
                engine.prefetch.get_command_policy(cost, engine.clock.now() + RESCAN_MARGIN);
            if let Some(policy) = policy
                && self.acquire_lock().await?
            {
                prefetch_digests(engine, &[digest], policy).await?;
            }
        }
        Ok(())
    }

    /// Replicas share Slack's rate limits, so only one prefetches. A database restart releases the
    /// lock, so it is requested again each time.
    async fn acquire_lock(&self) -> Result<bool> {
        let mut lock = self.lock.lock().await;
        let acquired = self.service.engine.repositories.try_lock(PREFETCH_LOCK).await?;
        *lock = acquired.or(lock.take());
        self.service.prefetch_signals.is_standby.store(lock.is_none(), Ordering::Relaxed);
        Ok(lock.is_some())
    }
}
