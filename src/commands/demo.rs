//! `demo`: runs the real pipeline and the watch against the built-in sandbox.

use std::sync::Arc;

use std::sync::atomic::Ordering;

use anyhow::Result;
use jiff::Timestamp;
use triage_core::delivery::DeliveryTrigger;
use triage_core::text::format_count;
use triage_sandbox::demo::Demo;
use triage_sandbox::slack::{BOT_TOKEN, Slack};

use super::demo_watch::{DemoClock, show_watch};
use super::output::{print_json, print_line, print_report, run_with_spinner};
use super::{Context, init, install_shutdown_handler};
use triage_engine::clock::Clock;
use triage_engine::config::{Config, Secret};
use triage_engine::context::{Dependencies, Engine, connect_slack};
use triage_engine::error::Exit;
use triage_engine::jobs::publish_digest;
use triage_engine::repository::Repositories;
use triage_engine::run::{Run, Trigger};
use triage_engine::stages::ModelClient;

/// Run a demo on a fake workspace, with no Slack app and no model
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slack-triage demo\n  slack-triage demo --model   Call Claude, for about a cent"
)]
pub struct Args {
    /// Rank with the real `claude` CLI and your credential, instead of by rules
    #[arg(long)]
    model: bool,
    /// Print only the posted message, as Block Kit JSON
    #[arg(long)]
    blocks: bool,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let clock = DemoClock::default();
    let get_time = {
        let clock = clock.clone();
        move || clock.get_time()
    };
    let sandbox = Slack::with_clock(Arc::new(get_time.clone()));
    let workspace = Demo::new(sandbox.clone());
    let (server, directory) = (sandbox.start_server().await?, tempfile::tempdir()?);
    let config = Config::parse(
        &init::format_sandbox_config(&workspace, &server.get_api_url()),
        directory.path(),
    )
    .map_err(anyhow::Error::msg)?;
    let digest = config.find_digest(None)?.clone();

    // The user's Slack token and database are not used.
    let environment =
        [(Secret::BotToken.name().to_owned(), BOT_TOKEN.to_owned())].into_iter().collect();
    let dependencies = Dependencies {
        model: ModelClient::new(&config, &context.environment, args.model)?,
        slack: connect_slack(&config, &environment).await?,
        repositories: Repositories::open(triage_store::open_embedded(&config.state_dir).await?)
            .await?,
        clock: Clock::new(get_time),
        shutdown: install_shutdown_handler()?,
    };
    let engine = Engine::new(config, dependencies);
    // The post has the controls that it has under `serve`.
    engine.is_serving.store(true, Ordering::Relaxed);
    let publish_demo_digest = async || {
        let mut run = Run::start(&digest.name, Trigger::Run, Timestamp::now());
        run_with_spinner(
            run.subscribe_to_progress(),
            publish_digest(&engine, &mut run, &digest, DeliveryTrigger::Key("demo".into())),
        )
        .await
    };

    let first_report = publish_demo_digest().await;
    let second_report = publish_demo_digest().await;
    let posts = sandbox.get_posts(&digest.post_to);
    if args.blocks {
        engine.repositories.close().await;
        print_json(&posts.first().map(|post| &post.blocks))?;
        return Ok(first_report.exit);
    }
    print_line(format!(
        "A fake workspace, served on this machine. This was posted to {}:\n ",
        digest.post_to
    ))?;
    let exit = print_report(&first_report, false)?;
    print_line(format!(
        " \nFirst run: {}. Second run: {}. {} now contains {}, which notified {}.",
        first_report.outcome,
        second_report.outcome,
        digest.post_to,
        format_count(posts.len(), "post"),
        format_count(posts.iter().map(|post| post.extract_mentions().len()).sum(), "member"),
    ))?;
    let result = show_watch(&engine, &digest, &workspace, &clock).await;
    engine.repositories.close().await;
    result.map(|()| exit)
}
