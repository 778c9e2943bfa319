//! Prints results to stdout, and progress and warnings to stderr.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tokio::sync::watch;
use triage_core::digest::Digest;
use triage_core::text::{format_count, to_single_line};
use triage_engine::error::Exit;
use triage_engine::jobs::RunReport;
use triage_engine::run::Progress;

const MAX_WIDTH: usize = 100;

/// Prints `text` to stdout. A broken pipe, as `head` causes, is not an error.
pub fn print_line(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout().lock(), "{}", text.to_string().trim_end_matches('\n')) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(serde_json::to_string_pretty(value)?)
}

pub fn print_digest(digest: &Digest) -> Result<()> {
    let is_terminal = std::io::stdout().is_terminal();
    let width = console::Term::stdout()
        .size_checked()
        .map_or(MAX_WIDTH, |(_, columns)| usize::from(columns).min(MAX_WIDTH));
    print_line(digest.to_terminal(width, is_terminal && console::colors_enabled()))
}

/// Prints the digest of `report`, or `report` as JSON if `json` is set, then its warnings and
/// error.
pub fn print_report(report: &RunReport, json: bool) -> Result<Exit> {
    match &report.content {
        _ if json => print_json(report)?,
        Some(digest) => print_digest(digest)?,
        None => {}
    }
    for warning in &report.warnings {
        eprintln!("warning: {}", to_single_line(warning));
    }
    if let Some(error) = &report.error {
        eprintln!("error: {error}");
    }
    if report.model.requests > 0 && !json {
        eprintln!(
            "Model: {}, ${:.4}.",
            format_count(report.model.requests as usize, "request"),
            report.model.cost_usd
        );
    }
    Ok(report.exit)
}

/// Shows `progress` in a terminal spinner until `work` completes.
pub async fn run_with_spinner<T>(
    mut progress: watch::Receiver<Progress>,
    work: impl Future<Output = T>,
) -> T {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if spinner.is_hidden() {
        return work.await;
    }
    spinner.set_style(
        ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("a valid template"),
    );
    spinner.enable_steady_tick(Duration::from_millis(100));
    let mut work = std::pin::pin!(work);
    loop {
        spinner.set_message(progress.borrow_and_update().to_string());
        tokio::select! {
            result = &mut work => return result,
            Ok(()) = progress.changed() => {}
        }
    }
}

/// Formats `rows` as left-aligned columns. Each cell is collapsed to one line.
pub fn format_table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let header = header.iter().map(|title| title.to_string()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header)
        .chain(rows.map(|row| row.iter().map(|cell| to_single_line(cell)).collect()))
        .collect();
    let measure_column_width = |column: usize| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or_default()
    };
    let widths: Vec<usize> = (0..rows[0].len()).map(measure_column_width).collect();
    let format_row = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(format_row).collect::<Vec<_>>().join("\n")
}
