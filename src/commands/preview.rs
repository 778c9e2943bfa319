//! `preview`: a dry run of a digest or of an export.

use anyhow::Result;
use jiff::Timestamp;
use tracing::Instrument;
use triage_core::id::UserId;

use super::Context;
use super::flags::OutputArgs;
use super::output::{print_report, run_with_spinner};
use super::window::{InputRequest, InputSource, WindowArgs, read_export};
use triage_engine::config::parse_user_id;
use triage_engine::error::{Exit, UserError};
use triage_engine::jobs::{RunReport, create_preview, send_preview};
use triage_engine::pipeline::run_triage;
use triage_engine::run::{Progress, Run, Trigger};

/// Print the digest without posting it or advancing any cursor
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage preview                 Print the next digest
  slack-triage preview --since 3d --dm U0123ABCD
  slack-triage preview --export export.zip --channel support --no-model")]
// clap names a group after its struct, and `run` flattens this into an `Args` of its own.
#[group(id = "preview")]
pub struct Args {
    #[command(flatten)]
    window: WindowArgs,
    /// Also send it to this member id, limited to the sources that member can access
    #[arg(long, value_name = "USER", conflicts_with = "export")]
    dm: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    /// Returns the digest name and the output flags. Fails if a flag that requires `--dry-run` is
    /// set.
    pub fn into_post_options(self) -> Result<(Option<String>, OutputArgs)> {
        if self.window.has_input_override() || self.dm.is_some() {
            return Err(
                UserError::new("--since, --until, --export and --dm need --dry-run.").into()
            );
        }
        Ok((self.window.digest, self.output))
    }
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let request = args.window.into_request(context)?;
    let recipient = args
        .dm
        .as_deref()
        .map(parse_user_id)
        .transpose()
        .map_err(|error| UserError::new(format!("--dm: {error}")))?;
    let mut run =
        Run::start(request.input.to_run_settings().name, Trigger::Preview, Timestamp::now());
    let (progress, log_span) = (run.subscribe_to_progress(), run.create_span());
    let previewing =
        run_preview(&mut run, &request, recipient.as_ref(), !args.output.no_model, context);
    let report = run_with_spinner(progress, previewing.instrument(log_span)).await;
    print_report(
        &report.unwrap_or_else(|error| RunReport::from_error(&run, &error)),
        args.output.json,
    )
}

async fn run_preview(
    run: &mut Run,
    request: &InputRequest,
    recipient: Option<&UserId>,
    use_model: bool,
    context: &Context,
) -> Result<RunReport> {
    let InputRequest { config, input, range } = request;
    let (prepared, repositories) = match input {
        InputSource::Slack(digest) => {
            run.report_progress(Progress::Connecting);
            let engine = context.connect_engine(config.clone(), use_model).await?;
            let prepared = async {
                let preview = create_preview(&engine, run, digest, recipient, *range).await?;
                if let Some(recipient) = recipient {
                    send_preview(&engine, run, recipient, &preview).await?;
                }
                anyhow::Ok(preview.rendered.prepared)
            };
            (prepared.await, engine.repositories)
        }
        InputSource::Export { path, channels, .. } => {
            run.report_progress(Progress::ReadingExport);
            let request = read_export(path, channels, input.to_run_settings(), *range)?;
            let (ranking_service, repositories) =
                context.create_ranking_service(config, use_model).await?;
            (run_triage(run, &ranking_service, request).await.map_err(Into::into), repositories)
        }
    };
    let report = RunReport::from_preview(run, prepared);
    if report.exit != Exit::Usage {
        repositories.ledger.log_run(report.to_summary(run)).await;
        repositories.records.delete_records(run.started_at - config.keep_records).await?;
    }
    repositories.close().await;
    Ok(report)
}
