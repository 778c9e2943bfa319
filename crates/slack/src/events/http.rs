//! Slack's requests over HTTP. Nothing is parsed before its signature has been checked.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use slack_morphism::signature_verifier::SlackEventSignatureVerifier as Verifier;
use tracing::debug;

use super::EventReceiver;
use super::payload::{Callback, Delivery, Interaction, SlashCommand};
use super::receiver::DeliveryOutcome;
use super::responder::EphemeralBody;

/// A click payload includes its whole view: up to 250 KB, and three times that when form-encoded.
pub const MAX_BODY_BYTES: usize = 2 << 20;
/// Equal to Slack's response timeout.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(3);

type ErrorResponse = (StatusCode, &'static str);

const INVALID_SIGNATURE: ErrorResponse =
    (StatusCode::UNAUTHORIZED, "the signature is missing, wrong or stale");
const BODY_TOO_LARGE: ErrorResponse = (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large");
const BODY_TIMED_OUT: ErrorResponse = (StatusCode::REQUEST_TIMEOUT, "reading the body timed out");
const MALFORMED_BODY: ErrorResponse = (StatusCode::BAD_REQUEST, "the body is malformed");
const WRONG_WORKSPACE: ErrorResponse =
    (StatusCode::FORBIDDEN, "this service belongs to another workspace");

/// Marks the response to a request that Slack signed for our workspace.
#[derive(Clone, Copy)]
pub struct VerifiedRequest;

struct RouterState {
    receiver: EventReceiver,
    verifier: Verifier,
}

/// Serves `POST /slack/events`, `/slack/commands` and `/slack/interactions`.
pub fn build_router(receiver: EventReceiver, signing_secret: SecretString) -> Router {
    let verifier = Verifier::new(&signing_secret.expose_secret().into());
    Router::new()
        .route("/slack/events", post(handle_event))
        .route("/slack/commands", post(handle_command))
        .route("/slack/interactions", post(handle_interaction))
        .with_state(Arc::new(RouterState { receiver, verifier }))
}

async fn handle_event(
    State(state): State<Arc<RouterState>>,
    SignedBody(body): SignedBody,
) -> Result<Response, ErrorResponse> {
    let callback: Callback = serde_json::from_slice(&body).map_err(|_| MALFORMED_BODY)?;
    match callback.r#type.as_str() {
        "url_verification" => Ok(callback.challenge.ok_or(MALFORMED_BODY)?.into_response()),
        "event_callback" => state.handle_delivery(callback.into()),
        _ => Ok(().into_response()),
    }
}

async fn handle_command(
    State(state): State<Arc<RouterState>>,
    SignedBody(body): SignedBody,
) -> Result<Response, ErrorResponse> {
    let command: SlashCommand = serde_urlencoded::from_bytes(&body).map_err(|_| MALFORMED_BODY)?;
    state.handle_delivery(command.into())
}

async fn handle_interaction(
    State(state): State<Arc<RouterState>>,
    SignedBody(body): SignedBody,
) -> Result<Response, ErrorResponse> {
    #[derive(Deserialize)]
    struct Form {
        payload: String,
    }
    let form: Form = serde_urlencoded::from_bytes(&body).map_err(|_| MALFORMED_BODY)?;
    let click: Interaction = serde_json::from_str(&form.payload).map_err(|_| MALFORMED_BODY)?;
    state.handle_delivery(click.into())
}

impl RouterState {
    fn handle_delivery(&self, delivery: Delivery) -> Result<Response, ErrorResponse> {
        match self.receiver.process_delivery(delivery) {
            DeliveryOutcome::Accepted(None) => Ok(Extension(VerifiedRequest).into_response()),
            DeliveryOutcome::Accepted(Some(reply)) => {
                Ok((Extension(VerifiedRequest), Json(EphemeralBody::from(&reply))).into_response())
            }
            DeliveryOutcome::Deferred => Ok(StatusCode::SERVICE_UNAVAILABLE.into_response()),
            DeliveryOutcome::WrongWorkspace => Err(WRONG_WORKSPACE),
        }
    }
}

/// A body with a valid Slack signature whose timestamp is within five minutes of now.
struct SignedBody(Bytes);

impl FromRequest<Arc<RouterState>> for SignedBody {
    type Rejection = ErrorResponse;

    async fn from_request(
        request: Request,
        state: &Arc<RouterState>,
    ) -> Result<Self, ErrorResponse> {
        let (parts, body) = request.into_parts();
        let get_header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let signature = get_header(Verifier::SLACK_SIGNED_HASH_HEADER);
        let signature_headers = signature.zip(get_header(Verifier::SLACK_SIGNED_TIMESTAMP));
        let body = read_body(body).await?;
        let text = str::from_utf8(&body).map_err(|_| MALFORMED_BODY)?;
        // Slack's certificate check is unsigned, and expects an empty 200 response.
        if text.split('&').any(|field| field == "ssl_check=1") && !text.starts_with('{') {
            return Err((StatusCode::OK, ""));
        }
        let (signature, timestamp) = signature_headers.ok_or(INVALID_SIGNATURE)?;
        state.verifier.verify(signature, text, timestamp).map_err(|_| {
            debug!("Rejected a request with an invalid signature: check the signing secret and this host's clock");
            INVALID_SIGNATURE
        })?;
        Ok(Self(body))
    }
}

async fn read_body(body: Body) -> Result<Bytes, ErrorResponse> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(BODY_TOO_LARGE);
    }
    let bytes = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
    // The only other error is a closed connection, on which no response can be delivered.
    bytes.map_err(|_| BODY_TIMED_OUT)?.map_err(|_| BODY_TOO_LARGE)
}
