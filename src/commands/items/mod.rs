//! `items`: lists the stored items.

mod labels;
mod row;

use anyhow::Result;
use jiff::Timestamp;
use triage_core::figures::{Backlog, ServiceClock, build_figure_lines};
use triage_core::text::format_count;
use triage_engine::config::DigestConfig;
use triage_engine::error::Exit;
use triage_engine::jobs::{ServiceHistory, WEEK, build_service_clock, load_service_history};
use triage_engine::repository::Repositories;

use self::row::{COLUMNS, ItemRow, TABLE_HEADER};
use super::Context;
use super::list_format::ListFormat;
use super::output::{format_table, print_json};

/// List the stored items, with the service figures of the last 7 days
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage items
  slack-triage items support --all --format csv > items.csv
  slack-triage items support --labels > labels.json")]
pub struct Args {
    /// The digest name [default: every digest]
    digest: Option<String>,
    /// Include closed items, which are kept for 14 days
    #[arg(long)]
    all: bool,
    /// The output format; only tsv, csv and json have every column
    #[arg(long, ignore_case = true, default_value = "table")]
    format: ListFormat,
    /// Print responders' corrections instead, as a labels file for `eval`
    #[arg(long, conflicts_with_all = ["all", "format"])]
    labels: bool,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let digests = config.select_digests(args.digest.as_deref())?;
    let repositories = context.open_repositories(&config).await?;
    let result = if args.labels {
        print_labels(&repositories, digests).await
    } else {
        print_items(&repositories, digests, &args).await
    };
    repositories.close().await;
    result.map(|()| Exit::Complete)
}

async fn print_labels(repositories: &Repositories, digests: &[DigestConfig]) -> Result<()> {
    let mut ranges = Vec::new();
    for DigestConfig { name, .. } in digests {
        let corrections = repositories.corrections.list_corrections(name).await?;
        ranges.extend(
            corrections
                .iter()
                .filter_map(|correction| labels::build_labelled_range(name, correction)),
        );
    }
    print_json(&ranges)
}

async fn print_items(
    repositories: &Repositories,
    digests: &[DigestConfig],
    args: &Args,
) -> Result<()> {
    let (now, mut rows, mut tables) = (Timestamp::now(), Vec::new(), Vec::new());
    for digest in digests {
        let history = load_service_history(repositories, digest, now - WEEK, now).await?;
        let clock = build_service_clock(digest, history.read_until);
        let mut items: Vec<_> =
            history.items.iter().filter(|item| args.all || item.is_open()).collect();
        items.sort_by_key(|item| (!item.is_open(), item.priority, item.since));
        let digest_rows: Vec<_> = items
            .into_iter()
            .map(|item| {
                ItemRow::new(digest, item, history.timings.find_item_timing(item), &clock, now)
            })
            .collect();
        tables.push(format_item_table(digest, &digest_rows, args.all));
        tables.push(format_figures(&history, &clock, now));
        rows.extend(digest_rows);
    }
    args.format.print_rows(&rows, &COLUMNS, || tables.join("\n\n"))
}

fn format_item_table(digest: &DigestConfig, rows: &[ItemRow], includes_closed: bool) -> String {
    let scope = if includes_closed { "stored" } else { "not closed" };
    let heading = format!("{}: {} {scope}", digest.name, format_count(rows.len(), "item"));
    if rows.is_empty() {
        return heading;
    }
    let cells = rows.iter().map(|row| row.to_cells(digest));
    format!("{heading}\n{}", format_table(&TABLE_HEADER, cells))
}

fn format_figures(history: &ServiceHistory, clock: &ServiceClock, now: Timestamp) -> String {
    let period = now - WEEK..=history.read_until;
    let requests =
        history.timings.iter().filter(|timing| period.contains(&timing.get_request_time()));
    let lines = build_figure_lines(
        &clock.compute_figures(requests),
        &Backlog::from_items(&history.items, now),
        clock.working_hours.is_always_working_time(),
    );
    let texts = lines
        .iter()
        .map(|line| line.spans.iter().map(|span| span.text.as_str()).collect::<String>());
    format!("The last 7 days\n{}", texts.collect::<Vec<_>>().join("\n"))
}
