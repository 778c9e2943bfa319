//! A running service for a team with customer channels, and the team's actions in Slack.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use triage_core::id::MessageId;
use triage_sandbox::slack::{Post, Slack};
use triage_server::Service;
use triage_slack::events::{DialogChoice, InboundEvent, Responder};

use crate::support::app_harness::AppHarness;

pub struct TeamFixture {
    pub harness: AppHarness,
    pub service: Arc<Service>,
}

pub fn add_customer(slack: &Slack, number: usize) {
    let (channel, user) = (format!("ext-{number:02}"), format!("customer{number:02}"));
    slack.create_private_channel(&channel, &["olga", "ana", "ben"]);
    slack.share_channel(&channel);
    slack.join_channel(&channel, &slack.ensure_external_user(&user));
}

impl TeamFixture {
    /// `time` is a day of January 2026 and a time in UTC.
    pub async fn advance_clock_to(&self, time: &str) {
        self.harness.clock.sleep_until(&format!("2026-01-{time}:00Z")).await;
    }

    /// Adds a message of customer `number`, and sends its event. Returns its `ts`.
    pub fn add_request(&self, number: usize, text: &str) -> String {
        let (slack, channel) = (&self.harness.slack, format!("ext-{number:02}"));
        let ts = slack.add_message(&channel, &format!("customer{number:02}"), text);
        self.service.create_handler().handle_event(InboundEvent::MessageChanged {
            channel: slack.get_channel_id(&channel).as_str().into(),
            new_ts: ts.parse().ok(),
            root: None,
        });
        ts
    }

    /// Each of `customers` asks a question, which is answered `minutes` later.
    pub async fn add_answered_requests(&self, customers: std::ops::Range<usize>, minutes: u64) {
        for number in customers {
            let root = self.add_request(number, &format!("Can someone resend invoice {number}?"));
            tokio::time::sleep(Duration::from_mins(minutes)).await;
            self.answer_request(number, &root);
        }
    }

    pub fn answer_request(&self, number: usize, root: &str) {
        let (slack, channel) = (&self.harness.slack, format!("ext-{number:02}"));
        slack.add_reply(&channel, root, "ana", "Done, I have fixed it.");
        slack.add_reply(&channel, root, &format!("customer{number:02}"), "Perfect, thank you!");
    }

    /// Returns the top-level posts in #triage whose key has `trigger`, such as `slot` or `watch`.
    pub fn list_posts(&self, trigger: &str) -> Vec<Post> {
        let mut posts = self.harness.slack.get_posts("triage");
        posts.retain(|post| {
            let key = &post.metadata.as_ref().unwrap()["event_payload"]["key"];
            key.as_str().unwrap().starts_with(&format!("team/0/{trigger}/"))
        });
        posts
    }

    pub fn fire_alert(&self, name: &str) {
        let text = format!("[FIRING:1] {name} severity=warning");
        let message = json!({"subtype": "bot_message", "bot_id": "B1", "username": "Alertmanager", "text": text});
        self.harness.slack.add_raw_message("alerts", message);
    }

    pub fn render_last_digest(&self) -> String {
        self.list_posts("slot").pop().unwrap().render_text()
    }

    /// Runs the clock in real time meanwhile, because replies go to the fake Slack over a socket.
    async fn send_event<T>(
        &self,
        event: InboundEvent,
        probe: impl FnMut(&Slack) -> Option<T>,
    ) -> T {
        tokio::time::resume();
        self.service.create_handler().handle_event(event);
        let result = self.harness.slack.wait_for_value("the response", probe).await;
        tokio::time::pause();
        tokio::time::sleep(Duration::from_secs(10)).await;
        result
    }

    /// Chooses `label` in the newest digest, for the item whose title has `title`.
    pub async fn choose_option(&self, user: &str, title: &str, label: &str) -> Option<Value> {
        self.choose_post_option(&self.list_posts("slot").pop().unwrap(), user, title, label).await
    }

    /// Returns the modal that `label` opens.
    pub async fn choose_post_option(
        &self,
        post: &Post,
        user: &str,
        title: &str,
        label: &str,
    ) -> Option<Value> {
        let slack = &self.harness.slack;
        let items =
            self.harness.build_engine().await.repositories.items.list_items("team").await.unwrap();
        let id = items.iter().find(|item| item.title.contains(title)).unwrap().id.to_string();
        let button = (post.extract_buttons().into_iter())
            .find(|button| button.label == label && format!("{button:?}").contains(&id))
            .unwrap_or_else(|| panic!("no {label:?} for {title:?} in:\n{}", post.render_text()));
        let click = slack.build_button_click(user, post, &button);
        self.service.create_handler().handle_event(InboundEvent::Click {
            user: slack.ensure_user(user).as_str().into(),
            action_id: button.action_id,
            value: button.value.unwrap(),
            message: Some((post.channel.as_str().into(), post.ts.parse().unwrap())),
            id: click.body["trigger_id"].as_str().unwrap().into(),
            responder: None,
        });
        tokio::time::sleep(Duration::from_secs(10)).await;
        slack.get_modal(&click)
    }

    pub async fn submit_dialog(&self, title: &str, label: &str, choice: DialogChoice) {
        let modal = self.choose_option("olga", title, label).await.unwrap();
        self.service.create_handler().handle_event(InboundEvent::Submission {
            user: self.harness.slack.ensure_user("olga").as_str().into(),
            context: serde_json::from_str(modal["private_metadata"].as_str().unwrap()).unwrap(),
            choice,
        });
        tokio::time::sleep(Duration::from_secs(10)).await;
    }

    /// Returns the reply to `/triage text` in #triage that contains `expected`.
    pub async fn send_command(&self, user: &str, text: &str, expected: &str) -> String {
        let slack = &self.harness.slack;
        let payload = slack.build_command(user, "triage", text);
        let body = &payload.body;
        let get_field = |name: &str| body[name].as_str().unwrap();
        let event = InboundEvent::Command {
            user: get_field("user_id").into(),
            channel: get_field("channel_id").into(),
            text: text.into(),
            id: get_field("trigger_id").into(),
            responder: Responder::new(get_field("response_url").into()),
        };
        let find_reply = |slack: &Slack| {
            let texts = slack
                .get_url_replies(&payload)
                .into_iter()
                .map(|reply| reply.content.render_text());
            Some(texts.collect::<String>()).filter(|text| text.contains(expected))
        };
        self.send_event(event, find_reply).await
    }

    pub async fn track_message(&self, channel: &str, ts: &str) {
        let slack = &self.harness.slack;
        let payload = slack.build_shortcut("ana", channel, ts, "track_this");
        let body = &payload.body;
        let event = InboundEvent::TrackMessage {
            user: slack.ensure_user("ana").as_str().into(),
            channel: slack.get_channel_id(channel).as_str().into(),
            message: MessageId::Slack { ts: ts.parse().unwrap(), thread: None },
            responder: Responder::new(body["response_url"].as_str().unwrap().into()),
        };
        self.send_event(event, |slack| slack.get_url_replies(&payload).pop()).await;
    }

    pub async fn render_home(&self, user: &str) -> String {
        let user_id = self.harness.slack.ensure_user(user).as_str().into();
        self.send_home_event(user, InboundEvent::HomeOpened { user: user_id }).await
    }

    /// Uses the first control with `label` on App Home, and returns the new view.
    pub async fn click_home(&self, user: &str, label: &str) -> String {
        let button = self.harness.slack.get_home_view(user).unwrap().get_button(label);
        let event = InboundEvent::Click {
            user: self.harness.slack.ensure_user(user).as_str().into(),
            action_id: button.action_id,
            value: button.value.unwrap(),
            message: None,
            id: String::new(),
            responder: None,
        };
        self.send_home_event(user, event).await
    }

    async fn send_home_event(&self, user: &str, event: InboundEvent) -> String {
        self.service.create_handler().handle_event(event);
        tokio::time::sleep(Duration::from_mins(2)).await;
        self.harness.slack.get_home_view(user).unwrap().render_text()
    }
}
