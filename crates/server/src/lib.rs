//! The long-running service: runs schedules and handles Slack requests over Socket Mode or HTTP.

mod dispatcher;
mod endpoints;
mod handlers;
mod health;
mod lifecycle;
mod listener;
mod metrics;
mod prefetcher;
mod requests;
mod scheduler;
mod service;
mod startup;
mod watch;
mod watch_inbox;
mod weekly_scheduler;
mod work_queue;

pub use lifecycle::{SHUTDOWN_GRACE, Transport};
pub use service::Service;
pub use startup::connect_with_retry;
