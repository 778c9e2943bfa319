//! The commands, clicks and events that Slack sends, with the fields that real ones have.

use serde_json::{Value, json};

use crate::slack::channel::{Channel, ChannelKind};
use crate::slack::json::{get_str_field, merge_json};
use crate::slack::state::WorkspaceState;
use crate::slack::{APP_ID, BOT_USER_ID, Button, Post, Slack, TEAM_ID, ts};

const VERIFICATION_TOKEN: &str = "sandbox-verification-token";

/// A payload for [`super::PayloadSender`]. Modify `body` to simulate another team or malformed
/// input.
#[derive(Clone, Debug)]
pub struct Payload {
    pub kind: PayloadKind,
    pub body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PayloadKind {
    Event,
    Command,
    Interaction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AckError {
    /// No socket is open, or the request could not be made.
    Unreachable,
    TimedOut,
    /// An HTTP status other than 2xx.
    Status(u16),
}

/// Commands and clicks. Their `response_url` is valid while the workspace is served.
impl Slack {
    /// `/triage` followed by `text`.
    pub fn build_command(&self, user: &str, channel: &str, text: &str) -> Payload {
        let mut state = self.lock_state();
        let user = state.get_user_id(user);
        let channel = state.get_channel_mut(channel);
        let (id, name) = (channel.id.clone(), get_display_name(channel).to_owned());
        let body = json!({
            "token": VERIFICATION_TOKEN, "team_id": TEAM_ID, "team_domain": "sandbox", "api_app_id": APP_ID,
            "channel_id": id, "channel_name": name, "user_id": user, "user_name": state.users[&user]["name"],
            "command": "/triage", "text": text, "is_enterprise_install": "false",
            "response_url": state.create_response_url(&id, None), "trigger_id": state.allocate_id("trigger"),
        });
        Payload { kind: PayloadKind::Command, body }
    }

    /// A click on the first button of a post with this label or action id.
    pub fn build_click(&self, user: &str, post: &Post, button: &str) -> Payload {
        self.build_button_click(user, post, &post.get_button(button))
    }

    /// Builds a click on the snapshot `post`, which may be stale, as it can be in a Slack client.
    pub fn build_button_click(&self, user: &str, post: &Post, button: &Button) -> Payload {
        let mut state = self.lock_state();
        let (id, now) = (state.get_message_id(&post.channel, &post.ts), state.now);
        let channel = state.get_channel_mut(&post.channel);
        let container = json!({"type": "message", "message_ts": post.ts, "channel_id": post.channel, "is_ephemeral": false});
        let container_fields = json!({
            "container": merge_json(container, json!({"thread_ts": post.thread})),
            "channel": {"id": post.channel, "name": get_display_name(channel)},
            "message": merge_json(channel.build_message_json(id, now), post.to_message_fields()),
            "state": {"values": {}},
            "response_url": state.create_response_url(&post.channel, Some(&post.ts)),
        });
        state.build_block_action(user, button, container_fields)
    }

    /// A click on the first button of a user's Home view with this label or action id.
    pub fn build_home_click(&self, user: &str, button: &str) -> Payload {
        self.build_home_button_click(
            user,
            &self.get_home_view(user).expect("the user has a Home view").get_button(button),
        )
    }

    pub fn build_home_button_click(&self, user: &str, button: &Button) -> Payload {
        let mut state = self.lock_state();
        let view =
            state.home_views.get(&state.get_user_id(user)).expect("the user has a Home view");
        let container_fields =
            json!({"container": {"type": "view", "view_id": view["id"]}, "view": view});
        state.build_block_action(user, button, container_fields)
    }

    /// The modal that the app opened in response to `click`.
    pub fn get_modal(&self, click: &Payload) -> Option<Value> {
        self.lock_state().modals.get(get_str_field(&click.body, "trigger_id")).cloned()
    }

    /// The submission of `modal`. `choice` is the state of its one input, such as
    /// `{"selected_user": "U1"}`.
    pub fn build_submission(&self, user: &str, modal: &Value, choice: Value) -> Payload {
        let (block, element) = (&modal["blocks"][0], &modal["blocks"][0]["element"]);
        let input = json!({get_str_field(element, "action_id"): merge_json(json!({"type": element["type"]}), choice)});
        let view = merge_json(
            modal.clone(),
            json!({"state": {"values": {get_str_field(block, "block_id"): input}}}),
        );
        self.lock_state().build_interaction(user, json!({"type": "view_submission", "view": view}))
    }

    /// The use of the message shortcut `callback_id` on a stored message.
    pub fn build_shortcut(
        &self,
        user: &str,
        channel: &str,
        ts: &str,
        callback_id: &str,
    ) -> Payload {
        let (message, channel_fields) = self.get_message_and_channel_fields(channel, ts);
        let (mut state, channel) = (self.lock_state(), get_str_field(&channel_fields, "channel"));
        let fields = json!({
            "type": "message_action", "callback_id": callback_id, "channel": {"id": channel},
            "message": message, "message_ts": ts, "response_url": state.create_response_url(channel, None),
        });
        state.build_interaction(user, fields)
    }
}

/// Events. The caller must send each one explicitly, because Slack's delivery is best effort.
impl Slack {
    /// Wraps any event in its callback.
    pub fn build_event(&self, event: Value) -> Payload {
        let mut state = self.lock_state();
        let shared = state
            .channels
            .get(get_str_field(&event, "channel"))
            .is_some_and(|channel| channel.shared);
        let body = json!({
            "type": "event_callback", "token": VERIFICATION_TOKEN, "team_id": TEAM_ID, "context_team_id": TEAM_ID,
            "context_enterprise_id": null, "api_app_id": APP_ID, "event_id": state.allocate_id("Ev"),
            "event_time": state.now / ts::SECOND, "event_context": state.allocate_id("context"),
            "event": merge_json(json!({"event_ts": ts::format_ts(state.now)}), event), "is_ext_shared_channel": shared,
            "authorizations": [{
                "enterprise_id": null, "team_id": TEAM_ID, "user_id": BOT_USER_ID, "is_bot": true,
                "is_enterprise_install": false,
            }],
        });
        Payload { kind: PayloadKind::Event, body }
    }

    /// The `message` event of a stored message.
    pub fn build_message_event(&self, channel: &str, ts: &str) -> Payload {
        let (message, channel_fields) = self.get_message_and_channel_fields(channel, ts);
        self.build_event(merge_json(merge_json(message, channel_fields), json!({"event_ts": ts})))
    }

    /// Edits a message, and returns the `message_changed` event.
    pub fn simulate_message_edit(&self, channel: &str, ts: &str, text: &str) -> Payload {
        let (previous, channel_fields) = self.get_message_and_channel_fields(channel, ts);
        self.edit_message(channel, ts, text);
        let message = self.get_message_and_channel_fields(channel, ts).0;
        self.build_change_event(
            channel_fields,
            json!({"subtype": "message_changed", "message": message, "previous_message": previous}),
        )
    }

    /// Deletes a message, and returns the `message_deleted` event.
    pub fn simulate_message_deletion(&self, channel: &str, ts: &str) -> Payload {
        let (previous, channel_fields) = self.get_message_and_channel_fields(channel, ts);
        self.delete_message(channel, ts);
        self.build_change_event(
            channel_fields,
            json!({"subtype": "message_deleted", "deleted_ts": ts, "previous_message": previous}),
        )
    }

    /// Replies in a thread with a mention of the bot before `text`, and returns the `app_mention` event.
    pub fn simulate_app_mention(
        &self,
        channel: &str,
        root: &str,
        user: &str,
        text: &str,
    ) -> Payload {
        let ts = self.add_reply(channel, root, user, &format!("<@{BOT_USER_ID}> {text}"));
        let (message, channel_fields) = self.get_message_and_channel_fields(channel, &ts);
        self.build_event(merge_json(
            message,
            json!({"type": "app_mention", "channel": channel_fields["channel"], "event_ts": ts}),
        ))
    }

    /// `app_home_opened`, for the tab `home` or `messages`.
    pub fn build_home_opened_event(&self, user: &str, tab: &str) -> Payload {
        let mut state = self.lock_state();
        let user = state.get_user_id(user);
        let event = json!({"type": "app_home_opened", "user": user, "channel": state.open_dm(&user), "tab": tab});
        let event = merge_json(
            event,
            json!({"view": state.home_views.get(&user).filter(|_| tab == "home")}),
        );
        drop(state);
        self.build_event(event)
    }

    /// Revokes the tokens, and returns the `tokens_revoked` event.
    pub fn simulate_token_revocation(&self) -> Payload {
        self.revoke_token();
        self.build_event(
            json!({"type": "tokens_revoked", "tokens": {"oauth": [], "bot": [BOT_USER_ID]}}),
        )
    }

    /// The outer `ts` of a change is not the message's.
    fn build_change_event(&self, channel_fields: Value, change: Value) -> Payload {
        let now = ts::format_ts(self.get_current_time().as_microsecond());
        self.build_event(merge_json(
            merge_json(channel_fields, change),
            json!({"type": "message", "hidden": true, "ts": now, "event_ts": now}),
        ))
    }

    /// Returns a stored message, and the event fields that identify its channel.
    fn get_message_and_channel_fields(&self, channel: &str, ts: &str) -> (Value, Value) {
        let mut state = self.lock_state();
        let (id, now) = (state.get_message_id(channel, ts), state.now);
        let channel = state.get_channel_mut(channel);
        let kind = match channel.kind {
            ChannelKind::Public => "channel",
            ChannelKind::Private => "group",
            ChannelKind::Direct => "im",
        };
        (channel.build_message_json(id, now), json!({"channel": channel.id, "channel_type": kind}))
    }
}

impl WorkspaceState {
    fn build_block_action(
        &mut self,
        user: &str,
        button: &Button,
        container_fields: Value,
    ) -> Payload {
        let text = json!({"type": "plain_text", "text": button.label, "emoji": true});
        let choice = merge_json(json!({"text": text}), json!({"value": button.value}));
        let action = json!({
            "type": button.kind, "action_id": button.action_id, "block_id": button.block_id,
            "action_ts": ts::format_ts(self.now),
        });
        let action = merge_json(
            action,
            if button.kind == "button" { choice } else { json!({"selected_option": choice}) },
        );
        self.build_interaction(
            user,
            merge_json(json!({"type": "block_actions", "actions": [action]}), container_fields),
        )
    }

    fn build_interaction(&mut self, user: &str, fields: Value) -> Payload {
        let trigger = self.allocate_id("trigger");
        let user = &self.users[&self.get_user_id(user)];
        let body = json!({
            "token": VERIFICATION_TOKEN, "api_app_id": APP_ID, "trigger_id": trigger,
            "team": {"id": TEAM_ID, "domain": "sandbox"}, "enterprise": null, "is_enterprise_install": false,
            "user": {"id": user["id"], "username": user["name"], "name": user["name"], "team_id": user["team_id"]},
        });
        Payload { kind: PayloadKind::Interaction, body: merge_json(body, fields) }
    }
}

fn get_display_name(channel: &Channel) -> &str {
    if channel.kind == ChannelKind::Direct { "directmessage" } else { &channel.name }
}
