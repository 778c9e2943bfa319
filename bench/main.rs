//! The benchmark. `bench/run` installs its peers and starts it.

mod actions;
mod closed_items;
mod commands;
mod cost;
mod export;
mod fetch;
mod inputs;
mod paused_clock;
mod peers;
mod process;
mod serve;
mod table;
mod tokens;
mod watch;
mod watch_load;
mod windows;
mod workload;

use std::process::Command;
use std::time::Instant;

use test_support as support;
use tokio::runtime::{Builder, Runtime};

const GROUPS: [&str; 10] =
    ["cost", "watch", "brief", "alerts", "serve", "gather", "export", "commands", "load", "paused"];

fn main() {
    support::model::run_fake_cli_if_requested();
    let selected: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let Some(unknown) = selected.iter().find(|name| !GROUPS.contains(&name.as_str())) {
        eprintln!("unknown group `{unknown}`; expected one of: {}", GROUPS.join(" "));
        std::process::exit(2);
    }
    let groups: Vec<&str> = GROUPS
        .into_iter()
        .filter(|name| selected.is_empty() || selected.iter().any(|group| group == name))
        .collect();

    println!("{}", describe_environment());
    if !matches!(groups[0], "commands" | "load" | "paused") {
        table::print_comparison_header();
    }
    let (runtime, mut group_durations) = (Runtime::new().unwrap(), Vec::new());
    for group in groups {
        let start = Instant::now();
        match group {
            "cost" => runtime.block_on(cost::run_benchmark()),
            "watch" => {
                let fixed_tokens = runtime.block_on(cost::measure_fixed_tokens());
                create_paused_runtime().block_on(watch::run_benchmark(fixed_tokens));
            }
            "brief" => runtime.block_on(tokens::measure_window_tokens()),
            "alerts" => runtime.block_on(tokens::measure_alert_tokens()),
            "serve" => runtime.block_on(serve::run_benchmark()),
            "gather" => runtime.block_on(fetch::run_benchmark()),
            "export" => runtime.block_on(export::run_benchmark()),
            "commands" => runtime.block_on(commands::run_benchmark()),
            "load" => create_paused_runtime().block_on(watch_load::run_benchmark()),
            _ => create_paused_runtime().block_on(paused_clock::run_benchmark()),
        }
        group_durations.push(format!("{group} {}", table::format_duration(start.elapsed())));
    }
    eprintln!("\nElapsed: {}", group_durations.join(", "));
}

fn create_paused_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().start_paused(true).build().unwrap()
}

fn describe_environment() -> String {
    let read_output = |program, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).output().expect(program);
        let text = String::from_utf8(output.stdout).unwrap();
        text.split(" (").next().unwrap().trim().to_owned()
    };
    let read_version = |program| read_output(program, &["--version"]);
    format!(
        "Measured at commit {}, on {} cores of {} with {:.0} GB and Linux ({}, Node.js {}, {}, Claude Code {}).",
        read_output("git", &["describe", "--always", "--dirty"]),
        std::thread::available_parallelism().unwrap(),
        peers::read_proc_field("cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
        peers::read_proc_megabytes("meminfo", "MemTotal") / 1e3,
        read_version("rustc"),
        read_version("node").trim_start_matches('v'),
        read_version("python3"),
        peers::read_claude_version(),
    )
}
