//! The service under a burst of commands, with an unresponsive socket, and over weeks of heavy
//! traffic.

use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use test_support::model::Reply;
use tokio::time::{Instant, sleep, sleep_until};
use triage_server::Service;

use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::CliHarness;
use crate::support::model_responses;
use crate::support::serve_process::InboundTransport;

const QUESTION: &str = "Can someone tell me why refunds fail since noon?";

test_support::define_transport_tests!(service_acknowledges_1000_commands_and_posts_digest);

fn read_resident_mb(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1000.0
}

async fn service_acknowledges_1000_commands_and_posts_digest(transport: InboundTransport) {
    const MODEL_LATENCY: Duration = Duration::from_secs(15);
    let harness = CliHarness::new().await;
    harness.slack.add_message("support", "ana", QUESTION);
    harness.api.set_response_builder(|model_input| {
        Reply::StructuredOutput(model_responses::build_question_response(model_input))
            .with_delay(MODEL_LATENCY)
    });
    let slot = Timestamp::from_second(Timestamp::now().as_second() + 8).unwrap();
    harness.write_config(&format!("schedule = \"{} * * * *\"", slot.strftime("%-S %-M")));
    let server = harness.start_server(transport).await;

    let (start, idle_mb) = (Instant::now(), read_resident_mb(server.get_pid()));
    let send_command = async |index: usize| {
        sleep_until(start + Duration::from_millis(10 * index as u64)).await;
        let text = ["", "preview", "status", "#alerts #support 3h", "staus"][index % 5];
        let command = harness.slack.build_command(
            &harness.slack.ensure_user(&format!("asker{}", index % 333)),
            "support",
            text,
        );
        (server.send_payload(&command).await.latency, read_resident_mb(server.get_pid()))
    };
    let (mut latencies, memory): (Vec<_>, Vec<_>) =
        futures_util::future::join_all((0..1_000).map(send_command)).await.into_iter().unzip();
    latencies.sort();
    let (early_mb, last_mb) = (memory[250], memory[999]);
    println!(
        "{transport:?}: 1,000 commands in {:.1?}; median {:.1?}, 99% {:.1?}, slowest {:.1?}",
        start.elapsed(),
        latencies[500],
        latencies[990],
        latencies[999]
    );
    println!(
        "{transport:?}: resident {idle_mb:.1} MB idle, {early_mb:.1} MB after 250, {last_mb:.1} MB after 1,000"
    );
    assert!(latencies[999] < Duration::from_secs(3));
    assert!(last_mb - early_mb < 10.0);

    // The commands can exhaust one minute of Slack's rate limit for user lookups.
    while harness.render_digests().is_empty() && start.elapsed().as_secs() < 60 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let digest =
        harness.slack.wait_for_value("the digest", |_| harness.render_digests().pop()).await;
    println!(
        "{transport:?}: the digest was posted {:.1?} after its slot, {MODEL_LATENCY:?} of it model latency",
        Timestamp::now().duration_since(slot).unsigned_abs()
    );
    assert!(digest.contains(&format!("Asked: {QUESTION}")), "{digest}");
    server.terminate_process().await.assert_exit_code(0);
}

/// Takes 20 seconds, the socket's idle timeout.
#[tokio::test]
async fn idle_socket_is_reconnected() {
    let harness = CliHarness::new().await;
    let server = harness.start_server(InboundTransport::Socket).await;
    harness.slack.stall_connections();
    server.wait_for_log("ping timed out").await;
    harness
        .slack
        .wait_for_value("a new socket", |slack| {
            (slack.count_active_connections() > 0).then_some(())
        })
        .await;
    assert!(server.run_slash_command("ana", "support", "status").await.contains("Next run"));
    assert_eq!(server.get_endpoint("/healthz").await.0, 200);
}

#[derive(Clone, Copy, Debug)]
struct ResourceUsage {
    resident_mb: f64,
    open_file_count: usize,
    file_count: usize,
    directory_mb: f64,
}

impl ResourceUsage {
    fn measure_usage(directory: &Path) -> Self {
        let paths = glob::glob(&format!("{}/**/*", directory.display())).unwrap().flatten();
        let sizes: Vec<u64> = paths
            .filter_map(|path| path.metadata().ok())
            .filter(|metadata| metadata.is_file())
            .map(|metadata| metadata.len())
            .collect();
        Self {
            resident_mb: read_resident_mb(std::process::id()),
            open_file_count: std::fs::read_dir("/proc/self/fd").unwrap().count(),
            file_count: sizes.len(),
            directory_mb: sizes.iter().sum::<u64>() as f64 / 1e6,
        }
    }
}

/// Generates 2,000 messages per day, of which a third are replies and ten are unanswered questions.
fn generate_traffic(harness: &AppHarness, days: i64) {
    // Random words would be classified as requests, and open items would then grow without bound.
    const SENTENCES: [&str; 6] = [
        "I merged the change this morning.",
        "Thanks, that looks good to me.",
        "The notes from the meeting are in the wiki.",
        "Nice work on the release, everyone.",
        "We shipped the new dashboard yesterday.",
        "Sounds good, see you at lunch.",
    ];
    let (mut random, mut roots) = (fastrand::Rng::with_seed(9), Vec::<(&str, String)>::new());
    for index in 0..days * 2_000 {
        let time = harness.clock.now() + SignedDuration::from_millis(index * 43_200);
        let sentences: Vec<_> =
            (0..random.usize(1..5)).map(|_| SENTENCES[random.usize(..SENTENCES.len())]).collect();
        let text = match index % 200 {
            0 => format!("Can someone check order {index}?"),
            _ => format!("{} Entry {index}.", sentences.join(" ")),
        };
        let (user, channel) =
            (format!("person{}", random.u8(..60)), ["support", "alerts"][random.usize(..2)]);
        if index % 3 == 2 {
            let (channel, root) = &roots[roots.len() - 1 - random.usize(..roots.len().min(50))];
            harness.slack.add_reply_at(channel, root, &user, &text, time);
        } else {
            roots.push((channel, harness.slack.add_message_at(channel, &user, &text, time)));
        }
    }
}

/// `SIMULATED_DAYS=30` simulates a month, with the default record retention of 14 days.
#[tokio::test(start_paused = true)]
async fn heavy_traffic_keeps_memory_files_and_disk_usage_bounded() {
    const SUBPROCESS_VARIABLE: &str = "MEASURE_IN_SUBPROCESS";
    // Re-execute in a child process, because other tests would affect the memory and file counts.
    if std::env::var_os(SUBPROCESS_VARIABLE).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut subprocess = std::process::Command::new(std::env::current_exe().unwrap());
        let output = subprocess
            .args(["--exact", &name, "--nocapture"])
            .env(SUBPROCESS_VARIABLE, "1")
            .output()
            .unwrap();
        let child_output =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("{child_output}");
        return assert!(child_output.contains("1 passed"));
    }
    slack_triage::memory::disable_purge_delay();
    let days: i64 = std::env::var("SIMULATED_DAYS").map_or(8, |days| days.parse().unwrap());
    let (directory, retention_days) = (tempfile::tempdir().unwrap(), (days / 2).min(14));
    let mut harness = AppHarness::new("2027-03-01T00:00Z", "schedule = \"0 8,15 * * *\"");
    harness.config.keep_records = SignedDuration::from_hours(24 * retention_days);
    // The fake Slack holds all messages from the start and retains no posts, so any growth is the
    // service's.
    generate_traffic(&harness, days);
    let before = ResourceUsage::measure_usage(directory.path());
    harness.store = triage_store::open_embedded(directory.path()).await.unwrap();
    let service = Service::new(harness.build_engine().await);
    service.start();

    let (mut daily, triage) = (Vec::new(), harness.slack.get_channel_id("triage"));
    for day in 1..=days {
        sleep(Duration::from_secs(24 * 3600)).await;
        harness.model.inputs.lock().unwrap().clear();
        let digests = harness.slack.take_posts().into_iter().filter(|post| post.thread.is_none());
        assert_eq!(digests.map(|post| post.channel).collect::<Vec<_>>(), [triage.as_str(); 2]);
        let mut usage = ResourceUsage::measure_usage(directory.path());
        usage.resident_mb -= before.resident_mb;
        println!("day {day}: {usage:.1?}");
        daily.push(usage);
    }
    service.stop().await;

    let (steady_state, last) = (daily[retention_days as usize], daily[daily.len() - 1]);
    assert!(
        last.open_file_count <= daily[0].open_file_count + 2
            && last.file_count <= steady_state.file_count + 4,
        "{steady_state:?} to {last:?}"
    );
    assert!(
        last.directory_mb < 1.5 * steady_state.directory_mb + 5.0,
        "{steady_state:?} to {last:?}"
    );
    assert!(
        last.resident_mb < 1.5 * steady_state.resident_mb + 20.0,
        "{steady_state:?} to {last:?}"
    );
}
