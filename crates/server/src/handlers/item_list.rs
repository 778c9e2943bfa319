//! `/triage`, `/triage DIGEST`, `mine` and `catchup`: the stored items, updated with the new
//! messages.

use anyhow::Result;
use jiff::SignedDuration;
use tracing::Instrument;
use triage_core::id::{SourceId, UserId};
use triage_engine::config::DigestConfig;
use triage_engine::error::UserError;
use triage_engine::jobs::{CurrentItems, load_current_items, load_user_filter};
use triage_engine::run::{Run, Trigger};
use triage_engine::stages::resolve_destination;
use triage_slack::block_kit;
use triage_slack::events::command::UnresolvedTime;

use super::slash::{AD_HOC_DIGEST_NAME, CommandContext};
use crate::requests::RequestGuard;
use crate::service::Service;

/// A `response_url` accepts five messages: one for each digest, and one that names the rest.
const MAX_DIGESTS: usize = 4;
const DEFAULT_CATCH_UP_PERIOD: SignedDuration = SignedDuration::from_hours(7 * 24);

pub enum ItemQuery {
    /// A channel reference, or `None` for the channel of the command.
    Channel(Option<String>),
    Digest(String),
    Mine,
    CatchUp(Option<UnresolvedTime>),
}

/// A digest, and the single source to restrict it to.
type QueryTarget<'a> = (&'a DigestConfig, Option<SourceId>);

impl Service {
    pub(crate) async fn handle_item_query(
        &self,
        mut request: RequestGuard,
        context: &CommandContext,
        query: ItemQuery,
    ) -> Result<()> {
        self.begin_request(&mut request).await?;
        let user = &context.user;
        let mut targets = self.find_query_targets(context, &query).await?;
        match (targets.is_empty(), &query) {
            (false, _) => {}
            (true, ItemQuery::Channel(reference)) => {
                return self
                    .run_ad_hoc_triage(request, context, reference.iter().cloned().collect(), None)
                    .await;
            }
            (true, ItemQuery::Digest(_)) => {
                return Err(UserError::new(
                    "That digest does not go to a channel that you can open.",
                )
                .into());
            }
            (true, _) => {
                return Err(UserError::new("No digest goes to a channel that you can open.").into());
            }
        }
        let omitted = targets.split_off(targets.len().min(MAX_DIGESTS));
        let mut messages = Vec::new();
        for (digest, source) in &targets {
            let now = self.engine.clock.now();
            let since = match &query {
                ItemQuery::CatchUp(Some(since)) => {
                    since.resolve_timestamp(now, &digest.zone).map_err(UserError::new)?
                }
                _ => now - DEFAULT_CATCH_UP_PERIOD,
            };
            let CurrentItems { prepared, items, .. } =
                self.run_item_query(digest, user, source.as_ref()).await?;
            let mut answer = prepared.digest;
            match query {
                ItemQuery::Channel(_) | ItemQuery::Digest(_) => {
                    answer.select_open_items(source.as_ref())
                }
                ItemQuery::Mine => answer.select_assigned_items(user),
                ItemQuery::CatchUp(_) => answer.select_changes_since(since, &items),
            }
            messages.extend(block_kit::render_private_digest(&answer, targets.len()));
        }
        if !omitted.is_empty() {
            let commands: Vec<_> =
                omitted.iter().map(|(digest, _)| format!("`/triage {}`", digest.name)).collect();
            messages.push(block_kit::render_notice(&format!(
                "More digests did not fit: {}.",
                commands.join(", ")
            )));
        }
        // Release before replying, so that a request sent after the result is not a duplicate.
        drop(request);
        for message in &messages {
            context.responder.send_response(message, false).await?;
        }
        Ok(())
    }

    /// Runs the pipeline of `digest` for `user`, and logs the run.
    pub(super) async fn run_item_query(
        &self,
        digest: &DigestConfig,
        user: &UserId,
        source: Option<&SourceId>,
    ) -> Result<CurrentItems> {
        let mut run = Run::start(AD_HOC_DIGEST_NAME, Trigger::Command, self.engine.clock.now());
        let (span, progress) = (run.create_span(), run.subscribe_to_progress());
        let work =
            async { Ok(load_current_items(&self.engine, &mut run, digest, user, source).await?) };
        match self.run_until_shutdown(work.instrument(span), progress).await {
            Ok(current) => self
                .record_command_result(&run, Ok(current.prepared.clone()))
                .await
                .map(|()| current),
            Err(error) => Err(self.record_command_failure(&run, error).await),
        }
    }

    /// Returns the digests that `query` concerns and whose `post_to` the user can open.
    async fn find_query_targets(
        &self,
        context: &CommandContext,
        query: &ItemQuery,
    ) -> Result<Vec<QueryTarget<'_>>> {
        let (engine, user) = (&self.engine, &context.user);
        let channel = match query {
            ItemQuery::Channel(Some(reference)) => {
                match engine.slack.resolve_channel(reference, None).await {
                    Ok(channel) => channel.visibility.id,
                    Err(_) => return Ok(Vec::new()),
                }
            }
            _ => context.channel.clone(),
        };
        let (source, mut targets) = (SourceId::from(&channel), Vec::new());
        for digest in &engine.config.digests {
            if matches!(query, ItemQuery::Digest(name) if *name != digest.name) {
                continue;
            }
            let filter = load_user_filter(engine, digest, user).await?;
            if !filter.allows_team_context() {
                continue;
            }
            let known_channels =
                engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
            let is_destination =
                resolve_destination(&engine.slack, digest, &known_channels).await?.visibility.id
                    == channel;
            let is_relevant = match query {
                ItemQuery::Mine => {
                    let items = engine.repositories.items.list_items(&digest.name).await?;
                    items.iter().any(|item| item.is_open() && item.is_assigned_to(user))
                }
                _ => is_destination,
            };
            let is_restricted = matches!(query, ItemQuery::Channel(_)) && !is_destination;
            if !is_restricted || filter.allows_source(&source) {
                targets.push((!is_relevant, (digest, is_restricted.then(|| source.clone()))));
            }
        }
        // The most relevant digests come first, since only `MAX_DIGESTS` are answered.
        targets.sort_by_key(|(is_less_relevant, _)| *is_less_relevant);
        Ok(targets.into_iter().map(|(_, target)| target).collect())
    }
}
