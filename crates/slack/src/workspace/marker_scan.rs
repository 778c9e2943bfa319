//! The result of searching history for markers, which the next search extends.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;
use triage_core::delivery::Marker;
use triage_core::id::Ts;

/// The markers at the top level of a channel or in a thread, as of the last read.
#[derive(Default)]
pub(super) struct MarkerScan {
    pub markers: BTreeMap<Ts, Marker>,
    /// The lower bound of `markers`, and the newest `ts` of any message.
    pub range: Option<(Ts, Ts)>,
    pub started: Option<Instant>,
    /// The digests that have used the last read.
    pub digests: BTreeSet<String>,
}
