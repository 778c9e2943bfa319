//! Tests at-most-once posting, error classification and marker lookup.

use serde_json::json;
use slack_triage_slack::OutgoingMessage;
use slack_triage_slack::client::PostError;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey, Marker};
use triage_core::id::{ChannelId, Ts};
use triage_sandbox::slack::Fault;

use super::*;

fn build_message(text: &str) -> OutgoingMessage {
    let section = json!({"type": "section", "text": {"type": "plain_text", "text": text}});
    OutgoingMessage {
        text: text.to_owned(),
        blocks: vec![serde_json::from_value(section).unwrap()],
    }
}

impl WorkspaceHarness {
    fn get_support_channel_id(&self) -> ChannelId {
        ChannelId(self.slack.get_channel_id("support"))
    }

    fn build_marker(&self) -> Marker {
        let key = IdempotencyKey::new("team", DeliveryTrigger::Key("a/b: c".into()));
        Marker { key, since: self.request.cursor.read_until(), resume: self.request.until }
    }

    async fn post_message(
        &self,
        thread: Option<Ts>,
        message: &OutgoingMessage,
    ) -> Result<Ts, PostError> {
        let permit =
            self.workspace.acquire_post_permit(self.get_support_channel_id().as_str()).await;
        self.workspace
            .post_message(
                super::acquire_claim().await,
                permit,
                thread,
                message,
                Some(&self.build_marker()),
            )
            .await
    }

    async fn fetch_markers(&self, thread: Option<Ts>) -> Vec<(Ts, Marker)> {
        self.workspace
            .fetch_markers(&self.get_support_channel_id(), thread, self.get_time_hours_ago(1), None)
            .await
            .unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn post_errors_are_classified_without_retry() {
    for (fault, expected) in [
        (Fault::ReplyLost, "Unknown"),
        (Fault::RequestLost, "Unknown"),
        (Fault::InvalidBody, "Unknown"),
        (Fault::StatusAfter(500), "Unknown"),
        (Fault::StatusAfter(302), "Unknown"),
        (Fault::ErrorAfter("internal_error"), "Unknown"),
        (Fault::ErrorAfter("a_code_from_next_year"), "Unknown"),
        (Fault::Refused, "NotSent { retry_after: None"),
        (Fault::RateLimited(7), "NotSent { retry_after: Some(7s)"),
        (Fault::Error("rate_limited"), "NotSent { retry_after: Some("),
        (Fault::Error("msg_blocks_too_long"), "BlocksRejected"),
        (Fault::Error("org_login_required"), "NotSent { retry_after: None"),
        (Fault::Error("team_added_to_org"), "NotSent { retry_after: None"),
        (Fault::Error("two_factor_setup_required"), "Rejected"),
        (Fault::Error("not_in_channel"), "Rejected"),
        (Fault::Error("token_revoked"), "Rejected"),
        (Fault::Error("restricted_action_read_only_channel"), "Rejected"),
    ] {
        let harness = WorkspaceHarness::new().await;
        harness.slack.enqueue_fault("chat.postMessage", fault.clone());
        let outcome = format!(
            "{:?}",
            harness.post_message(None, &build_message("digest")).await.unwrap_err()
        );
        assert!(outcome.starts_with(expected), "{fault:?} returned {outcome}");
        assert_eq!(harness.slack.count_calls("chat.postMessage"), 1);
        assert_eq!(harness.fetch_markers(None).await.len(), harness.slack.get_all_posts().len());
    }
}

#[tokio::test(start_paused = true)]
async fn marker_is_found_without_metadata_or_block_id() {
    for metadata in [false, true] {
        let harness = WorkspaceHarness::new().await;
        harness.slack.update_settings(|settings| {
            (settings.drop_metadata, settings.drop_block_ids) = (metadata, !metadata)
        });
        let root = harness.post_message(None, &build_message("digest")).await.unwrap();
        let part = harness.post_message(Some(root), &build_message("more")).await.unwrap();
        assert_eq!(harness.fetch_markers(None).await, [(root, harness.build_marker())]);
        assert_eq!(harness.fetch_markers(Some(root)).await, [(part, harness.build_marker())]);
    }
}

#[tokio::test(start_paused = true)]
async fn marker_from_other_author_is_ignored() {
    let harness = WorkspaceHarness::new().await;
    let blocks = json!([{"type": "divider", "block_id": harness.build_marker().to_string()}]);
    harness.slack.add_raw_message(
        "support",
        json!({"bot_id": "B0OTHER", "username": "triage", "blocks": blocks}),
    );
    harness.slack.add_raw_message("support", json!({"blocks": blocks}));
    assert_eq!(harness.fetch_markers(None).await, []);
}

#[tokio::test(start_paused = true)]
async fn plain_text_post_has_no_mentions_or_unfurls_and_is_not_fetched() {
    let mut harness = WorkspaceHarness::new().await;
    let plain = OutgoingMessage { text: "@here https://example.com".into(), blocks: Vec::new() };
    harness.post_message(None, &plain).await.unwrap();
    let post = harness.slack.get_all_posts().remove(0);
    assert!(post.blocks.is_empty() && post.extract_mentions().is_empty() && !post.unfurls);
    assert_eq!(harness.fetch_markers(None).await.len(), 1);
    assert!(harness.fetch_batch().await.messages.is_empty());
}

#[tokio::test(start_paused = true)]
async fn long_retry_after_blocks_requests() {
    let harness = WorkspaceHarness::new().await;
    harness.slack.enqueue_fault("chat.postMessage", Fault::RateLimited(600));
    for _ in 0..2 {
        assert!(matches!(
            harness.post_message(None, &build_message("a")).await,
            Err(PostError::NotSent { .. })
        ));
    }
    assert_eq!(harness.slack.count_calls("chat.postMessage"), 1);
}

#[tokio::test(start_paused = true)]
async fn updates_direct_messages_and_home_tab_are_delivered() {
    let harness = WorkspaceHarness::new().await;
    let ts = harness.post_message(None, &build_message("before")).await.unwrap();
    harness
        .workspace
        .update_message(&harness.get_support_channel_id(), ts, &build_message("after"))
        .await
        .unwrap();
    assert_contains(harness.slack.get_posts("support")[0].render_text(), "after");
    assert_eq!(harness.fetch_markers(None).await.len(), 1);

    let ada = harness.slack.ensure_user("ada");
    let permit = harness.workspace.acquire_post_permit(&ada).await;
    harness
        .workspace
        .post_message(super::acquire_claim().await, permit, None, &build_message("for you"), None)
        .await
        .unwrap();
    assert_contains(harness.slack.get_dms("ada")[0].render_text(), "for you");

    harness
        .workspace
        .publish_home(&ada.as_str().into(), &build_message("home").blocks)
        .await
        .unwrap();
    assert_contains(harness.slack.get_home_view("ada").unwrap().render_text(), "home");
}
