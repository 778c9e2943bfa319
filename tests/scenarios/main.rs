//! End-to-end scenarios that run the real binary against fakes.

mod bad_input;
mod channel_patterns;
mod corrupt_state;
mod delivery;
mod eval;
mod feed_incidents;
mod feed_tokens;
mod fetching;
mod item_list;
mod ledger;
mod merged_items;
mod model;
mod model_setup;
mod prefetch;
mod privacy;
mod saved_state;
mod service;
mod setup;
mod tools;
mod turns;
mod upgrade;

use test_support as support;

test_support::define_fake_cli_test!();
