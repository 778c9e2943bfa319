//! Jobs: each runs the pipeline or reads the stored state, and commits or sends the result.

mod assignment;
mod cleanup;
mod correction;
mod current_items;
mod directory;
mod figures;
mod follow_up;
mod item_action;
mod owner_notice;
mod prefetch;
mod preview;
mod publish;
mod rename;
mod rendered_digest;
mod report;
mod responder;
mod run_result;
mod shared_action;
mod staleness;
mod startup;
mod ticket;
mod tracking;
pub mod watch;

pub use self::assignment::assign_item;
pub use self::cleanup::delete_expired_state;
pub use self::correction::record_correction;
pub use self::current_items::{CurrentItems, has_open_items, load_current_items, load_user_filter};
pub use self::figures::{
    ServiceHistory, WEEK, build_service_clock, load_service_history, post_weekly_figures,
};
pub use self::follow_up::answer_question;
pub use self::item_action::{ClickedMessage, apply_item_event, refresh_posted_digests};
pub use self::owner_notice::notify_delivery_error;
pub use self::prefetch::{estimate_fetch_cost, prefetch_digests};
pub use self::preview::{
    PREVIEW_LIFETIME, Preview, TimeRange, create_preview, load_preview_input, send_preview,
};
pub use self::publish::{publish_digest, publish_preview};
pub use self::rename::register_served_digest;
pub use self::rendered_digest::RenderedDigest;
pub use self::report::RunReport;
pub use self::shared_action::share_item_action;
pub use self::staleness::is_message_unchanged;
pub use self::startup::notify_store_unavailable;
pub use self::ticket::build_ticket_url;
pub use self::tracking::track_message;
