//! `eval`: scores a ranker on an export and a labels file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use triage_core::access::{AccessFilter, Visible};
use triage_core::finding::Findings;
use triage_core::ranking::score::{LabelledRange, Score};
use triage_engine::config::{get_default_prompt, read_text};
use triage_engine::diagnostics::Diagnostic;
use triage_engine::error::{Exit, UserError};
use triage_engine::run::{Outcome, Run, Trigger};
use triage_engine::stages::{RankingInput, RankingService, validate_model_response};
use triage_slack::export::Export;

use super::Context;
use super::flags::RankerArgs;
use super::output::{format_table, print_json, print_line, run_with_spinner};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Score a ranker on an export and a labels file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slack-triage eval --export export.zip --labels labels.json --no-model
  slack-triage eval --export export.zip --labels labels.json --prompt my-prompt.md")]
pub struct Args {
    /// An export, or a directory with one export for each `workspace` in the labels file
    #[arg(long, value_name = "PATH")]
    export: PathBuf,
    /// A JSON list of labelled windows
    #[arg(long, value_name = "FILE")]
    labels: PathBuf,
    /// Score saved model responses to `brief`'s output, one WINDOW.json per window
    #[arg(long, value_name = "DIRECTORY", conflicts_with_all = ["prompt", "model", "no_model"])]
    verdicts: Option<PathBuf>,
    #[command(flatten)]
    ranker: RankerArgs,
}

#[derive(Serialize)]
struct Metrics {
    #[serde(flatten)]
    score: Score,
    recall: Option<f64>,
    precision: Option<f64>,
}

impl From<Score> for Metrics {
    fn from(score: Score) -> Self {
        Self { score, recall: score.compute_recall(), precision: score.compute_precision() }
    }
}

#[derive(Serialize)]
struct ScoreRow {
    name: String,
    #[serde(flatten)]
    all: Metrics,
    urgent: Metrics,
    dropped_citations: usize,
    cost_usd: f64,
}

impl ScoreRow {
    fn new(name: &str, all: Score, urgent: Score, dropped_citations: usize, cost_usd: f64) -> Self {
        Self {
            name: name.to_owned(),
            all: all.into(),
            urgent: urgent.into(),
            dropped_citations,
            cost_usd,
        }
    }

    fn to_cells(&self) -> Vec<String> {
        let format_ratio =
            |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
        let Metrics { score, recall, precision } = self.all;
        let counts =
            [score.expected_count, score.matched, score.items].map(|count| count.to_string());
        let rest = [
            format_ratio(recall),
            format_ratio(precision),
            format_ratio(self.urgent.recall),
            format_ratio(self.urgent.precision),
            self.dropped_citations.to_string(),
            format!("${:.4}", self.cost_usd),
        ];
        [self.name.clone()].into_iter().chain(counts).chain(rest).collect()
    }
}

pub async fn execute_command(mut args: Args, context: &Context) -> Result<Exit> {
    let windows: Vec<LabelledRange> = read_json(&args.labels)?;
    if windows.is_empty() {
        return Err(UserError::new(format!("{} lists no window.", args.labels.display())).into());
    }
    let inputs = windows
        .iter()
        .map(|window| read_ranking_input(&args.export, window))
        .collect::<Result<Vec<_>>>()?;
    let prompt = args.ranker.load_prompt()?.unwrap_or_else(get_default_prompt);
    args.ranker.output.no_model |= args.verdicts.is_some();
    let (ranking_service, repositories) =
        args.ranker.create_ranking_service(context, &context.load_config_or_defaults()?).await?;

    let mut run = Run::start("eval", Trigger::Eval, Timestamp::now());
    let progress = run.subscribe_to_progress();
    let scoring = async {
        let mut rows = Vec::new();
        for (window, input) in windows.iter().zip(&inputs) {
            let previous_cost_usd = run.usage.cost_usd;
            let findings =
                rank_window(&args, &ranking_service, &mut run, window, input, &prompt).await?;
            let score = Score::new(window, &findings.ranked, &input.batches);
            rows.push(ScoreRow::new(
                &window.name,
                score,
                Score::from_urgent(window, &findings.ranked, &input.batches),
                findings.dropped_citations,
                run.usage.cost_usd - previous_cost_usd,
            ));
        }
        anyhow::Ok(rows)
    };
    let rows = run_with_spinner(progress, scoring).await;
    let (outcome, exit) = rows.as_ref().map_or_else(
        |error| (Outcome::Failed, Exit::from_error(error)),
        |_| (Outcome::Answered, Exit::Complete),
    );
    repositories.ledger.log_run(run.to_summary(outcome, Some(exit))).await;
    repositories.close().await;

    let rows = rows?;
    let dropped = rows.iter().map(|row| row.dropped_citations).sum();
    let all = rows.iter().map(|row| row.all.score).sum();
    let urgent = rows.iter().map(|row| row.urgent.score).sum();
    let total = ScoreRow::new("all", all, urgent, dropped, run.usage.cost_usd);
    if args.ranker.output.json {
        print_json(&serde_json::json!({"windows": rows, "total": total}))?;
    } else {
        let header = [
            "WINDOW",
            "NEEDS",
            "FOUND",
            "ITEMS",
            "RECALL",
            "PRECISION",
            "URGENT RECALL",
            "URGENT PRECISION",
            "DROPPED CITATIONS",
            "COST",
        ];
        print_line(format_table(&header, rows.iter().chain([&total]).map(ScoreRow::to_cells)))?;
    }
    Ok(exit)
}

/// Returns the findings for `window`. A model failure is an error, since the score of the
/// rule-based fallback would otherwise be reported as the model's.
async fn rank_window(
    args: &Args,
    ranking_service: &RankingService,
    run: &mut Run,
    window: &LabelledRange,
    input: &Visible<RankingInput>,
    prompt: &str,
) -> Result<Findings> {
    let to_error = |diagnostic: Diagnostic| {
        anyhow::anyhow!("{}: {}", window.name, diagnostic.format_with_remediation())
    };
    let Some(directory) = &args.verdicts else {
        let ranking = ranking_service.rank_input(run, input, prompt).await?;
        return ranking
            .failure
            .map_or(Ok(ranking.findings), |diagnostic| Err(to_error(diagnostic)));
    };
    let (response, conversations) =
        (read_json(&directory.join(format!("{}.json", window.name)))?, input.build_conversations());
    let model_input = ranking_service.build_model_input(input, &conversations, prompt);
    validate_model_response(response, &model_input, &conversations, &input.team_context)
        .map_err(to_error)
}

fn read_ranking_input(export: &Path, window: &LabelledRange) -> Result<Visible<RankingInput>> {
    let workspace_path =
        window.workspace.as_ref().map(|name| export.join(name)).filter(|path| path.exists());
    let batches = Export::open(workspace_path.as_deref().unwrap_or(export))
        .and_then(|export| export.read_channels(&window.channels, window.since, window.until, &[]))
        .map_err(|error| UserError::new(format!("{}: {error}", window.name)))?;
    Ok(AccessFilter::allow_all().apply(RankingInput::from_batches(batches, window.until)))
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path, MAX_FILE_BYTES).map_err(UserError::new)?)
        .map_err(|error| UserError::new(format!("{}: {error}", path.display())).into())
}
