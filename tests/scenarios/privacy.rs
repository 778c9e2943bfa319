//! Private content and secrets do not leak, and no message triggers a mention notification.

use serde_json::json;
use test_support::model::Reply;
use triage_sandbox::demo::get_leaked_token;
use triage_sandbox::slack::{BOT_TOKEN, Fault};

use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::CliHarness;
use crate::support::model_responses;

const SECRET: &str = "Who rotated the vault key?";

async fn create_harness_with_private_source(settings: &str) -> CliHarness {
    let harness = CliHarness::new().await;
    harness.slack.create_private_channel("security", &["olga"]);
    harness.slack.add_message("security", "olga", SECRET);
    harness.slack.add_message("support", "ana", "Is checkout down?");
    harness.write_config(&format!("channels = [\"#support\", \"#security\"]\n{settings}"));
    harness
}

#[track_caller]
fn assert_no_leak(harness: &CliHarness, texts: Vec<String>) {
    let model_inputs =
        harness.api.get_requests().into_iter().map(|request| request.get_input_text());
    let id = harness.slack.get_channel_id("security");
    for text in texts.into_iter().chain(model_inputs) {
        assert!(
            ["vault", "security", &id].iter().all(|private_text| !text.contains(private_text)),
            "{text}"
        );
    }
}

fn debug_format_posts(posts: Vec<triage_sandbox::slack::Post>) -> Vec<String> {
    assert!(!posts.is_empty());
    posts.iter().map(|post| format!("{post:?}")).collect()
}

#[tokio::test]
async fn private_source_is_withheld_from_public_digest_and_reported_only_to_owners() {
    let harness = create_harness_with_private_source("").await;
    let report = harness.run_command("run --json").await.assert_exit_code(3).parse_json();
    assert_eq!(
        (&report["sources"][1]["name"], &report["sources"][1]["status"]),
        (&json!("#security"), &json!("unread"))
    );
    assert_no_leak(&harness, debug_format_posts(harness.slack.get_posts("triage")));
    assert!(
        harness.render_dms("olga")[0].contains(r##"share = ["#security"]"##),
        "{:?}",
        harness.render_dms("olga")
    );

    harness.write_config("channels = [\"#support\", \"#security\"]\nshare = \"Security\"");
    harness.run_command("run --key shared").await.assert_exit_code(0);
    assert!(
        harness.render_digests()[1].contains(SECRET),
        "the cursor of a withheld source must not advance"
    );
}

#[tokio::test]
async fn share_does_not_apply_to_guest_preview() {
    let harness = create_harness_with_private_source("share = [\"#security\"]").await;
    let guest = harness.slack.ensure_guest("gus");
    harness.slack.join_channel("support", "gus");
    harness.run_command(&format!("preview --dm {guest}")).await.assert_exit_code(3);
    assert!(harness.render_dms("gus")[0].contains("checkout"));
    assert_no_leak(&harness, debug_format_posts(harness.slack.get_dms("gus")));
    assert!(
        harness
            .slack
            .get_dms("gus")
            .iter()
            .flat_map(|post| post.extract_buttons())
            .all(|button| button.label != "Post")
    );
}

#[tokio::test]
async fn private_text_does_not_leak_through_item_of_other_source() {
    let harness = create_harness_with_private_source("share = [\"#security\"]").await;
    harness.api.set_response_builder(|model_input| {
        let item = model_responses::build_item(
            model_input,
            "action",
            "Checkout broke with the vault key",
            "checkout down",
        );
        Reply::StructuredOutput(json!({"items": [item]}))
    });
    harness
        .run_command("run")
        .await
        .assert_exit_code(0)
        .assert_output_contains("broke with the vault key");

    let guest = harness.slack.ensure_guest("gus");
    harness.slack.join_channel("support", "gus");
    harness.run_command(&format!("preview --dm {guest}")).await.assert_exit_code(3);
    assert!(!debug_format_posts(harness.slack.get_dms("gus")).concat().contains("vault"));
}

#[tokio::test]
async fn open_item_is_withheld_with_its_source() {
    let harness = create_harness_with_private_source("").await;
    harness.slack.create_private_channel("leads", &["olga"]);
    harness.write_config("channels = [\"#support\", \"#security\"]\npost_to = \"#leads\"");
    harness
        .run_command("run --key before")
        .await
        .assert_exit_code(0)
        .assert_output_contains(SECRET);

    harness.slack.join_channel("leads", "ben");
    harness
        .run_command("run --key after")
        .await
        .assert_exit_code(3)
        .assert_output_contains("ben can read post_to but cannot open it");
    let after = format!("{:?}", harness.slack.get_posts("leads").pop().unwrap());
    assert!(after.contains("checkout") && !after.contains("vault"), "{after}");
}

#[tokio::test]
async fn public_source_is_withheld_when_guest_recipient_is_not_member() {
    let harness = CliHarness::new().await;
    harness.slack.ensure_guest("gus");
    harness.slack.join_channel("triage", "gus");
    harness.slack.add_message("support", "ana", "Is checkout down?");
    harness.run_command("run").await.assert_exit_code(3);
    assert!(
        harness.render_digests()[0].contains("#support")
            && !harness.render_digests()[0].contains("checkout"),
        "{}",
        harness.render_digests()[0]
    );
}

#[tokio::test]
async fn failed_access_check_withholds_source() {
    let harness = create_harness_with_private_source("").await;
    harness.slack.set_call_hook(|call| {
        (call.method == "conversations.members").then_some(Fault::Error("missing_scope"))
    });
    harness.run_command("run").await.assert_exit_code(3);
    assert!(!harness.render_digests()[0].contains("checkout"));
    assert_no_leak(&harness, debug_format_posts(harness.slack.get_posts("triage")));
}

#[tokio::test]
async fn pasted_token_is_redacted_from_model_input_digest_record_and_log() {
    let harness = CliHarness::new().await;
    let token = get_leaked_token();
    harness.slack.add_message(
        "support",
        "ana",
        &format!("Why does {token} fail on postgres://app:hunter2secret@db/app?"),
    );
    let output = harness.run_command("run --log-level debug").await.assert_exit_code(0);
    assert!(!output.stderr.contains("Why does"), "logs must contain no message text");

    let records = std::fs::read_dir(harness.resolve_path("state/records")).unwrap();
    let records = records.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let outputs = [output.stdout, output.stderr, harness.api.get_requests()[0].body.to_string()];
    for text in
        outputs.into_iter().chain(debug_format_posts(harness.slack.get_all_posts())).chain(records)
    {
        assert!(
            [&token, "hunter2secret", BOT_TOKEN].iter().all(|secret| !text.contains(secret)),
            "{text}"
        );
    }
}

#[tokio::test]
async fn cli_environment_excludes_unrelated_secrets() {
    let mut harness = CliHarness::new().await;
    for name in ["SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN"]
    {
        harness.set_env(name, "not-for-the-model");
    }
    let (dump, fake_claude) = (harness.resolve_path("env"), harness.claude_path.clone());
    harness.claude_path = harness.write_script(
        "env-dump-claude",
        &format!("env >{}; exec {} \"$@\"", dump.display(), fake_claude.display()),
    );
    harness.write_config("");
    harness.slack.add_message("support", "ana", "Is checkout down?");
    harness.run_command("run").await.assert_exit_code(0);
    let environment = std::fs::read_to_string(dump).unwrap();
    assert!(environment.contains("ANTHROPIC_API_KEY="));
    assert!(
        ["SLACK", "not-for-the-model", BOT_TOKEN]
            .iter()
            .all(|secret| !environment.contains(secret)),
        "{environment}"
    );
}

#[tokio::test]
async fn mention_in_model_response_does_not_notify() {
    let harness = CliHarness::new().await;
    let feed = crate::fetching::FakeFeed::start_server().await;
    feed.set_entries(&[("inc-1", "<!channel> p95 > 2s & rising", jiff::Timestamp::now())]);
    harness.write_config(&format!("feeds = \"{}\"", feed.url));
    harness.api.set_response_builder(|model_input| {
        let mut item = model_responses::build_item(
            model_input,
            "urgent",
            "<!channel> p95 > 2s & rising <!subteam^S0TEST> <@U0TEST>",
            "2s & rising",
        );
        item["next"] = "Tell @here and <!everyone>".into();
        Reply::StructuredOutput(json!({"items": [item]}))
    });
    harness.run_command("run").await.assert_exit_code(0);

    let post = &harness.slack.get_posts("triage")[0];
    assert_eq!(post.extract_mentions(), [""; 0]);
    assert!(post.render_text().contains("p95 > 2s & rising"), "{}", post.render_text());
    assert_eq!(post.extract_links(), ["https://status.example.com/inc-1"]);
}

#[tokio::test]
async fn feed_path_token_appears_only_in_json_output() {
    const TOKEN: &str = "0a0b0c0d0e0f0a0b";
    let mut harness = CliHarness::new().await;
    harness.set_env("SLACK_TRIAGE_LOG", "debug");
    let feed = crate::fetching::FakeFeed::start_server().await;
    let url = feed.url.replace("/history", &format!("/{TOKEN}/history"));
    harness.write_config(&format!("feeds = \"{url}\""));
    let title = format!("Is {TOKEN} down?");
    for (key, status) in [("unread", 3), ("read", 0)] {
        let brief_output = harness.run_command("brief").await;
        let run =
            harness.run_command(&format!("run --json --key {key}")).await.assert_exit_code(status);
        assert_eq!(run.parse_json()["sources"][2]["name"], url.split('?').next().unwrap());
        let (posts, requests) = (harness.slack.get_all_posts(), harness.api.get_requests());
        let all_output = format!(
            "{}{}{}{posts:?}{requests:?}",
            brief_output.stdout, brief_output.stderr, run.stderr
        );
        assert!(
            all_output.contains("/[secret]/history.atom") && !all_output.contains(TOKEN),
            "{all_output}"
        );
        feed.set_entries(&[("inc-1", &title, jiff::Timestamp::now())]);
    }
}

#[tokio::test(start_paused = true)]
async fn expiry_deletes_titles_of_removed_digest_and_keeps_checkpoint() {
    let mut harness = AppHarness::new("2027-01-04T15:30:00Z", "");
    harness.slack.add_message("support", "ana", SECRET);
    harness.run_digest().await;
    let contains_title = async |harness: &AppHarness| {
        let entries = harness.store.list("", "").await.unwrap();
        entries.iter().any(|entry| entry.value.contains(SECRET))
    };
    let delete_expired_state_after = async |harness: &AppHarness, days: i64| {
        harness.clock.add_offset(jiff::SignedDuration::from_hours(24 * days));
        triage_engine::jobs::delete_expired_state(&harness.build_engine().await).await;
    };

    harness.config.digests[0].name = "other".into();
    delete_expired_state_after(&harness, 44).await;
    assert!(contains_title(&harness).await);
    harness.config.digests[0].name = "team".into();
    delete_expired_state_after(&harness, 2).await;
    assert!(contains_title(&harness).await, "a digest that is only paused keeps its items");
    harness.config.digests[0].name = "other".into();
    delete_expired_state_after(&harness, 0).await;
    assert!(!contains_title(&harness).await);
    assert!(
        harness
            .build_engine()
            .await
            .repositories
            .checkpoints
            .get_checkpoint("team")
            .await
            .unwrap()
            .is_some()
    );
}

/// Ensures that a call that needs a scope outside the manifest fails in every test.
#[tokio::test]
async fn sandbox_scopes_match_manifest() {
    let manifest = include_str!("../../deploy/slack-manifest.yml");
    let manifest: serde_json::Value = serde_saphyr::from_str(manifest).unwrap();
    let harness = AppHarness::new("2027-01-04T08:00:00Z", "");
    let granted = harness.build_dependencies().await.slack.identity().scopes.clone();
    assert_eq!(serde_json::json!(granted), manifest["oauth_config"]["scopes"]["bot"]);
}
