//! The state that the handlers, the scheduler and the HTTP endpoints share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use triage_core::id::{ChannelId, Ts};
use triage_engine::context::Engine;
use triage_engine::run::RunSummary;

use crate::health::Health;
use crate::metrics::Metrics;
use crate::watch_inbox::WatchInboxes;

pub struct Service {
    pub(crate) engine: Engine,
    pub(crate) health: Health,
    pub(crate) metrics: Metrics,
    pub(crate) tasks: TaskTracker,
    pub(crate) watches: WatchInboxes,
    pub(crate) prefetch_signals: PrefetchSignals,
    /// The start time of a newly enabled watch.
    pub(crate) created_at: Timestamp,
}

#[derive(Default)]
pub(crate) struct PrefetchSignals {
    pub event_added: Notify,
    pub gap_ended: Notify,
    /// Whether another replica prefetches.
    pub is_standby: AtomicBool,
}

impl Service {
    pub fn new(engine: Engine) -> Arc<Self> {
        Arc::new(Self {
            watches: WatchInboxes::new(&engine.config),
            created_at: engine.clock.now(),
            engine,
            prefetch_signals: PrefetchSignals::default(),
            health: Health::default(),
            metrics: Metrics::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Spawns `work`, which shutdown may cancel at any await point.
    pub(crate) fn spawn_cancellable_task(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.engine.shutdown.clone().run_until_cancelled_owned(work));
    }

    /// `new_ts` is the `ts` of a new message, and `root` that of a changed thread.
    pub(crate) fn add_message_event(
        &self,
        channel: &ChannelId,
        new_ts: Option<Ts>,
        root: Option<Ts>,
    ) {
        self.watches.add_event(channel, new_ts, root);
        self.engine.repositories.message_index.add_event(channel, root, self.engine.clock.now());
        self.prefetch_signals.event_added.notify_one();
    }

    pub(crate) async fn log_run(&self, summary: RunSummary) {
        self.metrics.observe_run(&summary);
        self.engine.repositories.ledger.log_run(summary).await;
    }
}
