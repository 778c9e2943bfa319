//! Serves scripted `POST /v1/messages` responses on loopback and records the requests.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::{ApiError, Reply, Request};

/// The real API's limit.
const MAX_REQUEST_BYTES: usize = 32 << 20;

/// Replies from its queue, then from its reply builder. With neither, it returns HTTP 500.
pub struct MessagesApi {
    address: SocketAddr,
    script: SharedScript,
    server: JoinHandle<io::Result<()>>,
}

type ReplyBuilder = Arc<dyn Fn(&str) -> Reply + Send + Sync>;

#[derive(Default)]
struct Script {
    queue: VecDeque<Reply>,
    reply_builder: Option<ReplyBuilder>,
    requests: Vec<Request>,
}

#[derive(Default, Clone)]
struct SharedScript(Arc<Mutex<Script>>);

impl SharedScript {
    fn lock_script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MessagesApi {
    pub async fn start_server() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let script = SharedScript::default();
        let router = Router::new()
            .route("/v1/messages", post(handle_messages_request))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(script.clone());
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { address, script, server })
    }

    /// Returns the value for `ANTHROPIC_BASE_URL`.
    pub fn get_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Queues the reply to one request.
    pub fn enqueue_reply(&self, reply: Reply) {
        self.script.lock_script().queue.push_back(reply);
    }

    /// Sets the reply that is used whenever the queue is empty.
    pub fn set_default_reply(&self, reply: Reply) {
        self.set_response_builder(move |_| reply.clone());
    }

    /// Sets the function that builds a reply from the request's input text whenever the queue is
    /// empty.
    pub fn set_response_builder(
        &self,
        reply_builder: impl Fn(&str) -> Reply + Send + Sync + 'static,
    ) {
        self.script.lock_script().reply_builder = Some(Arc::new(reply_builder));
    }

    /// Every request so far, oldest first.
    pub fn get_requests(&self) -> Vec<Request> {
        self.script.lock_script().requests.clone()
    }
}

impl Drop for MessagesApi {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn handle_messages_request(
    State(script): State<SharedScript>,
    headers: HeaderMap,
    raw: Bytes,
) -> Response {
    let Ok(body) = serde_json::from_slice(&raw) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let headers = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let request = Request { headers, body, body_size_bytes: raw.len() };
    let (request_number, queued, reply_builder) = {
        let mut script = script.lock_script();
        script.requests.push(request.clone());
        (script.requests.len(), script.queue.pop_front(), script.reply_builder.clone())
    };
    let reply =
        queued.or_else(|| reply_builder.map(|build_reply| build_reply(&request.get_input_text())));
    reply.unwrap_or(Reply::Error(ApiError::Internal)).build_response(&request, request_number).await
}
