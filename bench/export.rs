//! Compares the time of `brief --export` with the time Python takes only to load the same files.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use crate::peers::{get_data_path, read_json, run_numeric_script};
use crate::process::{Measurement, measure_command, measure_median};
use crate::support::cli_harness::CliHarness;
use crate::table::{
    Goal, MAX_GROWTH, compute_median, format_duration, format_number, print_comparison,
};
use crate::windows::{as_json_array, as_json_str};

const REPETITION_COUNT: usize = 5;

/// The name of a real export, and the number of channel copies that gives 100,000 messages.
const FULL_FORMAT_EXPORT: (&str, usize) = ("r-contributors", 63);
/// An export whose messages have no blocks or profiles, and therefore much less JSON per word.
const TEXT_ONLY_EXPORT: (&str, usize) = ("clojurians", 30);

pub async fn run_benchmark() {
    let harness = CliHarness::new().await;
    let baseline =
        compare_with_python(&harness, FULL_FORMAT_EXPORT, "as Slack writes them", 2.0).await;
    compare_with_python(&harness, TEXT_ONLY_EXPORT, "of text alone", 1.0).await;

    let export = create_scaled_export(&harness, (FULL_FORMAT_EXPORT.0, FULL_FORMAT_EXPORT.1 * 10));
    let Measurement { duration, peak_megabytes } =
        measure_command(&harness, &build_command_line(&export)).await;
    let time_growth = duration.div_duration_f64(baseline.duration);
    let memory_growth = peak_megabytes / baseline.peak_megabytes;
    print_comparison(
        "Ten times the messages, as Slack writes them",
        &format!(
            "{} and {} MB: {time_growth:.1}× the time, {memory_growth:.1}× the memory",
            format_duration(duration),
            format_number(peak_megabytes),
        ),
        "",
        None,
        Goal::Other(format!("{MAX_GROWTH}×"), time_growth.max(memory_growth) <= MAX_GROWTH),
    );
}

async fn compare_with_python(
    harness: &CliHarness,
    workspace: (&str, usize),
    kind: &str,
    min_ratio: f64,
) -> Measurement {
    let export = create_scaled_export(harness, workspace);
    let load_export = |_| run_numeric_script("python3", "load_export.py", &export);
    let loads: Vec<_> = (0..REPETITION_COUNT).map(load_export).collect();
    let python_duration =
        compute_median(loads.iter().map(|load| Duration::from_secs_f64(load[0])).collect());
    let measurement = measure_median(harness, &build_command_line(&export), REPETITION_COUNT).await;
    print_comparison(
        &format!("Export to a model input, {} messages {kind}", format_number(loads[0][1])),
        &format_duration(measurement.duration),
        &format!("{}: Python's `json` only loading them", format_duration(python_duration)),
        Some(python_duration.div_duration_f64(measurement.duration)),
        Goal::MinRatio(min_ratio),
    );
    measurement
}

fn build_command_line(export: &Path) -> String {
    format!("brief --export {} --since 2015-01-01", export.display())
}

/// Creates an export with `copies` renamed copies of each channel of `workspace`.
fn create_scaled_export(harness: &CliHarness, (workspace, copies): (&str, usize)) -> PathBuf {
    let (source_directory, directory) =
        (get_data_path("exports").join(workspace), format!("{workspace}-{copies}"));
    harness.write_file(
        &format!("{directory}/users.json"),
        std::fs::read(source_directory.join("users.json")).unwrap(),
    );
    let mut channels = Vec::new();
    for channel in as_json_array(&read_json(source_directory.join("channels.json"))) {
        let (id, name) = (as_json_str(&channel["id"]), as_json_str(&channel["name"]));
        for copy in 0..copies {
            symlink(
                source_directory.join(name),
                harness.resolve_path(format!("{directory}/{name}-{copy}")),
            )
            .unwrap();
            channels.push(json!({"id": format!("{id}{copy}"), "name": format!("{name}-{copy}")}));
        }
    }
    harness.write_file(&format!("{directory}/channels.json"), json!(channels).to_string());
    harness.resolve_path(directory)
}
