//! The share of each rate limit that a task's calls may use.

tokio::task_local! {
    static PRIORITY: CallPriority;
}

/// A task without a priority, such as a command, may use all of a rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallPriority {
    /// A digest under `serve`. Its share includes `Background` calls.
    Scheduled,
    Background,
}

impl CallPriority {
    /// Applies this priority to every call that `work` makes.
    pub async fn run_work<T>(self, work: impl Future<Output = T>) -> T {
        PRIORITY.scope(self, work).await
    }

    /// Returns the number of history calls, or of thread calls, that this priority allows a minute.
    pub const fn get_history_limit(self) -> usize {
        self.get_limit(super::Method::HISTORY.calls_per_minute)
    }

    pub(crate) fn get_current() -> Option<Self> {
        PRIORITY.try_with(|priority| *priority).ok()
    }

    pub(super) const fn get_limit(self, calls_per_minute: usize) -> usize {
        let percent = match self {
            Self::Scheduled => 85,
            Self::Background => 70,
        };
        calls_per_minute * percent / 100
    }
}
