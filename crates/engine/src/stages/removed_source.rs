//! The sources that open items cite, but that were removed from the config.
//!
//! Access to them is no longer checked, so their items are hidden.

use std::collections::BTreeSet;

use triage_core::id::{SourceId, compute_fingerprint};
use triage_core::item::{Item, ItemSet};
use triage_core::source::{FetchStatus, SourceBatch};
use triage_core::text::format_count;

use super::authorize::SourceAccess;
use super::resolve::{ChannelOrigin, ConfiguredChannel};
use crate::config::{DigestConfig, Sources};
use crate::diagnostics::{Diagnostic, Topic};
use crate::repository::KnownChannels;

#[derive(Default)]
pub(crate) struct RemovedSources {
    source_ids: BTreeSet<SourceId>,
    /// The configured sources that share an open item with one of `source_ids`.
    affected_source_ids: BTreeSet<SourceId>,
    item_count: usize,
}

impl RemovedSources {
    /// `access` must cover all of `sources`. A source that is only withheld or unreadable is not
    /// removed, and none is while a reference's channels are unknown.
    pub fn new(
        sources: &Sources,
        access: &SourceAccess,
        known_channels: &KnownChannels,
        items: &ItemSet,
    ) -> Self {
        let is_unresolved = |it: &ConfiguredChannel| {
            it.origin == ChannelOrigin::UnresolvedPattern
                || (it.get_channel().is_none() && !known_channels.contains_key(&it.reference))
        };
        if access.has_outage() || access.channels.iter().any(is_unresolved) {
            return Self::default();
        }
        let channel_ids = access.channels.iter().flat_map(|channel| {
            let known_id = known_channels.get(&channel.reference).map(|known| (&known.id).into());
            known_id.into_iter().chain([channel.to_source().id])
        });
        let configured_ids: BTreeSet<SourceId> =
            channel_ids.chain(sources.feeds.iter().map(|feed| feed.source().id)).collect();
        let mut removed = Self::default();
        let is_hidden =
            |item: &&Item| item.is_actionable() && !item.sources.is_subset(&configured_ids);
        for item in items.iter().filter(is_hidden) {
            removed.item_count += 1;
            removed.affected_source_ids.extend(item.sources.intersection(&configured_ids).cloned());
            removed.source_ids.extend(item.sources.difference(&configured_ids).cloned());
        }
        removed
    }

    /// Marks each configured source that has a hidden item as partly read, which rules out an
    /// all-clear.
    pub fn report_hidden_items(&self, batches: &mut [SourceBatch]) {
        const REASON: &str = "an open item is hidden, because it also cites a source that was removed from the config";
        for batch in batches.iter_mut().filter(|batch| batch.fetch_status == FetchStatus::Read) {
            if self.affected_source_ids.contains(&batch.source.id) {
                batch.fetch_status = FetchStatus::Partial { reason: REASON.into() };
            }
        }
    }

    /// Names no source, since an owner may be unable to open it.
    pub fn to_diagnostic(&self, digest: &DigestConfig) -> Option<Diagnostic> {
        let ids: Vec<_> = self.source_ids.iter().map(SourceId::as_str).collect();
        let message = format!(
            "{} of {} removed from the config will no longer be shown. \
            `slack-triage items {}` lists the items; restore the config to show them again.",
            format_count(self.item_count, "open item"),
            format_count(ids.len(), "source"),
            digest.name,
        );
        (!ids.is_empty())
            .then(|| Diagnostic::new(Topic::RemovedSources, compute_fingerprint(&ids), message))
    }
}
