//! Service figures: how long requests wait for a first reply and for their closure.
//!
//! Invariants: a request counts once, an unanswered one contributes its elapsed wait time, and
//! nothing here holds message text.

mod backlog;
mod lines;
mod observation;
mod summary;
mod timing;

pub use backlog::Backlog;
pub use lines::{build_figure_lines, format_time_basis, format_working_time};
pub use observation::{list_export_timings, list_observed_timings};
pub use summary::{Percentiles, ServiceClock, ServiceFigures};
pub use timing::{RequestOutcome, RequestTiming, TimingSet, list_item_timings};
