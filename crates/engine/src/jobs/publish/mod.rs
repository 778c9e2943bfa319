//! Publishes a digest: acquires its lock, posts it, notifies the owners and records the result.

mod attempt;
mod select;

use std::time::Duration;

use tracing::Instrument;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::finding::Ranker;
use triage_store::Lock;

use self::attempt::Publication;
use super::directory::{load_directory, save_directory};
use super::owner_notice::notify_owners;
use super::rendered_digest::RenderedDigest;
use super::report::RunReport;
use super::run_result::record_run_result;
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::diagnostics::{Diagnostic, Topic};
use crate::error::{Error, Exit, Result, catch_panic};
use crate::run::{Outcome, Progress, Run, Trigger};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a concurrent run may hold the lock, in addition to the model's timeout.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Posts the digest for `trigger`, unless it is already posted.
pub async fn publish_digest(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    trigger: DeliveryTrigger,
) -> RunReport {
    let (key, span) = (IdempotencyKey::new(&digest.name, trigger), run.create_span());
    publish_key(engine, run, digest, key, None).instrument(span).await
}

/// Posts `preview` unchanged, if the digest's checkpoint has not advanced since it was rendered.
pub async fn publish_preview(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    preview: RenderedDigest,
) -> RunReport {
    let (key, span) = (preview.key().clone(), run.create_span());
    publish_key(engine, run, digest, key, Some(&preview)).instrument(span).await
}

async fn publish_key(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    key: IdempotencyKey,
    preview: Option<&RenderedDigest>,
) -> RunReport {
    let mut diagnostics = Vec::new();
    load_directory(engine).await;
    // The lock is held until the owners are notified, so that a waiting run does not repeat that.
    let (_lock, result) = match acquire_lock(engine, run, &digest.name).await {
        Ok(lock) => {
            let mut publication = Publication {
                engine,
                run,
                digest,
                key: &key,
                preview,
                diagnostics: &mut diagnostics,
            };
            (Some(lock), catch_panic(publication.post_digest()).await)
        }
        Err(error) => (None, Err(error)),
    };
    let mut report = result.unwrap_or_else(|error| {
        if preview.is_none() && !engine.shutdown.is_cancelled() {
            diagnostics.push(Diagnostic::from_delivery_error(&error));
        }
        RunReport::from_error(run, &error.into())
    });
    if let DeliveryTrigger::Slot(slot) = key.trigger {
        report.slot = Some(slot);
    }
    // A user error in a digest that has never run is reported to the terminal only.
    if report.exit == Exit::Usage
        && run.trigger != Trigger::Schedule
        && run.usage.requests == 0
        && matches!(engine.repositories.checkpoints.get_checkpoint(&digest.name).await, Ok(None))
    {
        return report;
    }
    let is_resolved = |topic: &Topic| match topic {
        Topic::Model | Topic::ModelId => report.ranked_by == Ranker::Model,
        Topic::UnconfirmedDelivery => false,
        _ => report.outcome == Outcome::Posted,
    };
    notify_owners(engine, digest, &diagnostics, is_resolved).await;
    record_run_result(&engine.repositories, run, digest, &report, engine.clock.now()).await;
    save_directory(engine).await;
    report
}

async fn acquire_lock(engine: &Engine, run: &Run, digest: &str) -> Result<Lock> {
    let poll = async {
        loop {
            if let Some(lock) = engine.repositories.try_lock(&format!("publish/{digest}")).await? {
                return Ok(lock);
            }
            run.report_progress(Progress::WaitingForLock);
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    };
    let timeout = engine.config.claude.timeout.unsigned_abs() + LOCK_TIMEOUT;
    (engine.shutdown.run_until_cancelled(tokio::time::timeout(timeout, poll)).await)
        .ok_or(Error::Cancelled("waiting for another run"))?
        .map_err(|_| Error::LockTimeout { digest: digest.to_owned(), seconds: timeout.as_secs() })?
}
