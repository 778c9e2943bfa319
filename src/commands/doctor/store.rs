//! Checks the integrity of the store and of a backup.

use std::path::Path;

use triage_engine::config::{Config, Secret};
use triage_engine::context::open_store;
use triage_engine::repository::Repositories;
use triage_store::StoreError;

use super::reporter::CheckReporter;
use crate::commands::Context;
use crate::commands::state::{format_stats, open_backup};

/// Checks and returns the store. On failure, returns an empty in-memory store so that the remaining
/// checks can run.
pub async fn check_store(
    checks: &mut CheckReporter,
    config: &Config,
    context: &Context,
) -> Repositories {
    let probe = async {
        let store = open_store(config, &context.environment).await?;
        let stats = triage_store::verify_store(&*store).await?;
        let repositories = Repositories::open(store.clone()).await?;
        let mut is_unused = true;
        for digest in &config.digests {
            is_unused &= repositories.checkpoints.get_checkpoint(&digest.name).await?.is_none();
        }
        store.put_record("doctor", "").await?;
        store.delete_record("doctor").await?;
        let is_database = context.environment.get_secret(Secret::DatabaseUrl)?.is_some();
        anyhow::Ok((repositories, stats, is_unused, is_database))
    };
    let Some((repositories, stats, is_unused, is_database)) =
        checks.check_result("store", probe.await)
    else {
        return Repositories::in_memory();
    };
    let directory = config.state_dir.display().to_string();
    let store_name = if is_database { "PostgreSQL" } else { &directory };
    checks.report_pass(
        "store",
        format!("{store_name} can be read and written, and has {}", format_stats(&stats)),
    );
    for name in stats.corrupt_record_names {
        let remediation = "It counts as expired. Check the disk; `slack-triage state erase-records` deletes all records.";
        checks
            .report_failure("store", format!("{}. {remediation}", StoreError::CorruptRecord(name)));
    }
    if is_database && is_unused && triage_store::is_state_directory(&config.state_dir) {
        checks.report_note(
            "store",
            format!("it is unused; `slack-triage state migrate` copies the items from {directory}"),
        );
    }
    repositories
}

pub async fn check_backup(checks: &mut CheckReporter, directory: &Path) {
    let Some(backup) = checks.check_result("backup", open_backup(directory).await) else { return };
    let contents = format_stats(&backup.get_stats());
    checks.report_pass(
        "backup",
        format!("{} can be restored, and has {contents}", directory.display()),
    );
    if !backup.has_manifest() {
        checks.report_note(
            "backup",
            "it has no manifest, so not all corruption can be detected; make a new backup",
        );
    }
}
