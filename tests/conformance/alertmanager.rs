//! A real Alertmanager, on loopback, sends its default Slack notifications to a webhook receiver.

use std::process::Stdio;
use std::time::Duration;

use axum::{Json, Router, routing};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::support::tool_fixture::{ToolFixture, build_bot_message};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Each step fires (`true`) or resolves an alert on an instance.
const STEPS: [(&str, &str, bool); 10] = [
    ("DiskFull", "db-1:9100", true),
    ("DiskFull", "db-2:9100", true),
    ("QueueLag", "db-1:9100", true),
    ("DiskFull", "db-3:9100", true),
    ("DiskFull", "db-1:9100", false),
    ("DiskFull", "db-3:9100", false),
    ("DiskFull", "db-2:9100", false),
    ("DiskFull", "db-2:9100", true),
    ("QueueLag", "db-1:9100", false),
    ("DiskFull", "db-2:9100", false),
];

struct Alertmanager {
    alerts_url: String,
    notifications: mpsc::UnboundedReceiver<Value>,
    _process: Child,
    _directory: tempfile::TempDir,
}

impl Alertmanager {
    async fn start(group_by: &str) -> Self {
        let receiver = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let webhook_url = format!("http://{}/", receiver.local_addr().unwrap());
        let (sender, notifications) = mpsc::unbounded_channel();
        let record_notification = async move |Json(payload): Json<Value>| {
            sender.send(payload).unwrap();
            "ok"
        };
        tokio::spawn(
            axum::serve(receiver, Router::new().route("/", routing::post(record_notification)))
                .into_future(),
        );

        let directory = tempfile::tempdir().unwrap();
        let config = format!(
            "route: {{receiver: slack, group_by: {group_by}, group_wait: 0s, group_interval: 1s}}\n\
             receivers: [{{name: slack, slack_configs: [{{api_url: '{webhook_url}', send_resolved: true}}]}}]\n"
        );
        std::fs::write(directory.path().join("alertmanager.yml"), config).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
        let process = Command::new("prometheus-alertmanager")
            .current_dir(directory.path())
            .env_clear()
            .args([
                "--config.file=alertmanager.yml",
                "--storage.path=data",
                "--cluster.listen-address=",
            ])
            .arg(format!("--web.listen-address={address}"))
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("prometheus-alertmanager is not installed; see .ci/tools.sh");
        let wait_until_listening = async {
            while tokio::net::TcpStream::connect(address).await.is_err() {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(TIMEOUT, wait_until_listening).await.expect("Alertmanager did not start");
        let alerts_url = format!("http://{address}/api/v2/alerts");
        Self { alerts_url, notifications, _process: process, _directory: directory }
    }

    /// Returns the notification that the change causes, as a history message.
    async fn update_alert(&mut self, name: &str, instance: &str, is_firing: bool) -> Value {
        let ends_at = Timestamp::now() + SignedDuration::from_hours(is_firing.into());
        let labels =
            json!({"alertname": name, "instance": instance, "job": "node", "severity": "warning"});
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request =
            client.post(&self.alerts_url).json(&json!([{"labels": labels, "endsAt": ends_at}]));
        request.send().await.unwrap().error_for_status().unwrap();
        let payload = timeout(TIMEOUT, self.notifications.recv()).await;
        build_bot_message(payload.expect("Alertmanager sent no notification").unwrap())
    }
}

/// Checks after each step that there is one item for each group with a firing alert, both with a
/// digest after every step and with a single digest.
async fn check_route(group_by: &str, get_group: fn(&str, &str) -> String) {
    let mut alertmanager = Alertmanager::start(group_by).await;
    let mut notifications = Vec::new();
    for (name, instance, is_firing) in STEPS {
        notifications.push(alertmanager.update_alert(name, instance, is_firing).await);
    }
    drop(alertmanager);
    tokio::time::pause();
    let across_runs = ToolFixture::new("");
    let mut firing = std::collections::BTreeSet::new();
    for (index, (name, instance, is_firing)) in STEPS.into_iter().enumerate() {
        if is_firing {
            firing.insert((name, instance));
        } else {
            firing.remove(&(name, instance));
        }
        let groups: std::collections::BTreeSet<_> =
            firing.iter().map(|(name, instance)| get_group(name, instance)).collect();
        let one_window = ToolFixture::new("");
        for notification in &notifications[..=index] {
            one_window.post_message(notification).await;
        }
        across_runs.post_message(&notifications[index]).await;
        let sent: Vec<_> =
            notifications[..=index].iter().map(|it| &it["attachments"][0]["title"]).collect();
        for (mode, fixture) in [("one window", &one_window), ("across runs", &across_runs)] {
            let titles = fixture.run_and_list_titles().await;
            assert_eq!(titles.len(), groups.len(), "{mode}: {titles:#?} after {sent:#?}");
        }
    }
}

#[tokio::test]
async fn route_grouped_by_name_has_one_item_per_name() {
    check_route("[alertname]", |name, _| name.to_owned()).await;
}

#[tokio::test]
async fn ungrouped_route_has_one_item_per_alert() {
    check_route("['...']", |name, instance| format!("{name} {instance}")).await;
}

#[tokio::test]
async fn route_without_grouping_labels_has_one_item() {
    check_route("[]", |_, _| String::new()).await;
}
