//! `replay`: ranks the input of a recorded run again, and shows the differences.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use triage_core::access::AccessFilter;
use triage_core::finding::{Finding, Priority};

use super::flags::RankerArgs;
use super::output::{format_table, print_json, print_line, run_with_spinner};
use super::{Context, runs};
use triage_engine::config::{Config, get_default_prompt};
use triage_engine::diagnostics::Diagnostic;
use triage_engine::error::{Exit, UserError};
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, Run, RunSummary, Trigger};
use triage_engine::stages::{RankingRecord, RankingService};

/// Rank a recorded run again with another prompt or model, and show what changed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slack-triage replay last --model haiku\n  slack-triage replay 20270104-080000 --prompt my-prompt.md"
)]
pub struct Args {
    /// A run's id, its first characters, or `last` for the latest that read a new message
    run: String,
    #[command(flatten)]
    ranker: RankerArgs,
}

#[derive(Serialize)]
struct PriorityChange<'a> {
    before: Option<Priority>,
    after: Option<Priority>,
    title: &'a str,
    url: &'a str,
}

pub async fn execute_command(args: Args, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let (ranking_service, repositories) =
        args.ranker.create_ranking_service(context, &config).await?;
    let result = replay_run(&args, &config, &ranking_service, &repositories).await;
    repositories.close().await;
    result
}

async fn replay_run(
    args: &Args,
    config: &Config,
    ranking_service: &RankingService,
    repositories: &Repositories,
) -> Result<Exit> {
    let summary = runs::find_run(repositories, &args.run).await?;
    let build_missing_record_error = || {
        UserError::new(format!(
            "Run {} has no record: it has expired, or did no ranking.",
            summary.run
        ))
    };
    let RankingRecord { input, result: before } = repositories
        .records
        .load_record(&summary.run)
        .await?
        .ok_or_else(build_missing_record_error)?;
    let get_configured_prompt = || {
        config
            .find_digest(Some(&summary.digest))
            .map_or_else(|_| get_default_prompt(), |digest| digest.prompt.clone())
    };
    let prompt = args.ranker.load_prompt()?.unwrap_or_else(get_configured_prompt);

    let mut run = Run::start(&summary.digest, Trigger::Replay, Timestamp::now());
    let after = run_with_spinner(
        run.subscribe_to_progress(),
        ranking_service.rank_input(&mut run, &AccessFilter::allow_all().apply(input), &prompt),
    )
    .await?;
    let exit = if after.failure.is_some() { Exit::Degraded } else { Exit::Complete };
    let detail = after.failure.as_ref().map(Diagnostic::format_for_owners);
    repositories
        .ledger
        .log_run(RunSummary {
            detail: detail.clone(),
            ..run.to_summary(Outcome::Answered, Some(exit))
        })
        .await;
    if let Some(detail) = detail {
        eprintln!("warning: {detail}");
    }
    if after.model_input != before.model_input {
        eprintln!(
            "warning: the model input differs from the recorded one, because the budget or the version changed."
        );
    }

    let changes = compare_findings(&before.findings.ranked, &after.findings.ranked);
    let cost_usd = run.usage.cost_usd;
    if args.ranker.output.json {
        print_json(
            &serde_json::json!({"run": summary.run, "ranked_by": after.ranked_by, "items": changes, "cost_usd": cost_usd}),
        )?;
    } else if changes.is_empty() {
        print_line(format!("It has no items, before or after. It cost ${cost_usd:.4}."))?;
    } else {
        let changed_count = changes.iter().filter(|change| change.before != change.after).count();
        print_line(format_table(
            &["", "BEFORE", "AFTER", "TITLE"],
            changes.iter().map(PriorityChange::to_cells),
        ))?;
        print_line(format!(
            "{changed_count} of {} changed. It cost ${cost_usd:.4}, compared with ${:.4}.",
            changes.len(),
            summary.cost_usd
        ))?;
    }
    Ok(exit)
}

/// Two findings are the same item if they cite a message in common.
fn compare_findings<'a>(before: &'a [Finding], after: &'a [Finding]) -> Vec<PriorityChange<'a>> {
    let find_matching_priority = |finding: &Finding, others: &[Finding]| {
        let shares_evidence = |other: &&Finding| {
            other.evidence.iter().any(|a| finding.evidence.iter().any(|b| a.url == b.url))
        };
        others.iter().find(shares_evidence).map(|other| other.priority)
    };
    let build_change = |finding: &'a Finding, before, after| PriorityChange {
        before,
        after,
        title: &finding.title,
        url: &finding.evidence[0].url,
    };
    let current = after.iter().map(|finding| {
        build_change(finding, find_matching_priority(finding, before), Some(finding.priority))
    });
    let removed = before.iter().filter(|finding| find_matching_priority(finding, after).is_none());
    current
        .chain(removed.map(|finding| build_change(finding, Some(finding.priority), None)))
        .collect()
}

impl PriorityChange<'_> {
    fn to_cells(&self) -> Vec<String> {
        let sign = match (self.before, self.after) {
            (None, _) => "+",
            (_, None) => "-",
            (before, after) if before != after => "~",
            _ => "",
        };
        let format_priority = |priority: Option<Priority>| {
            priority.map(|priority| format!("{priority:?}").to_lowercase()).unwrap_or_default()
        };
        vec![
            sign.into(),
            format_priority(self.before),
            format_priority(self.after),
            self.title.into(),
        ]
    }
}
