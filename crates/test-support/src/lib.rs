//! Test harnesses for the engine and the binary. A dev-dependency only.
//!
//! It re-exports two lower layers, `adapters/` and `core/`. They are crates of their own, so that
//! the tests of a lower layer do not rebuild a higher one. Each package imports its layer as
//! `test_support`.
#![allow(clippy::new_without_default, reason = "harnesses have side effects")]

pub mod app_harness;
pub mod cli_harness;
pub mod keys;
pub mod large_workspace;
pub mod migration;
pub mod model_responses;
pub mod saved_workspace;
pub mod serve_process;
pub mod tool_fixture;
pub mod watch_harness;

pub use test_support_adapters::{define_fake_cli_test, digest_fixture, model, slack};
