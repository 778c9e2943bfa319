//! The methods that post, update and publish.

use serde_json::{Value, json};

use super::{ApiCall, ApiResult, ErrorBody};
use crate::slack::json::{as_json_array, get_str_field, merge_json};
use crate::slack::setup::build_author_fields;
use crate::slack::state::WorkspaceState;
use crate::slack::{APP_ID, BOT_ID, BOT_USER_ID, Content, Ephemeral, Post, TEAM_ID, blocks, ts};

/// `chat.update` rejects longer text, and a post without blocks is split at this length.
const MAX_TEXT_CHARS: usize = 4_000;
const TEXT_TRUNCATION_CHARS: usize = 40_000;
const MAX_VIEW_BYTES: usize = 250_000;

impl WorkspaceState {
    pub(super) fn post_message(&mut self, call: &ApiCall) -> ApiResult {
        let channel = self.resolve_destination(call)?;
        let content = self.parse_content(call)?;
        let (metadata, warning) = self.parse_metadata(call)?;
        // If the parent does not exist, the message is posted at the top level.
        let parent = call
            .get_arg("thread_ts")
            .map(|ts| ts::parse_ts(ts).ok_or("invalid_thread_ts"))
            .transpose()?;
        let thread = parent
            .and_then(|parent| self.channels[&channel].find_thread_root(parent))
            .map(ts::format_ts);
        let broadcast =
            (thread.is_some() && call.is_flag_set("reply_broadcast")).then_some("thread_broadcast");

        let text: Vec<char> = content.text.chars().take(TEXT_TRUNCATION_CHARS).collect();
        let texts = if content.blocks.is_empty() {
            text.chunks(MAX_TEXT_CHARS).map(String::from_iter).collect()
        } else {
            vec![String::from_iter(text)]
        };
        let mut id = 0;
        for text in texts {
            let extras = json!({"thread_ts": thread, "subtype": broadcast, "metadata": metadata});
            id = self.store_post(&channel, Content { text, ..content.clone() }, extras);
        }
        Ok(merge_json(self.build_message_response(&channel, id), warning))
    }

    /// Stores a message from the bot, with `extras` as further fields.
    pub(super) fn store_post(
        &mut self,
        channel: &str,
        content: Content,
        extras: Value,
    ) -> ts::Micros {
        let body = merge_json(
            merge_json(build_author_fields(&self.users[BOT_USER_ID]), content.to_message_fields()),
            extras,
        );
        let (thread, metadata) =
            (body["thread_ts"].as_str().map(String::from), body.get("metadata").cloned());
        let now = self.now;
        let id = self.get_channel_mut(channel).insert_message(now, body, content.blocks.is_empty());
        self.posts.push(Post {
            channel: channel.into(),
            ts: ts::format_ts(id),
            thread,
            metadata,
            update_count: 0,
            content,
        });
        id
    }

    pub(super) fn update_message(&mut self, call: &ApiCall) -> ApiResult {
        self.require_scope("chat:write")?;
        let channel = self.get_requested_channel(call)?;
        let ts = call.require_arg("ts")?;
        let (id, old_message) = ts::parse_ts(ts)
            .and_then(|id| Some((id, channel.messages.get(&id)?)))
            .ok_or("message_not_found")?;
        if old_message.body["bot_id"] != BOT_ID || !channel.has_bot() {
            return Err("cant_update_message".into());
        }
        if channel.archived {
            return Err("is_inactive".into());
        }
        let mut content = self.parse_content(call)?;
        if content.text.chars().count() > MAX_TEXT_CHARS {
            return Err("msg_too_long".into());
        }
        let is_rich = |blocks: &[Value]| blocks.iter().any(|block| block["type"] == "rich_text");
        if is_rich(as_json_array(&old_message.body["blocks"]))
            && !content.blocks.is_empty()
            && !is_rich(&content.blocks)
        {
            return Err("block_mismatch".into());
        }
        if call.get_arg("text").is_none() {
            content.text = get_str_field(&old_message.body, "text").into();
        }
        // Unlike a post, an update links bare names unless `parse` is `none`.
        content.link_names |= call.get_arg("parse") != Some("none");
        let (metadata, warning) = self.parse_metadata(call)?;
        let extras = call.get_arg("metadata").map(|_| json!({"metadata": metadata}));
        let (channel, text) = (channel.id.clone(), json!({"text": content.text}));
        self.replace_message_content(&channel, id, content, extras.unwrap_or_default());
        Ok(merge_json(merge_json(self.build_message_response(&channel, id), text), warning))
    }

    /// Replaces the content of a message from the bot, and any fields in `extras`.
    pub(super) fn replace_message_content(
        &mut self,
        channel: &str,
        id: ts::Micros,
        content: Content,
        extras: Value,
    ) {
        let (now, ts) = (self.now, ts::format_ts(id));
        let Some(stored) = self.get_channel_mut(channel).messages.get_mut(&id) else { return };
        stored.body =
            merge_json(merge_json(stored.body.take(), content.to_message_fields()), extras);
        stored.generates_rich_text = content.blocks.is_empty();
        stored.mark_edited(now);
        let metadata = stored.body.get("metadata").cloned();
        if let Some(post) =
            self.posts.iter_mut().rfind(|post| post.ts == ts && post.channel == channel)
        {
            (post.content, post.metadata, post.update_count) =
                (content, metadata, post.update_count + 1);
        }
    }

    pub(super) fn post_ephemeral(&mut self, call: &ApiCall) -> ApiResult {
        let channel = self.resolve_destination(call)?;
        let user = call.require_arg("user")?;
        if !self.channels[&channel].members.contains(user) {
            return Err("user_not_in_channel".into());
        }
        let (thread, content) =
            (call.get_arg("thread_ts").map(String::from), self.parse_content(call)?);
        self.ephemerals.push(Ephemeral { channel, user: user.into(), thread, content });
        Ok(json!({"message_ts": ts::format_ts(self.now)}))
    }

    pub(super) fn open_modal(&mut self, call: &ApiCall) -> ApiResult {
        let trigger_id = call.require_arg("trigger_id")?;
        let mut view: Value = serde_json::from_str(call.require_arg("view")?).unwrap_or_default();
        blocks::check_modal(&view)
            .map_err(|detail| ErrorBody::with_detail("invalid_arguments", &detail))?;
        if self.modals.contains_key(trigger_id) {
            return Err("exchanged_trigger_id".into());
        }
        view["blocks"] = blocks::assign_block_ids(as_json_array(&view["blocks"]), true).into();
        self.modals.insert(trigger_id.into(), view.clone());
        Ok(json!({"view": view}))
    }

    pub(super) fn publish_view(&mut self, call: &ApiCall) -> ApiResult {
        let (user, text) = (call.require_arg("user_id")?, call.require_arg("view")?);
        let build_argument_error =
            |detail: &str| ErrorBody::with_detail("invalid_arguments", detail);
        if !self.users.contains_key(user) {
            return Err(build_argument_error("no such user [json-pointer:/user_id]"));
        }
        if text.len() > MAX_VIEW_BYTES {
            return Err("view_too_large".into());
        }
        let view: Value = serde_json::from_str(text).unwrap_or_default();
        if view["type"] != "home" || !view["blocks"].is_array() {
            return Err(build_argument_error(
                "must provide an object of type home, with blocks [json-pointer:/view]",
            ));
        }
        blocks::check_view(as_json_array(&view["blocks"]))
            .map_err(|detail| build_argument_error(&detail))?;
        if call
            .get_arg("hash")
            .is_some_and(|hash| self.home_views.get(user).is_some_and(|home| home["hash"] != hash))
        {
            return Err("hash_conflict".into());
        }
        let id = format!("V{}", &user[1..]);
        let defaults = json!({
            "id": id, "root_view_id": id, "team_id": TEAM_ID, "app_id": APP_ID, "app_installed_team_id": TEAM_ID,
            "bot_id": BOT_ID, "hash": self.allocate_id("hash"), "private_metadata": "", "callback_id": "",
            "external_id": "", "state": {"values": {}}, "title": {"type": "plain_text", "text": "View Title"},
            "close": null, "submit": null, "previous_view_id": null, "clear_on_close": false, "notify_on_close": false,
        });
        let mut view = merge_json(defaults, view);
        view["blocks"] = blocks::assign_block_ids(as_json_array(&view["blocks"]), true).into();
        self.home_views.insert(user.into(), view.clone());
        Ok(json!({"view": view}))
    }

    /// The id of the channel to post in, given its id or name, or a user's id.
    fn resolve_destination(&mut self, call: &ApiCall) -> Result<String, ErrorBody> {
        self.require_scope("chat:write")?;
        let target = call.require_arg("channel")?;
        if self.users.contains_key(target) {
            return self.try_open_dm(target);
        }
        match self
            .find_channel(target)
            .filter(|channel| channel.is_visible_to_bot())
            .ok_or("channel_not_found")?
        {
            channel if channel.archived => Err("is_archived".into()),
            channel if !channel.has_bot() && !self.scopes.contains("chat:write.public") => {
                Err("not_in_channel".into())
            }
            channel => Ok(channel.id.clone()),
        }
    }

    fn parse_content(&self, call: &ApiCall) -> Result<Content, ErrorBody> {
        let blocks = call.get_arg("blocks").map(serde_json::from_str::<Vec<Value>>).transpose();
        let blocks = blocks.map_err(|_| "invalid_blocks_format")?.unwrap_or_default();
        let content = Content::try_new(
            call.get_arg("text").unwrap_or_default(),
            &blocks,
            !self.settings.drop_block_ids,
        )?;
        let parse = call.get_arg("parse");
        Ok(Content {
            link_names: call.is_flag_set("link_names") || parse == Some("full"),
            link_urls: parse != Some("none"),
            unfurls: ["unfurl_links", "unfurl_media"]
                .iter()
                .any(|name| !matches!(call.get_arg(name), Some("false" | "0"))),
            ..content
        })
    }

    /// Returns the metadata to store and, if the metadata was dropped, the warning fields.
    fn parse_metadata(&self, call: &ApiCall) -> Result<(Option<Value>, Value), ErrorBody> {
        let Some(text) = call.get_arg("metadata") else { return Ok((None, Value::Null)) };
        let metadata: Value = serde_json::from_str(text).map_err(|_| "invalid_metadata_format")?;
        if metadata == json!({}) {
            return Ok((None, Value::Null));
        }
        let name = get_str_field(&metadata, "event_type");
        let has_valid_name = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if has_valid_name && metadata["event_payload"].is_object() && !self.settings.drop_metadata {
            return Ok((Some(metadata), Value::Null));
        }
        let warning = "invalid_metadata_schema";
        Ok((None, json!({"warning": warning, "response_metadata": {"warnings": [warning]}})))
    }

    fn build_message_response(&self, channel: &str, id: ts::Micros) -> Value {
        json!({"channel": channel, "ts": ts::format_ts(id), "message": self.channels[channel].build_message_json(id, self.now)})
    }
}
