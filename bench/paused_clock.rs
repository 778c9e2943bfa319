//! Benchmarks that are bound by Slack's rate limits. They run in this process on a paused clock.

use std::time::Duration;

use triage_engine::run::Outcome;

use crate::inputs::{LATENCY, MessageGenerator};
use crate::support::large_workspace::LargeWorkspace;
use crate::table::{self, format_duration};

const SLOTS: [&str; 2] = ["2027-01-04T08:00:00Z", "2027-01-04T15:00:00Z"];
const HISTORY: &str = "conversations.history";

pub async fn run_benchmark() {
    let columns = ["Case", "Time", "History calls", "All Slack calls"];
    table::print_header("Slack's rate limits, on a paused clock", &columns);
    measure_slot("1 digest of 2 channels", create_workspace(2), 2).await;
    measure_slot("1 digest of 300 channels, 20 active", create_workspace(300), 20).await;
    measure_slot("The same with 3,000 channels", create_workspace(3_000), 20).await;
    for (case, use_model) in [
        ("50 digests of 2 channels each, to 10 channels", false),
        ("The same with a 5 s model", true),
    ] {
        let mut workspace = create_workspace(100);
        let create_digest = |index| {
            let channels = [index, index + 50].map(|channel| format!("team-{channel}"));
            (channels.to_vec(), format!("digest-{}", index % 10))
        };
        workspace.set_digests(&(0..50).map(create_digest).collect::<Vec<_>>(), "0 8,15 * * *");
        workspace.app.use_model = use_model;
        measure_slot(case, workspace, 50).await;
    }
    let workspace = create_workspace(1);
    workspace.add_old_messages("team-0", 30_000);
    measure_slot("A channel of 30,000 messages, nothing new", workspace, 0).await;
    measure_commands().await;
    measure_listings().await;
}

fn create_workspace(channel_count: usize) -> LargeWorkspace {
    let mut workspace = LargeWorkspace::new(channel_count);
    workspace.app.use_model = false;
    workspace.app.slack.update_settings(|settings| settings.latency = LATENCY);
    workspace
}

fn list_channel_names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("team-{index}")).collect()
}

fn print_result(case: &str, time: Duration, workspace: &LargeWorkspace) {
    let slack = &workspace.app.slack;
    let counts = [slack.count_calls(HISTORY), slack.get_call_counts().values().sum()];
    table::print_row(&[
        case,
        &format_duration(time),
        &counts[0].to_string(),
        &counts[1].to_string(),
    ]);
}

/// Measures the second slot, from its time to the last post. Each active channel has 20 new messages,
/// a question and 5 old threads with a new reply. Up to 20 also get a reply after the prefetch.
async fn measure_slot(case: &str, mut workspace: LargeWorkspace, active_count: usize) {
    workspace.start_replica().await;
    let (engine, channels) = (&workspace.app, list_channel_names(active_count));
    engine.clock.sleep_until("2027-01-04T12:00:00Z").await;
    let mut generator = MessageGenerator::new(&engine.slack);
    generator.add_routine_messages(&channels, active_count * 20);
    generator.add_late_replies(&channels, active_count * 5);
    let send_question = |channel: &String| {
        workspace.send_message(channel, None, "ana", "Can someone look at the invoice export?")
    };
    let roots: Vec<_> = channels.iter().map(send_question).collect();
    engine.clock.sleep_until("2027-01-04T14:59:50Z").await;
    for (channel, root) in channels.iter().zip(&roots).take(20) {
        workspace.send_message(channel, Some(root), "olga", "Done, it works again.");
    }
    let time = workspace.post_slot(SLOTS[1]).await;
    print_result(case, time, &workspace);
    let runs = workspace.list_runs(SLOTS[1].parse().unwrap()).await;
    let new_count: usize = runs.iter().map(|(_, texts)| texts.len()).sum();
    assert_eq!(new_count, active_count * 26 + active_count.min(20));
    workspace.replicas[0].0.stop().await;
}

async fn measure_commands() {
    let mut workspace = create_workspace(300);
    workspace.start_replica().await;
    let engine = &workspace.app;
    MessageGenerator::new(&engine.slack).add_questions(&list_channel_names(20), 40);
    for (case, time, channel) in [
        ("`/triage` in one of 300 channels, during their prefetch", "07:50", "team-7"),
        ("`/triage` for all 300, between slots", "11:10", "triage"),
    ] {
        engine.clock.sleep_until(&format!("2027-01-04T{time}:00Z")).await;
        workspace.send_message("team-7", None, "ben", "Can someone restart the printer?");
        engine.slack.reset_call_counts();
        print_result(case, workspace.run_command(channel).await, &workspace);
    }
    workspace.replicas[0].0.stop().await;
}

/// Each `run` is a new process.
async fn measure_listings() {
    let mut workspace = create_workspace(20);
    let channels = vec!["team-*".to_owned(), "taem-1".to_owned()];
    workspace.set_digests(&[(channels, "triage".into())], "0 8,15 * * *");
    let (engine, slack) = (&workspace.app, &workspace.app.slack);
    (0..19_000).for_each(|index| _ = slack.ensure_user(&format!("user{index}")));
    for name in (0..20_000).map(|index| format!("other-{index}")) {
        slack.create_channel(&name, &[]);
        slack.remove_bot(&name);
    }
    table::print_header(
        "600 authors among 19,000 users, and a misspelt channel among 20,000",
        &["`run`", "users.list", "users.info", "conversations.list"],
    );
    for (offset, (case, slot)) in
        ["First of the day", "Second, with 600 other authors"].iter().zip(SLOTS).enumerate()
    {
        for index in 0..600 {
            let user = format!("user{}", index * 31 + offset);
            slack.add_message(&format!("team-{}", index % 20), &user, "We shipped it.");
        }
        engine.clock.sleep_until(slot).await;
        slack.reset_call_counts();
        assert_eq!(engine.run_digest().await.outcome, Outcome::Posted);
        let counts = ["users.list", "users.info", "conversations.list"]
            .map(|method| slack.count_calls(method).to_string());
        table::print_row(&[case, &counts[0], &counts[1], &counts[2]]);
    }
}
