//! Measures each slash command, menu action and view of `serve`, with the watch on.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use test_support::model::Reply;
use triage_sandbox::slack::{Payload, Post, Slack};

use crate::inputs::{INCIDENT_REPORT, MessageGenerator};
use crate::process::{Measurement, read_peak_megabytes, wait_until_idle};
use crate::support::serve_process::{InboundTransport, ServeProcess};
use crate::table::compute_median;
use crate::workload::{BATCH_INTERVAL, Workload};

const USER: &str = "olga";
const TIMEOUT: Duration = Duration::from_secs(60);
/// Slack allows one post per second per channel. This delay is excluded from the measurements.
const POST_INTERVAL: Duration = Duration::from_millis(1_200);

/// What Slack receives when an action is complete.
#[derive(Clone, Copy, Debug)]
enum Completion {
    Acknowledgement,
    /// A reply at the `response_url` that contains this text.
    Reply(&'static str),
    /// A call of this method.
    Call(&'static str),
}

const DIGEST_UPDATE: Completion = Completion::Call("chat.update");
const HOME_UPDATE: Completion = Completion::Call("views.publish");

pub struct ActionBenchmark<'a> {
    workload: &'a Workload,
    slack: &'a Slack,
    server: ServeProcess,
    results: Vec<(String, Measurement)>,
}

impl<'a> ActionBenchmark<'a> {
    pub async fn measure_all_actions(workload: &'a Workload) -> Vec<(String, Measurement)> {
        let start = Instant::now();
        let server = workload.harness.start_server(InboundTransport::Http).await;
        let mut benchmark =
            Self { workload, slack: &workload.harness.slack, server, results: Vec::new() };
        benchmark.record_result("`serve`, until it listens", start.elapsed());

        benchmark.measure_queries().await;
        benchmark = benchmark.restart_server().await;
        benchmark.measure_command("mine", Completion::Reply("you have")).await;
        benchmark.measure_command("catchup", Completion::Reply("Can someone")).await;
        benchmark = benchmark.restart_server().await;
        benchmark.measure_previews().await;
        workload.assert_open_item_count().await;
        benchmark = benchmark.restart_server().await;
        benchmark.measure_home_actions().await;
        benchmark = benchmark.restart_server().await;
        benchmark.measure_menu_actions().await;
        benchmark = benchmark.restart_server().await;
        benchmark.measure_events().await;
        benchmark.measure_follow_up().await;

        let Self { server, mut results, .. } = benchmark;
        wait_until_idle(server.get_pid()).await;
        let (start, peak_megabytes) = (Instant::now(), read_peak_megabytes(server.get_pid()));
        server.terminate_process().await;
        let measurement = Measurement { duration: start.elapsed(), peak_megabytes };
        results.push(("`serve`, stopping".into(), measurement));
        results
    }

    /// Resets the client's rate limiters, which would otherwise delay the next actions.
    async fn restart_server(self) -> Self {
        self.server.terminate_process().await.assert_exit_code(0);
        Self { server: self.workload.harness.start_server(InboundTransport::Http).await, ..self }
    }

    async fn measure_queries(&mut self) {
        let (slack, channel) = (self.slack, &self.workload.channels[0]);
        let link =
            slack.get_permalink(channel, slack.get_messages(channel)[0]["ts"].as_str().unwrap());
        self.measure_command("help", Completion::Acknowledgement).await;
        self.measure_command("status", Completion::Reply("Spent")).await;
        let command = slack.build_command(USER, channel, &format!("why {link}"));
        self.measure_payload("`/triage why`", &command, Completion::Reply("team")).await;
        let (command, answer) =
            (slack.build_command(USER, channel, ""), Completion::Reply("Can someone"));
        self.measure_payload("`/triage`, in a source channel", &command, answer).await;
        let command = slack.build_command(USER, "triage", "team");
        self.measure_payload("`/triage DIGEST`", &command, answer).await;
    }

    async fn measure_previews(&mut self) {
        let slack = self.slack;
        let command = slack.build_command(USER, "triage", "preview");
        let completion = Completion::Reply("in your DMs");
        self.measure_payload("`/triage preview` (paced)", &command, completion).await;
        let preview = find_last_post(slack.get_dms(USER), "Discard");
        let click = slack.build_click(USER, &preview, "Discard");
        self.measure_payload("Discard", &click, Completion::Reply("Discarded")).await;
        let click = slack.build_click(USER, &self.server.request_preview(USER).await, "Post");
        self.measure_payload("Post (paced)", &click, Completion::Reply("Posted.")).await;
    }

    async fn measure_menu_actions(&mut self) {
        self.measure_click("Mine", DIGEST_UPDATE).await;
        self.measure_dialog("Assign…", json!({"selected_user": self.slack.ensure_user("ana")}))
            .await;
        self.measure_click("Change priority to urgent", DIGEST_UPDATE).await;
        self.measure_click("Make a ticket", Completion::Reply("form")).await;
        self.measure_click("Not an item", DIGEST_UPDATE).await;
        self.measure_click("Undo", DIGEST_UPDATE).await;
        self.measure_click("Done", DIGEST_UPDATE).await;
        let tomorrow = Timestamp::now().as_second() + 86_400;
        self.measure_dialog("Snooze until…", json!({"selected_date_time": tomorrow})).await;
        self.measure_click("Snooze", DIGEST_UPDATE).await;

        let channel = &self.workload.channels[1];
        let ts = self.slack.add_message(channel, "ana", "The quarterly numbers moved.");
        let shortcut = self.slack.build_shortcut(USER, channel, &ts, "track_this");
        self.measure_payload("Track this", &shortcut, Completion::Reply("Tracked in")).await;
    }

    async fn measure_home_actions(&mut self) {
        let event = self.slack.build_home_opened_event(USER, "home");
        self.measure_payload("App Home", &event, HOME_UPDATE).await;
        for (action, label) in [
            ("Mute this alert", "Mute this alert"),
            ("Done", "Done"),
            ("A filter", "Unassigned"),
            ("Refresh", "Refresh"),
        ] {
            let click = self.slack.build_home_click(USER, label);
            self.measure_payload(&format!("{action}, in App Home"), &click, HOME_UPDATE).await;
        }
    }

    /// Sends an urgent report, and then the workload's event rate until its batch is almost due.
    async fn measure_events(&mut self) {
        let (slack, channels) = (self.slack, &self.workload.channels);
        let (rate, batch_interval) =
            (self.workload.size.events_per_second, BATCH_INTERVAL.unsigned_abs());
        let mut generator = MessageGenerator::new(slack);
        wait_until_idle(self.server.get_pid()).await;
        let (start, post_count) = (Instant::now(), slack.count_calls("chat.postMessage"));
        let ts = slack.add_message(&channels[2], "ana", INCIDENT_REPORT);
        self.server.send_payload(&slack.build_message_event(&channels[2], &ts)).await;

        let mut latencies = Vec::new();
        let mut interval = tokio::time::interval(Duration::from_secs(1) / rate);
        let event_count = rate as usize * batch_interval.as_secs() as usize * 9 / 10;
        for channel in channels.iter().cycle().take(event_count) {
            interval.tick().await;
            let event = slack.build_message_event(channel, &generator.add_routine_message(channel));
            let sent_at = Instant::now();
            self.server.send_payload(&event).await;
            latencies.push(sent_at.elapsed());
        }
        self.record_result("Acknowledging an event (median)", compute_median(latencies));
        self.wait_until("the alert", || slack.count_calls("chat.postMessage") > post_count).await;
        let delay = start.elapsed().saturating_sub(batch_interval);
        self.record_result("Event to alert, less `batch_interval`", delay);
        wait_until_idle(self.server.get_pid()).await;
        assert!(slack.get_posts("triage").pop().unwrap().render_text().contains("cannot pay"));
    }

    async fn measure_follow_up(&mut self) {
        let answer = json!({"cite": [], "answer": "Nothing."});
        self.workload.harness.api.set_default_reply(Reply::StructuredOutput(answer));
        let root = self.find_digest().ts;
        let mention = self.slack.simulate_app_mention("triage", &root, USER, "What was shipped?");
        tokio::time::sleep(POST_INTERVAL).await;
        let completion = Completion::Call("chat.postMessage");
        self.measure_payload("A question in the digest's thread", &mention, completion).await;
    }

    async fn measure_command(&mut self, text: &str, completion: Completion) {
        let command = self.slack.build_command(USER, "triage", text);
        self.measure_payload(&format!("`/triage {text}`"), &command, completion).await;
    }

    /// Chooses `label` on the first item of the newest digest that has that action.
    async fn measure_click(&mut self, label: &str, completion: Completion) -> Payload {
        wait_until_idle(self.server.get_pid()).await;
        let click = self.slack.build_click(USER, &self.find_digest(), label);
        self.measure_payload(label, &click, completion).await;
        click
    }

    async fn measure_dialog(&mut self, label: &str, choice: Value) {
        let click = self.measure_click(label, Completion::Call("views.open")).await;
        let modal = self.slack.wait_for_value(label, |slack| slack.get_modal(&click)).await;
        let submission = self.slack.build_submission(USER, &modal, choice);
        self.measure_payload(&format!("{label}, submitted"), &submission, DIGEST_UPDATE).await;
    }

    /// Records the time from sending `payload` to the idle server until `completion`.
    async fn measure_payload(&mut self, action: &str, payload: &Payload, completion: Completion) {
        wait_until_idle(self.server.get_pid()).await;
        let (slack, start) = (self.slack, Instant::now());
        slack.reset_call_counts();
        self.server.send_payload(payload).await;
        let is_complete = || match completion {
            Completion::Acknowledgement => true,
            Completion::Call(method) => slack.count_calls(method) > 0,
            Completion::Reply(text) => {
                slack.get_url_replies(payload).iter().any(|it| it.render_text().contains(text))
            }
        };
        self.wait_until(&format!("{completion:?} after {action}"), is_complete).await;
        self.record_result(action, start.elapsed());
    }

    /// Polls with a 100 µs sleep, a shorter interval than the tests use.
    async fn wait_until(&self, description: &str, is_done: impl Fn() -> bool) {
        let start = Instant::now();
        while !is_done() {
            assert!(
                start.elapsed() < TIMEOUT,
                "timed out after {TIMEOUT:?} waiting for {description}:\n{}",
                self.server.get_log()
            );
            tokio::time::sleep(Duration::from_micros(100)).await;
        }
    }

    fn record_result(&mut self, action: &str, duration: Duration) {
        let peak_megabytes = read_peak_megabytes(self.server.get_pid());
        self.results.push((action.into(), Measurement { duration, peak_megabytes }));
    }

    fn find_digest(&self) -> Post {
        let mut posts = self.slack.get_posts("triage");
        posts.retain(|post| post.thread.is_none() && post.text.contains("need a person"));
        find_last_post(posts, "Assign…")
    }
}

fn find_last_post(posts: Vec<Post>, label: &str) -> Post {
    let has_button = |post: &Post| post.extract_buttons().iter().any(|it| it.label == label);
    posts.into_iter().rfind(has_button).unwrap_or_else(|| panic!("no post has the button {label}"))
}
