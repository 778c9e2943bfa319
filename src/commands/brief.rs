//! `brief`: prints the model input without calling the model.

use anyhow::Result;
use jiff::Timestamp;

use super::Context;
use super::output::{print_line, run_with_spinner};
use super::window::{InputRequest, InputSource, WindowArgs, read_export};
use triage_engine::config::Config;
use triage_engine::error::Exit;
use triage_engine::jobs::load_preview_input;
use triage_engine::pipeline::{TriageInput, load_triage_input};
use triage_engine::run::{Progress, Run, Trigger};
use triage_engine::stages::{RankingService, load_team_context};

/// Print the exact model input, without calling the model
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slack-triage brief\n  slack-triage brief --export export.zip --since 2027-01-04 --until 2027-01-05"
)]
pub struct Args {
    #[command(flatten)]
    window: WindowArgs,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let request = args.window.into_request(context)?;
    let settings = request.input.to_run_settings();
    let run = Run::start(settings.name, Trigger::Preview, Timestamp::now());
    let (ranking_service, triage_input) =
        run_with_spinner(run.subscribe_to_progress(), load_input(&run, &request, context)).await?;

    let model_input = ranking_service.build_model_input(
        &triage_input.ranking_input,
        &triage_input.ranking_input.build_conversations(),
        &settings.get_prompt(),
    );
    if model_input.is_empty() {
        eprintln!("Nothing is new, so the model would not be called.");
    } else {
        print_line(model_input.text())?;
    }
    let mut exit = Exit::Complete;
    for source in &triage_input.sources {
        if let Some(reason) = source.fetch_status.reason() {
            eprintln!("warning: {} was not fully read: {reason}", source.name);
            exit = Exit::Degraded;
        }
    }
    if let Some((_, Some(diagnostic))) = settings.config.map(load_team_context) {
        eprintln!("warning: {}", diagnostic.message);
    }
    // The process is about to exit, and dropping a large export is slow.
    std::mem::forget(triage_input);
    Ok(exit)
}

async fn load_input(
    run: &Run,
    request: &InputRequest,
    context: &Context,
) -> Result<(RankingService, TriageInput)> {
    let InputRequest { config, input, range } = request;
    match input {
        InputSource::Slack(digest) => {
            let engine = context.connect_engine(config.clone(), false).await?;
            let result = load_preview_input(&engine, run, digest, *range).await;
            engine.repositories.close().await;
            Ok((engine.ranking, result?))
        }
        InputSource::Export { path, channels, .. } => {
            run.report_progress(Progress::ReadingExport);
            let request = read_export(path, channels, input.to_run_settings(), *range)?;
            let triage_input = load_triage_input(run, request).await?;
            let stateless = Config { digests: Vec::new(), ..config.clone() };
            let (ranking_service, _) = context.create_ranking_service(&stateless, false).await?;
            Ok((ranking_service, triage_input))
        }
    }
}
