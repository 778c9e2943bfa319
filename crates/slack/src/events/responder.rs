//! Responds to one user through the `response_url` of their command or click.

use std::fmt;
use std::time::Duration;

use reqwest::{Client, StatusCode};
use serde::Serialize;
use slack_morphism::blocks::SlackBlock;
use tokio::sync::OnceCell;
use triage_core::net::is_loopback;
use url::Url;

use super::endpoint::build_client;
use crate::client::format_request_error;
use crate::outgoing::OutgoingMessage;

const TIMEOUT: Duration = Duration::from_secs(10);
const SLACK_DOMAINS: [&str; 2] = [".slack.com", ".slack-gov.com"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RespondError {
    #[error("the response URL is not Slack's")]
    UntrustedUrl,
    /// Slack accepts five responses, within thirty minutes.
    #[error("Slack rejected the response with {0}")]
    Rejected(StatusCode),
    #[error("the response may not have reached Slack: {0}")]
    Transport(String),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Responder {
    url: String,
    can_replace_original: bool,
}

impl Responder {
    /// For a slash command, whose URL cannot replace a message (slackapi/bolt-js#2287).
    pub fn new(url: String) -> Self {
        Self { url, can_replace_original: false }
    }

    pub(super) fn from_click(url: String, is_private_message: bool) -> Self {
        Self { url, can_replace_original: is_private_message }
    }

    /// Sends an ephemeral `reply`. A replacement has the visibility of its original, so
    /// `replace_original` is ignored for a message in a channel.
    pub async fn send_response(
        &self,
        reply: &OutgoingMessage,
        replace_original: bool,
    ) -> Result<(), RespondError> {
        static CLIENTS: [OnceCell<Client>; 2] = [const { OnceCell::const_new() }; 2];

        let url =
            Url::parse(&self.url).ok().filter(is_allowed_url).ok_or(RespondError::UntrustedUrl)?;
        let replace_original = Some(replace_original && self.can_replace_original);
        let body = EphemeralBody { replace_original, ..reply.into() };
        let to_transport_error = |error| RespondError::Transport(format_request_error(error));
        let client = &CLIENTS[usize::from(url.scheme() == "http")];
        let client = client
            .get_or_try_init(async || build_client(&url))
            .await
            .map_err(to_transport_error)?;
        let response = client
            .post(url)
            .json(&body)
            .timeout(TIMEOUT)
            .send()
            .await
            .map_err(to_transport_error)?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(RespondError::Rejected(status)),
        }
    }
}

/// Omits the URL, because it authorizes posting.
impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}

#[derive(Serialize)]
pub(super) struct EphemeralBody<'a> {
    response_type: &'static str,
    text: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    blocks: &'a [SlackBlock],
    unfurl_links: bool,
    unfurl_media: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    replace_original: Option<bool>,
}

impl<'a> From<&'a OutgoingMessage> for EphemeralBody<'a> {
    fn from(OutgoingMessage { text, blocks }: &'a OutgoingMessage) -> Self {
        Self {
            response_type: "ephemeral",
            text,
            blocks,
            unfurl_links: false,
            unfurl_media: false,
            replace_original: None,
        }
    }
}

fn is_allowed_url(url: &Url) -> bool {
    let host = format!(".{}", url.domain().unwrap_or_default());
    let is_slack = SLACK_DOMAINS.iter().any(|domain| host.ends_with(domain));
    url.scheme() == "https" && is_slack || is_loopback(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn response_url_allows_only_slack_and_loopback() {
        for (url, expected) in [
            ("https://hooks.slack.com/commands/1", true),
            ("https://hooks.slack-gov.com/actions/1", true),
            ("http://127.0.0.1:8/1", true),
            ("http://hooks.slack.com/commands/1", false),
            ("https://hooks.slack.com.example.com/", false),
            ("https://hooks.slack.com@example.com/", false),
            ("https://not-slack.com/", false),
            ("https://10.0.0.1/", false),
        ] {
            assert_eq!(is_allowed_url(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
