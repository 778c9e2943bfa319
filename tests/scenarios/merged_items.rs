//! Items that merge several alerts or requests.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::app_harness::AppHarness;
use crate::support::model_responses::build_citation;

struct MergedItemFixture(AppHarness);

impl MergedItemFixture {
    fn new() -> Self {
        Self(AppHarness::new("2027-01-04T08:10:00Z", "schedule = \"0 * * * *\""))
    }

    /// Posts `text` and ten filler messages, so that no later run includes it as context of a cited
    /// message.
    fn post_alert(&self, channel: &str, text: &str) -> String {
        let post_bot_message = |text: &str| {
            self.0.slack.add_raw_message(
                channel,
                json!({"bot_id": "B0PAGER", "username": "Pager", "text": text}),
            )
        };
        let ts = post_bot_message(text);
        (0..10)
            .for_each(|index| drop(post_bot_message(&format!("Nightly report {index} is ready"))));
        ts
    }

    /// Runs a digest with `build_response` as the model, and returns whether any item is open.
    async fn has_open_item_after(
        &self,
        build_response: impl Fn(&str) -> Value + Send + 'static,
    ) -> bool {
        tokio::time::sleep(Duration::from_secs(2 * 3600)).await;
        self.0.model.set_response_builder(move |model_input| Ok(build_response(model_input)));
        self.0.run_digest().await;
        let items =
            self.0.build_engine().await.repositories.items.list_items("team").await.unwrap();
        items.iter_actionable(self.0.clock.now()).next().is_some()
    }

    async fn merge_into_item(&self, quotes: [&'static str; 2]) {
        let build_response = move |model_input: &str| {
            let cite = quotes.map(|quote| build_citation(model_input, quote));
            json!({"items": [{"priority": "urgent", "title": "Two at once", "cite": cite}]})
        };
        assert!(self.has_open_item_after(build_response).await);
    }

    /// As `has_open_item_after`, with a model that dismisses every message as routine.
    async fn has_open_item(&self) -> bool {
        let message_ids: Vec<usize> = (1..50).collect();
        self.has_open_item_after(move |_| json!({"items": [], "passed": {"routine": message_ids}}))
            .await
    }

    async fn with_two_disk_alerts(second_channel: &str) -> Self {
        let fixture = Self::new();
        fixture.post_alert("alerts", "[FIRING] DiskFull host=db1");
        fixture.post_alert(second_channel, "[FIRING] DiskFull host=db2");
        fixture.merge_into_item(["host=db1", "host=db2"]).await;
        fixture
    }
}

#[tokio::test(start_paused = true)]
async fn merged_item_is_open_only_while_any_alert_fires() {
    let fixture = MergedItemFixture::with_two_disk_alerts("alerts").await;
    for (state, host, is_open) in [
        ("RESOLVED", "db2", true),
        ("FIRING", "db2", true),
        ("RESOLVED", "db1", true),
        ("RESOLVED", "db2", false),
    ] {
        let ts = fixture.post_alert("alerts", &format!("[{state}] DiskFull host={host}"));
        if state == "RESOLVED" {
            fixture.0.slack.add_reaction("alerts", &ts, "olga", "white_check_mark");
        }
        assert_eq!(fixture.has_open_item().await, is_open, "{state} {host}");
    }
    fixture.post_alert("alerts", "[FIRING] DiskFull host=db1");
    assert!(fixture.has_open_item_after(|_| json!({"items": []})).await);
    fixture.post_alert("alerts", "[RESOLVED] DiskFull host=db1");
    assert!(!fixture.has_open_item().await);
}

#[tokio::test(start_paused = true)]
async fn alert_in_unread_channel_stays_unresolved() {
    let fixture = MergedItemFixture::with_two_disk_alerts("support").await;
    fixture.post_alert("alerts", "[RESOLVED] DiskFull host=db1");
    fixture.0.slack.remove_bot("support");
    assert!(fixture.has_open_item().await);
    fixture.0.slack.invite_bot("support");
    assert!(fixture.has_open_item().await);
    fixture.post_alert("support", "[RESOLVED] DiskFull host=db2");
    assert!(!fixture.has_open_item().await);
}

#[tokio::test(start_paused = true)]
async fn alert_resolves_in_merged_and_separate_items() {
    let fixture = MergedItemFixture::with_two_disk_alerts("alerts").await;
    fixture.post_alert("alerts", "[FIRING] DiskFull host=db1");
    fixture.post_alert("alerts", "[FIRING] DiskFull host=db2");
    assert!(fixture.has_open_item_after(|_| json!({"items": []})).await);
    fixture.post_alert("alerts", "[RESOLVED] DiskFull host=db1");
    assert!(fixture.has_open_item().await);
    fixture.post_alert("alerts", "[RESOLVED] DiskFull host=db2");
    assert!(!fixture.has_open_item().await);
}

#[tokio::test(start_paused = true)]
async fn withdrawal_closes_merged_item_only_without_other_open_requests() {
    for (second_requester, is_answered, is_open) in
        [("ben", false, true), ("ben", true, false), ("ana", false, false)]
    {
        let (fixture, question) =
            (MergedItemFixture::new(), "Can someone tell me why exports fail");
        let slack = &fixture.0.slack;
        let first = slack.add_message("support", "ana", &format!("{question} for Orbit?"));
        let second =
            slack.add_message("alerts", second_requester, &format!("{question} for Tycho?"));
        fixture.merge_into_item(["for Orbit", "for Tycho"]).await;
        if is_answered {
            slack.add_reply("alerts", &second, "olga", "You can run it again from the admin page.");
            assert!(fixture.has_open_item().await);
        }
        slack.add_reply("support", &first, "ana", "Never mind, it works now.");
        assert_eq!(fixture.has_open_item().await, is_open, "{second_requester}, {is_answered}");
    }
}
