//! The API methods for channels and users.

use serde_json::json;

use super::pagination::Paginator;
use super::{ApiCall, ApiResult, ErrorBody};
use crate::slack::TEAM_ID;
use crate::slack::channel::ChannelKind;
use crate::slack::state::WorkspaceState;

impl WorkspaceState {
    pub(super) fn get_channel_info(&self, call: &ApiCall) -> ApiResult {
        let channel = self.get_requested_channel(call)?;
        self.require_channel_scope(channel.kind, "read")?;
        let mut info = channel.to_json();
        if call.is_flag_set("include_num_members") {
            info["num_members"] = channel.members.len().into();
        }
        Ok(json!({"channel": info}))
    }

    pub(super) fn list_members(&self, call: &ApiCall) -> ApiResult {
        let channel = self.get_requested_channel(call)?;
        self.require_channel_scope(channel.kind, "read")?;
        Ok(Paginator::new(call, &self.settings, 100, 1000)?.build_list_response(
            "members",
            channel.members.iter(),
            |id| id.into(),
        ))
    }

    /// Lists the channels visible to the bot, restricted to those of `member` if it is set.
    pub(super) fn list_channels(&self, call: &ApiCall, member: Option<&str>) -> ApiResult {
        let mut kinds = Vec::new();
        for name in call.get_arg("types").unwrap_or("public_channel").split(',') {
            match name.trim() {
                "public_channel" => kinds.push(ChannelKind::Public),
                "private_channel" => kinds.push(ChannelKind::Private),
                "im" => kinds.push(ChannelKind::Direct),
                "mpim" => self.require_scope("mpim:read")?,
                _ => return Err("invalid_types".into()),
            }
        }
        kinds.iter().try_for_each(|&kind| self.require_channel_scope(kind, "read"))?;
        if member.is_some_and(|member| !self.users.contains_key(member)) {
            return Err("user_not_found".into());
        }
        let listed_channels = self.channels.values().filter(|channel| {
            kinds.contains(&channel.kind)
                && channel.is_visible_to_bot()
                && !(channel.archived && call.is_flag_set("exclude_archived"))
                && member.is_none_or(|member| channel.members.contains(member))
        });
        let to_json = |id: &str| {
            let mut channel = self.channels[id].to_json();
            if let Some(fields) = channel.as_object_mut().filter(|_| member.is_some()) {
                fields.remove("is_member");
            }
            channel
        };
        Ok(Paginator::new(call, &self.settings, 100, 999)?.build_list_response(
            "channels",
            listed_channels.map(|channel| &channel.id),
            to_json,
        ))
    }

    pub(super) fn open_conversation(&mut self, call: &ApiCall) -> ApiResult {
        self.require_scope("im:write")?;
        let user = call.get_arg("users").ok_or("users_list_not_supplied")?;
        if user.contains(',') {
            self.require_scope("mpim:write")?;
        }
        Ok(json!({"channel": {"id": self.try_open_dm(user)?}}))
    }

    /// Opens a DM with user `id`. Fails for an unknown, deactivated or bot user.
    pub(super) fn try_open_dm(&mut self, id: &str) -> Result<String, ErrorBody> {
        match self.users.get(id).ok_or("user_not_found")? {
            user if user["deleted"] == true => Err("user_disabled".into()),
            user if user["is_bot"] == true => Err("cannot_dm_bot".into()),
            _ => Ok(self.open_dm(id)),
        }
    }

    pub(super) fn get_user_info(&self, call: &ApiCall) -> ApiResult {
        self.require_scope("users:read")?;
        Ok(
            json!({"user": call.get_arg("user").and_then(|id| self.users.get(id)).ok_or("user_not_found")?}),
        )
    }

    pub(super) fn list_users(&self, call: &ApiCall) -> ApiResult {
        self.require_scope("users:read")?;
        let team_user_ids =
            self.users.iter().filter(|(_, user)| user["team_id"] == TEAM_ID).map(|(id, _)| id);
        Ok(Paginator::new(call, &self.settings, 1000, 1000)?.build_list_response(
            "members",
            team_user_ids,
            |id| self.users[id].clone(),
        ))
    }
}
