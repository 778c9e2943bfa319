//! One run of a digest's watch: ranks the new messages, posts the notices that are due, and updates
//! earlier posts.
//!
//! Invariant: every step derives its work from the store, so the next run completes the work of a
//! run that is killed at any point. Events only trigger a fetch earlier.

mod batch;
mod confirm;
mod context;
mod mentions;
mod notices;
mod post;
mod request;

use tracing::Instrument;

use self::context::WatchContext;
pub use self::mentions::resolve_mention;
pub use self::request::{ChannelChange, ChannelChanges, WatchReport, WatchRequest};
use super::owner_notice::notify_owners;
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::diagnostics::{Diagnostic, Topic};
use crate::error::{Result, catch_panic};
use crate::run::Run;

/// Does nothing for a digest without a watch.
pub async fn run_watch(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    request: &WatchRequest,
) -> WatchReport {
    let (mut report, span) = (WatchReport::default(), run.create_span());
    let work = catch_panic(try_run_watch(engine, run, digest, request, &mut report));
    if let Err(error) = work.instrument(span).await {
        report.record_error(&error);
    }
    report
}

async fn try_run_watch(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    request: &WatchRequest,
    report: &mut WatchReport,
) -> Result<()> {
    let Some(config) = &digest.watch else { return Ok(()) };
    let Some(_lock) = engine.repositories.try_lock(&format!("watch/{}", digest.name)).await? else {
        return Ok(());
    };
    let mut context = WatchContext::load(engine, digest, config, request.enabled_at).await?;
    if !batch::rank_batch(&mut context, run, request, report).await? {
        return Ok(());
    }
    report.is_ranked = true;
    let result = notices::process_notices(&context, run, report).await;
    if !report.diagnostics.is_empty() {
        // The next digest clears these topics, so a recurring cause is reported once between slots.
        notify_owners(engine, digest, &report.diagnostics, |_| false).await;
    }
    result
}

/// Notifies the owners of `failure`, which is from a [`WatchReport`].
pub async fn notify_watch_failure(engine: &Engine, digest: &DigestConfig, failure: &Diagnostic) {
    let message =
        format!("Alerts and reminders are delayed, and will be retried. {}", failure.message);
    let diagnostic = Diagnostic::new(Topic::Watch, &failure.dedup_key, message);
    notify_owners(engine, digest, &[diagnostic], |_| false).await;
}
