//! Builds each channel's fetch request from a digest's stored state.

use jiff::Timestamp;
use triage_core::item::ItemSet;
use triage_core::source::cursor::ChannelCursor;
use triage_slack::history::{FetchRequest, ScanDepth};

use super::corrections::CorrectionExamples;
use super::matched_channel::compute_match_start;
use super::resolve::{ChannelOrigin, ConfiguredChannel};
use crate::config::Sources;
use crate::repository::{ChangedThread, SourceCursors};

/// The end of the range to fetch. Each source starts at its cursor.
#[derive(Clone, Copy)]
pub struct FetchRange {
    pub until: Timestamp,
    /// The user gave the start, so feed entries without a date are included.
    pub has_explicit_start: bool,
}

pub(crate) struct FetchRequestBuilder<'a> {
    pub sources: &'a Sources,
    pub cursors: &'a SourceCursors,
    /// The messages that these items cite are fetched too.
    pub items: &'a ItemSet,
    pub corrections: &'a CorrectionExamples,
    pub changed_threads: &'a [ChangedThread],
    pub range: FetchRange,
}

impl FetchRequestBuilder<'_> {
    pub fn build_request(&self, channel: &ConfiguredChannel) -> FetchRequest {
        let Self { cursors, range, .. } = *self;
        let id = channel.to_source().id;
        let cursor = (channel.get_channel())
            .and_then(|channel| cursors.channels.get(&channel.visibility.id).cloned())
            .unwrap_or_else(|| {
                ChannelCursor::from_start_time(match &channel.origin {
                    ChannelOrigin::Matched(pattern) if !range.has_explicit_start => {
                        compute_match_start(cursors, pattern, range.until).min(range.until)
                    }
                    _ => self.get_start_time(&channel.reference),
                })
            });
        let changed_threads = (self.changed_threads.iter())
            .filter(|thread| thread.channel.as_str() == id.as_str() && cursor.is_new(thread.reply))
            .map(|thread| thread.root)
            .collect();
        FetchRequest {
            cursor,
            until: range.until,
            cited_messages: (self.items.list_cited_messages(&id).into_iter())
                .chain(self.corrections.iter_messages(&id))
                .collect(),
            changed_threads,
            ignore: self.sources.ignore.clone(),
            depth: ScanDepth::Full,
        }
    }

    /// Returns the start of the source `key`, if it has no cursor.
    pub fn get_start_time(&self, key: &str) -> Timestamp {
        let start = self.cursors.start_times.get(key).copied();
        start.unwrap_or(self.cursors.until).min(self.range.until)
    }
}
