//! Cursor-based pagination.

use std::collections::HashSet;

use super::{ApiClient, ApiError, ApiResponse, Method};

/// The maximum page count of one listing.
const MAX_PAGES: usize = 5_000;
/// The largest page size that every listing allows. Slack may return fewer entries.
pub(crate) const PAGE_SIZE: usize = 999;

pub(crate) struct Paginator<'a> {
    api: &'a ApiClient,
    method: Method,
    form: Vec<(&'static str, String)>,
    seen_cursors: HashSet<String>,
    is_finished: bool,
    is_limit_exceeded: bool,
}

impl ApiClient {
    pub(crate) fn create_paginator(
        &self,
        method: Method,
        mut form: Vec<(&'static str, String)>,
    ) -> Paginator<'_> {
        form.push(("limit", PAGE_SIZE.to_string()));
        Paginator {
            api: self,
            method,
            form,
            seen_cursors: HashSet::new(),
            is_finished: false,
            is_limit_exceeded: false,
        }
    }
}

impl Paginator<'_> {
    /// Returns the `cursor` argument of the next page, with which another paginator can resume.
    pub fn get_next_cursor(&self) -> Option<String> {
        let cursor = self.form.iter().find(|(name, _)| *name == "cursor");
        cursor.filter(|_| !self.is_finished).map(|(_, cursor)| cursor.clone())
    }

    /// A page may be short or empty: only `None` marks the end.
    pub async fn fetch_next_page(&mut self) -> Result<Option<ApiResponse>, ApiError> {
        if self.is_finished {
            return Ok(None);
        }
        if self.is_limit_exceeded {
            return Err(ApiError::PaginationLimit { method: self.method.name });
        }
        let mut page = self.api.call_with_retry(self.method, &self.form).await?;
        match page.next_cursor.take() {
            None => self.is_finished = true,
            Some(cursor) => {
                let repeated = !self.seen_cursors.insert(cursor.clone());
                self.is_limit_exceeded = repeated || self.seen_cursors.len() >= MAX_PAGES;
                self.form.retain(|(name, _)| *name != "cursor");
                self.form.push(("cursor", cursor));
            }
        }
        Ok(Some(page))
    }
}
