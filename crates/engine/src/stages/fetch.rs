//! Fetches every allowed source concurrently, and computes the next cursors.

use std::collections::BTreeSet;

use futures_util::future::{join, join_all};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triage_core::analysis::alert::remove_muted_alerts;
use triage_core::id::SourceId;
use triage_core::source::cursor::{ChannelCursor, FeedCursor};
use triage_core::source::{FetchStatus, Source, SourceBatch};
use triage_feeds::{DateFilter, Feed, Fetcher};
use triage_slack::history::FetchRequest;
use triage_slack::workspace::{SnapshotPolicy, Workspace};

use super::authorize::SourceAccess;
use super::fetch_request::FetchRequestBuilder;
use super::matched_channel::{update_matched_channel, update_unmatched_channel};
use super::replaced_channel::update_replaced_channel;
use super::resolve::{ChannelOrigin, ConfiguredChannel, ResolvedChannel};
use super::scope::FetchScope;
use crate::clock::Clock;
use crate::diagnostics::Diagnostic;
use crate::repository::{KnownChannel, MatchState, MessageIndex, SourceCursors};

/// How much of one source was fetched, for the operator and the owners.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceReport {
    pub name: String,
    /// A feed's name in `--json`. It may hold a token, so no record keeps it.
    #[serde(skip)]
    pub address: Option<String>,
    #[serde(flatten)]
    pub fetch_status: FetchStatus,
    pub messages: usize,
    pub ignored: usize,
    /// `None` if `mute` excluded nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub muted: Option<usize>,
}

impl From<&SourceBatch> for SourceReport {
    fn from(batch: &SourceBatch) -> Self {
        Self {
            name: batch.source.name.clone(),
            address: None,
            fetch_status: batch.fetch_status.clone(),
            messages: batch.iter_changed().count(),
            ignored: batch.ignored_count,
            muted: (batch.muted_count > 0).then_some(batch.muted_count),
        }
    }
}

pub(crate) struct FetchResult {
    /// For the recipients: a private channel that they cannot open has no name here.
    pub batches: Vec<SourceBatch>,
    pub sources: Vec<SourceReport>,
    pub diagnostics: Vec<Diagnostic>,
    /// The allowed sources that the next run fetches too.
    pub allowed_source_ids: BTreeSet<SourceId>,
    pub cursors: SourceCursors,
}

pub(crate) struct SourceFetcher<'a> {
    pub slack: &'a Workspace,
    pub feeds: &'a Fetcher,
    pub clock: &'a Clock,
    pub scope: Option<&'a FetchScope>,
    /// Set if the run reads from prefetched snapshots.
    pub snapshots: Option<(SnapshotPolicy, MessageIndex)>,
    pub digest_name: &'a str,
}

impl SourceFetcher<'_> {
    /// `cited_source_ids` also covers the items that the recipients may not see.
    pub async fn fetch_sources(
        &self,
        requests: &FetchRequestBuilder<'_>,
        access: &SourceAccess,
        cited_source_ids: &BTreeSet<SourceId>,
    ) -> FetchResult {
        let FetchRequestBuilder { sources, cursors, items: visible_items, range, .. } = *requests;
        let channel_fetches = (access.channels.iter().enumerate()).map(|(index, channel)| {
            self.fetch_channel(index, channel, requests.build_request(channel))
        });
        let feed_fetches = sources.feeds.iter().map(|feed| {
            let id = feed.source().id;
            let filter = DateFilter {
                since: requests.get_start_time(id.as_str()),
                until: range.until,
                include_undated: range.has_explicit_start,
            };
            self.fetch_feed(feed, cursors.feeds.get(&id), filter, access.allows_team_context)
        });
        let (channels, feeds) = join(join_all(channel_fetches), join_all(feed_fetches)).await;

        // The cursors are rebuilt, so that the cursor of a source that was removed from the config
        // is deleted.
        let mut result = FetchResult::new(Vec::new(), range.until);
        result.allowed_source_ids = access.allowed_source_ids.clone();
        for (channel, (mut batch, cursor)) in access.channels.iter().zip(channels) {
            let cited = visible_items.list_cited_messages(&batch.source.id);
            remove_muted_alerts(&mut batch, &sources.mute, &cited);
            let id = channel.to_source().id;
            let (is_kept, match_state) = match channel.origin {
                ChannelOrigin::Named => (true, None),
                ChannelOrigin::Replaced(_) => {
                    let (has_items, now) = (cited_source_ids.contains(&id), range.until);
                    (update_replaced_channel(channel, &mut batch, &cursor, has_items, now), None)
                }
                ChannelOrigin::Matched(_) => {
                    let omits_notice = range.has_explicit_start;
                    (true, Some(update_matched_channel(channel, &mut batch, cursors, omits_notice)))
                }
                ChannelOrigin::Unmatched { is_excluded } => {
                    let has_items = access.active_source_ids.contains(&id);
                    let state =
                        update_unmatched_channel(channel, &mut batch, is_excluded, has_items);
                    (state.is_some(), state)
                }
                ChannelOrigin::UnresolvedPattern => {
                    result.keep_earlier_matches(cursors);
                    (channel.get_denial().is_some_and(|denial| !denial.is_not_found()), None)
                }
            };
            if is_kept {
                result.add_channel_cursor(channel, cursor, match_state, cursors);
            } else {
                result.allowed_source_ids.remove(&id);
            }
            let is_summarized = channel.is_withheld() && access.withheld_diagnostic.is_some();
            let denial = channel.get_denial().filter(|_| !is_summarized);
            result
                .diagnostics
                .extend(denial.map(|denial| denial.to_diagnostic(&channel.to_source().name)));
            result.add_channel_batch(channel, batch);
        }
        result.diagnostics.extend(access.withheld_diagnostic.clone());
        for (feed, (batch, cursor)) in sources.feeds.iter().zip(feeds) {
            let id = feed.source().id;
            if let Some(cursor) = cursor.or_else(|| cursors.feeds.get(&id).cloned()) {
                result.cursors.feeds.insert(id, cursor);
            } else {
                result
                    .cursors
                    .start_times
                    .insert(id.to_string(), requests.get_start_time(id.as_str()));
            }
            let address = access.allows_team_context.then(|| feed.to_masked_url());
            result.sources.push(SourceReport { address, ..(&batch).into() });
            result.batches.push(batch);
        }
        result
    }

    async fn fetch_channel(
        &self,
        index: usize,
        channel: &ConfiguredChannel,
        mut request: FetchRequest,
    ) -> (SourceBatch, ChannelCursor) {
        let denial = match &channel.resolved {
            ResolvedChannel::Allowed(excluded)
                if channel.origin == (ChannelOrigin::Unmatched { is_excluded: true }) =>
            {
                return (SourceBatch::new(excluded.to_source(), Vec::new()), request.cursor);
            }
            ResolvedChannel::Allowed(channel) => {
                if self.scope.is_some_and(|scope| {
                    !scope.restrict_request(&channel.visibility.id, &mut request)
                }) {
                    return (SourceBatch::new(channel.to_source(), Vec::new()), request.cursor);
                }
                let Some((policy, index)) = &self.snapshots else {
                    return self.slack.fetch_messages(channel, &request).await;
                };
                let activity = index.get(&channel.visibility.id).cloned().unwrap_or_default();
                return self
                    .slack
                    .fetch_prefetched_messages(
                        self.digest_name,
                        channel,
                        &request,
                        *policy,
                        &activity,
                    )
                    .await;
            }
            ResolvedChannel::Denied(_, denial) | ResolvedChannel::Unresolved(denial) => denial,
        };
        let mut source = channel.to_source();
        let placeholder = match channel.origin {
            // A pattern may reveal the names of private channels.
            ChannelOrigin::UnresolvedPattern => Some("the channels that match a pattern"),
            _ => (!denial.can_name_channel).then_some("a private or unknown channel"),
        };
        if let Some(name) = placeholder {
            (source.id, source.name) = (SourceId(format!("unnamed-{index}")), name.into());
        }
        let batch = SourceBatch::from_error(source, &denial.reason);
        (SourceBatch { has_transient_error: denial.is_outage(), ..batch }, request.cursor)
    }

    async fn fetch_feed(
        &self,
        feed: &Feed,
        cursor: Option<&FeedCursor>,
        filter: DateFilter,
        is_allowed: bool,
    ) -> (SourceBatch, Option<FeedCursor>) {
        if !is_allowed {
            let source = Source { name: "a feed".into(), ..feed.source() };
            let reason = "withheld, since you cannot open the digest's channel";
            return (SourceBatch::from_error(source, reason), None);
        }
        if self.scope.is_some_and(|scope| !scope.includes_feeds) {
            return (SourceBatch::new(feed.source(), Vec::new()), None);
        }
        self.feeds.read_feed(feed, cursor, filter, self.clock.now()).await
    }
}

impl FetchResult {
    /// Returns a result without any source's cursor.
    pub fn new(batches: Vec<SourceBatch>, until: Timestamp) -> Self {
        Self {
            sources: batches.iter().map(SourceReport::from).collect(),
            batches,
            diagnostics: Vec::new(),
            allowed_source_ids: BTreeSet::new(),
            cursors: SourceCursors::from_start_time(until),
        }
    }

    /// Keeps the cursors of the channels that patterns matched, for a run that cannot list them.
    fn keep_earlier_matches(&mut self, previous: &SourceCursors) {
        for (key, known) in
            previous.known_channels.iter().filter(|(_, known)| known.match_state.is_some())
        {
            self.cursors.known_channels.entry(key.clone()).or_insert_with(|| known.clone());
            if let Some(cursor) = previous.channels.get(&known.id) {
                self.cursors.channels.entry(known.id.clone()).or_insert_with(|| cursor.clone());
            }
        }
    }

    fn add_channel_cursor(
        &mut self,
        channel: &ConfiguredChannel,
        cursor: ChannelCursor,
        match_state: Option<MatchState>,
        previous: &SourceCursors,
    ) {
        let resolved = channel.get_channel().map(|channel| KnownChannel::from(&channel.visibility));
        // In the run that detects a replacement, the replaced channel is under its former reference.
        let mut references = [&channel.reference].into_iter().chain(channel.get_former_reference());
        let stored = references.find_map(|reference| previous.known_channels.get(reference));
        let Some(known) = resolved.or_else(|| stored.cloned()) else {
            self.cursors.start_times.insert(channel.reference.clone(), cursor.read_until());
            return;
        };
        let known = KnownChannel {
            former_reference: channel.get_former_reference().cloned(),
            match_state,
            ..known
        };
        let unchanged = previous.channels.get(&known.id).filter(|_| channel.get_denial().is_some());
        self.cursors.channels.insert(known.id.clone(), unchanged.cloned().unwrap_or(cursor));
        self.cursors.known_channels.insert(channel.reference.clone(), known);
    }

    fn add_channel_batch(&mut self, channel: &ConfiguredChannel, batch: SourceBatch) {
        self.sources.push(match channel.get_denial() {
            Some(denial) => {
                (&SourceBatch::from_error(channel.to_source(), &denial.explanation)).into()
            }
            None => (&batch).into(),
        });
        self.batches.push(batch);
    }
}
