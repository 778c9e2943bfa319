//! Runs the service with a watch in-process, on tokio's paused clock.

use std::sync::Arc;
use std::time::Duration;

use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_engine::context::Engine;
use triage_sandbox::slack::Post;
use triage_server::Service;
use triage_slack::events::{EventHandler, InboundEvent};

use crate::app_harness::AppHarness;
use crate::model_responses::build_order_response;

/// The group `@oncall` has `ben`, and `@leads` has `olga`. No slot is due.
pub struct WatchHarness {
    pub app: AppHarness,
    pub oncall: String,
    pub leads: String,
    replicas: Vec<(Arc<Service>, Arc<dyn EventHandler>)>,
}

impl std::ops::Deref for WatchHarness {
    type Target = AppHarness;

    fn deref(&self) -> &AppHarness {
        &self.app
    }
}

impl WatchHarness {
    /// `settings` is passed to `AppHarness::new`.
    pub fn new(start: &str, settings: &str) -> Self {
        let app = AppHarness::new(start, &format!("schedule = \"0 0 29 2 *\"\n{settings}"));
        app.model.set_response_builder(|input| Ok(build_order_response(input)));
        let oncall = app.slack.set_user_group("oncall", &["ben"]);
        let leads = app.slack.set_user_group("leads", &["olga"]);
        Self { app, oncall, leads, replicas: Vec::new() }
    }

    pub async fn start_replica(&mut self) {
        self.start_engine(self.app.build_engine().await).await;
    }

    pub async fn start_engine(&mut self, engine: Engine) {
        let service = Service::new(engine);
        service.start();
        self.replicas.push((service.clone(), service.create_handler()));
        sleep_seconds(1).await;
    }

    pub async fn stop_replicas(&mut self) {
        for (service, _) in self.replicas.drain(..) {
            service.stop().await;
        }
    }

    /// Delivers `event` to every replica.
    pub fn send_event(&self, event: InboundEvent) {
        self.replicas.iter().for_each(|(_, handler)| drop(handler.handle_event(event.clone())));
    }

    /// Adds a message and sends its event. Returns its `ts`.
    pub fn send_message(&self, channel: &str, user: &str, text: &str) -> String {
        let ts = self.slack.add_message(channel, user, text);
        self.send_message_event(channel, &ts, None);
        ts
    }

    pub fn send_reply(&self, channel: &str, root: &str, user: &str, text: &str) {
        let ts = self.slack.add_reply(channel, root, user, text);
        self.send_message_event(channel, &ts, Some(root));
    }

    pub fn send_message_event(&self, channel: &str, ts: &str, root: Option<&str>) {
        self.send_event(self.build_message_event(channel, ts, root));
    }

    pub async fn click_button(&self, user: &str, post: &Post, label: &str) {
        let button = post.get_button(label);
        self.send_event(InboundEvent::Click {
            user: self.slack.ensure_user(user).as_str().into(),
            action_id: button.action_id,
            value: button.value.unwrap(),
            message: Some((post.channel.as_str().into(), post.ts.parse().unwrap())),
            id: String::new(),
            responder: None,
        });
        sleep_seconds(2).await;
    }

    /// Returns the posts in #triage other than digests.
    pub fn get_watch_posts(&self) -> Vec<Post> {
        let is_watch_post = |post: &Post| {
            let key = post.metadata.as_ref().unwrap()["event_payload"]["key"].as_str().unwrap();
            matches!(IdempotencyKey::parse(key).unwrap().trigger, DeliveryTrigger::Watch(_))
        };
        self.slack.get_posts("triage").into_iter().filter(is_watch_post).collect()
    }

    /// Panics unless the watch has made exactly `N` posts.
    #[track_caller]
    pub fn expect_posts<const N: usize>(&self) -> [Post; N] {
        self.get_watch_posts().try_into().unwrap_or_else(|posts: Vec<Post>| {
            let texts: Vec<_> = posts.iter().map(|post| post.render_text()).collect();
            panic!(
                "expected {N} posts, got {texts:#?}\nlast model input: {:?}",
                self.model.inputs.lock().unwrap().last()
            )
        })
    }
}

pub async fn sleep_seconds(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
