//! Measures each command, button and view of the real binary, on each workload.

use crate::actions::ActionBenchmark;
use crate::inputs::MessageGenerator;
use crate::process::{Measurement, measure_median};
use crate::table::{self, format_duration, format_growth};
use crate::workload::{SIZES, Workload, WorkloadSize};

/// Repeatable commands. Each is reported as the median of three runs.
const COMMANDS: [&str; 18] = [
    "--help",
    "completions bash",
    "demo",
    "doctor",
    "brief",
    "preview --no-model",
    "preview",
    "brief --export export",
    "preview --export export --no-model",
    "eval --export export --labels labels.json --no-model",
    "replay last",
    "items",
    "items --all --format csv",
    "runs",
    "runs --format csv",
    "runs show last",
    "report --weeks 52",
    "report --export export --weeks 52",
];

pub async fn run_benchmark() {
    table::print_header(
        "Commands, buttons and views",
        &["Action", "Small", "Medium", "Large", "Growth", "Peak memory, large", "Growth"],
    );
    let mut results = Vec::new();
    for size in SIZES {
        results.push(measure_workload(size).await);
    }
    let [small, medium, large] = <[_; 3]>::try_from(results).ok().unwrap();
    for (((action, small), (_, medium)), (_, large)) in small.into_iter().zip(medium).zip(large) {
        table::print_row(&[
            &action,
            &format_duration(small.duration),
            &format_duration(medium.duration),
            &format_duration(large.duration),
            &format_growth(large.duration.div_duration_f64(medium.duration)),
            &format!("{:.0} MB", large.peak_megabytes),
            &format_growth(large.peak_megabytes / medium.peak_megabytes),
        ]);
    }
}

async fn measure_workload(size: WorkloadSize) -> Vec<(String, Measurement)> {
    let workload = Workload::new(size).await;
    let harness = &workload.harness;
    let measure_once = async |action: &str, command_line| {
        (action.to_owned(), measure_median(harness, command_line, 1).await)
    };
    let mut results = vec![
        measure_once("`init`", "init --config new.toml").await,
        measure_once("`run`, opening the items (paced)", "run --no-model").await,
        measure_once("`run`, already posted", "run").await,
    ];
    MessageGenerator::new(&harness.slack)
        .add_routine_messages(&workload.channels, size.new_message_count);
    for command_line in COMMANDS {
        results.push((format!("`{command_line}`"), measure_median(harness, command_line, 3).await));
    }
    results.push(measure_once("`state backup`", "state backup backup").await);
    results.extend(ActionBenchmark::measure_all_actions(&workload).await);
    results.push(measure_once("`state erase-records`", "state erase-records").await);
    results
}
