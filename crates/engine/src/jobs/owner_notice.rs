//! Notifies a digest's owners of diagnostics, once for each cause.

use std::sync::PoisonError;

use triage_core::delivery::{DeliveryState, DeliveryTrigger, IdempotencyKey};
use triage_core::id::compute_fingerprint;
use triage_slack::block_kit;

use crate::config::DigestConfig;
use crate::context::Engine;
use crate::diagnostics::{Diagnostic, Topic};
use crate::error::Error;
use crate::outbox::{OutboxMessage, SendOutcome};

/// Notifies the owners that `digest` cannot be posted because of `error`.
pub async fn notify_delivery_error(engine: &Engine, digest: &DigestConfig, error: &Error) {
    notify_owners(engine, digest, &[Diagnostic::from_delivery_error(error)], |_| false).await;
}

/// A topic for which `is_resolved` holds, and which is not in `diagnostics`, may be reported again.
pub(super) async fn notify_owners(
    engine: &Engine,
    digest: &DigestConfig,
    diagnostics: &[Diagnostic],
    is_resolved: impl Fn(&Topic) -> bool,
) {
    let statuses = &engine.repositories.statuses;
    let mut status = statuses.get_status(&digest.name).await.unwrap_or_default();
    let lock_unsaved = || engine.unsaved_notices.lock().unwrap_or_else(PoisonError::into_inner);
    status.notified.extend(lock_unsaved().get(&digest.name).cloned().unwrap_or_default());
    let new_diagnostics: Vec<_> = (diagnostics.iter())
        .filter(|diagnostic| status.notified.get(&diagnostic.topic) != Some(&diagnostic.dedup_key))
        .collect();
    let is_delivered = !new_diagnostics.is_empty()
        && send_owner_notice(engine, digest, &new_diagnostics, status.notice_count).await;

    let update = statuses.update_status(&digest.name, |status| {
        let is_reported = |topic: &Topic| diagnostics.iter().any(|other| other.topic == *topic);
        status.notified.retain(|topic, _| !is_resolved(topic) || is_reported(topic));
        status.notice_count += u64::from(!new_diagnostics.is_empty());
        for diagnostic in new_diagnostics.iter().filter(|_| is_delivered) {
            status.notified.insert(diagnostic.topic.clone(), diagnostic.dedup_key.clone());
        }
    });
    if let Err(error) = update.await {
        tracing::warn!("Cannot record which diagnostics the owners received: {error}");
        let delivered = (new_diagnostics.iter().filter(|_| is_delivered))
            .map(|diagnostic| (diagnostic.topic.clone(), diagnostic.dedup_key.clone()));
        lock_unsaved().entry(digest.name.clone()).or_default().extend(delivered);
    } else {
        lock_unsaved().remove(&digest.name);
    }
}

/// Returns whether the notice was delivered to at least one owner.
async fn send_owner_notice(
    engine: &Engine,
    digest: &DigestConfig,
    diagnostics: &[&Diagnostic],
    notice_count: u64,
) -> bool {
    let lines: Vec<_> = diagnostics
        .iter()
        .map(|diagnostic| format!("• {}", diagnostic.format_for_owners()))
        .collect();
    let notice = block_kit::render_notice(&format!(
        "The digest `{}` requires action:\n{}",
        digest.name,
        lines.join("\n")
    ));
    let causes: Vec<_> = diagnostics.iter().map(|diagnostic| &*diagnostic.dedup_key).collect();
    let mut is_delivered = false;
    for owner in &digest.owners {
        let id = format!("{notice_count}/{}/{owner}", compute_fingerprint(&causes));
        let key = IdempotencyKey::new(&digest.name, DeliveryTrigger::OwnerNotice(id));
        let message = OutboxMessage::new(key, owner.as_str(), None, notice.clone());
        match engine.outbox.send_failure_notice(&message).await {
            Ok(SendOutcome::Sent(_) | SendOutcome::Unconfirmed(_)) => is_delivered = true,
            // A run that was killed claimed it. Unless it was sent, the next run uses a new key.
            Ok(SendOutcome::Superseded) => {
                let state = engine.repositories.deliveries.get_state(&message.key).await;
                is_delivered |= matches!(state, Ok(DeliveryState::Sent(_)));
            }
            Err(error) => tracing::warn!(%owner, "Cannot notify an owner: {error}"),
        }
    }
    is_delivered
}
