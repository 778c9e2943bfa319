//! Tests channel reads without persistent Slack errors.

use serde_json::json;
use triage_core::message::{AccountType, ChangeKind};
use triage_core::source::FetchStatus;

use super::*;

#[tokio::test(start_paused = true)]
async fn late_reply_fetches_only_its_thread() {
    let mut harness = WorkspaceHarness::new().await;
    let slack = harness.slack.clone();
    let question_ts = slack.add_message_at(
        "support",
        "ada",
        "is one refund stuck?",
        harness.get_time_hours_ago(72),
    );
    let unchanged_root =
        slack.add_message_at("support", "ada", "lunch?", harness.get_time_hours_ago(71));
    slack.add_reply_at("support", &unchanged_root, "bo", "yes", harness.get_time_hours_ago(70));
    slack.add_reply("support", &question_ts, "bo", "now every refund fails");
    advance_hours(1).await;

    let batch = harness.fetch_batch().await;
    assert_eq!(batch.fetch_status, FetchStatus::Read);
    assert_eq!(collect_texts(&batch), ["is one refund stuck?", "now every refund fails"]);
    assert_eq!(collect_changed_texts(&batch), ["now every refund fails"]);
    assert_eq!(batch.messages[1].author.name, "bo");

    assert!(harness.fetch_batch().await.messages.is_empty());
    assert_eq!(slack.count_calls("conversations.history"), 2);
    assert_eq!(slack.count_calls("conversations.replies"), 1);
    assert_eq!(slack.count_calls("users.info"), 2);
}

#[tokio::test(start_paused = true)]
async fn messages_are_new_once_despite_pagination_lag_and_transient_errors() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut harness = WorkspaceHarness::new().await;
        let slack = harness.slack.clone();
        slack.update_settings(|settings| {
            settings.max_page_size = [None, Some(1), Some(2), Some(7)][seed as usize % 4];
            settings.empty_pages = random.bool();
            settings.newest_replies_first = random.bool();
            settings.history_lag = Duration::from_secs(random.u64(..500));
        });
        let (mut fault_rng, mut remaining_faults) = (random.fork(), 0);
        slack.set_call_hook(move |call| {
            // Four consecutive faults exhaust the retries.
            remaining_faults = if remaining_faults == 0 && fault_rng.u8(..20) == 0 {
                4
            } else {
                remaining_faults.max(1) - 1
            };
            let should_fail = remaining_faults > 0 && call.method.starts_with("conversations.");
            should_fail.then_some(sandbox::Fault::StatusBefore(503))
        });
        let (mut roots, mut expected, mut actual) = (Vec::<String>::new(), Vec::new(), Vec::new());
        for index in 0..60 {
            let text = format!("message {index}");
            match (random.u8(..4), random.choice(&roots).cloned()) {
                (0 | 1, Some(root)) => drop(slack.add_reply("support", &root, "bo", &text)),
                (2, Some(root)) => {
                    let broadcast =
                        json!({"subtype": "thread_broadcast", "thread_ts": root, "text": text});
                    slack.add_raw_message("support", broadcast);
                }
                _ => roots.push(slack.add_message("support", "ada", &text)),
            }
            expected.push(text);
            sleep(Duration::from_secs(random.u64(1..900))).await;
            if index == 59 {
                slack.clear_faults();
                advance_hours(1).await;
            }
            if index == 59 || random.u8(..5) == 0 {
                actual.extend(
                    harness.fetch_batch().await.iter_changed().map(|message| message.text.clone()),
                );
            }
        }
        expected.sort();
        actual.sort();
        assert_eq!(actual, expected, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn thread_older_than_lookback_is_fetched_if_changed_cited_or_on_a_scanned_page() {
    let mut harness = WorkspaceHarness::new().await;
    let [changed, cited, _] = ["changed", "cited", "other"].map(|name| {
        let root = harness.slack.add_message_at(
            "support",
            "ada",
            name,
            harness.get_time_hours_ago(90 * 24),
        );
        harness.slack.add_reply("support", &root, "bo", &format!("{name} reply"));
        root
    });
    harness.request.changed_threads = vec![changed.parse().unwrap()];
    harness.request.cited_messages = vec![build_message_id(&cited, None)];
    let initial_request = harness.request.clone();
    let expected = ["changed reply", "cited reply", "other reply"];
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), expected);

    harness.request = initial_request;
    harness.slack.add_message_at("support", "ada", "newer", harness.get_time_hours_ago(60 * 24));
    harness.slack.update_settings(|settings| settings.max_page_size = Some(1));
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), expected[..2]);
}

#[tokio::test(start_paused = true)]
async fn cited_broadcast_fetches_its_old_thread() {
    let mut harness = WorkspaceHarness::new().await;
    let root =
        harness.slack.add_message_at("support", "ada", "root", harness.get_time_hours_ago(40 * 24));
    let broadcast = json!({"subtype": "thread_broadcast", "thread_ts": root, "text": "anyone?"});
    let question_ts =
        harness.slack.add_raw_message_at("support", broadcast, harness.get_time_hours_ago(20));
    harness.slack.add_reply("support", &root, "ada", "it is down now");
    harness.request.cited_messages = vec![build_message_id(&question_ts, Some(&root))];
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["it is down now"]);
}

#[tokio::test(start_paused = true)]
async fn cited_message_in_history_includes_following_messages_without_extra_call() {
    let mut harness = WorkspaceHarness::new().await;
    let question_ts = harness.slack.add_message_at(
        "support",
        "ada",
        "who owns billing?",
        harness.get_time_hours_ago(100),
    );
    for index in 0..20 {
        harness.slack.add_message_at(
            "support",
            "bo",
            &format!("later {index}"),
            harness.get_time_hours_ago(99 - index),
        );
    }
    harness.slack.add_message("support", "bo", "new");
    harness.request.cited_messages = vec![build_message_id(&question_ts, None)];
    let batch = harness.fetch_batch().await;
    assert_eq!(
        collect_texts(&batch),
        ["who owns billing?", "later 0", "later 1", "later 2", "new"]
    );
    assert_eq!(harness.slack.count_calls("conversations.replies"), 0);
}

#[tokio::test(start_paused = true)]
async fn cited_message_is_deleted_only_if_fetch_confirms_it() {
    let mut harness = WorkspaceHarness::new().await;
    let (slack, at) = (harness.slack.clone(), harness.get_time_hours_ago(48));
    let [unthreaded, root, kept] =
        ["a", "b", "c"].map(|text| slack.add_message_at("support", "ada", text, at));
    slack.add_reply_at("support", &root, "bo", "stays", at);
    let reply = slack.add_reply_at("support", &kept, "bo", "goes", at);
    for ts in [&unthreaded, &root, &reply] {
        slack.delete_message("support", ts);
    }
    let deleted_ids = [
        build_message_id(&root, None),
        build_message_id(&unthreaded, None),
        build_message_id(&reply, Some(&kept)),
    ];
    harness.request.cited_messages =
        deleted_ids.iter().cloned().chain([build_message_id(&kept, None)]).collect();

    let batch = harness.fetch_batch().await;
    assert_eq!((batch.deleted, batch.fetch_status), (deleted_ids.to_vec(), FetchStatus::Read));

    fail_all_calls(&slack, "conversations.replies", "internal_error");
    assert_eq!(harness.fetch_batch().await.deleted, [build_message_id(&root, None)]);
}

#[tokio::test(start_paused = true)]
async fn cited_message_missing_from_lagging_history_is_not_deleted() {
    let mut harness = WorkspaceHarness::new().await;
    let question_ts = harness.slack.add_message("support", "ada", "who owns billing?");
    harness.request.cited_messages = vec![build_message_id(&question_ts, None)];
    harness
        .slack
        .update_settings(|slack| slack.history_lag = std::time::Duration::from_secs(9 * 60));
    assert_eq!(harness.fetch_batch().await.deleted, []);
}

#[tokio::test(start_paused = true)]
async fn edited_old_alert_is_updated_once() {
    let mut harness = WorkspaceHarness::new().await;
    let alert = json!({"bot_id": "B0ALERTS", "username": "alerts", "text": "disk 80%"});
    let ts = harness.slack.add_raw_message_at("support", alert, harness.get_time_hours_ago(50));
    harness.slack.edit_message("support", &ts, "disk 99%");
    let batch = harness.fetch_batch().await;
    assert_eq!(collect_changed_texts(&batch), ["disk 99%"]);
    assert_eq!(batch.messages[0].change_kind, ChangeKind::Updated);
    assert!(harness.fetch_batch().await.messages.is_empty());
}

#[tokio::test(start_paused = true)]
async fn mentions_resolve_except_private_channels_and_unknown_user_is_tolerated() {
    let mut harness = WorkspaceHarness::new().await;
    let slack = harness.slack.clone();
    let (public, private) =
        (slack.create_channel("ops", &[]), slack.create_private_channel("layoffs", &[]));
    let text = format!("<@{}> see <#{public}> and <#{private}>", slack.ensure_user("bo"));
    slack.add_raw_message("support", json!({"user": "U0NOBODY", "text": text}));
    let batch = harness.fetch_batch().await;
    assert_eq!(batch.fetch_status, FetchStatus::Read);
    assert_eq!(collect_changed_texts(&batch), ["@bo see #ops and #private-channel"]);
    assert_eq!(batch.messages[0].author.account_type, AccountType::Unknown);
}

#[tokio::test(start_paused = true)]
async fn fetch_tolerates_missing_joined_list_latest_reply_and_membership() {
    let mut harness = WorkspaceHarness::with_rewriter(Some(|method, body| match method {
        "users.conversations" => *body = json!({"ok": false, "error": "unknown_method"}),
        "conversations.list" => body["channels"][0]["is_member"] = json!(false),
        "conversations.history" => {
            let root = body["messages"][0].as_object_mut().unwrap();
            root.retain(|key, _| key != "latest_reply" && key != "thread_ts");
        }
        _ => {}
    }))
    .await;
    let root =
        harness.slack.add_message_at("support", "ada", "old", harness.get_time_hours_ago(48));
    harness.slack.add_reply("support", &root, "bo", "late");
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["late"]);
}

#[tokio::test(start_paused = true)]
async fn thread_access_check_reports_readability() {
    let harness = WorkspaceHarness::new().await;
    let channel = harness.resolve_channel("support").await.visibility.id;
    assert_eq!(harness.workspace.check_thread_access(&channel).await, Ok(false));
    harness.slack.add_message("support", "ada", "hello");
    assert_eq!(harness.workspace.check_thread_access(&channel).await, Ok(true));
    fail_all_calls(&harness.slack, "conversations.replies", "not_allowed_token_type");
    assert_contains(
        harness.workspace.check_thread_access(&channel).await.unwrap_err(),
        "wrong kind",
    );
}

#[tokio::test(start_paused = true)]
async fn message_relayed_by_app_is_attributed_to_user() {
    use triage_core::message::AccountType::{Bot, Member};

    let mut harness = WorkspaceHarness::new().await;
    let (ada, pager) = (harness.slack.ensure_user("ada"), harness.slack.ensure_bot("pager"));
    for (user, subtype) in [(&ada, None), (&pager, None), (&ada, Some("bot_message"))] {
        let message = serde_json::json!({
            "text": "who can restart it?", "user": user, "subtype": subtype,
            "bot_id": "B0RELAY", "app_id": "A0RELAY", "bot_profile": {"name": "Relay"},
        });
        harness.slack.add_raw_message("support", message);
    }
    let batch = harness.fetch_batch().await;
    let authors: Vec<_> = batch
        .iter_changed()
        .map(|message| (&*message.author.name, message.author.account_type))
        .collect();
    assert_eq!(authors, [("ada", Member), ("Relay", Bot), ("Relay", Bot)]);
}
