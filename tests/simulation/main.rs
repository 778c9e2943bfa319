//! Checks two invariants under seeded fault injection: no duplicate post and no unreported message
//! loss. The real pipeline runs on a paused clock; Slack, the model and the store are fakes.
//!
//! `SIMULATION_HISTORIES=10000` sets the number of seeds. `SIMULATION_SEED=7` runs one seed and
//! prints its event log.

mod adapters;
mod driver;
mod environment;
mod faults;
mod feed;
mod invariants;
mod lost_events;
mod process;
mod rollout;
mod watch;

use std::panic::catch_unwind;
use std::sync::Arc;
use test_support as support;

use driver::SimulationDriver;
use environment::Simulation;
use faults::{EventCounts, list_fault_names};

const DEFAULT_SEED_COUNT: u64 = 60;
/// Events that must each occur at least once, as must every fault, for the test to pass.
const REQUIRED_EVENTS: [&str; 10] = [
    "commit conflict",
    "digest stored",
    "feed entry",
    "overflow part stored",
    "preview posted",
    "reply",
    "run already posted",
    "run failed",
    "run posted",
    "run unconfirmed",
];

#[derive(Debug, Default, PartialEq)]
struct SimulationResult {
    violation: Option<String>,
    event_log: Vec<String>,
    event_counts: EventCounts,
}

fn block_on_paused_clock<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, future)
}

fn run_simulation(seed: u64) -> SimulationResult {
    let run_seed = || {
        block_on_paused_clock(async {
            let simulation = Arc::new(Simulation::new(seed));
            let violation = SimulationDriver::new(simulation.clone()).run_simulation().await.err();
            SimulationResult {
                violation,
                event_log: simulation.event_log.lock().unwrap().clone(),
                event_counts: simulation.injector.get_event_counts(),
            }
        })
    };
    catch_unwind(run_seed).unwrap_or_else(|_| SimulationResult {
        violation: Some("panicked".into()),
        ..SimulationResult::default()
    })
}

fn read_env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| {
        value.parse().unwrap_or_else(|_| panic!("{name} must be a number, got {value:?}"))
    })
}

#[test]
fn nothing_is_posted_twice_or_lost() {
    if let Some(seed) = read_env_number("SIMULATION_SEED") {
        let result = run_simulation(seed);
        println!("{}", result.event_log.join("\n"));
        return assert_eq!(result.violation, None);
    }
    let mut total: EventCounts =
        list_fault_names().chain(REQUIRED_EVENTS.map(String::from)).map(|name| (name, 0)).collect();
    let min_seed_count = read_env_number("SIMULATION_HISTORIES").unwrap_or(DEFAULT_SEED_COUNT);
    let (mut seed_count, mut failure_count) = (0, 0);
    // Any pipeline change alters the random sequence, so run extra seeds until every rare fault has
    // occurred.
    while seed_count < min_seed_count
        || (seed_count < 5 * DEFAULT_SEED_COUNT && total.values().any(|count| *count == 0))
    {
        let (seed, result) = (seed_count, run_simulation(seed_count));
        seed_count += 1;
        if let Some(violation) = result.violation {
            println!(
                "{violation}\n  to reproduce: SIMULATION_SEED={seed} cargo test --test simulation nothing -- --nocapture"
            );
            failure_count += 1;
        }
        for (name, count) in result.event_counts {
            *total.entry(name).or_default() += count;
        }
    }
    total.iter().for_each(|(name, count)| println!("{count:>8} {name}"));
    assert_eq!(
        failure_count, 0,
        "{failure_count} of {seed_count} simulations violated an invariant"
    );
    total.retain(|_, count| *count == 0);
    assert!(
        total.is_empty(),
        "events that did not occur in {seed_count} simulations: {:?}",
        total.keys()
    );
}

#[test]
fn simulation_is_deterministic_for_each_seed() {
    for seed in 0..3 {
        let result = run_simulation(seed);
        // Two runs that panic have equal results too.
        assert!(result.violation.is_none() && !result.event_log.is_empty(), "{result:?}");
        assert_eq!(result, run_simulation(seed));
        assert_ne!(result.event_log, run_simulation(seed + 1).event_log);
    }
}
