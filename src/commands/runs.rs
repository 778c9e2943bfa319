//! `runs`: lists the ledger, or shows the record of one run.

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use triage_core::text::{format_count, to_printable, truncate_with_ellipsis};
use triage_engine::error::{Exit, UserError};
use triage_engine::jobs::RenderedDigest;
use triage_engine::repository::Repositories;
use triage_engine::run::RunSummary;
use triage_engine::stages::RankingRecord;

use super::Context;
use super::flags::parse_time;
use super::list_format::{ListFormat, format_cell};
use super::output::{format_table, print_digest, print_json, print_line};

const DEFAULT_ROW_COUNT: usize = 30;
const MAX_NOTE_CHARS: usize = 60;
const COLUMNS: [&str; 17] = [
    "time",
    "run",
    "digest",
    "trigger",
    "outcome",
    "exit_code",
    "messages",
    "open_items",
    "requests",
    "turns",
    "seconds",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "model",
    "session_id",
    "detail",
];

/// List the runs in the ledger, or show one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slack-triage runs\n  slack-triage runs --since 30d --format csv > runs.csv\n  slack-triage runs show last"
)]
pub struct Args {
    #[command(subcommand)]
    show: Option<RunsCommand>,
    /// The output format; only tsv, csv and json have every column [default: table]
    #[arg(long, ignore_case = true)]
    format: Option<ListFormat>,
    /// Only runs from this time on [default: the last 30 in a table, otherwise all]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only this digest's runs
    #[arg(long, value_name = "NAME")]
    digest: Option<String>,
}

#[derive(clap::Subcommand)]
enum RunsCommand {
    /// Print a run's summary, model input, model response and digest
    Show {
        /// A run's id, its first characters, or `last` for the latest that read a new message
        run: String,
        /// Print the whole record, with the CLI's arguments, events and stderr
        #[arg(long)]
        json: bool,
    },
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    // clap's conflict check would also reject a global option before `show`.
    if args.show.is_some()
        && (args.format.is_some() || args.since.is_some() || args.digest.is_some())
    {
        return Err(UserError::new(
            "--format, --since and --digest are for the list. `runs show` takes --json.",
        )
        .into());
    }
    let since = args
        .since
        .as_deref()
        .map(|text| parse_time("--since", text, &TimeZone::system()))
        .transpose()?;
    let repositories = context.open_repositories(&context.load_config()?).await?;
    let result = match &args.show {
        Some(RunsCommand::Show { run, json }) => show_run(&repositories, run, *json).await,
        None => list_runs(&repositories, &args, since).await,
    };
    repositories.close().await;
    result.map(|()| Exit::Complete)
}

async fn list_runs(
    repositories: &Repositories,
    args: &Args,
    since: Option<Timestamp>,
) -> Result<()> {
    let mut rows = repositories.ledger.list_runs(since.unwrap_or(Timestamp::UNIX_EPOCH)).await?;
    rows.retain(|row| {
        args.digest.as_ref().is_none_or(|name| row.digest.to_lowercase() == name.to_lowercase())
    });
    let format_table = || match (rows.is_empty(), since) {
        (true, _) if since.is_some() || args.digest.is_some() => "No run matches.".into(),
        (true, _) => "No runs yet.".into(),
        (false, Some(_)) => format_run_table(&rows, rows.len()),
        (false, None) => format_run_table(&rows, DEFAULT_ROW_COUNT),
    };
    args.format.unwrap_or(ListFormat::Table).print_rows(&rows, &COLUMNS, format_table)
}

fn format_run_table(rows: &[RunSummary], max_rows: usize) -> String {
    let shown = &rows[rows.len().saturating_sub(max_rows)..];
    let zone = TimeZone::system();
    let to_cells = |row: &RunSummary| {
        vec![
            row.time.to_zoned_datetime(zone.clone()).strftime("%a %d %b %H:%M").to_string(),
            row.run.to_string(),
            row.digest.clone(),
            row.trigger.to_string(),
            row.outcome.to_string(),
            row.messages.to_string(),
            format!("{:.1}", row.seconds),
            format!("${:.4}", row.cost_usd),
            truncate_with_ellipsis(row.detail.as_deref().unwrap_or_default(), MAX_NOTE_CHARS),
        ]
    };
    let header =
        ["TIME", "RUN", "DIGEST", "TRIGGER", "OUTCOME", "MESSAGES", "SECONDS", "COST", "NOTE"];
    let cost = shown.iter().fold(0.0, |total, row| total + row.cost_usd);
    let truncation_note = if shown.len() < rows.len() {
        format!(" of {}; --since shows more", rows.len())
    } else {
        String::new()
    };
    format!(
        "{}\n${cost:.4} for {}{truncation_note}.",
        format_table(&header, shown.iter().map(to_cells)),
        format_count(shown.len(), "run")
    )
}

pub async fn find_run(repositories: &Repositories, id_prefix: &str) -> Result<RunSummary> {
    let id_prefix = id_prefix.trim().to_lowercase();
    if id_prefix == "last" {
        let rows = repositories.ledger.list_runs(Timestamp::UNIX_EPOCH).await?;
        let last = rows.into_iter().rfind(|row| row.messages > 0);
        return last.ok_or_else(|| {
            UserError::new("No run has read a new message yet. `slack-triage runs` lists all.")
                .into()
        });
    }
    let mut rows = repositories.ledger.find_runs(&id_prefix).await?;
    match (rows.pop(), rows.len()) {
        (Some(row), 0) => Ok(row),
        (Some(_), other_count) => Err(UserError::new(format!(
            "{} runs start with {id_prefix:?}. Specify a longer prefix.",
            other_count + 1
        ))
        .into()),
        (None, _) => Err(UserError::new(format!(
            "There is no run {id_prefix:?}. `slack-triage runs` lists them."
        ))
        .into()),
    }
}

async fn show_run(repositories: &Repositories, id_prefix: &str, as_json: bool) -> Result<()> {
    let row = find_run(repositories, id_prefix).await?;
    let ranking = repositories
        .records
        .load_record::<RankingRecord>(&row.run)
        .await?
        .map(|record| record.result);
    let rendered = repositories.records.load_record::<RenderedDigest>(&row.run).await?;
    if as_json {
        return print_json(
            &json!({"row": row, "judgement": ranking, "messages": rendered.map(|rendered| rendered.parts)}),
        );
    }
    let fields = serde_json::to_value(&row)?;
    for column in COLUMNS.into_iter().filter(|column| !fields[column].is_null()) {
        print_line(format!("{column:<14}{}", format_cell(&fields[column])))?;
    }
    let Some(ranking) = ranking else {
        return print_line(" \nThere is no record: it has expired, or this run did no ranking.");
    };
    print_line(format!("{:<14}{}", "prompt_hash", ranking.prompt_hash))?;
    let response = ranking.model_response.map(|response| format!("{response:#}"));
    for (title, text) in [("Model input", Some(ranking.model_input)), ("Model response", response)]
    {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            print_line(format!(
                "\n── {title} ──\n{}",
                text.lines().map(to_printable).collect::<Vec<_>>().join("\n")
            ))?;
        }
    }
    if let Some(rendered) = rendered {
        print_line("\n── Digest ──")?;
        print_digest(&rendered.prepared.digest)?;
    }
    Ok(())
}
