//! A request that the Messages API received.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// The size of the body as it was sent.
    pub body_size_bytes: usize,
}

impl Request {
    pub fn get_model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// Returns the system prompt, including any prefix that the CLI added.
    pub fn get_system_prompt(&self) -> String {
        extract_text(&self.body["system"])
    }

    /// The text of the first message.
    pub fn get_input_text(&self) -> String {
        extract_text(&self.body["messages"][0]["content"])
    }

    pub fn get_tool_names(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool["name"].as_str()).collect()
    }

    /// The API key or the bearer token.
    pub fn get_credential(&self) -> Option<&str> {
        let get_bearer_token = || self.headers.get("authorization")?.strip_prefix("Bearer ");
        self.headers.get("x-api-key").map(String::as_str).or_else(get_bearer_token)
    }
}

/// Content is a string or a list of blocks.
fn extract_text(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
    blocks.chain([content]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
