//! A message from Slack, with its header fields parsed and its body parsed lazily.

use std::borrow::Cow;
use std::sync::OnceLock;

use serde_json::value::RawValue;
use triage_core::id::{MessageId, Ts, UserId};
use triage_core::message::{AccountType, Author, Reaction};

use super::content::Content;
use super::json::{self, Object};
use super::profile::{Profile, ResolvedNames, SYSTEM_USER_IDS, TeamIdentity, sanitize_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// A message from a user or an app. Includes unknown subtypes.
    Message,
    /// A system message, such as a join, a topic change or a huddle.
    Notice,
    /// A deleted thread root that still has replies.
    Tombstone,
}

#[derive(Clone, Debug)]
pub struct RawMessage {
    pub ts: Ts,
    /// The thread's root, on the root itself too.
    pub thread_ts: Option<Ts>,
    pub reply_count: u32,
    pub latest_reply: Option<Ts>,
    pub user: Option<UserId>,
    pub bot_id: Option<String>,
    pub kind: MessageKind,
    pub(crate) edited_ts: Option<Ts>,
    is_broadcast: bool,
    /// Written in a Slack client, which puts the same content in `text` and `rich_text`.
    pub(super) is_from_slack_client: bool,
    pub(super) app: Option<Box<App>>,
    team: Option<Box<str>>,
    pub(super) body: Body,
    /// The body, flattened when it is first read.
    pub(super) content: OnceLock<Content>,
    reactions: Option<Box<RawValue>>,
    replies: Option<Box<RawValue>>,
    metadata: Option<Box<RawValue>>,
    user_profile: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Body {
    pub text: String,
    pub blocks: Option<Box<RawValue>>,
    pub attachments: Option<Box<RawValue>>,
    pub files: Option<Box<RawValue>>,
}

/// The app, webhook or workflow that posted a message.
#[derive(Clone, Debug)]
pub(super) struct App {
    /// The name that it posted under, if it overrode `name`.
    pub username: Option<String>,
    pub name: Option<String>,
    app_id: Option<String>,
    pub workflow_id: Option<String>,
    pub icon: Option<String>,
    /// Slack adds an app's ids to messages that a user posts through it with a user token, so only
    /// the user record distinguishes such a message from a bot user's.
    is_possible_relay: bool,
}

impl App {
    fn iter_names(&self) -> impl Iterator<Item = &String> {
        self.username.iter().chain(&self.name)
    }
}

impl RawMessage {
    /// `None` only for a value without a usable `ts`.
    pub fn parse(value: &RawValue) -> Option<Self> {
        Self::from_object(&Object::from_value(value))
    }

    pub(crate) fn from_object(message: &Object<'_>) -> Option<Self> {
        let get_owned_text = |key| message.get_text(key).map(Cow::into_owned);
        let get_raw_value = |key| message.get(key).map(RawValue::to_owned);
        let subtype = message.get_text("subtype").unwrap_or_default();
        // A legacy file comment (until 2018) has its author in `comment.user`.
        let user = get_owned_text("user")
            .or_else(|| message.get_object("comment").parse_field("user"))
            .map(UserId);
        let (bot_id, workflow_id) = (get_owned_text("bot_id"), get_owned_text("workflow_id"));
        let is_from_app = bot_id.is_some() || workflow_id.is_some() || subtype == "bot_message";
        let app = is_from_app.then(|| {
            let username = get_owned_text("username");
            Box::new(App {
                is_possible_relay: subtype != "bot_message"
                    && workflow_id.is_none()
                    && username.is_none(),
                username,
                name: message.get_object("bot_profile").parse_field("name"),
                app_id: get_owned_text("app_id"),
                workflow_id,
                icon: message.get_object("icons").parse_field("emoji"),
            })
        });
        Some(Self {
            ts: message.parse_field("ts")?,
            thread_ts: message.parse_field("thread_ts"),
            reply_count: message.parse_field("reply_count").unwrap_or(0),
            latest_reply: message.parse_field("latest_reply"),
            user,
            bot_id,
            kind: classify_subtype(&subtype),
            edited_ts: message.get_object("edited").parse_field("ts"),
            is_broadcast: matches!(&*subtype, "thread_broadcast" | "reply_broadcast"),
            is_from_slack_client: !is_from_app && message.get("client_msg_id").is_some(),
            app,
            team: message.find_first_text(&["user_team", "team"]).map(Box::from),
            body: Body {
                text: get_owned_text("text").unwrap_or_default(),
                blocks: get_raw_value("blocks"),
                attachments: get_raw_value("attachments"),
                files: get_raw_value("files"),
            },
            content: OnceLock::new(),
            reactions: get_raw_value("reactions"),
            replies: get_raw_value("replies"),
            metadata: get_raw_value("metadata"),
            user_profile: get_raw_value("user_profile"),
        })
    }

    pub fn id(&self) -> MessageId {
        MessageId::Slack { ts: self.ts, thread: self.thread_ts.filter(|&root| root != self.ts) }
    }

    /// Returns the thread root, or `ts` if the message is not a reply.
    pub fn get_root_ts(&self) -> Ts {
        self.thread_ts.unwrap_or(self.ts)
    }

    /// Whether it shows in the channel, and not just in a thread.
    pub fn is_top_level(&self) -> bool {
        self.is_broadcast || self.get_root_ts() == self.ts
    }

    /// Based only on the message's fields. A lookup may show that the author is a human user.
    pub fn is_from_bot(&self) -> bool {
        self.app.is_some()
            || self.user.as_ref().is_some_and(|user| SYSTEM_USER_IDS.contains(&user.as_str()))
    }

    /// Returns the time of the last edit, as a timestamp for the cursor.
    pub fn get_edit_ts(&self) -> Option<Ts> {
        const MICROS_PER_SECOND: i64 = 1_000_000;
        let edited = self.edited_ts?.micros();
        // Edit times have a resolution of one second. The fractional part of `ts` distinguishes two
        // messages that were edited in the same second.
        let fraction =
            if edited % MICROS_PER_SECOND == 0 { self.ts.micros() % MICROS_PER_SECOND } else { 0 };
        Some(Ts::from_micros(edited + fraction)).filter(|&timestamp| timestamp > self.ts)
    }

    /// Returns the ids of the top-level blocks. Empty after `flatten_body`.
    pub fn parse_block_ids(&self) -> Vec<String> {
        let blocks = json::parse_objects(self.body.blocks.as_deref());
        blocks.iter().filter_map(|block| block.parse_field("block_id")).collect()
    }

    /// Returns `{event_type, event_payload}`, unvalidated, from whichever app posted the message.
    pub fn parse_metadata(&self) -> Option<serde_json::Value> {
        serde_json::from_str(self.metadata.as_ref()?.get()).ok()
    }

    /// The replies that a root in an export lists.
    pub(crate) fn parse_listed_replies(&self) -> Vec<Ts> {
        let replies = json::parse_objects(self.replies.as_deref());
        replies.iter().filter_map(|reply| reply.parse_field("ts")).collect()
    }

    /// The workspace of its author.
    pub(crate) fn team(&self) -> Option<&str> {
        self.team.as_deref()
    }

    pub(crate) fn has_embedded_profile(&self) -> bool {
        self.user_profile.is_some()
    }

    /// Returns the author's profile from the message's `user_profile`.
    pub(crate) fn parse_embedded_profile(&self, own_team: &TeamIdentity) -> Option<Profile> {
        let profile = Object::from_value(self.user_profile.as_deref()?);
        Some(Profile::from_message(&profile, self.team(), own_team))
    }

    /// Returns the user to look up, or `None` if the message fully identifies its author.
    pub(crate) fn get_unresolved_user(&self) -> Option<&UserId> {
        self.user.as_ref().filter(|_| {
            self.app
                .as_ref()
                .is_none_or(|app| app.is_possible_relay || app.iter_names().next().is_none())
        })
    }

    /// Messages with the same result and the same author keys have the same author.
    pub(crate) fn is_possibly_relayed(&self) -> bool {
        self.app.as_ref().is_some_and(|app| app.is_possible_relay)
    }

    /// Returns every id and name of the author that the message contains.
    pub(crate) fn iter_author_keys(&self) -> impl Iterator<Item = &str> {
        let app_keys = self.app.iter().flat_map(|app| {
            app.iter_names().chain(&app.app_id).chain(&app.workflow_id).map(String::as_str)
        });
        self.user.iter().map(UserId::as_str).chain(self.bot_id.as_deref()).chain(app_keys)
    }

    pub(crate) fn resolve_author(&self, names: &ResolvedNames) -> Author {
        let looked_up = self.user.as_ref().and_then(|user| names.users.get(user));
        let profile = looked_up.cloned().or_else(|| self.parse_embedded_profile(&names.own_team));
        let is_relayed = self.is_possibly_relayed()
            && looked_up.is_some_and(|user| {
                !matches!(user.account_type, AccountType::Bot | AccountType::Unknown)
            });
        let app_name =
            self.app.as_ref().and_then(|app| app.iter_names().next()).filter(|_| !is_relayed);
        let app_name = app_name.map(|name| sanitize_name(name));
        // A workflow's bot id changes from run to run.
        let workflow = self.app.as_ref().and_then(|app| app.workflow_id.as_deref());
        let id = workflow
            .or(self.user.as_ref().map(UserId::as_str))
            .or(self.bot_id.as_deref())
            .or(app_name.as_deref())
            .unwrap_or("unknown");
        let id = UserId::from(id);
        let account_type = match &profile {
            _ if self.is_from_bot() && !is_relayed => AccountType::Bot,
            Some(profile) => profile.account_type,
            None if names.own_team.is_external_team(self.team().unwrap_or_default(), None) => {
                AccountType::External
            }
            None => AccountType::Unknown,
        };
        let name = app_name.or(profile.map(|profile| profile.name)).filter(|name| !name.is_empty());
        Author { name: name.unwrap_or_else(|| sanitize_name(id.as_str())), id, account_type }
    }

    /// Merges the skin tone variants of each emoji.
    pub(crate) fn parse_reactions(&self) -> Vec<Reaction> {
        const MAX_REACTIONS: usize = 100;
        let mut reactions: Vec<Reaction> = Vec::new();
        for raw_reaction in
            json::parse_objects(self.reactions.as_deref()).iter().take(MAX_REACTIONS)
        {
            let Some(name) = raw_reaction.get_text("name") else { continue };
            let name = sanitize_name(name.split("::").next().unwrap_or_default());
            let users = raw_reaction.get("users").map(json::parse_array).unwrap_or_default();
            let user_ids: Vec<UserId> = users
                .into_iter()
                .filter_map(json::parse_text)
                .map(|id| UserId(id.into()))
                .collect();
            let count = raw_reaction.parse_field("count").unwrap_or(user_ids.len() as u32);
            match reactions.iter_mut().find(|reaction| reaction.name == name) {
                Some(reaction) => {
                    reaction.count = reaction.count.saturating_add(count);
                    reaction.user_ids.extend(user_ids);
                }
                None => reactions.push(Reaction { name, count, user_ids }),
            }
        }
        reactions
    }
}

fn classify_subtype(subtype: &str) -> MessageKind {
    const NOTICE_PREFIXES: [&str; 6] =
        ["channel_", "group_", "sh_room_", "tabbed_canvas_", "canvas_", "joiner_notification"];
    match subtype {
        "tombstone" => MessageKind::Tombstone,
        "pinned_item"
        | "unpinned_item"
        | "reminder_add"
        | "reminder_delete"
        | "huddle_thread"
        | "welcome_party"
        | "bot_add"
        | "bot_remove"
        | "bot_enable"
        | "bot_disable"
        | "app_conversation_join"
        | "app_conversation_leave"
        | "ekm_access_denied"
        | "retention_threshold"
        | "mpdm_move"
        | "message_changed"
        | "message_deleted"
        | "message_replied" => MessageKind::Notice,
        _ if NOTICE_PREFIXES.iter().any(|prefix| subtype.starts_with(prefix)) => {
            MessageKind::Notice
        }
        _ => MessageKind::Message,
    }
}
