//! Identifies a renamed digest by its sources and `post_to`.

use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::Result;

pub(super) async fn migrate_renamed_digest(engine: &Engine, digest: &DigestConfig) -> Result<()> {
    let names: Vec<_> = engine.config.digests.iter().map(|digest| digest.name.as_str()).collect();
    let fingerprint = digest.compute_route_fingerprint();
    engine.repositories.migrate_renamed_digest(&digest.name, &fingerprint, &names).await
}

/// Copies the state of a former name, and stores the fingerprint that identifies `digest` after a
/// rename. Must precede the schedulers and the watch of `digest`. An error is only logged, since
/// the migration is retried at each slot.
pub async fn register_served_digest(engine: &Engine, digest: &DigestConfig) {
    let register = async {
        migrate_renamed_digest(engine, digest).await?;
        let update = engine.repositories.statuses.update_status(&digest.name, |status| {
            status.route_fingerprint = Some(digest.compute_route_fingerprint());
        });
        update.await
    };
    if let Err(error) = register.await {
        tracing::warn!(digest = digest.name, "Cannot check for a former name: {error}");
    }
}
