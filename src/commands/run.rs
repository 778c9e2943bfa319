//! `run`: posts one digest and exits, for use with cron.

use anyhow::Result;
use jiff::{Timestamp, Unit};
use triage_core::delivery::{DeliveryTrigger, MAX_NAME_BYTES};
use triage_engine::config::{Config, DigestConfig};
use triage_engine::error::{Error, Exit, UserError};
use triage_engine::jobs::{
    RunReport, delete_expired_state, notify_store_unavailable, publish_digest,
};
use triage_engine::run::{Outcome, Progress, Run, Trigger};

use super::flags::OutputArgs;
use super::output::{print_line, print_report, run_with_spinner};
use super::{Context, preview};

/// Post the latest due digest, unless it is posted
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage run                     Idempotent, for use with cron
  slack-triage run team --key launch   Post now, off schedule, once for this key")]
pub struct Args {
    /// Post off schedule, once for each key, without consuming a slot
    #[arg(long)]
    key: Option<String>,
    /// The same as `preview`, whose options it allows
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    preview: preview::Args,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    if args.dry_run {
        return preview::execute_command(args.preview, context).await;
    }
    let (digest, output) = args.preview.into_post_options()?;
    let config = context.load_config()?;
    let digest = config.find_digest(digest.as_deref())?.clone();
    let mut run = Run::start(&digest.name, Trigger::Run, Timestamp::now());
    let trigger = resolve_trigger(&digest, args.key, run.started_at)?;
    let description = describe_trigger(&trigger, &digest, run.started_at);

    let report = run_with_spinner(
        run.subscribe_to_progress(),
        connect_and_publish_digest(&mut run, config, &digest, trigger, &output, context),
    )
    .await;
    let exit = print_report(&report, output.json)?;
    let url = report.url.as_deref().unwrap_or_default();
    let line = match report.outcome {
        Outcome::Posted => format!("Posted {description}: {url}"),
        Outcome::AlreadyPosted => format!("Already posted {description}: {url}"),
        _ => return Ok(exit),
    };
    if output.json {
        eprintln!("{line}")
    } else {
        print_line(line)?
    }
    Ok(exit)
}

async fn connect_and_publish_digest(
    run: &mut Run,
    config: Config,
    digest: &DigestConfig,
    trigger: DeliveryTrigger,
    output: &OutputArgs,
    context: &Context,
) -> RunReport {
    run.report_progress(Progress::Connecting);
    match context.connect_engine(config.clone(), !output.no_model).await {
        Ok(engine) => {
            let report = publish_digest(&engine, run, digest, trigger).await;
            delete_expired_state(&engine).await;
            engine.repositories.close().await;
            report
        }
        Err(error) => {
            if let Some(error) = error.downcast_ref().filter(|error| Error::is_store_error(error)) {
                let digests = std::slice::from_ref(digest);
                if let Err(error) =
                    notify_store_unavailable(&config, &context.environment, digests, error).await
                {
                    tracing::warn!("Cannot notify the owners: {error}");
                }
            }
            let report = RunReport::from_error(run, &error);
            // Owners cannot be notified while Slack is unreachable, so only the ledger records the
            // failure.
            if report.exit == Exit::Failed
                && let Ok(repositories) = context.open_repositories(&config).await
            {
                repositories.ledger.log_run(report.to_summary(run)).await;
                repositories.close().await;
            }
            report
        }
    }
}

fn resolve_trigger(
    digest: &DigestConfig,
    key: Option<String>,
    now: Timestamp,
) -> Result<DeliveryTrigger> {
    match key.as_deref().map(str::trim) {
        Some(key)
            if key.is_empty() || key.len() > MAX_NAME_BYTES || key.contains(char::is_control) =>
        {
            Err(UserError::new(format!(
                "--key takes 1 to {MAX_NAME_BYTES} bytes of text, such as a date or a release's name."
            )).into())
        }
        Some(key) => Ok(DeliveryTrigger::Key(key.to_owned())),
        None => digest
            .schedule
            .find_latest_slot(now)
            .map(DeliveryTrigger::Slot)
            .ok_or_else(|| UserError::new("No slot is due yet. Use --key to post now.").into()),
    }
}

fn describe_trigger(trigger: &DeliveryTrigger, digest: &DigestConfig, now: Timestamp) -> String {
    match trigger {
        DeliveryTrigger::Slot(slot) => {
            let age = now.duration_since(*slot);
            format!(
                "the slot of {} ({:#} old)",
                digest.format_local_time(*slot),
                age.round(Unit::Minute).unwrap_or(age)
            )
        }
        DeliveryTrigger::Key(key) => format!("key {key:?}"),
        _ => unreachable!("`run` posts only a slot or a key"),
    }
}
