//! A post's idempotency key, and the marker that identifies the post in its channel.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::{ChannelId, Ts};

/// With this limit on a digest's name and on `--key`, a marker fits a `block_id`.
pub const MAX_NAME_BYTES: usize = 80;

/// The reason that a message is posted. Each trigger allows one post.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryTrigger {
    Slot(Timestamp),
    Key(String),
    /// The Post button of this run's preview.
    Preview(String),
    /// The answer to the mention with this channel and `ts`.
    Answer(String),
    /// The service figures of this slot of `weekly_schedule`.
    Figures(Timestamp),
    OwnerNotice(String),
    DirectMessage(String),
    /// An alert, a reminder or their overflow post.
    Watch(String),
}

impl DeliveryTrigger {
    /// Whether the message is a digest, which advances the checkpoint and whose key never expires.
    pub fn is_digest(&self) -> bool {
        matches!(self, Self::Slot(_) | Self::Key(_) | Self::Preview(_))
    }
}

/// Identifies one message. A digest name contains no `/`, so distinct keys have distinct string
/// forms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdempotencyKey {
    pub digest: String,
    #[serde(alias = "occasion")]
    pub trigger: DeliveryTrigger,
    /// 0 for the digest itself, and from 1 for the overflow in its thread.
    pub part: usize,
}

impl IdempotencyKey {
    pub fn new(digest: &str, trigger: DeliveryTrigger) -> Self {
        Self { digest: digest.to_owned(), trigger, part: 0 }
    }

    /// A mention identifies its answer, so the key names no digest.
    pub fn for_answer(channel: &ChannelId, mention: Ts) -> Self {
        Self::new("", DeliveryTrigger::Answer(format!("{channel}/{mention}")))
    }

    pub fn with_part(&self, part: usize) -> Self {
        Self { part, ..self.clone() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.splitn(4, '/');
        let (digest, part) = (fields.next()?.to_owned(), fields.next()?.parse().ok()?);
        let trigger = match (fields.next()?, fields.next()?) {
            ("slot", time) => DeliveryTrigger::Slot(time.parse().ok()?),
            ("key", key) => DeliveryTrigger::Key(key.to_owned()),
            ("preview", run_id) => DeliveryTrigger::Preview(run_id.to_owned()),
            ("answer", id) => DeliveryTrigger::Answer(id.to_owned()),
            ("figures", time) => DeliveryTrigger::Figures(time.parse().ok()?),
            ("notice", id) => DeliveryTrigger::OwnerNotice(id.to_owned()),
            ("dm", id) => DeliveryTrigger::DirectMessage(id.to_owned()),
            ("watch", id) => DeliveryTrigger::Watch(id.to_owned()),
            _ => return None,
        };
        Some(Self { digest, trigger, part })
    }
}

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/", self.digest, self.part)?;
        match &self.trigger {
            DeliveryTrigger::Slot(time) => write!(f, "slot/{time}"),
            DeliveryTrigger::Key(key) => write!(f, "key/{key}"),
            DeliveryTrigger::Preview(run_id) => write!(f, "preview/{run_id}"),
            DeliveryTrigger::Answer(id) => write!(f, "answer/{id}"),
            DeliveryTrigger::Figures(time) => write!(f, "figures/{time}"),
            DeliveryTrigger::OwnerNotice(id) => write!(f, "notice/{id}"),
            DeliveryTrigger::DirectMessage(id) => write!(f, "dm/{id}"),
            DeliveryTrigger::Watch(id) => write!(f, "watch/{id}"),
        }
    }
}

/// Attached to a post both as metadata and as a `block_id`, because Slack may drop either.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub key: IdempotencyKey,
    pub since: Timestamp,
    /// The time to resume from if the state is lost: the end of the covered period, or earlier if a
    /// source could not be fetched.
    pub resume: Timestamp,
}

impl Marker {
    /// Parses the `Display` format.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix("triage:")?.splitn(3, ':');
        let mut parse_next_time = || Timestamp::from_microsecond(fields.next()?.parse().ok()?).ok();
        let (since, resume) = (parse_next_time()?, parse_next_time()?);
        Some(Self { key: IdempotencyKey::parse(fields.next()?)?, since, resume })
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (since, resume) = (self.since.as_microsecond(), self.resume.as_microsecond());
        write!(f, "triage:{since}:{resume}:{}", self.key)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn marker_round_trips_and_fits_block_id(digest in "[^/]{1,20}", key in ".{1,20}", part in 0..100usize) {
            let pad_name = |name: String| name.clone() + &"x".repeat(MAX_NAME_BYTES - name.len());
            let (digest, key) = (pad_name(digest), pad_name(key));
            let time = Timestamp::from_microsecond(1_800_000_000_123_456).unwrap();
            let key = IdempotencyKey { digest, trigger: DeliveryTrigger::Key(key), part };
            let marker = Marker { key, since: time, resume: time };
            prop_assert!(marker.to_string().len() <= 255);
            prop_assert_eq!(Marker::parse(&marker.to_string()), Some(marker));
        }
    }
}
