//! Serves the workspace over HTTP on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{any, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::inbound::socket;
use super::{RESPONSE_URL, Reply, Slack};

type FormFields = Vec<(String, String)>;

/// Serves until it is stopped or dropped.
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    address: SocketAddr,
    shutdown_sender: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Server {
    /// Returns the Web API base URL, with a trailing slash.
    pub fn get_api_url(&self) -> String {
        format!("http://{}/api/", self.address)
    }

    pub fn get_port(&self) -> u16 {
        self.address.port()
    }

    /// Returns when in-flight calls have completed and the port refuses connections.
    pub async fn stop_serving(self) {
        drop(self.shutdown_sender);
        self.task.await.ok();
    }
}

impl Slack {
    /// Serves on a free port.
    pub async fn start_server(&self) -> io::Result<Server> {
        self.start_server_on_port(0).await
    }

    pub async fn start_server_on_port(&self, port: u16) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let address = listener.local_addr()?;
        self.lock_state().address = address.to_string();
        let routes = Router::new()
            .route("/api/{method}", any(handle_web_api_request))
            .route("/respond/{id}", post(handle_response_url_request))
            .route("/link/", any(socket::upgrade_connection))
            .with_state(self.clone());
        let (shutdown_sender, shutdown_receiver) = oneshot::channel();
        let slack = self.clone();
        let shutdown = async move {
            shutdown_receiver.await.ok();
            slack.drop_connections();
        };
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let task = tokio::spawn(async {
            _ = axum::serve(listener, routes).with_graceful_shutdown(shutdown).await
        });
        Ok(Server { address, shutdown_sender, task })
    }
}

async fn handle_web_api_request(
    State(slack): State<Slack>,
    Path(method): Path<String>,
    Query(mut form): Query<FormFields>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let get_header =
        |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let build_error_response = |code| Json(json!({"ok": false, "error": code})).into_response();
    if form.iter().any(|(name, _)| name == "token") {
        return build_error_response("invalid_auth");
    }
    match parse_arguments(&method, get_header(header::CONTENT_TYPE), &body) {
        Ok(arguments) => form.extend(arguments),
        Err(code) => return build_error_response(code),
    }
    let token = get_header(header::AUTHORIZATION).strip_prefix("Bearer ").map(String::from);
    execute_http_call(slack, method, token, form).await
}

async fn handle_response_url_request(
    State(slack): State<Slack>,
    Path(id): Path<String>,
    body: String,
) -> Response {
    execute_http_call(
        slack,
        RESPONSE_URL.into(),
        None,
        vec![("id".into(), id), ("body".into(), body)],
    )
    .await
}

async fn execute_http_call(
    slack: Slack,
    method: String,
    token: Option<String>,
    form: FormFields,
) -> Response {
    // Runs in a separate task, because Slack executes a call even if the caller has disconnected.
    match tokio::spawn(async move {
        slack.handle_call_with_delays(&method, token.as_deref(), &form).await
    })
    .await
    {
        Ok(Reply::Http(reply)) => {
            let headers = [
                ("retry-after", reply.retry_after.map(|seconds| seconds.to_string())),
                ("x-oauth-scopes", reply.scopes),
            ];
            let headers =
                AppendHeaders(headers.into_iter().filter_map(|(name, value)| Some((name, value?))));
            let status =
                StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            (
                status,
                [(header::CONTENT_TYPE, "application/json; charset=utf-8")],
                headers,
                reply.body,
            )
                .into_response()
        }
        // A body that fails at once makes the server close the connection.
        _ => Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>(io::Error::other(
            "dropped",
        ))]))
        .into_response(),
    }
}

fn parse_arguments(
    method: &str,
    content_type: &str,
    body: &[u8],
) -> Result<FormFields, &'static str> {
    if !content_type.starts_with("application/json") {
        return serde_urlencoded::from_bytes(body).map_err(|_| "invalid_form_data");
    }
    // Methods that only read ignore a JSON body.
    if !(method.starts_with("chat.")
        || method.starts_with("views.")
        || method == "conversations.open")
    {
        return Ok(Vec::new());
    }
    let fields: Map<String, Value> = serde_json::from_slice(body).map_err(|_| "invalid_json")?;
    let to_form_field = |(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    };
    Ok(fields.into_iter().filter_map(to_form_field).collect())
}
