//! Scans a channel's history once for new messages and changed threads.

use triage_core::id::ChannelId;
use triage_core::source::cursor::LOOKBACK;
use triage_core::text::format_count;

use super::Workspace;
use super::history_buffer::HistoryBuffer;
use super::scan_range::ScanRange;
use crate::client::ApiError;
use crate::history::ScanDepth;

/// The maximum number of messages that one channel fetch retains.
pub(super) const MAX_MESSAGES: usize = 150_000;
/// The maximum number of messages before the range that are checked for new replies.
pub(super) const MAX_OLDER_MESSAGES: usize = 100_000;

impl Workspace {
    /// Fails only if the first page cannot be read.
    pub(super) async fn scan_history(
        &self,
        channel: &ChannelId,
        range: &ScanRange<'_>,
    ) -> Result<HistoryBuffer, ApiError> {
        let (bounds, depth) = ((range.get_lower_bound(), range.until), range.request.depth);
        let mut pages = self.create_history_pages(channel, bounds, depth == ScanDepth::Full);
        let (mut buffer, mut older_count) = (HistoryBuffer::new(&range.request.cited_messages), 0);
        if range.is_truncated {
            let days = LOOKBACK.as_hours() / 24;
            buffer.errors.record_permanent_error(format!(
                "anything unread from more than {days} days ago was skipped"
            ));
        }
        loop {
            let page = match pages.fetch_next_page().await {
                Ok(Some(page)) => page,
                Ok(None) => break,
                Err(error) if pages.page_count == 0 => return Err(error),
                Err(error) => {
                    buffer.errors.record_error("part of its history", &error);
                    break;
                }
            };
            if buffer.messages.len() >= MAX_MESSAGES {
                let limit = format_count(MAX_MESSAGES, "message");
                buffer.errors.record_permanent_error(format!(
                    "more than {limit} were posted, and the oldest were skipped"
                ));
                break;
            }
            if older_count >= MAX_OLDER_MESSAGES {
                let limit = format_count(MAX_OLDER_MESSAGES, "earlier message");
                buffer.errors.record_permanent_error(format!(
                    "only the last {limit} were searched for new replies"
                ));
                break;
            }
            buffer.malformed_count += page.count_recent_malformed(|ts| ts >= range.start);
            for message in page.into_messages().filter(|message| message.ts < range.until) {
                older_count += usize::from(!range.is_new(message.ts));
                buffer.add_message(message, range);
            }
        }
        buffer.scan.page_count = pages.page_count;
        Ok(buffer)
    }
}
