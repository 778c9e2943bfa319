//! `doctor`: checks the setup and prints the fix for each failure. It posts nothing.

mod channels;
mod digest;
mod model;
mod reporter;
mod slack;
mod store;
mod watch;

use std::path::PathBuf;

use anyhow::Result;
use triage_core::text::format_count;
use triage_engine::clock::Clock;
use triage_engine::context::{Dependencies, Engine};
use triage_engine::error::Exit;
use triage_engine::stages::ModelClient;

use self::reporter::CheckReporter;
use super::{Context, install_shutdown_handler, print_line};

/// Check the setup, and print the fix for each failure
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage doctor                           Posts nothing, and does not call the model
  slack-triage doctor --backup backups/monday   Also verifies a backup
  slack-triage doctor --model                   Also sends one small model request")]
pub struct Args {
    /// Also test the credential with one small request, for under a cent
    #[arg(long)]
    model: bool,
    /// Skip the checks of the CLI and its credential, for rule-based ranking
    #[arg(long, conflicts_with = "model")]
    no_model: bool,
    /// Also verify this backup, without modifying it
    #[arg(long, value_name = "DIRECTORY")]
    backup: Option<PathBuf>,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let mut checks = CheckReporter::default();
    let Some(config) = checks.check_result("config", context.load_config()) else {
        return Ok(Exit::Usage);
    };
    checks.report_pass(
        "config",
        format!(
            "{}, with {}",
            context.config_path().display(),
            format_count(config.digests.len(), "digest")
        ),
    );

    let repositories = store::check_store(&mut checks, &config, context).await;
    if let Some(directory) = &args.backup {
        store::check_backup(&mut checks, directory).await;
    }
    if !args.no_model && model::check_cli(&mut checks, &config, context).await.is_some() {
        if args.model {
            model::send_test_request(&mut checks, &config, context, repositories.clone()).await?;
        } else {
            checks.report_note("model", "not called; `doctor --model` tests the credential");
        }
    }
    let workspace = slack::check_slack_app(&mut checks, &config, &context.environment).await;
    match workspace {
        Some(slack) => {
            let model_client = ModelClient::new(&config, &context.environment, false)?;
            let dependencies = Dependencies {
                repositories: repositories.clone(),
                slack,
                model: model_client,
                clock: Clock::system(),
                shutdown: install_shutdown_handler()?,
            };
            let engine = Engine::new(config, dependencies);
            for digest in &engine.config.digests {
                print_line(format!("\nDigest {}", digest.name))?;
                digest::check_digest(&mut checks, &engine, digest).await;
            }
            channels::check_unread_channels(&mut checks, &engine).await;
        }
        None => checks.report_note("digests", "not checked until Slack can be reached"),
    }
    repositories.close().await;

    if checks.failure_count > 0 {
        print_line(format!("\n{} to fix.", format_count(checks.failure_count, "fault")))?;
        return Ok(Exit::Failed);
    }
    print_line("\nAll checks passed.")?;
    Ok(Exit::Complete)
}
