//! Pages through a channel's history, newest first.

use triage_core::id::{ChannelId, Ts};

use super::Workspace;
use super::page::MessagePage;
use crate::client::{ApiError, Method, Paginator};

pub(super) struct HistoryPages<'a> {
    paginator: Paginator<'a>,
    lower_bound: Ts,
    pub page_count: usize,
    /// The fetched pages contain every message at or after this `ts`.
    pub covered_from: Ts,
}

impl Workspace {
    /// With `includes_older`, the last page also contains messages before `lower_bound`, up to
    /// the page size.
    pub(super) fn create_history_pages(
        &self,
        channel: &ChannelId,
        (lower_bound, until): (Ts, Ts),
        includes_older: bool,
    ) -> HistoryPages<'_> {
        // With `latest` set, Slack returns the newest page first, so a limit drops the oldest
        // messages.
        let mut form = vec![
            ("channel", channel.to_string()),
            ("latest", until.to_query_string()),
            ("inclusive", "true".to_owned()),
        ];
        form.extend((!includes_older).then(|| ("oldest", lower_bound.to_query_string())));
        let paginator = self.api.create_paginator(Method::HISTORY, form);
        HistoryPages { paginator, lower_bound, page_count: 0, covered_from: until }
    }
}

impl HistoryPages<'_> {
    pub async fn fetch_next_page(&mut self) -> Result<Option<MessagePage>, ApiError> {
        if self.page_count > 0 && self.covered_from < self.lower_bound {
            return Ok(None);
        }
        let page = MessagePage::fetch_next_page(&mut self.paginator).await?;
        if let Some(page) = &page {
            self.page_count += 1;
            self.covered_from = match self.paginator.get_next_cursor() {
                Some(_) => page.get_last_ts().unwrap_or(self.covered_from),
                None => Ts::from_micros(0),
            };
        }
        Ok(page)
    }
}
