//! The fake CLI's Messages API client.

use reqwest::Url;
use serde_json::{Value, json};

use super::process::get_env_var;

pub struct Client {
    http: reqwest::Client,
    url: Url,
    /// A header's name and value.
    credential: Option<(&'static str, String)>,
}

pub enum RequestError {
    NoCredential,
    /// No response, or a truncated one.
    Connection,
    Http {
        status: u16,
        message: String,
        retry_after: Option<i64>,
        plan_resets_at: Option<i64>,
    },
}

impl Client {
    pub fn new(bare: bool) -> Result<Self, String> {
        let url = get_env_var("ANTHROPIC_BASE_URL")
            .and_then(|base| {
                Url::parse(&format!("{}/v1/messages", base.trim_end_matches('/'))).ok()
            })
            .filter(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
            .ok_or("the fake CLI requires a loopback URL in ANTHROPIC_BASE_URL")?;
        let key = get_env_var("ANTHROPIC_API_KEY").map(|key| ("x-api-key", key));
        let token = get_env_var("CLAUDE_CODE_OAUTH_TOKEN").filter(|_| !bare);
        let to_bearer_header = |token: String| ("authorization", format!("Bearer {token}"));
        let credential = get_env_var("ANTHROPIC_AUTH_TOKEN")
            .map(to_bearer_header)
            .or(key)
            .or(token.map(to_bearer_header));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
        Ok(Self { http: http.map_err(|error| error.to_string())?, url, credential })
    }

    /// Calls `on_event` for each stream event, and returns the message assembled from the events.
    pub async fn send_request(
        &self,
        body: &Value,
        mut on_event: impl FnMut(&Value),
    ) -> Result<Value, RequestError> {
        let (header, secret) = self.credential.as_ref().ok_or(RequestError::NoCredential)?;
        let request = self.http.post(self.url.clone()).header(*header, secret).json(body);
        let mut response = request.send().await.map_err(|_| RequestError::Connection)?;
        if !response.status().is_success() {
            return Err(parse_http_error(response).await);
        }
        let (mut message, mut content, mut pending) = (Value::Null, String::new(), Vec::new());
        while let Ok(Some(chunk)) = response.chunk().await {
            pending.extend(chunk);
            while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = pending.drain(..=end).collect();
                let Some(data) = line.strip_prefix(b"data: ") else { continue };
                let event: Value =
                    serde_json::from_slice(data).map_err(|_| RequestError::Connection)?;
                on_event(&event);
                let delta = &event["delta"];
                match event["type"].as_str().unwrap_or_default() {
                    "message_start" => message = event["message"].clone(),
                    "content_block_start" => message["content"] = json!([event["content_block"]]),
                    "content_block_delta" => {
                        content.extend(delta["text"].as_str().or(delta["partial_json"].as_str()));
                    }
                    "message_delta" => message["stop_reason"] = delta["stop_reason"].clone(),
                    "message_stop" => return Ok(with_content(message, content)),
                    _ => {}
                }
            }
        }
        Err(RequestError::Connection)
    }
}

fn with_content(mut message: Value, content: String) -> Value {
    match message.pointer_mut("/content/0") {
        Some(block) if block["type"] == "tool_use" => {
            block["input"] = serde_json::from_str(&content).unwrap_or_default();
        }
        Some(block) => block["text"] = content.into(),
        None => {}
    }
    message
}

async fn parse_http_error(response: reqwest::Response) -> RequestError {
    let parse_header = |name: &str| response.headers().get(name)?.to_str().ok()?.parse().ok();
    let retry_after = parse_header("retry-after");
    let plan_resets_at = parse_header("anthropic-ratelimit-unified-reset");
    let status = response.status().as_u16();
    let body: Value = response.json().await.unwrap_or_default();
    let message = body["error"]["message"].as_str().unwrap_or_default().to_owned();
    RequestError::Http { status, message, retry_after, plan_resets_at }
}
