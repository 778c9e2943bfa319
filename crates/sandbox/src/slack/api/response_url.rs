//! The `response_url` of a command or a click.

use serde_json::Value;

use super::{ApiCall, ErrorBody, Reply};
use crate::slack::json::{as_json_array, get_str_field};
use crate::slack::output::ResponseUrlState;
use crate::slack::state::WorkspaceState;
use crate::slack::ts::{self, Micros};
use crate::slack::{Content, Payload, Slack, UrlReply};

/// The method name that identifies `response_url` requests in faults and call counts.
pub const RESPONSE_URL: &str = "response_url";

const MAX_USES: usize = 5;
const LIFETIME: Micros = 30 * 60 * ts::SECOND;

impl Slack {
    /// Returns the replies that the app sent to the `response_url` of `payload`, in order.
    pub fn get_url_replies(&self, payload: &Payload) -> Vec<UrlReply> {
        let id =
            get_str_field(&payload.body, "response_url").rsplit('/').next().unwrap_or_default();
        self.lock_state()
            .response_urls
            .get(id)
            .map(|url_state| url_state.replies.clone())
            .unwrap_or_default()
    }
}

impl WorkspaceState {
    pub(in crate::slack) fn create_response_url(
        &mut self,
        channel: &str,
        original: Option<&str>,
    ) -> String {
        let id = self.allocate_id("response");
        let original = original.and_then(ts::parse_ts);
        self.response_urls.insert(
            id.clone(),
            ResponseUrlState {
                issued_at: self.now,
                channel: channel.into(),
                original_message_id: original,
                replies: Vec::new(),
            },
        );
        format!("http://{}/respond/{id}", self.address)
    }

    pub(super) fn handle_response_url(&mut self, call: &ApiCall) -> Reply {
        match self.accept_reply(
            call.get_arg("id").unwrap_or_default(),
            call.get_arg("body").unwrap_or_default(),
        ) {
            Ok(()) => Reply::new(200, r#"{"ok":true}"#),
            Err((status, ErrorBody(body))) => Reply::new(status, body),
        }
    }

    fn accept_reply(&mut self, id: &str, body: &str) -> Result<(), (u16, ErrorBody)> {
        let url_state = self.response_urls.get_mut(id).ok_or((404, "invalid_url".into()))?;
        if self.now - url_state.issued_at > LIFETIME {
            return Err((404, "expired_url".into()));
        }
        if url_state.replies.len() >= MAX_USES {
            return Err((404, "used_url".into()));
        }
        let body: Value =
            serde_json::from_str(body).map_err(|_| (400, "invalid_payload".into()))?;
        let is_flag_set = |name: &str| body[name] == true || body[name] == "true";
        let has_original = url_state.original_message_id.is_some();
        let (replace_original, delete_original) =
            (has_original && is_flag_set("replace_original"), is_flag_set("delete_original"));
        let mut content = Content::default();
        if !delete_original {
            content = Content::try_new(
                get_str_field(&body, "text"),
                as_json_array(&body["blocks"]),
                true,
            )
            .map_err(|error| (400, error))?;
            content.link_names = is_flag_set("link_names");
            content.unfurls = body["unfurl_links"] != false || body["unfurl_media"] != false;
        }
        let in_channel = body["response_type"] == "in_channel" && !delete_original;
        url_state.replies.push(UrlReply {
            in_channel,
            replace_original,
            delete_original,
            content: content.clone(),
        });

        let channel = url_state.channel.clone();
        match url_state.original_message_id {
            Some(id) if delete_original => self.get_channel_mut(&channel).delete_message(id),
            Some(id) if replace_original => {
                self.replace_message_content(&channel, id, content, Value::Null)
            }
            _ if in_channel => _ = self.store_post(&channel, content, Value::Null),
            _ => {}
        }
        Ok(())
    }
}
