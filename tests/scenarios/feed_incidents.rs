//! A status feed's incident is one item across runs.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};

use crate::support::cli_harness::CliHarness;

struct FeedScenario {
    harness: CliHarness,
    body: Arc<Mutex<String>>,
    start_time: Timestamp,
    run_count: usize,
}

impl FeedScenario {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let harness = CliHarness::new().await;
        let address = listener.local_addr().unwrap();
        harness.write_config(&format!("channels = []\nfeeds = [\"http://{address}/status.rss\"]"));
        let body = Arc::<Mutex<String>>::default();
        let served = body.clone();
        let router = axum::Router::new().fallback(async move || served.lock().unwrap().clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        let start_time = Timestamp::now() - SignedDuration::from_hours(1);
        Self { harness, body, start_time, run_count: 0 }
    }

    /// Serves `entries`, each a guid, a minute and a title, and returns the digest's items as
    /// `priority: title`.
    async fn run_digest(&mut self, entries: &[(&str, i64, &str)]) -> Vec<String> {
        let items = entries.iter().map(|(guid, minute, title)| {
            let date = self.start_time + SignedDuration::from_mins(*minute);
            format!(
                "<item><guid>{guid}</guid><title>{title}</title><pubDate>{date}</pubDate></item>"
            )
        });
        *self.body.lock().unwrap() =
            format!("<rss><channel>{}</channel></rss>", items.collect::<String>());
        self.run_count += 1;
        let command = format!("run --no-model --json --key run-{}", self.run_count);
        let report = self.harness.run_command(&command).await.assert_exit_code(0).parse_json();
        let items = report["items"].as_array().unwrap().iter();
        items
            .map(|item| format!("{}: {}", item["priority"], item["title"]).replace('"', ""))
            .collect()
    }
}

#[tokio::test]
async fn resolution_under_new_guid_closes_incident() {
    let history = [
        ("4", 3, "[RESOLVED] API outage"),
        ("3", 2, "UPDATE: API outage"),
        ("2", 1, "DNS delays"),
        ("1", 0, "API outage"),
    ];
    let mut scenario = FeedScenario::start().await;
    assert_eq!(scenario.run_digest(&history[3..]).await, ["urgent: API outage"]);
    assert_eq!(
        scenario.run_digest(&history[1..]).await,
        ["urgent: UPDATE: API outage", "action: DNS delays"]
    );
    assert_eq!(scenario.run_digest(&history).await, ["action: DNS delays"]);
}

#[tokio::test]
async fn edited_entry_is_update_and_emptied_feed_closes_it_until_relisted() {
    let mut scenario = FeedScenario::start().await;
    assert_eq!(scenario.run_digest(&[("41", 0, "minor delays")]).await, ["action: minor delays"]);
    assert_eq!(scenario.run_digest(&[("41", 1, "full outage")]).await, ["urgent: full outage"]);
    assert_eq!(scenario.run_digest(&[]).await, [""; 0]);
    let digest = scenario.harness.render_digests().pop().unwrap();
    assert!(digest.contains("full outage") && digest.contains("removed from the feed"), "{digest}");
    assert_eq!(scenario.run_digest(&[("41", 2, "full outage")]).await, ["urgent: full outage"]);
}

#[tokio::test]
async fn scheduled_maintenance_is_fyi() {
    let title = "Scheduled maintenance: the database. No outage is expected.";
    let items = FeedScenario::start().await.run_digest(&[("1", 0, title)]).await;
    assert_eq!(items, [format!("fyi: {title}")]);
}
