//! Persists a large workspace's directory across process restarts. An error is only logged,
//! since the directory can be fetched from Slack again.

use crate::context::Engine;

/// Only the first call in a process reads the store.
pub(super) async fn load_directory(engine: &Engine) {
    let import_directory = async || match engine.repositories.directory.load_directory().await {
        Ok(Some(directory)) => engine.slack.import_directory(directory, engine.clock.now()),
        Ok(None) => {}
        Err(error) => tracing::warn!("Cannot load the stored user names: {error}"),
    };
    engine.directory_import.get_or_init(import_directory).await;
}

pub(super) async fn save_directory(engine: &Engine) {
    let now = engine.clock.now();
    if let Some(directory) = engine.slack.take_changed_directory(now)
        && let Err(error) = engine.repositories.directory.save_directory(&directory, now).await
    {
        tracing::warn!("Cannot store the user names: {error}");
    }
}
