//! The state that concurrent lookups of users share.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::Instant;

/// The position in users.list, so that one pass serves every channel.
#[derive(Default)]
pub(super) struct UserListing {
    pub started: Option<Instant>,
    pub next_cursor: Option<String>,
}

impl UserListing {
    pub fn is_complete(&self) -> bool {
        self.started.is_some() && self.next_cursor.is_none()
    }
}

/// One task's count of pending profile lookups, which is included in `total` until dropped.
pub(super) struct PendingLookups<'a> {
    total: &'a AtomicUsize,
    count: usize,
}

impl<'a> PendingLookups<'a> {
    pub fn new(total: &'a AtomicUsize, count: usize) -> Self {
        total.fetch_add(count, Ordering::Relaxed);
        Self { total, count }
    }

    pub fn get_total(&self) -> usize {
        self.total.load(Ordering::Relaxed)
    }

    pub fn set_count(&mut self, count: usize) {
        *self = Self::new(self.total, count);
    }
}

impl Drop for PendingLookups<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.count, Ordering::Relaxed);
    }
}
