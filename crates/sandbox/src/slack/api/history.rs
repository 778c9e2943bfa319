//! `conversations.history` and `conversations.replies`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pagination::Paginator;
use super::{ApiCall, ApiResult, ErrorBody};
use crate::slack::channel::Channel;
use crate::slack::state::WorkspaceState;
use crate::slack::ts::{self, Micros};

/// The maximum offset between a message's id and its time of writing, caused by id collisions.
const MAX_ID_OFFSET: Micros = 10 * ts::SECOND;

impl WorkspaceState {
    pub(super) fn list_history(&self, call: &ApiCall) -> ApiResult {
        let channel = self.get_readable_channel(call)?;
        let is_ascending = parse_bound_arg(call, "oldest")?.is_some()
            && parse_bound_arg(call, "latest")?.is_none();
        let paginator = Paginator::new(call, &self.settings, 100, 999)?;
        let (mut page, cursor) =
            self.select_page(call, channel, &channel.timeline, &paginator, is_ascending)?;
        page.reverse();
        Ok(self.build_page_response(call, channel, &page, cursor))
    }

    pub(super) fn list_replies(&self, call: &ApiCall) -> ApiResult {
        let channel = self.get_readable_channel(call)?;
        let id = ts::parse_ts(call.require_arg("ts")?)
            .filter(|&id| channel.is_message_visible(id, self.get_visibility_cutoff()));
        let id = id.ok_or("thread_not_found")?;
        // If `ts` identifies a reply, only that reply is returned.
        let no_replies = BTreeSet::new();
        let replies = channel.threads.get(&id).unwrap_or(&no_replies);
        let paginator = Paginator::new(call, &self.settings, 1000, 1000)?;
        let (mut page, cursor) = self.select_page(
            call,
            channel,
            replies,
            &paginator,
            !self.settings.newest_replies_first,
        )?;
        page.insert(0, id);
        Ok(self.build_page_response(call, channel, &page, cursor))
    }

    fn get_readable_channel(&self, call: &ApiCall) -> Result<&Channel, ErrorBody> {
        let channel = self.get_requested_channel(call)?;
        self.require_channel_scope(channel.kind, "history")?;
        if channel.has_bot() { Ok(channel) } else { Err("not_in_channel".into()) }
    }

    /// One page of the visible `ids` within the call's bounds, oldest first.
    fn select_page(
        &self,
        call: &ApiCall,
        channel: &Channel,
        ids: &BTreeSet<Micros>,
        paginator: &Paginator<Micros>,
        is_ascending: bool,
    ) -> Result<(Vec<Micros>, Option<String>), ErrorBody> {
        let cutoff = self.get_visibility_cutoff();
        let margin = Micros::from(!call.is_flag_set("inclusive"));
        let mut first =
            parse_bound_arg(call, "oldest")?.map_or(0, |oldest| oldest.saturating_add(margin));
        let mut last = parse_bound_arg(call, "latest")?
            .map_or(Micros::MAX, |latest| latest - margin)
            .min(cutoff + MAX_ID_OFFSET);
        match paginator.start_key {
            Some(start_key) if is_ascending => first = first.max(start_key),
            Some(start_key) => last = last.min(start_key),
            None => {}
        }
        if first > last {
            return Ok((Vec::new(), None));
        }
        let visible =
            ids.range(first..=last).copied().filter(|&id| channel.is_message_visible(id, cutoff));
        let (mut page, cursor) = if is_ascending {
            paginator.take_page(visible)
        } else {
            paginator.take_page(visible.rev())
        };
        page.sort_unstable();
        Ok((page, cursor))
    }

    fn build_page_response(
        &self,
        call: &ApiCall,
        channel: &Channel,
        ids: &[Micros],
        cursor: Option<String>,
    ) -> Value {
        let to_json = |&id| {
            let mut message = channel.build_message_json(id, self.get_visibility_cutoff());
            if let Some(Value::Object(metadata)) = message.get_mut("metadata")
                && !call.is_flag_set("include_all_metadata")
            {
                metadata.remove("event_payload");
            }
            message
        };
        let mut body = json!({"has_more": cursor.is_some()});
        body["messages"] = ids.iter().map(to_json).collect();
        if let Some(cursor) = cursor {
            body["response_metadata"] = json!({"next_cursor": cursor});
        }
        body
    }
}

/// Parses the `oldest` or `latest` argument. Zero means unbounded.
fn parse_bound_arg(call: &ApiCall, name: &str) -> Result<Option<Micros>, ErrorBody> {
    let Some(text) = call.get_arg(name) else { return Ok(None) };
    let micros = ts::parse_bound(text)
        .ok_or_else(|| ErrorBody::from(format!("invalid_ts_{name}").as_str()))?;
    Ok((micros != 0).then_some(micros))
}
