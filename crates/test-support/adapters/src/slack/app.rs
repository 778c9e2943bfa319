//! A test app that records the payloads that its handler receives.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use triage_sandbox::slack::{self as sandbox, APP_TOKEN, SIGNING_SECRET, Server, Slack};
use triage_slack::events::socket::{self, SocketError};
use triage_slack::events::{Ack, EventHandler, EventReceiver, InboundEvent, http};

pub const ENTERPRISE_ID: &str = "E0OURS";

#[derive(Default)]
pub struct RecordingHandler {
    events: Mutex<Vec<InboundEvent>>,
    pub next_ack: Mutex<Option<Ack>>,
}

impl RecordingHandler {
    pub fn take_events(&self) -> Vec<InboundEvent> {
        std::mem::take(&mut self.events.lock().unwrap())
    }
}

impl EventHandler for RecordingHandler {
    fn handle_event(&self, inbound: InboundEvent) -> Ack {
        self.events.lock().unwrap().push(inbound);
        self.next_ack.lock().unwrap().take().unwrap_or(Ack::Empty)
    }
}

pub struct TestApp {
    pub slack: Slack,
    pub server: Server,
    pub handler: Arc<RecordingHandler>,
    pub url: String,
    pub connected: watch::Receiver<bool>,
    pub shutdown: CancellationToken,
    pub socket: JoinHandle<Result<(), SocketError>>,
}

impl TestApp {
    /// Listens on both transports, and returns once its socket is connected.
    pub async fn start(slack: Slack, team: &str) -> Self {
        let server = slack.start_server().await.unwrap();
        let handler = Arc::new(RecordingHandler::default());
        let receiver = EventReceiver::new(team.into(), Some(ENTERPRISE_ID.into()), handler.clone());

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = http::build_router(receiver.clone(), SIGNING_SECRET.into());
        tokio::spawn(async { axum::serve(listener, router).await });

        let (connected_sender, mut connected) = watch::channel(false);
        let (api_url, shutdown) = (server.get_api_url().parse().unwrap(), CancellationToken::new());
        let socket_shutdown = shutdown.clone();
        let socket = tokio::spawn(async move {
            socket::run_listener(
                receiver,
                &api_url,
                APP_TOKEN.into(),
                connected_sender,
                socket_shutdown,
            )
            .await
        });
        connected.wait_for(|connected| *connected).await.unwrap();
        Self { slack, server, handler, url, connected, shutdown, socket }
    }

    pub fn create_transports(&self) -> [sandbox::PayloadSender; 2] {
        [self.slack.create_http_sender(&self.url), self.slack.create_socket_sender()]
    }
}
