//! The state shared by the steps of one run of the watch.

use std::collections::BTreeSet;

use jiff::Timestamp;
use triage_core::access::AccessFilter;
use triage_core::id::{ChannelId, SourceId};
use triage_core::item::ItemSet;
use triage_core::watch::WatchPolicy;
use triage_slack::workspace::Channel;

use crate::config::{DigestConfig, Sources, WatchConfig};
use crate::context::Engine;
use crate::error::Result;
use crate::pipeline::{LiveSource, TriageInput, TriageRequest, TriageSource, load_triage_input};
use crate::repository::{DigestCheckpoint, DigestState, WatchCheckpoint};
use crate::run::Run;
use crate::stages::{
    FetchRange, FetchScope, Recipients, RunSettings, SourcePolicy, authorize_sources, load_policy,
    resolve_destination,
};

pub(super) struct WatchContext<'a> {
    pub engine: &'a Engine,
    pub digest: &'a DigestConfig,
    pub config: &'a WatchConfig,
    pub checkpoint: WatchCheckpoint,
}

impl<'a> WatchContext<'a> {
    pub async fn load(
        engine: &'a Engine,
        digest: &'a DigestConfig,
        config: &'a WatchConfig,
        enabled_at: Timestamp,
    ) -> Result<Self> {
        let checkpoint =
            engine.repositories.watches.get_or_create_checkpoint(&digest.name, enabled_at).await?;
        Ok(Self { engine, digest, config, checkpoint })
    }

    pub async fn list_items(&self) -> Result<ItemSet> {
        self.engine.repositories.items.list_items(&self.digest.name).await
    }

    pub async fn resolve_destination(&self) -> Result<Channel> {
        resolve_destination(
            &self.engine.slack,
            self.digest,
            &self.checkpoint.cursors.known_channels,
        )
        .await
    }

    /// Returns `None` if `source` is not a watched channel.
    pub fn find_channel_id(&self, source: &SourceId) -> Option<&ChannelId> {
        self.checkpoint.channels.get_key_value(&source.as_str().into()).map(|(id, _)| id)
    }

    pub fn create_scope(&self) -> FetchScope {
        FetchScope {
            earliest: self.checkpoint.enabled_at,
            channels: Default::default(),
            includes_feeds: false,
        }
    }

    /// Fetches `scope` up to `until`, and authorizes `source_ids` for the ranking. With `None`, it resolves and
    /// authorizes every configured source, which requires one API call for each channel.
    pub async fn load_input(
        &self,
        run: &Run,
        destination: &Channel,
        scope: &FetchScope,
        source_ids: Option<&BTreeSet<SourceId>>,
        items: ItemSet,
        until: Timestamp,
    ) -> Result<TriageInput> {
        let mut cursors = self.checkpoint.cursors.clone();
        let selected = source_ids.map(|ids| self.select_sources(ids));
        if selected.is_some() {
            cursors.known_channels.clear();
        }
        let live = LiveSource {
            engine: self.engine,
            sources: selected.as_ref().unwrap_or(&self.digest.sources),
            recipients: Recipients::from_digest(self.digest, destination),
            policy: SourcePolicy::Report,
            state: DigestState { checkpoint: DigestCheckpoint { revision: 0, cursors }, items },
            range: FetchRange { until, has_explicit_start: false },
        };
        let settings = RunSettings::from_digest(self.digest);
        load_triage_input(
            run,
            TriageRequest { settings, source: TriageSource::Scoped(live, scope) },
        )
        .await
    }

    /// Returns a filter that allows those of `source_ids` that the members of `destination` can
    /// access now.
    pub async fn authorize_sources(
        &self,
        destination: &Channel,
        source_ids: &BTreeSet<SourceId>,
    ) -> AccessFilter {
        let (sources, recipients) =
            (self.select_sources(source_ids), Recipients::from_digest(self.digest, destination));
        let known_channels = Default::default();
        authorize_sources(&self.engine.slack, &sources, recipients, &known_channels)
            .await
            .to_filter()
    }

    pub async fn load_watch_policy(&self) -> WatchPolicy {
        let settings = RunSettings::from_digest(self.digest);
        let channels = (self.checkpoint.channels.iter()).map(|(id, channel)| {
            (id.as_str().into(), self.config.find_reply_target(id, &channel.name))
        });
        let feeds = self.digest.sources.feeds.iter().map(|feed| (feed.source().id, None));
        WatchPolicy {
            policy: load_policy(Some(&self.engine.slack), settings).await.0,
            enabled_at: self.checkpoint.enabled_at,
            reply_targets: channels.chain(feeds).collect(),
            has_escalation: !self.config.escalate_to.is_empty(),
        }
    }

    /// Returns the feeds, and the watched channels in `source_ids`.
    fn select_sources(&self, source_ids: &BTreeSet<SourceId>) -> Sources {
        let channels = source_ids.iter().filter_map(|id| self.find_channel_id(id));
        Sources {
            channels: channels.map(ChannelId::to_string).collect(),
            ..self.digest.sources.clone()
        }
    }
}
