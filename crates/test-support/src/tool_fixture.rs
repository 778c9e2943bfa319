//! Posts messages as tools send them, and ranks them by rules over several runs.

use std::time::Duration;

use serde_json::{Value, json};
use triage_core::item::Item;

use super::app_harness::AppHarness;

pub const CHANNEL: &str = "alerts";

/// Requires tokio's paused clock.
pub struct ToolFixture(pub AppHarness);

impl ToolFixture {
    pub fn new(settings: &str) -> Self {
        let settings = format!("schedule = \"0 * * * *\"\n{settings}");
        let mut harness = AppHarness::new("2027-01-04T08:10:00Z", &settings);
        harness.use_model = false;
        Self(harness)
    }

    /// Returns the `ts` of `message`, and advances the clock by a minute.
    pub async fn post_message(&self, message: &Value) -> String {
        let ts = self.0.slack.add_raw_message(CHANNEL, message.clone());
        tokio::time::sleep(Duration::from_secs(60)).await;
        ts
    }

    pub async fn post_reply(&self, root: &str, message: &Value) -> String {
        let mut reply = message.clone();
        reply["thread_ts"] = root.into();
        self.post_message(&reply).await
    }

    pub async fn post_user_reply(&self, root: &str, user: &str, text: &str) {
        self.0.slack.add_reply(CHANNEL, root, user, text);
        tokio::time::sleep(Duration::from_secs(60)).await;
    }

    /// Runs a digest three hours later, and returns the items that need a person.
    pub async fn run_digest(&self) -> Vec<Item> {
        tokio::time::sleep(Duration::from_secs(3 * 3600)).await;
        self.0.run_digest().await;
        let items =
            self.0.build_engine().await.repositories.items.list_items("team").await.unwrap();
        items.iter_actionable(self.0.clock.now()).cloned().collect()
    }

    pub async fn run_and_list_titles(&self) -> Vec<String> {
        self.run_digest().await.into_iter().map(|item| item.title).collect()
    }

    /// Returns the text of the posts since the last call.
    pub fn take_digest_text(&self) -> String {
        self.0.slack.take_posts().iter().map(|post| post.content.render_text()).collect()
    }
}

pub fn build_bot_message(fields: Value) -> Value {
    let mut message = json!({"subtype": "bot_message", "bot_id": "B0TOOL", "username": "Tool"});
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    message
}

/// Checks that only b is an item after a fires three times and recovers and b fires once: in one
/// window, across runs, and when a never fired. Returns b's title.
///
/// `shape` has `firing_a`, `recovery_a`, `firing_b`, and `recovery`: `message`, `reply` or `edit`.
pub async fn check_alert_shape(shape: &Value) -> Result<String, String> {
    let mut title = String::new();
    for (firing_count, is_across_runs) in [(3, false), (3, true), (0, true)] {
        if firing_count == 0 && shape["recovery"] != "message" {
            continue;
        }
        let fixture = ToolFixture::new("");
        let mut last_a = String::new();
        for _ in 0..firing_count {
            last_a = fixture.post_message(&shape["firing_a"]).await;
        }
        let b = fixture.post_message(&shape["firing_b"]).await;
        if is_across_runs {
            let titles = fixture.run_and_list_titles().await;
            if titles.len() != 1 + firing_count.min(1) || titles.windows(2).any(|it| it[0] == it[1])
            {
                return Err(format!("before the recovery, the items are {titles:?}"));
            }
        }
        match shape["recovery"].as_str() {
            Some("edit") => {
                fixture.0.slack.replace_message(CHANNEL, &last_a, shape["recovery_a"].clone())
            }
            Some("reply") => drop(fixture.post_reply(&last_a, &shape["recovery_a"]).await),
            _ => drop(fixture.post_message(&shape["recovery_a"]).await),
        }
        let items = fixture.run_digest().await;
        let is_b =
            |item: &Item| item.message_refs.iter().all(|it| it.message.ts() == b.parse().ok());
        match &items[..] {
            [item] if is_b(item) && !fixture.take_digest_text().contains("flapping") => {
                title.clone_from(&item.title)
            }
            _ => {
                let titles: Vec<_> = items.iter().map(|item| &item.title).collect();
                return Err(format!(
                    "firing_count {firing_count}, is_across_runs {is_across_runs}: the items are {titles:?}"
                ));
            }
        }
    }
    Ok(title)
}
