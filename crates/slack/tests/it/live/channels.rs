//! Tests the resolution of configured channel references.

use serde_json::json;
use slack_triage_slack::workspace::ChannelError;
use triage_core::access::GridSharing;

use super::*;

#[tokio::test(start_paused = true)]
async fn all_reference_formats_resolve_channel() {
    let harness = WorkspaceHarness::new().await;
    let id = harness.slack.get_channel_id("support");
    for reference in [
        "support".to_owned(),
        " #Support ".to_owned(),
        "SUPPORT".to_owned(),
        id.clone(),
        id.to_lowercase(),
        format!("<#{id}>"),
        format!("<#{id}|old-name>"),
        format!("https://example.slack.com/archives/{id}/p1800000000000001?cid={id}"),
        format!("<https://app.slack.com/client/T0SANDBOX/{id}|here>"),
    ] {
        assert_eq!(
            harness.resolve_channel(&reference).await.to_source().name,
            "#support",
            "{reference}"
        );
    }
    harness.slack.create_channel("customers", &[]);
    harness.slack.remove_bot("customers");
    assert!(!harness.resolve_channel("CUSTOMERS").await.is_member);
}

#[tokio::test(start_paused = true)]
async fn channel_lookups_share_one_call_and_visibility_is_refreshed() {
    let harness = WorkspaceHarness::new().await;
    let ids: Vec<_> =
        (0..200).map(|index| harness.slack.create_channel(&format!("team-{index}"), &[])).collect();
    harness.slack.reset_call_counts();
    for id in &ids {
        assert!(harness.resolve_channel(id).await.visibility.is_public);
    }
    assert_eq!(harness.slack.get_call_counts().values().sum::<usize>(), 1);

    harness.slack.make_channel_private("team-1");
    harness.workspace.clear_access_caches();
    assert!(!harness.resolve_channel("team-1").await.visibility.is_public);
    harness.slack.share_channel("team-2");
    sleep(Duration::from_secs(5)).await;
    assert!(harness.resolve_channel("team-2").await.visibility.is_externally_shared);
}

#[tokio::test(start_paused = true)]
async fn misspelled_name_suggests_only_public_channels() {
    let harness = WorkspaceHarness::new().await;
    harness.slack.create_private_channel("security", &[]);
    for (reference, expected) in [("#suport", Some("support")), ("securty", None), ("", None)] {
        match harness.workspace.resolve_channel(reference, None).await {
            Err(ChannelError::NotFound { suggestion, .. }) => {
                assert_eq!(suggestion.as_deref(), expected)
            }
            other => panic!("{reference} returned {other:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn renamed_channel_resolves_until_archived_and_replaced() {
    let harness = WorkspaceHarness::new().await;
    let known_id = harness.resolve_channel("support").await.visibility.id;
    let resolve_support_channel = async || {
        harness.workspace.clear_access_caches();
        harness.workspace.resolve_channel("#support", Some(&known_id)).await.unwrap()
    };
    let get_notice = async || {
        harness
            .workspace
            .fetch_messages(&resolve_support_channel().await, &harness.request)
            .await
            .0
            .notice
    };

    harness.slack.rename_channel("support", "help");
    assert_eq!(resolve_support_channel().await.to_source().name, "#help");
    assert_contains(get_notice().await.unwrap(), "renamed from #support");
    harness.slack.archive_channel("help");
    assert_contains(get_notice().await.unwrap(), "archived");

    let replacement_id = harness.slack.create_channel("support", &[]);
    harness.slack.remove_bot("support");
    assert_eq!(resolve_support_channel().await.visibility.id.0, replacement_id);
}

#[test]
fn grid_sharing_is_parsed_and_is_not_external() {
    let workspaces = GridSharing::Workspaces(["T1".into(), "T2".into()].into());
    for (mut fields, expected) in [
        (json!({"shared_team_ids": ["T1", "T2"]}), workspaces.clone()),
        (json!({"shared_team_ids": ["E1"], "internal_team_ids": ["T1", "T2"]}), workspaces),
        (json!({"shared_team_ids": ["E1"], "is_global_shared": true}), GridSharing::AllWorkspaces),
        (json!({"shared_team_ids": ["E1"]}), GridSharing::Unknown),
        (json!({}), GridSharing::Unknown),
    ] {
        (fields["id"], fields["is_org_shared"]) = ("C1".into(), true.into());
        let visibility = serde_json::from_value::<Channel>(fields).unwrap().visibility;
        assert_eq!(
            (visibility.grid_sharing, visibility.is_externally_shared),
            (Some(expected), false)
        );
    }
}
