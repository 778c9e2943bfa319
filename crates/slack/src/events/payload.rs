//! Deserializes only the required fields of Slack's payloads, so that a malformed block or
//! attachment cannot invalidate the event.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use triage_core::id::{ChannelId, MessageId, Ts, UserId};

use super::{DialogChoice, InboundEvent, Responder};

const TRACK_CALLBACK_ID: &str = "track_this";

/// A workspace that a payload is addressed to, and its organisation.
#[derive(Deserialize)]
pub struct Installation {
    pub team_id: Option<String>,
    pub enterprise_id: Option<String>,
}

pub struct Delivery {
    /// Never the acting user's own team, which differs in Slack Connect.
    pub installations: Vec<Installation>,
    /// Unchanged in a redelivery. Empty if the payload has none.
    pub id: String,
    /// `None` for an unsupported event.
    pub event: Option<InboundEvent>,
}

#[derive(Deserialize)]
pub struct SlashCommand {
    team_id: Option<String>,
    enterprise_id: Option<String>,
    user_id: UserId,
    channel_id: ChannelId,
    #[serde(default)]
    text: String,
    #[serde(default)]
    trigger_id: String,
    response_url: String,
}

impl From<SlashCommand> for Delivery {
    fn from(command: SlashCommand) -> Self {
        let SlashCommand { team_id, enterprise_id, trigger_id: id, text, .. } = command;
        let (user, channel) = (command.user_id, command.channel_id);
        let responder = Responder::new(command.response_url);
        let inbound_event =
            Some(InboundEvent::Command { user, channel, text, id: id.clone(), responder });
        Self {
            installations: vec![Installation { team_id, enterprise_id }],
            id,
            event: inbound_event,
        }
    }
}

#[derive(Deserialize)]
pub struct Interaction {
    r#type: String,
    team: Option<IdObject>,
    enterprise: Option<IdObject>,
    user: IdObject,
    view: Option<View>,
    #[serde(default)]
    container: Container,
    #[serde(default)]
    actions: Vec<Action>,
    #[serde(default)]
    trigger_id: String,
    response_url: Option<String>,
    callback_id: Option<String>,
    channel: Option<IdObject>,
    message: Option<MessageAddress>,
}

#[derive(Deserialize)]
struct IdObject {
    id: String,
}

#[derive(Deserialize)]
struct View {
    app_installed_team_id: Option<String>,
    private_metadata: Option<String>,
    state: Option<ViewState>,
}

#[derive(Deserialize)]
struct ViewState {
    /// By block id, and then by action id.
    values: BTreeMap<String, BTreeMap<String, InputValue>>,
}

#[derive(Deserialize)]
struct InputValue {
    selected_user: Option<UserId>,
    selected_date_time: Option<i64>,
}

#[derive(Deserialize)]
struct MessageAddress {
    ts: Option<String>,
    thread_ts: Option<String>,
}

impl Interaction {
    fn to_submission(&self) -> Option<InboundEvent> {
        let view = self.view.as_ref().filter(|_| self.r#type == "view_submission")?;
        let input = view.state.as_ref()?.values.values().flat_map(BTreeMap::values).next()?;
        let choice = match &input.selected_user {
            Some(user) => DialogChoice::Assignee(user.clone()),
            None => {
                DialogChoice::SnoozeEnd(Timestamp::from_second(input.selected_date_time?).ok()?)
            }
        };
        let context = serde_json::from_str(view.private_metadata.as_ref()?).ok()?;
        Some(InboundEvent::Submission { user: self.user.id.as_str().into(), context, choice })
    }

    fn to_shortcut(&self) -> Option<InboundEvent> {
        let is_tracking = self.r#type == "message_action"
            && self.callback_id.as_deref() == Some(TRACK_CALLBACK_ID);
        let message = self.message.as_ref().filter(|_| is_tracking)?;
        let ts: Ts = message.ts.as_ref()?.parse().ok()?;
        let thread = message
            .thread_ts
            .as_ref()
            .and_then(|root| root.parse().ok())
            .filter(|root| *root != ts);
        Some(InboundEvent::TrackMessage {
            user: self.user.id.as_str().into(),
            channel: self.channel.as_ref()?.id.as_str().into(),
            message: MessageId::Slack { ts, thread },
            responder: Responder::new(self.response_url.clone()?),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    channel_id: Option<ChannelId>,
    message_ts: Option<String>,
    is_ephemeral: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Action {
    action_id: String,
    value: Option<String>,
    /// A menu's choice.
    selected_option: Option<Box<Action>>,
}

impl From<Interaction> for Delivery {
    fn from(click: Interaction) -> Self {
        let other_event = click.to_submission().or_else(|| click.to_shortcut());
        let Interaction { container, trigger_id: id, .. } = click;
        let installed_team_id = click.view.and_then(|view| view.app_installed_team_id);
        let installation = Installation {
            team_id: installed_team_id.or(click.team.map(|team| team.id)),
            enterprise_id: click.enterprise.map(|enterprise| enterprise.id),
        };
        let is_dm = container.channel_id.as_ref().is_some_and(|id| id.as_str().starts_with('D'));
        let is_private = container.is_ephemeral || is_dm;
        let action = click.actions.into_iter().next().filter(|_| click.r#type == "block_actions");
        let inbound_event = action.map(|action| InboundEvent::Click {
            user: UserId(click.user.id),
            action_id: action.action_id,
            value: action.value.or_else(|| action.selected_option?.value).unwrap_or_default(),
            message: container.channel_id.zip(container.message_ts.and_then(|ts| ts.parse().ok())),
            id: id.clone(),
            responder: click.response_url.map(|url| Responder::from_click(url, is_private)),
        });
        Self { installations: vec![installation], id, event: inbound_event.or(other_event) }
    }
}

/// A request of the Events API.
#[derive(Deserialize)]
pub struct Callback<'a> {
    pub r#type: String,
    pub challenge: Option<String>,
    team_id: Option<String>,
    enterprise_id: Option<String>,
    authorizations: Option<Vec<Installation>>,
    #[serde(default)]
    event_id: String,
    #[serde(borrow)]
    event: Option<&'a RawValue>,
}

impl From<Callback<'_>> for Delivery {
    fn from(callback: Callback<'_>) -> Self {
        let Callback { team_id, enterprise_id, .. } = callback;
        // In a shared channel `team_id` can be the sender's, and only `authorizations` identifies
        // our workspace.
        let mut installations = callback.authorizations.unwrap_or_default();
        installations.push(Installation { team_id, enterprise_id });
        // Unsupported events use these field names with other types, so parse errors are ignored.
        let event = callback.event.and_then(|event| serde_json::from_str(event.get()).ok());
        Self {
            installations,
            id: callback.event_id,
            event: event.and_then(Event::into_inbound_event),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    subtype: Option<String>,
    channel: Option<ChannelId>,
    user: Option<UserId>,
    bot_id: Option<IgnoredAny>,
    ts: Option<Ts>,
    thread_ts: Option<Ts>,
    /// Decoded only for a mention, since other text may be truncated within a character.
    text: Option<Box<RawValue>>,
    edited: Option<Edit>,
    message: Option<Box<Event>>,
    previous_message: Option<Box<Event>>,
    deleted_ts: Option<Ts>,
    tab: Option<String>,
    tokens: Tokens,
}

#[derive(Deserialize)]
struct Edit {
    ts: Ts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    bot: Vec<IgnoredAny>,
}

impl Event {
    fn into_inbound_event(self) -> Option<InboundEvent> {
        let thread = self.get_thread_root();
        Some(match (self.r#type.as_str(), self.subtype.as_deref()) {
            ("message", _) => return self.into_message_event(),
            ("app_mention", _) if self.bot_id.is_none() => InboundEvent::Mention {
                user: self.user.filter(|user| user.as_str() != "USLACKBOT")?,
                channel: self.channel?,
                ts: self.ts?,
                thread,
                text: serde_json::from_str(self.text?.get()).ok()?,
            },
            ("app_home_opened", _) if self.tab.as_deref() == Some("home") => {
                InboundEvent::HomeOpened { user: self.user? }
            }
            ("app_uninstalled", _) => InboundEvent::Revoked,
            ("tokens_revoked", _) if !self.tokens.bot.is_empty() => InboundEvent::Revoked,
            _ => return None,
        })
    }

    fn into_message_event(self) -> Option<InboundEvent> {
        let (thread, channel) = (self.get_thread_root(), self.channel?);
        let (new_ts, root) = match (self.subtype.as_deref(), thread) {
            (Some("message_changed"), _) => {
                let message = self.message?;
                let is_deleted = message.subtype.as_deref() == Some("tombstone");
                // An unfurl does not set `edited`, but neither does every update of a bot's blocks.
                let edited_at = message.edited.as_ref().map(|edit| edit.ts);
                let changed_at = edited_at.or(self.ts.filter(|_| message.bot_id.is_some()));
                match (message.get_thread_root(), changed_at) {
                    (Some(root), Some(reply)) => {
                        return Some(InboundEvent::ThreadChanged {
                            channel,
                            root,
                            reply,
                            is_edit: true,
                        });
                    }
                    (_, None) if !is_deleted => return None,
                    (root, _) => (None, root.or(message.ts)),
                }
            }
            (Some("message_deleted"), _) => {
                let root = self.previous_message.and_then(|message| message.thread_ts);
                (None, Some(root.or(self.deleted_ts)?))
            }
            (_, Some(root)) => {
                let reply = self.ts?;
                return Some(InboundEvent::ThreadChanged { channel, root, reply, is_edit: false });
            }
            (_, None) => (Some(self.ts?), None),
        };
        Some(InboundEvent::MessageChanged { channel, new_ts, root })
    }

    /// The root, if this is a reply.
    fn get_thread_root(&self) -> Option<Ts> {
        self.thread_ts.filter(|root| Some(*root) != self.ts)
    }
}
