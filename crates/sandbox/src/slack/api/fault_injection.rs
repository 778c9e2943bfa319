//! Queues faults, and chooses the fault of each call.

use std::sync::{Arc, Mutex, PoisonError};

use crate::slack::{ApiCall, Fault, Settings, Slack};

impl Slack {
    pub fn update_settings(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.lock_state().settings);
    }

    /// Queues a fault for one call of `method`, after those already queued.
    pub fn enqueue_fault(&self, method: &str, fault: Fault) {
        self.lock_state().faults.entry(method.into()).or_default().push_back(fault);
    }

    /// Sets `hook` to run for every call that has no queued fault. It may modify the workspace but
    /// must not call the API.
    pub fn set_call_hook(&self, hook: impl FnMut(&ApiCall) -> Option<Fault> + Send + 'static) {
        self.lock_state().hook = Some(Arc::new(Mutex::new(hook)));
    }

    /// Removes the queued faults and the hook. Settings are unchanged.
    pub fn clear_faults(&self) {
        let mut state = self.lock_state();
        state.faults.clear();
        state.hook = None;
    }

    /// Increments the call count and returns the fault to inject, if any.
    pub(super) fn record_call_and_take_fault(&self, call: &ApiCall) -> Option<Fault> {
        let mut state = self.lock_state();
        *state.call_counts.entry(call.method.clone()).or_default() += 1;
        let queued = state.faults.get_mut(&call.method).and_then(|queue| queue.pop_front());
        let hook = state.hook.clone();
        drop(state);
        queued.or_else(|| hook?.lock().unwrap_or_else(PoisonError::into_inner)(call))
    }
}
