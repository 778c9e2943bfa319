//! A page of history or replies, parsed one message at a time.

use serde::Deserialize;
use serde_json::value::RawValue;
use triage_core::id::Ts;

use crate::client::{ApiError, ApiResponse, Paginator};
use crate::message::RawMessage;

/// In Slack's order, with `None` for each malformed message.
pub(super) struct MessagePage(Vec<Option<RawMessage>>);

impl MessagePage {
    pub async fn fetch_next_page(pages: &mut Paginator<'_>) -> Result<Option<Self>, ApiError> {
        pages.fetch_next_page().await?.as_ref().map(Self::parse).transpose()
    }

    pub fn parse(page: &ApiResponse) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct MessagesResponse<'a> {
            #[serde(borrow)]
            messages: Vec<&'a RawValue>,
        }
        let messages = page.parse::<MessagesResponse>()?.messages;
        Ok(Self(messages.into_iter().map(RawMessage::parse).collect()))
    }

    pub fn get_last_ts(&self) -> Option<Ts> {
        self.0.iter().flatten().next_back().map(|message| message.ts)
    }

    pub fn count_malformed(&self) -> usize {
        self.0.iter().filter(|message| message.is_none()).count()
    }

    /// Stops counting at the first message that fails `is_recent`. A history page is newest first.
    pub fn count_recent_malformed(&self, is_recent: impl Fn(Ts) -> bool) -> usize {
        let recent = self
            .0
            .iter()
            .take_while(|message| message.as_ref().is_none_or(|message| is_recent(message.ts)));
        recent.filter(|message| message.is_none()).count()
    }

    pub fn into_messages(self) -> impl Iterator<Item = RawMessage> {
        self.0.into_iter().flatten()
    }
}
