//! The Web API methods in use, each with its rate limit in calls per minute.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Method {
    pub name: &'static str,
    pub calls_per_minute: usize,
}

const TIER_2: usize = 20;
const TIER_3: usize = 50;
const TIER_4: usize = 100;

impl Method {
    pub const AUTH_TEST: Self = Self::new("auth.test", TIER_4);
    pub const CHANNEL_INFO: Self = Self::new("conversations.info", TIER_3);
    pub const CHANNEL_LIST: Self = Self::new("conversations.list", TIER_2);
    pub const HISTORY: Self = Self::new("conversations.history", TIER_3);
    pub const MEMBERS: Self = Self::new("conversations.members", TIER_4);
    pub const OPEN_SOCKET: Self = Self::new("apps.connections.open", TIER_3);
    /// Slack's reference specifies tier 3, and its Java SDK tier 2.
    pub const JOINED_CHANNELS: Self = Self::new("users.conversations", TIER_2);
    /// Slack documents "several hundred" per workspace. Each channel also has a lower limit.
    pub const POST: Self = Self::new("chat.postMessage", 200);
    pub const OPEN_VIEW: Self = Self::new("views.open", TIER_4);
    pub const POST_EPHEMERAL: Self = Self::new("chat.postEphemeral", TIER_4);
    pub const PUBLISH_VIEW: Self = Self::new("views.publish", TIER_4);
    pub const REPLIES: Self = Self::new("conversations.replies", TIER_3);
    pub const UPDATE: Self = Self::new("chat.update", TIER_3);
    pub const USER_GROUP_LIST: Self = Self::new("usergroups.list", TIER_2);
    pub const USER_GROUP_MEMBERS: Self = Self::new("usergroups.users.list", TIER_2);
    pub const USER_INFO: Self = Self::new("users.info", TIER_4);
    pub const USER_LIST: Self = Self::new("users.list", TIER_2);

    /// Listings are cached and shared between callers, so a lower priority would delay them all.
    pub fn is_shared_listing(self) -> bool {
        self.calls_per_minute == TIER_2
    }

    const fn new(name: &'static str, calls_per_minute: usize) -> Self {
        Self { name, calls_per_minute }
    }
}
