//! Calls the sandbox without a socket, so that tokio's clock can be paused.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use triage_sandbox::slack::{self as sandbox, BOT_TOKEN, Slack};
use triage_slack::client::{HttpResponse, Transport, TransportError};

/// Modifies a method's JSON response, to produce responses that the sandbox never generates.
pub type ResponseRewriter = fn(&str, &mut Value);

pub struct InProcessTransport(pub Slack, pub Option<ResponseRewriter>);

#[async_trait]
impl Transport for InProcessTransport {
    async fn send(
        &self,
        method: &str,
        form: &[(&str, String)],
    ) -> Result<HttpResponse, TransportError> {
        let mut response = match self.0.handle_call_with_delays(method, Some(BOT_TOKEN), form).await
        {
            sandbox::Reply::Http(response) => response,
            sandbox::Reply::Dropped => {
                return Err(TransportError::MaybeSent("the connection was closed".into()));
            }
            sandbox::Reply::Refused => {
                return Err(TransportError::NotSent("the connection was refused".into()));
            }
        };
        if let Some(rewrite) = self.1 {
            let mut body = serde_json::from_str(&response.body).unwrap();
            rewrite(method, &mut body);
            response.body = body.to_string();
        }
        Ok(HttpResponse {
            status: response.status,
            retry_after: response.retry_after.map(Duration::from_secs),
            scopes: response.scopes,
            body: response.body.into_bytes(),
        })
    }
}
