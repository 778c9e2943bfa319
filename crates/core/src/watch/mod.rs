//! The logic of the watch: the item events of a batch, the due notices, and the post that contains
//! each.
//!
//! Invariant: a deadline is a function of the stored item, so it is removed together with its
//! cause. The [`PostLog`] records only which deadlines have fired.

mod batch;
mod notice;
mod post_log;
mod reply_clock;

pub use batch::compute_batch_events;
pub use notice::{Mention, Notice, NoticeKind, WatchPolicy};
pub use post_log::{MAX_POSTS_PER_WINDOW, PostLog, RenderedState, WatchPost};
