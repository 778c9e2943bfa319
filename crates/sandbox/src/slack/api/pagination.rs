//! Page limits and opaque cursors, shared by all list methods.

use std::str::FromStr;

use serde_json::{Value, json};

use super::{ApiCall, ErrorBody};
use crate::slack::Settings;

const COMMERCIAL_PAGE_SIZE: usize = 15;

pub struct Paginator<K> {
    /// The first key of this page, or `None` for the first page.
    pub start_key: Option<K>,
    page_size: usize,
    /// The method, channel and `ts` of the call. A cursor is valid only in the scope that issued
    /// it.
    cursor_scope: String,
}

impl<K: FromStr + ToString + Clone> Paginator<K> {
    pub fn new(
        call: &ApiCall,
        settings: &Settings,
        default_page_size: usize,
        max_page_size: usize,
    ) -> Result<Self, ErrorBody> {
        let cursor_scope = [
            call.method.as_str(),
            call.get_arg("channel").unwrap_or(""),
            call.get_arg("ts").unwrap_or(""),
        ]
        .join("/");
        let (follows_empty_page, start_key) = match call.get_arg("cursor") {
            Some(cursor) => decode_cursor(cursor, &cursor_scope).ok_or("invalid_cursor")?,
            None => (false, None),
        };
        let requested_limit =
            call.get_arg("limit").map_or(Ok(0), str::parse).map_err(|_| "invalid_limit")?;
        let mut page_size = if requested_limit == 0 {
            default_page_size
        } else {
            requested_limit.min(max_page_size)
        };
        page_size = page_size.min(settings.max_page_size.unwrap_or(max_page_size).max(1));
        if settings.commercial_app
            && matches!(call.method.as_str(), "conversations.history" | "conversations.replies")
        {
            page_size = page_size.min(COMMERCIAL_PAGE_SIZE);
        }
        if settings.empty_pages && !follows_empty_page {
            page_size = 0;
        }
        Ok(Self { start_key, page_size, cursor_scope })
    }

    /// Takes one page from `keys`, which begin at `start_key`. Also returns the next page's cursor.
    pub fn take_page(&self, mut keys: impl Iterator<Item = K>) -> (Vec<K>, Option<String>) {
        let page = keys.by_ref().take(self.page_size).collect();
        let cursor = keys.next().map(|next| {
            hex::encode(format!(
                "{} {} {}",
                self.cursor_scope,
                self.page_size == 0,
                next.to_string()
            ))
        });
        (page, cursor)
    }
}

impl Paginator<String> {
    /// Builds one page of a user or channel list. The last page has an empty cursor.
    pub fn build_list_response<'a>(
        &self,
        name: &str,
        ids: impl Iterator<Item = &'a String>,
        to_json: impl Fn(&str) -> Value,
    ) -> Value {
        let (page, cursor) =
            self.take_page(ids.skip_while(|id| Some(*id) < self.start_key.as_ref()).cloned());
        let page: Vec<_> = page.iter().map(|id| to_json(id)).collect();
        json!({name: page, "response_metadata": {"next_cursor": cursor.unwrap_or_default()}})
    }
}

fn decode_cursor<K: FromStr>(cursor: &str, cursor_scope: &str) -> Option<(bool, Option<K>)> {
    let text = String::from_utf8(hex::decode(cursor).ok()?).ok()?;
    let (follows_empty_page, key) =
        text.strip_prefix(cursor_scope)?.strip_prefix(' ')?.split_once(' ')?;
    Some((follows_empty_page.parse().ok()?, Some(key.parse().ok()?)))
}
