//! Everything that the bot shows in Slack, as Block Kit.
//!
//! Invariant: all text is escaped by `mrkdwn`, so it cannot create mentions, links or formatting.
//! `watch` builds mentions from ids.

mod builders;
mod button;
mod dialog;
mod home;
mod home_filter;
mod mrkdwn;
mod parts;
mod plain;
mod replies;
mod thread_summary;
mod watch;

pub use button::{Button, ItemDialog};
pub use dialog::{DialogContext, render_assign_dialog, render_notice_dialog, render_snooze_dialog};
pub use home::{HomeSection, render_home};
pub use home_filter::HomeFilter;
pub use parts::{
    DigestPart, MAX_MESSAGE_CHARS, MAX_PARTS, merge_messages, render_digest, render_private_digest,
};
pub use replies::{
    render_answer, render_assignment, render_line_list, render_notice, render_notice_with_link,
    render_preview_controls, render_ticket_link,
};
pub use watch::render_watch_post;
