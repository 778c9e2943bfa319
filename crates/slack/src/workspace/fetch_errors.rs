//! The errors of one channel fetch, and whether the next run must retry.

use triage_core::source::FetchStatus;

use crate::client::ApiError;

#[derive(Default)]
pub(super) struct FetchErrors {
    /// Retried by the next run.
    transient: Vec<String>,
    /// Not retried.
    permanent: Vec<String>,
}

impl FetchErrors {
    /// Records that reading `resource` failed with `error`.
    pub fn record_error(&mut self, resource: &str, error: &ApiError) {
        let reasons = if is_recoverable(error) { &mut self.transient } else { &mut self.permanent };
        reasons.push(format!("{resource} could not be read: {error}"));
    }

    pub fn record_permanent_error(&mut self, reason: String) {
        self.permanent.push(reason);
    }

    pub fn has_transient_errors(&self) -> bool {
        !self.transient.is_empty()
    }

    /// Reclassifies all transient errors as permanent.
    pub fn mark_all_permanent(&mut self) {
        let reasons = self.transient.drain(..);
        self.permanent
            .extend(reasons.map(|reason| format!("{reason}; skipped after several failed runs")));
    }

    pub fn into_fetch_status(self) -> FetchStatus {
        let retry = self.has_transient_errors().then(|| "the next digest tries again".to_owned());
        let reasons: Vec<_> =
            self.permanent.into_iter().chain(self.transient).chain(retry).collect();
        if reasons.is_empty() {
            FetchStatus::Read
        } else {
            FetchStatus::Partial { reason: reasons.join("; ") }
        }
    }
}

/// Includes loss of the token or of channel access during a fetch: an operator can fix those, and
/// no message may be lost.
pub(super) fn is_recoverable(error: &ApiError) -> bool {
    error.is_transient()
        || error.is_auth_error()
        || matches!(error.code(), Some("not_in_channel" | "channel_not_found" | "missing_scope"))
}
