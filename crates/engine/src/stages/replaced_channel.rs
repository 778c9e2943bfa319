//! A channel whose name in the config now resolves to another channel. It may still have unread
//! messages and open items, so it is fetched until it has neither.

use jiff::{SignedDuration, Timestamp};
use triage_core::id::ChannelId;
use triage_core::source::cursor::ChannelCursor;
use triage_core::source::{FetchStatus, SourceBatch};

use super::denial::AccessDenial;
use super::resolve::ConfiguredChannel;
use crate::repository::{KnownChannel, KnownChannels};

/// How long a replaced channel without items is retried while its fetch fails.
const RETRY_PERIOD: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Returns the channels that `configured` have replaced, each with its former reference.
pub(super) fn list_replaced_channels(
    configured: &[ConfiguredChannel],
    known_channels: &KnownChannels,
) -> Vec<(ChannelId, String)> {
    let mut replaced = Vec::new();
    for channel in configured {
        let reference = &channel.reference;
        let is_replaced = |known: &&KnownChannel| {
            channel.get_channel().is_some_and(|current| current.visibility.id != known.id)
        };
        let replaced_earlier = known_channels
            .values()
            .filter(|known| known.former_reference.as_ref() == Some(reference));
        let all =
            known_channels.get(reference).filter(is_replaced).into_iter().chain(replaced_earlier);
        replaced.extend(all.map(|known| (known.id.clone(), reference.clone())));
    }
    replaced
}

/// Sets `batch.notice`. Returns `true` if the next run must fetch `channel` again.
pub(super) fn update_replaced_channel(
    channel: &ConfiguredChannel,
    batch: &mut SourceBatch,
    cursor: &ChannelCursor,
    has_items: bool,
    now: Timestamp,
) -> bool {
    let is_kept = match batch.fetch_status {
        _ if channel.get_denial().is_some_and(AccessDenial::is_not_found) => false,
        FetchStatus::Unread { .. } => {
            has_items || now.duration_since(cursor.read_until()) <= RETRY_PERIOD
        }
        FetchStatus::Partial { .. } => true,
        FetchStatus::Read => has_items || batch.iter_changed().next().is_some(),
    };
    let consequence = if is_kept {
        "is read only while it has new messages or items"
    } else {
        "will not be read again"
    };
    batch.notice =
        Some(format!("its name in the config now refers to another channel, so it {consequence}"));
    is_kept
}
