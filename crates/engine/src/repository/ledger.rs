//! The ledger: one permanent row for every run. It holds no message text.

use derive_more::From;
use jiff::Timestamp;
use triage_store::Commit;

use super::database::{Database, encode_value};
use crate::error::Result;
use crate::run::{RunId, RunSummary};

#[derive(Clone, From)]
pub struct LedgerRepository(Database);

impl LedgerRepository {
    /// Logs `summary` and writes it. A store error is only logged, since it does not change the
    /// run's result.
    pub async fn log_run(&self, summary: RunSummary) {
        let RunSummary { run, digest, outcome, seconds, cost_usd, detail, .. } = &summary;
        tracing::info!(%run, digest, %outcome, seconds, cost_usd, detail, "Run ended");
        if let Err(error) = self.write_runs(&[summary]).await {
            tracing::warn!("Cannot write the ledger: {error}");
        }
    }

    /// Replaces any earlier row of the same run.
    pub async fn write_runs(&self, summaries: &[RunSummary]) -> Result<()> {
        let commit = summaries.iter().fold(Commit::default(), |commit, summary| {
            commit.put(build_run_key(summary.run.as_str()), encode_value(summary))
        });
        self.0.commit(commit).await.map(drop)
    }

    /// Returns the runs that started at or after `since`, oldest first.
    pub async fn list_runs(&self, since: Timestamp) -> Result<Vec<RunSummary>> {
        let from = build_run_key(&RunId::format_prefix(since));
        let mut runs: Vec<RunSummary> = self.0.list_values(&build_run_key(""), &from).await?;
        runs.sort_by_key(|summary| summary.time);
        Ok(runs)
    }

    pub async fn find_runs(&self, id_prefix: &str) -> Result<Vec<RunSummary>> {
        self.0.list_values(&build_run_key(id_prefix), "").await
    }
}

fn build_run_key(run: &str) -> String {
    format!("run/{run}")
}
