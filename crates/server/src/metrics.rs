//! The Prometheus metrics.

use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use triage_engine::jobs::watch::WatchReport;
use triage_engine::run::RunSummary;

type Labels = Vec<(&'static str, String)>;
type CounterFamily = Family<Labels, Counter<f64, AtomicU64>>;

#[derive(Default)]
pub struct Metrics {
    pub registry: Registry,
    runs: CounterFamily,
    seconds: CounterFamily,
    cost: CounterFamily,
    tokens: CounterFamily,
    watch_posts: Family<Labels, Counter>,
    watch_failures: Family<Labels, Counter>,
    watch_last_success: Family<Labels, Gauge>,
    pub rejected_requests: Counter,
    pub last_success: Family<Labels, Gauge>,
    pub last_slot: Family<Labels, Gauge>,
    pub healthy: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let metrics = Self::default();
        let mut registry = Registry::with_prefix("slack_triage");
        registry.register("runs", "Runs by trigger and outcome", metrics.runs.clone());
        registry.register("run_seconds", "Time spent in runs", metrics.seconds.clone());
        registry.register("model_cost_usd", "Model cost in US dollars", metrics.cost.clone());
        registry.register("model_tokens", "Tokens sent and received", metrics.tokens.clone());
        registry.register(
            "requests_refused",
            "Requests rejected by a full queue or a rate limit",
            metrics.rejected_requests.clone(),
        );
        registry.register(
            "last_success_timestamp_seconds",
            "When a digest was last posted, or 0",
            metrics.last_success.clone(),
        );
        registry.register(
            "last_slot_timestamp_seconds",
            "When a digest was last due, or 0",
            metrics.last_slot.clone(),
        );
        registry.register("watch_posts", "Posts of the watch by kind", metrics.watch_posts.clone());
        registry.register(
            "watch_failures",
            "Runs of the watch that delayed a batch or a post",
            metrics.watch_failures.clone(),
        );
        registry.register(
            "watch_last_success_timestamp_seconds",
            "When the watch last ran without a failure",
            metrics.watch_last_success.clone(),
        );
        registry.register("healthy", "Whether /healthz passes", metrics.healthy.clone());
        Self { registry, ..metrics }
    }

    pub fn observe_watch_run(&self, digest: &str, report: &WatchReport, now: Timestamp) {
        report.summary.iter().for_each(|summary| self.observe_run(summary));
        let labels = build_digest_labels(digest);
        for kind in &report.sent_posts {
            let kind = kind.map_or_else(|| "overflow".to_owned(), |kind| kind.to_string());
            self.watch_posts.get_or_create(&[labels.clone(), vec![("kind", kind)]].concat()).inc();
        }
        self.watch_failures.get_or_create(&labels).inc_by(report.failure.is_some().into());
        if report.is_ranked && report.failure.is_none() {
            self.watch_last_success.get_or_create(&labels).set(now.as_second());
        }
    }

    pub fn observe_run(&self, summary: &RunSummary) {
        let increment_counter = |counter: &CounterFamily,
                                 extra_labels: &[(&'static str, &str)],
                                 amount: f64| {
            let extra_labels =
                extra_labels.iter().map(|(name, value)| (*name, value.replace(' ', "_")));
            counter
                .get_or_create(
                    &build_digest_labels(&summary.digest).into_iter().chain(extra_labels).collect(),
                )
                .inc_by(amount);
        };
        increment_counter(
            &self.runs,
            &[("trigger", &summary.trigger.to_string()), ("outcome", &summary.outcome.to_string())],
            1.0,
        );
        increment_counter(&self.seconds, &[], summary.seconds);
        increment_counter(&self.cost, &[], summary.cost_usd);
        increment_counter(&self.tokens, &[("direction", "input")], summary.input_tokens as f64);
        increment_counter(&self.tokens, &[("direction", "output")], summary.output_tokens as f64);
    }
}

pub fn build_digest_labels(digest: &str) -> Labels {
    vec![("digest", digest.replace(['"', '\\'], "_"))]
}
