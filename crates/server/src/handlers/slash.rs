//! `/triage` and `/triage preview`. Replies are visible only to the requesting user.

use anyhow::{Result, bail};
use tokio::sync::watch;
use tracing::Instrument;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::id::{ChannelId, UserId};
use triage_slack::block_kit;
use triage_slack::events::Responder;
use triage_slack::events::command::UnresolvedTime;

use crate::requests::RequestGuard;
use crate::service::Service;
use triage_engine::config::{DigestConfig, Sources};
use triage_engine::error::UserError;
use triage_engine::jobs::{RunReport, TimeRange, create_preview, has_open_items, send_preview};
use triage_engine::outbox::OutboxMessage;
use triage_engine::pipeline::{LiveSource, TriageRequest, TriageSource, run_triage};
use triage_engine::repository::DigestState;
use triage_engine::run::{Progress, Run, Trigger};
use triage_engine::stages::{
    FetchRange, PreparedDigest, Recipients, RunSettings, SourcePolicy, is_source_channel,
    resolve_destination,
};

/// The digest name in the ledger for an ad hoc triage.
pub(super) const AD_HOC_DIGEST_NAME: &str = "/triage";
const MAX_CHANNELS: usize = 20;

pub struct CommandContext {
    pub user: UserId,
    pub channel: ChannelId,
    pub responder: Responder,
}

impl CommandContext {
    pub async fn send_notice(&self, text: &str) -> Result<()> {
        Ok(self.responder.send_response(&block_kit::render_notice(text), false).await?)
    }
}

impl Service {
    pub(crate) async fn handle_triage_command(
        &self,
        mut request: RequestGuard,
        context: &CommandContext,
        channels: Vec<String>,
        since: Option<UnresolvedTime>,
    ) -> Result<()> {
        self.begin_request(&mut request).await?;
        self.run_ad_hoc_triage(request, context, channels, since).await
    }

    /// Ranks the messages of one period without the stored items. `request` must have begun.
    pub(super) async fn run_ad_hoc_triage(
        &self,
        request: RequestGuard,
        context: &CommandContext,
        mut channels: Vec<String>,
        since: Option<UnresolvedTime>,
    ) -> Result<()> {
        if channels.len() > MAX_CHANNELS {
            return Err(
                UserError::new(format!("Name at most {MAX_CHANNELS} channels at a time.")).into()
            );
        }
        if channels.is_empty() {
            channels.push(context.channel.to_string());
        }
        let mut run = Run::start(AD_HOC_DIGEST_NAME, Trigger::Command, self.engine.clock.now());
        let (span, progress) = (run.create_span(), run.subscribe_to_progress());
        let preparation =
            self.prepare_ad_hoc_digest(&mut run, &context.user, channels, since).instrument(span);
        let prepared = self.run_until_shutdown(preparation, progress).await;
        // Release before replying, so that a request sent after the result is not rejected as a
        // duplicate.
        drop(request);

        let delivery = async {
            let mut prepared = prepared?;
            if has_open_items(&self.engine, &prepared.allowed_source_ids).await? {
                prepared.digest.note_earlier_open_items();
            }
            for message in &block_kit::render_private_digest(&prepared.digest, 1) {
                context.responder.send_response(message, false).await?;
            }
            Ok(prepared)
        };
        self.record_command_result(&run, delivery.await).await
    }

    async fn prepare_ad_hoc_digest(
        &self,
        run: &mut Run,
        user: &UserId,
        channels: Vec<String>,
        since: Option<UnresolvedTime>,
    ) -> Result<PreparedDigest> {
        let engine = &self.engine;
        let config = self.find_digest_for_channel(&channels[0]).await;
        let destination = match config {
            Some(digest) => {
                resolve_destination(&engine.slack, digest, &Default::default()).await.ok()
            }
            None => None,
        };
        let ignore = config.map(|digest| digest.sources.ignore.clone()).unwrap_or_default();
        let mute = config.map(|digest| digest.sources.mute.clone()).unwrap_or_default();
        let sources = Sources { channels, ignore, mute, ..Sources::default() };
        let recipients = Recipients {
            user: Some(user),
            destination: destination.as_ref(),
            ..Recipients::default()
        };

        let (now, zone) = (engine.clock.now(), &config.unwrap_or(&engine.config.digests[0]).zone);
        let since = since
            .map(|since| since.resolve_timestamp(now, zone))
            .transpose()
            .map_err(UserError::new)?;
        let (since, until) = TimeRange { since, until: None }.resolve_bounds(now);
        let settings = RunSettings { name: AD_HOC_DIGEST_NAME, config, missed_slot: None };
        let source = TriageSource::Live(LiveSource {
            engine,
            sources: &sources,
            recipients,
            policy: SourcePolicy::TypedByUser,
            state: DigestState::from_start_time(since),
            range: FetchRange { until, has_explicit_start: true },
        });
        Ok(run_triage(run, &engine.ranking, TriageRequest { settings, source }).await?)
    }

    /// Returns the first digest whose sources include the channel `reference`. Its `ignore` list
    /// and team notes also apply to an ad hoc triage.
    async fn find_digest_for_channel(&self, reference: &str) -> Option<&DigestConfig> {
        let channel = self.engine.slack.resolve_channel(reference, None).await.ok()?;
        let includes_channel = |digest: &&DigestConfig| {
            is_source_channel(&digest.sources, &channel, &Default::default())
        };
        self.engine.config.digests.iter().find(includes_channel)
    }

    pub(crate) async fn handle_preview_command(
        &self,
        mut request: RequestGuard,
        context: &CommandContext,
        digest: &DigestConfig,
    ) -> Result<()> {
        let engine = &self.engine;
        self.begin_request(&mut request).await?;
        let mut run = Run::start(&digest.name, Trigger::Preview, engine.clock.now());
        let (span, progress) = (run.create_span(), run.subscribe_to_progress());
        let previewing = async {
            let preview =
                create_preview(engine, &mut run, digest, Some(&context.user), TimeRange::default())
                    .await?;
            drop(request);
            send_preview(engine, &run, &context.user, &preview).await?;
            Ok(preview.rendered.prepared)
        };
        let prepared = self.run_until_shutdown(previewing.instrument(span), progress).await;
        if let Err(error) = &prepared {
            let failure = format!(
                "There is no preview of `{}`. {}",
                digest.name,
                self.format_error_reply(error)
            );
            let trigger = DeliveryTrigger::DirectMessage(format!("{}/failure", run.id));
            let (key, notice) =
                (IdempotencyKey::new(&digest.name, trigger), block_kit::render_notice(&failure));
            let message = OutboxMessage::new(key, context.user.as_str(), None, notice);
            let _ = engine.outbox.send_failure_notice(&message).await;
        }
        self.record_command_result(&run, prepared).await?;
        context.send_notice("The preview is in your DMs.").await
    }

    /// Runs `work`. The command's acknowledgement is the only progress notice, because its
    /// `response_url` cannot replace a message.
    pub(super) async fn run_until_shutdown<T>(
        &self,
        work: impl Future<Output = Result<T>>,
        mut progress: watch::Receiver<Progress>,
    ) -> Result<T> {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            result = &mut work => result,
            true = async { progress.wait_for(|step| *step == Progress::RequestingModel).await.is_ok() } => work.await,
            // Applies only before the model call, which handles shutdown itself and records its
            // cost.
            () = self.engine.shutdown.cancelled() => bail!("Shutdown started while fetching sources"),
        }
    }

    pub(super) async fn record_command_result(
        &self,
        run: &Run,
        prepared: Result<PreparedDigest>,
    ) -> Result<()> {
        match prepared {
            Ok(prepared) => {
                self.log_run(RunReport::from_preview(run, Ok(prepared)).to_summary(run)).await
            }
            Err(error) => return Err(self.record_command_failure(run, error).await),
        }
        Ok(())
    }

    /// Logs the run, and returns `error`.
    pub(super) async fn record_command_failure(
        &self,
        run: &Run,
        error: anyhow::Error,
    ) -> anyhow::Error {
        self.log_run(RunReport::from_error(run, &error).to_summary(run)).await;
        error
    }
}
