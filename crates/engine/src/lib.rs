//! The engine: configuration, the triage pipeline, the jobs that run it, the outbox and the stored
//! state. It handles no request from Slack and writes nothing to the terminal.

pub mod clock;
pub mod config;
pub mod context;
pub mod diagnostics;
pub mod error;
pub mod jobs;
pub mod outbox;
pub mod pipeline;
pub mod prefetch_state;
pub mod repository;
pub mod run;
pub mod stages;
