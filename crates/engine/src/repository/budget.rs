//! Daily spending on the model, reserved before each request. Days are UTC.

use derive_more::From;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::database::Database;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum BudgetCategory {
    Digests,
    /// Commands, previews and follow-ups, which cannot spend the share of the digests.
    Requests,
    Watch,
}

#[derive(Clone, Copy)]
pub struct DailyLimits {
    pub total_usd: f64,
    pub requests_usd: f64,
    pub watch_usd: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct DailySpend {
    total_usd: f64,
    requests_usd: f64,
    #[serde(default)]
    watch_usd: f64,
}

impl DailySpend {
    fn add_cost(&mut self, category: BudgetCategory, usd: f64) {
        self.total_usd += usd;
        match category {
            BudgetCategory::Digests => {}
            BudgetCategory::Requests => self.requests_usd += usd,
            BudgetCategory::Watch => self.watch_usd += usd,
        }
    }
}

/// Counts as spent until the actual cost is recorded, so a killed request counts in full.
#[must_use]
pub struct Reservation {
    key: String,
    category: BudgetCategory,
    usd: f64,
}

#[derive(Clone, From)]
pub struct BudgetRepository(Database);

impl BudgetRepository {
    /// Returns `None` if `usd` exceeds the remaining budget under `limits` on the day of `now`.
    pub async fn reserve_cost(
        &self,
        now: Timestamp,
        category: BudgetCategory,
        usd: f64,
        limits: DailyLimits,
    ) -> Result<Option<Reservation>> {
        let key = format!("spent/{}", TimeZone::UTC.to_datetime(now).date());
        let is_reserved = self.0.update_value(key.clone(), |spend: &mut DailySpend| {
            let is_within_limits = spend.total_usd + usd <= limits.total_usd
                && match category {
                    BudgetCategory::Digests => true,
                    BudgetCategory::Requests => spend.requests_usd + usd <= limits.requests_usd,
                    BudgetCategory::Watch => spend.watch_usd + usd <= limits.watch_usd,
                };
            if is_within_limits {
                spend.add_cost(category, usd);
            }
            is_within_limits
        });
        Ok(is_reserved.await?.then_some(Reservation { key, category, usd }))
    }

    /// Replaces the reserved amount with `cost_usd`.
    pub async fn record_cost(&self, reservation: Reservation, cost_usd: f64) -> Result<()> {
        let Reservation { key, category, usd } = reservation;
        let replace_reserved_cost =
            |spend: &mut DailySpend| spend.add_cost(category, cost_usd - usd);
        self.0.update_value(key, replace_reserved_cost).await
    }
}
