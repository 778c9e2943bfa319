//! Prints Markdown rows as they are measured.

use std::time::Duration;

/// Ten times the load may take this many times the time and memory.
pub const MAX_GROWTH: f64 = 12.0;

/// The target of a measurement. A higher ratio is always better for slack-triage.
pub enum Goal {
    MinRatio(f64),
    /// A target that is not a ratio: its description, and whether it is met.
    Other(String, bool),
    None,
}

pub fn print_header(title: &str, columns: &[&str]) {
    println!("\n### {title}\n");
    print_row(columns);
    println!("|{}", "-|".repeat(columns.len()));
}

pub fn print_comparison_header() {
    print_header(
        "Comparison with peers",
        &["Measure", "slack-triage", "Peer", "Better by", "Goal", "Result"],
    );
}

pub fn print_row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

pub fn print_comparison(
    measure: &str,
    our_value: &str,
    peer_value: &str,
    ratio: Option<f64>,
    goal: Goal,
) {
    let format_result = |is_met| if is_met { "met" } else { "**missed**" };
    let (goal, result) = match goal {
        Goal::MinRatio(min_ratio) => {
            (format!("{min_ratio}×"), format_result(ratio.unwrap() >= min_ratio))
        }
        Goal::Other(description, is_met) => (description, format_result(is_met)),
        Goal::None => Default::default(),
    };
    let ratio = ratio.map(|ratio| format!("{ratio:.*}×", if ratio < 10.0 { 2 } else { 0 }));
    print_row(&[measure, our_value, peer_value, &ratio.unwrap_or_default(), &goal, result]);
}

/// Rounds `value` and adds thousands separators, as in `12,345`.
pub fn format_number(value: f64) -> String {
    match value.round() as u64 {
        whole @ ..1_000 => whole.to_string(),
        whole => format!("{},{:03}", format_number((whole / 1_000) as f64), whole % 1_000),
    }
}

pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..0.01 => format!("{:.1} ms", seconds * 1e3),
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..100.0 => format!("{seconds:.1} s"),
        seconds => format!("{seconds:.0} s"),
    }
}

/// Formats the ratio of two measurements whose loads differ tenfold.
pub fn format_growth(growth: f64) -> String {
    if growth <= MAX_GROWTH {
        format!("{growth:.1}×")
    } else {
        format!("**{growth:.1}×, missed**")
    }
}

pub fn compute_median(mut durations: Vec<Duration>) -> Duration {
    durations.sort();
    durations[durations.len() / 2]
}
