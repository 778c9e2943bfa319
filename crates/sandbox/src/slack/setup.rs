//! Workspace setup: simulated actions of users and administrators.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::channel::{Channel, ChannelKind, StoredMessage};
use super::json::{as_json_array, get_str_field, merge_json};
use super::state::WorkspaceState;
use super::{BOT_USER_ID, OTHER_TEAM_ID, Slack, TEAM_ID, ts};

/// Users. Each function returns the user's id, and creates the user only if `name` is unknown.
impl Slack {
    pub fn ensure_user(&self, name: &str) -> String {
        self.add_user(name, Value::Null)
    }

    pub fn ensure_guest(&self, name: &str) -> String {
        self.add_user(name, json!({"is_restricted": true}))
    }

    /// A Slack Connect user from another organisation.
    pub fn ensure_external_user(&self, name: &str) -> String {
        self.add_user(name, json!({"team_id": OTHER_TEAM_ID}))
    }

    /// Another app's bot user.
    pub fn ensure_bot(&self, name: &str) -> String {
        self.add_user(name, json!({"is_bot": true}))
    }

    pub fn deactivate_user(&self, name: &str) -> String {
        let id = self.ensure_user(name);
        self.lock_state().users.entry(id.clone()).and_modify(|user| user["deleted"] = true.into());
        id
    }

    fn add_user(&self, name: &str, overrides: Value) -> String {
        let mut state = self.lock_state();
        if !state.user_names.contains_key(name) && !state.users.contains_key(name) {
            let id = state.allocate_id("U");
            state.add_user(&id, name, overrides);
        }
        state.get_user_id(name)
    }
}

/// Channels. The bot is initially a member of each. Unknown users are added as full members.
impl Slack {
    pub fn create_channel(&self, name: &str, members: &[&str]) -> String {
        self.add_channel(name, ChannelKind::Public, members)
    }

    pub fn create_private_channel(&self, name: &str, members: &[&str]) -> String {
        self.add_channel(name, ChannelKind::Private, members)
    }

    /// A public channel shared with another organisation.
    pub fn create_shared_channel(&self, name: &str, members: &[&str]) -> String {
        let id = self.create_channel(name, members);
        self.share_channel(&id);
        id
    }

    fn add_channel(&self, name: &str, kind: ChannelKind, members: &[&str]) -> String {
        let members = members
            .iter()
            .map(|member| self.ensure_user(member))
            .chain([BOT_USER_ID.into()])
            .collect();
        let mut state = self.lock_state();
        assert!(state.find_channel(name).is_none(), "the sandbox already has a channel {name}");
        let id = state.allocate_id("C");
        state.add_channel(Channel::new(&id, name.trim_start_matches('#'), kind, members))
    }

    pub fn get_channel_id(&self, channel: &str) -> String {
        self.lock_state().get_channel_mut(channel).id.clone()
    }

    pub fn share_channel(&self, channel: &str) {
        self.lock_state().get_channel_mut(channel).shared = true;
    }

    pub fn make_channel_private(&self, channel: &str) {
        self.lock_state().get_channel_mut(channel).kind = ChannelKind::Private;
    }

    pub fn join_channel(&self, channel: &str, user: &str) {
        let user = self.ensure_user(user);
        self.lock_state().get_channel_mut(channel).members.insert(user);
    }

    pub fn leave_channel(&self, channel: &str, user: &str) {
        let user = self.lock_state().get_user_id(user);
        self.lock_state().get_channel_mut(channel).members.remove(&user);
    }

    pub fn invite_bot(&self, channel: &str) {
        self.join_channel(channel, BOT_USER_ID);
    }

    pub fn remove_bot(&self, channel: &str) {
        self.leave_channel(channel, BOT_USER_ID);
    }

    pub fn rename_channel(&self, channel: &str, name: &str) {
        let name = name.trim_start_matches('#');
        let mut state = self.lock_state();
        let channel = state.get_channel_mut(channel);
        let (id, old_name) =
            (channel.id.clone(), std::mem::replace(&mut channel.name, name.into()));
        channel.previous_names.push(old_name.clone());
        state.channel_names.remove(&old_name);
        state.channel_names.insert(name.into(), id);
    }

    pub fn archive_channel(&self, channel: &str) {
        self.lock_state().get_channel_mut(channel).archived = true;
    }
}

/// Messages. `text` is in wire format (`&lt;`, `<@U…>`). Functions that add a message return its
/// `ts`. An unknown author is created as a full member, and every author is added to the channel.
impl Slack {
    pub fn add_message(&self, channel: &str, user: &str, text: &str) -> String {
        self.add_message_at(channel, user, text, self.get_current_time())
    }

    pub fn add_message_at(
        &self,
        channel: &str,
        user: &str,
        text: &str,
        timestamp: Timestamp,
    ) -> String {
        self.store_user_message(channel, user, json!({"text": text}), timestamp)
    }

    pub fn add_reply(&self, channel: &str, root: &str, user: &str, text: &str) -> String {
        self.add_reply_at(channel, root, user, text, self.get_current_time())
    }

    pub fn add_reply_at(
        &self,
        channel: &str,
        root: &str,
        user: &str,
        text: &str,
        timestamp: Timestamp,
    ) -> String {
        assert!(
            self.lock_state().get_message_mut(channel, root).root.is_none(),
            "{root} is itself a reply"
        );
        self.store_user_message(channel, user, json!({"text": text, "thread_ts": root}), timestamp)
    }

    /// Stores `message` unchanged, except for its `ts`. A `thread_ts` makes it a reply.
    pub fn add_raw_message(&self, channel: &str, message: Value) -> String {
        self.add_raw_message_at(channel, message, self.get_current_time())
    }

    pub fn add_raw_message_at(
        &self,
        channel: &str,
        message: Value,
        timestamp: Timestamp,
    ) -> String {
        ts::format_ts(self.lock_state().get_channel_mut(channel).insert_message(
            timestamp.as_microsecond(),
            message,
            false,
        ))
    }

    fn store_user_message(
        &self,
        channel: &str,
        user: &str,
        message: Value,
        timestamp: Timestamp,
    ) -> String {
        let user = self.ensure_user(user);
        let mut state = self.lock_state();
        let message = merge_json(message, build_author_fields(&state.users[&user]));
        let channel = state.get_channel_mut(channel);
        channel.members.insert(user);
        ts::format_ts(channel.insert_message(timestamp.as_microsecond(), message, true))
    }

    pub fn edit_message(&self, channel: &str, ts: &str, text: &str) {
        let mut state = self.lock_state();
        let now = state.now;
        let stored = state.get_message_mut(channel, ts);
        stored.body = merge_json(stored.body.take(), json!({"text": text}));
        stored.mark_edited(now);
    }

    /// Replaces the body as an app's block update does, which does not set `edited`.
    pub fn replace_message(&self, channel: &str, ts: &str, message: Value) {
        self.lock_state().get_message_mut(channel, ts).body = message;
    }

    pub fn delete_message(&self, channel: &str, ts: &str) {
        let mut state = self.lock_state();
        let id = state.get_message_id(channel, ts);
        state.get_channel_mut(channel).delete_message(id);
    }

    pub fn add_reaction(&self, channel: &str, ts: &str, user: &str, emoji: &str) {
        let (user, emoji) = (Value::from(self.ensure_user(user)), emoji.trim_matches(':'));
        let mut state = self.lock_state();
        let body = &mut state.get_message_mut(channel, ts).body;
        let (same, mut reactions): (Vec<_>, Vec<_>) = as_json_array(&body["reactions"])
            .iter()
            .cloned()
            .partition(|reaction| reaction["name"] == emoji);
        let others = same
            .iter()
            .flat_map(|reaction| as_json_array(&reaction["users"]))
            .filter(|other| **other != user);
        let users: Vec<_> = others.chain([&user]).collect();
        reactions.push(json!({"name": emoji, "count": users.len(), "users": users}));
        *body = merge_json(body.take(), json!({"reactions": reactions}));
    }
}

/// The app's installation.
impl Slack {
    /// Revokes both the bot's and the app's token.
    pub fn revoke_token(&self) {
        self.lock_state().revoked = true;
    }

    pub fn grant_scope(&self, scope: &str) {
        self.lock_state().scopes.insert(scope.into());
    }

    pub fn drop_scope(&self, scope: &str) {
        assert!(self.lock_state().scopes.remove(scope), "the bot has no scope {scope}");
    }
}

impl WorkspaceState {
    pub(super) fn get_message_id(&mut self, channel: &str, ts: &str) -> ts::Micros {
        let id =
            ts::parse_ts(ts).filter(|id| self.get_channel_mut(channel).messages.contains_key(id));
        id.unwrap_or_else(|| panic!("the sandbox has no message {ts} in {channel}"))
    }

    fn get_message_mut(&mut self, channel: &str, ts: &str) -> &mut StoredMessage {
        let id = self.get_message_id(channel, ts);
        self.get_channel_mut(channel).messages.get_mut(&id).expect("the id was just checked")
    }
}

impl StoredMessage {
    pub(super) fn mark_edited(&mut self, now: ts::Micros) {
        let editor = self.body.get("bot_id").unwrap_or(&self.body["user"]).clone();
        // Slack keeps an edit's time only to the second.
        self.body["edited"] = json!({"user": editor, "ts": ts::format_ts(now - now % ts::SECOND)});
    }
}

/// Returns the message fields that identify `user` as the author.
pub(super) fn build_author_fields(user: &Value) -> Value {
    let (id, team) = (get_str_field(user, "id"), get_str_field(user, "team_id"));
    let author = json!({"user": id, "team": team});
    if user["is_bot"] == true {
        let (bot, app) = (format!("B{}", &id[1..]), format!("A{}", &id[1..]));
        let profile = json!({"id": bot, "app_id": app, "name": user["name"], "deleted": false, "team_id": team});
        merge_json(author, json!({"bot_id": bot, "app_id": app, "bot_profile": profile}))
    } else if team != TEAM_ID {
        merge_json(author, json!({"user_team": team, "source_team": team}))
    } else {
        author
    }
}
