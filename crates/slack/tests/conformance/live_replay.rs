//! A real workspace's history, served by the sandbox and read twice a day.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde_json::value::to_raw_value;
use slack_triage_slack::client::ApiClient;
use slack_triage_slack::history::FetchRequest;
use slack_triage_slack::message::{MessageKind, RawMessage};
use slack_triage_slack::workspace::Workspace;
use triage_core::message::ChangeKind;
use triage_core::source::FetchStatus;
use triage_core::source::cursor::LOOKBACK;
use triage_sandbox::slack::Slack;

use crate::real_data::{get_data_directory, list_directory};
use test_support::slack::in_process::InProcessTransport;

const FETCH_INTERVAL: SignedDuration = SignedDuration::from_hours(12);

#[tokio::test(start_paused = true)]
async fn messages_within_lookback_are_new_exactly_once() {
    let now = Arc::new(Mutex::new(Timestamp::UNIX_EPOCH));
    let clock = now.clone();
    let slack = Slack::with_clock(Arc::new(move || *clock.lock().unwrap()));
    let export = get_data_directory().join("exports/r-contributors");
    slack.load_export(&export, SignedDuration::ZERO).unwrap();
    let api = ApiClient::with_transport(Arc::new(InProcessTransport(slack.clone(), None)));
    let workspace = Workspace::connect(api).await.unwrap();

    let (mut message_count, mut missed_count, mut read_count) = (0, 0, 0);
    for directory in list_directory(&export).iter().filter(|path| path.is_dir()) {
        let name = directory.file_name().unwrap().to_str().unwrap();
        let stored = slack.get_messages(name).into_iter();
        let parsed = stored.filter_map(|json| RawMessage::parse(&to_raw_value(&json).unwrap()));
        let expected: Vec<_> =
            parsed.filter(|message| message.kind == MessageKind::Message).collect();
        let (Some(first), Some(last)) = (expected.first(), expected.last()) else { continue };
        let channel = workspace.resolve_channel(name, None).await.unwrap();
        let (mut request, mut new_timestamps) =
            (FetchRequest::from_range(first.ts.to_timestamp(), first.ts.to_timestamp()), vec![]);
        while request.until <= last.ts.to_timestamp() {
            request.until += FETCH_INTERVAL;
            *now.lock().unwrap() = request.until;
            let (batch, cursor) = workspace.fetch_messages(&channel, &request).await;
            assert_eq!(batch.fetch_status, FetchStatus::Read);
            let messages =
                batch.messages.iter().filter(|message| message.change_kind == ChangeKind::New);
            new_timestamps.extend(messages.filter_map(|message| message.id.ts()));
            request.cursor = cursor;
            read_count += 1;
        }
        for message in &expected {
            let new_count = new_timestamps.iter().filter(|ts| **ts == message.ts).count();
            let is_before_lookback = message.get_root_ts() < message.ts.saturating_sub(LOOKBACK);
            assert!(
                new_count == 1 || (new_count == 0 && is_before_lookback),
                "{name} {}: {new_count}",
                message.ts
            );
            missed_count += usize::from(new_count == 0);
        }
        message_count += expected.len();
    }
    let call_count: usize = slack.get_call_counts().values().sum();
    println!(
        "{message_count} messages, {missed_count} past the lookback; {call_count} calls in {read_count} reads"
    );
    assert!(message_count > 1_000);
}
