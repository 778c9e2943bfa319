//! Workspaces that Slack's rate limits make too large to fetch at a slot.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use triage_core::delivery::DeliveryTrigger;
use triage_engine::jobs::{estimate_fetch_cost, prefetch_digests, publish_digest};
use triage_engine::run::{Outcome, Run, Trigger};

use crate::support::large_workspace::LargeWorkspace;

const HISTORY: &str = "conversations.history";
const REPLIES: &str = "conversations.replies";
const FIRST_SLOT: &str = "2027-01-04T08:00:00Z";
const SECOND_SLOT: &str = "2027-01-04T15:00:00Z";
const THIRD_SLOT: &str = "2027-01-05T08:00:00Z";

async fn get_last_new_texts(workspace: &LargeWorkspace) -> Vec<String> {
    let mut runs = workspace.list_runs(Timestamp::UNIX_EPOCH).await;
    runs.retain(|(run, _)| run.outcome != Outcome::AlreadyPosted);
    let mut texts = runs.pop().unwrap().1;
    texts.sort();
    texts
}

/// The prefetch starts more than ten minutes before the slot. The returned root is in `team-0`, and
/// is not on its newest page.
fn create_workspace_with_old_root() -> (LargeWorkspace, String) {
    let workspace = LargeWorkspace::new(300);
    workspace.app.slack.update_settings(|settings| settings.max_page_size = Some(100));
    let root = workspace.add_old_messages("team-0", 200);
    (workspace, root)
}

fn get_last_post(workspace: &LargeWorkspace) -> String {
    workspace.app.slack.get_posts("triage").pop().unwrap().render_text()
}

#[tokio::test(start_paused = true)]
async fn slot_fetches_only_channels_and_threads_with_later_events() {
    let mut workspace = LargeWorkspace::new(60);
    workspace.start_replica().await;
    let slack = &workspace.app.slack;
    let roots = ["A1", "A2"].map(|text| workspace.send_message("team-1", None, "ana", text));
    roots.iter().for_each(|root| _ = workspace.send_message("team-1", Some(root), "ben", "B"));
    workspace.send_message("team-2", None, "ana", "C");
    let deleted = workspace.send_message("team-3", None, "ana", "Who has the root password?");
    workspace.app.clock.sleep_until("2027-01-04T07:59:30Z").await;
    workspace.send_message("team-1", Some(&roots[0]), "ana", "D");
    slack.delete_message("team-3", &deleted);
    workspace.send_event(workspace.build_change_event("team-3", &deleted));
    slack.add_message("team-4", "ana", "E, whose event is lost");

    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!((slack.count_calls(HISTORY), slack.count_calls(REPLIES)), (2 + 2, 1));
    assert_eq!(get_last_new_texts(&workspace).await, ["A1", "A2", "B", "B", "C", "D"]);
    workspace.post_slot(SECOND_SLOT).await;
    assert_eq!(slack.count_calls(HISTORY), 2);
    assert_eq!(get_last_new_texts(&workspace).await, ["E, whose event is lost"]);
}

#[tokio::test(start_paused = true)]
async fn high_volume_channel_needs_one_call_and_loses_no_reply_to_an_old_thread() {
    let mut workspace = LargeWorkspace::new(1);
    let slack = workspace.app.slack.clone();
    slack.update_settings(|settings| settings.max_page_size = Some(10));
    let roots = [(); 2].map(|()| workspace.add_old_messages("team-0", 50));
    workspace.start_replica().await;
    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!(slack.count_calls(HISTORY), 10 + 2);

    workspace.app.clock.sleep_until("2027-01-04T14:59:00Z").await;
    slack.add_reply("team-0", &roots[0], "ben", "A, whose event is lost");
    workspace.app.clock.sleep_until("2027-01-04T14:59:50Z").await;
    workspace.send_message("team-0", Some(&roots[1]), "ben", "B");
    slack.add_message("team-0", "ben", "C, whose event is lost");
    workspace.post_slot(SECOND_SLOT).await;
    assert_eq!(slack.count_calls(HISTORY), 1 + 2);
    assert_eq!(get_last_new_texts(&workspace).await, ["B", "C, whose event is lost"]);
    workspace.post_slot(THIRD_SLOT).await;
    assert_eq!(get_last_new_texts(&workspace).await, ["A, whose event is lost"]);
}

#[tokio::test(start_paused = true)]
async fn access_is_checked_at_the_slot() {
    let mut workspace = LargeWorkspace::new(40);
    workspace.start_replica().await;
    workspace.send_message("team-1", None, "ana", "Who approves the salary list?");
    workspace.send_message("team-2", None, "ana", "Who restarts the printer?");
    workspace.app.clock.sleep_until("2027-01-04T07:59:59Z").await;
    workspace.app.slack.make_channel_private("team-1");
    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!(workspace.app.slack.count_calls(HISTORY), 2);
    let post = get_last_post(&workspace);
    assert!(post.contains("printer") && !post.contains("salary"), "{post}");
}

#[tokio::test(start_paused = true)]
async fn digests_that_are_due_together_share_their_calls() {
    let mut workspace = LargeWorkspace::new(25);
    workspace.set_digests(&vec![(vec!["team-*".into()], "triage".into()); 4], "0 8 * * *");
    workspace.start_replica().await;
    let slack = &workspace.app.slack;
    workspace.app.clock.sleep_until("2027-01-04T07:59:50Z").await;
    assert_eq!(slack.count_calls(HISTORY), 25 + 1);
    workspace.send_message("team-7", None, "ana", "Who restarts the printer?");
    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!(slack.count_calls(HISTORY), 1 + 2);
    assert!(slack.get_posts("triage").iter().all(|post| post.render_text().contains("printer")));
}

#[tokio::test(start_paused = true)]
async fn one_replica_prefetches_and_uses_the_events_of_another() {
    let mut workspace = LargeWorkspace::new(40);
    workspace.start_replica().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    workspace.start_replica().await;
    workspace.app.clock.sleep_until("2027-01-04T07:59:50Z").await;
    // One scan after the start, one before the slot, and a marker search with each.
    assert!(workspace.app.slack.count_calls(HISTORY) <= 2 * 40 + 4);
    workspace.send_message("team-7", None, "ana", "Who restarts the printer?");
    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!(workspace.app.slack.count_calls(HISTORY), 1 + 2);
    assert!(get_last_post(&workspace).contains("printer"));
}

#[tokio::test(start_paused = true)]
async fn command_is_answered_during_a_scan_and_uses_its_snapshots() {
    let mut workspace = LargeWorkspace::new(150);
    workspace.start_replica().await;
    let slack = &workspace.app.slack;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let call_count = slack.count_calls(HISTORY);
    workspace.run_command("team-99").await;
    assert_eq!(slack.count_calls(HISTORY), call_count + 1, "the command waited for the scan");

    workspace.post_slot(FIRST_SLOT).await;
    workspace.app.clock.sleep_until("2027-01-04T11:30:00Z").await;
    workspace.send_message("team-7", None, "ana", "Who restarts the printer?");
    slack.reset_call_counts();
    workspace.run_command("triage").await;
    assert_eq!(slack.count_calls(HISTORY), 1);
    assert_eq!(get_last_new_texts(&workspace).await, ["Who restarts the printer?"]);
}

#[tokio::test(start_paused = true)]
async fn small_workspace_makes_no_call_before_its_slot() {
    let mut workspace = LargeWorkspace::new(10);
    workspace.start_replica().await;
    workspace.app.clock.sleep_until("2027-01-04T07:59:59Z").await;
    assert_eq!(workspace.app.slack.count_calls(HISTORY), 0);
}

#[tokio::test(start_paused = true)]
async fn user_and_channel_listings_are_kept_between_processes_for_a_day() {
    let mut workspace = LargeWorkspace::new(6);
    let channels = vec!["team-*".to_owned(), "taem-1".to_owned()];
    workspace.set_digests(&[(channels, "triage".into())], "0 8,15 * * *");
    let (app, slack) = (&workspace.app, &workspace.app.slack);
    (0..3_000).for_each(|index| _ = slack.ensure_user(&format!("user{index}")));
    for index in 0..1_100 {
        slack.create_channel(&format!("other-{index}"), &[]);
        slack.remove_bot(&format!("other-{index}"));
    }
    let mut counts = Vec::new();
    for (offset, time) in [FIRST_SLOT, SECOND_SLOT, "2027-01-05T15:00:00Z"].iter().enumerate() {
        for index in 0..150 {
            let user = format!("user{}", index * 20 + offset);
            slack.add_message(&format!("team-{}", index % 6), &user, "We shipped it.");
        }
        app.clock.sleep_until(time).await;
        slack.reset_call_counts();
        assert_eq!(app.run_digest().await.outcome, Outcome::Posted);
        assert!(slack.count_calls("users.info") <= 30, "{:?}", slack.get_call_counts());
        assert!(!app.model.inputs.lock().unwrap().last().unwrap().contains(" U0"));
        counts.push(["users.list", "conversations.list"].map(|method| slack.count_calls(method)));
    }
    assert_eq!(counts, [[3, 2], [0, 0], [3, 2]]);
}

#[tokio::test(start_paused = true)]
async fn broadcast_does_not_hide_an_earlier_reply_whose_event_was_lost() {
    let (mut workspace, root) = create_workspace_with_old_root();
    let slack = workspace.app.slack.clone();
    slack.add_reply("team-0", &root, "ben", "A");
    workspace.start_replica().await;
    workspace.app.clock.sleep_until("2027-01-04T07:48:00Z").await;
    slack.add_reply("team-0", &root, "ben", "B");
    let broadcast = json!({"subtype": "thread_broadcast", "thread_ts": root, "text": "C"});
    slack.add_raw_message("team-0", broadcast);
    workspace.send_message("team-0", None, "ana", "D");
    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!(get_last_new_texts(&workspace).await, ["A", "B", "C", "D"]);
}

#[tokio::test(start_paused = true)]
async fn frequent_digest_keeps_the_snapshots_of_another() {
    let mut workspace = LargeWorkspace::new(40);
    workspace.set_digests(&vec![(vec!["team-*".into()], "triage".into()); 2], "*/10 * * * *");
    let frequent = workspace.app.config.digests[0].clone();
    workspace.set_digests(&vec![(vec!["team-*".into()], "triage".into()); 2], "1 9 * * *");
    workspace.app.config.digests[0] = frequent;
    workspace.start_replica().await;
    workspace.app.clock.sleep_until("2027-01-04T09:00:50Z").await;
    workspace.app.slack.reset_call_counts();
    workspace.app.clock.sleep_until("2027-01-04T09:01:10Z").await;
    assert!(get_last_post(&workspace).contains("d1"));
    assert_eq!(workspace.app.slack.count_calls(HISTORY), 2);
}

#[tokio::test(start_paused = true)]
async fn slot_reads_every_channel_again_while_no_events_arrive() {
    let workspace = LargeWorkspace::new(30);
    let engine = workspace.app.build_engine().await;
    let digest = &engine.config.digests[0];
    let cost = estimate_fetch_cost(&engine, &[digest]).await.unwrap();
    let policy = engine.prefetch.get_slot_policy(cost, engine.clock.now());
    prefetch_digests(&engine, &[digest], policy).await.unwrap();
    engine.prefetch.set_slot_cost(&digest.name, Some(cost));
    workspace.app.slack.add_message("team-7", "ana", "A");
    tokio::time::sleep(Duration::from_mins(2)).await;
    let mut run = Run::start(&digest.name, Trigger::Schedule, engine.clock.now());
    publish_digest(&engine, &mut run, digest, DeliveryTrigger::Key("a".into())).await;
    assert_eq!(get_last_new_texts(&workspace).await, ["A"]);
}

#[tokio::test(start_paused = true)]
async fn reply_whose_event_is_lost_stays_new_despite_a_much_later_message() {
    let (mut workspace, root) = create_workspace_with_old_root();
    let slack = workspace.app.slack.clone();
    workspace.start_replica().await;
    workspace.app.clock.sleep_until("2027-01-04T07:48:00Z").await;
    slack.add_reply("team-0", &root, "ben", "A");
    workspace.app.clock.sleep_until("2027-01-04T07:59:50Z").await;
    workspace.send_message("team-0", None, "ana", "B");
    workspace.post_slot(FIRST_SLOT).await;
    assert_eq!(get_last_new_texts(&workspace).await, ["B"]);
    workspace.post_slot(SECOND_SLOT).await;
    assert_eq!(get_last_new_texts(&workspace).await, ["A"]);
}
