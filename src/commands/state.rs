//! `state`: backs up, restores or migrates the store, or erases its message text.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use triage_core::text::format_count;
use triage_store::{Backup, CopyStats, StoreError};

use super::{Context, print_line};
use triage_engine::config::Secret;
use triage_engine::context::open_store;
use triage_engine::error::{Exit, UserError};
use triage_engine::repository::SERVING_LOCK;

/// Back up, restore, migrate or erase the stored state
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage state backup backups/2027-01-04
  slack-triage state restore backups/2027-01-04
  SLACK_TRIAGE_DATABASE_URL=postgres://… slack-triage state migrate")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the store into a new state directory with a manifest; safe while `serve` runs
    Backup {
        /// A new or empty directory
        directory: PathBuf,
    },
    /// Verify a backup, then copy it into the empty store: state_dir, or the database if one is set
    Restore {
        /// A directory that `state backup` created
        directory: PathBuf,
    },
    /// Copy state_dir into the empty database of SLACK_TRIAGE_DATABASE_URL
    Migrate,
    /// Delete every record now. Item titles are the only message content that remains
    EraseRecords,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let (config, environment) = (context.load_config()?, &context.environment);
    match args.action {
        Action::Backup { directory } => {
            if directory.read_dir().is_ok_and(|mut files| files.next().is_some()) {
                return Err(UserError::new(format!(
                    "{} is not empty. Specify a new directory.",
                    directory.display()
                ))
                .into());
            }
            if environment.get_secret(Secret::DatabaseUrl)?.is_none() {
                require_state_directory(&config.state_dir)?;
            }
            let source = open_store(&config, environment).await?;
            let result = Backup::create(&*source, &directory).await;
            source.close().await;
            report_copy(result, |copied| format!("Copied {copied} to {}.", directory.display()))
        }
        Action::Restore { directory } => {
            let backup = open_backup(&directory).await?;
            let target = open_store(&config, environment).await?;
            let result = backup.restore_into(&*target).await;
            target.close().await;
            report_copy(result, |copied| format!("Restored {copied} from {}.", directory.display()))
        }
        Action::Migrate => {
            let (url, directory) =
                (environment.require_secret(Secret::DatabaseUrl)?, config.state_dir);
            require_state_directory(&directory)?;
            let source = triage_store::open_embedded(&directory).await?;
            let Some(_serving_lock) = source.try_lock(SERVING_LOCK).await? else {
                return Err(UserError::new(
                    "`serve` is using this state directory. Stop it first, or what it posts next is not copied.",
                ).into());
            };
            let target = triage_store::open_postgres(&url).await?;
            let result = triage_store::copy_store(&*source, &*target).await;
            source.close().await;
            target.close().await;
            report_copy(result, |copied| {
                format!(
                    "Copied {copied} to PostgreSQL. {} is no longer used while that variable is set.",
                    directory.display()
                )
            })
        }
        Action::EraseRecords => {
            let repositories = context.open_repositories(&config).await?;
            let deleted_count = repositories.records.delete_records(Timestamp::MAX).await;
            repositories.close().await;
            print_line(format!("Deleted {}.", format_count(deleted_count?, "record")))?;
            Ok(Exit::Complete)
        }
    }
}

pub(super) async fn open_backup(directory: &Path) -> Result<Backup> {
    require_state_directory(directory)?;
    Ok(Backup::open(directory).await?)
}

fn require_state_directory(directory: &Path) -> Result<()> {
    if !triage_store::is_state_directory(directory) {
        return Err(UserError::new(format!(
            "{} is not a state directory, so there is nothing to copy.",
            directory.display()
        ))
        .into());
    }
    Ok(())
}

fn report_copy(
    result: Result<CopyStats, StoreError>,
    format_message: impl FnOnce(String) -> String,
) -> Result<Exit> {
    let stats = result.map_err(|error| match error {
        StoreError::TargetNotEmpty => anyhow::Error::from(UserError::new(error)),
        error => error.into(),
    })?;
    print_line(format_message(format_stats(&stats)))?;
    for name in &stats.corrupt_record_names {
        tracing::warn!("Not copied: {}", StoreError::CorruptRecord(name.clone()));
    }
    Ok(if stats.corrupt_record_names.is_empty() { Exit::Complete } else { Exit::Degraded })
}

pub(super) fn format_stats(stats: &CopyStats) -> String {
    let values = format_count(stats.entry_count, "value");
    format!("{values} and {}", format_count(stats.record_count, "record"))
}
