//! Answers a mention in a digest's thread at most once, using the messages that the run fetched.

use anyhow::Result;
use tracing::Instrument;
use triage_core::delivery::IdempotencyKey;
use triage_core::id::{ChannelId, Ts, UserId};
use triage_slack::{OutgoingMessage, block_kit};

use crate::service::Service;
use crate::work_queue::Rejection;
use triage_engine::error::Exit;
use triage_engine::jobs::{RunReport, answer_question};
use triage_engine::outbox::OutboxMessage;
use triage_engine::repository::PostedDigest;
use triage_engine::run::{Outcome, Run, Trigger};

const HINT: &str = "I answer questions in the thread of a recent digest. \
    To see what needs a person in this channel, use `/triage`.";

#[derive(Clone)]
pub struct Mention {
    pub user: UserId,
    pub channel: ChannelId,
    pub root: Ts,
    pub ts: Ts,
    pub text: String,
}

impl Service {
    /// Replies to `mention`. If `rejection` is set, replies with its text without calling the
    /// model.
    pub(crate) async fn handle_mention(
        &self,
        mention: &Mention,
        rejection: Option<Rejection>,
    ) -> Result<()> {
        let (engine, Mention { user, channel, root, ts, text }) = (&self.engine, mention);
        let Some(posted) =
            engine.repositories.deliveries.find_posted_digest(channel, *root).await?
        else {
            return self.send_usage_hint(user, channel, Some(*root)).await;
        };
        let key = IdempotencyKey::for_answer(channel, *ts);
        // The claim prevents a second answer. This check and the lock prevent a second model request.
        let lock = engine.repositories.try_lock(&key.to_string()).await?;
        if lock.is_none() || !engine.repositories.deliveries.get_state(&key).await?.is_sendable() {
            return Ok(());
        }
        let reply = match rejection {
            Some(rejection) => block_kit::render_notice(&rejection.to_string()),
            None => self.build_answer(&posted, channel, text).await,
        };
        engine
            .outbox
            .send_message(&OutboxMessage::new(key, channel.as_str(), Some(*root), reply))
            .await?;
        Ok(())
    }

    /// Replies to a mention outside a digest's thread with an ephemeral usage hint.
    pub(crate) async fn send_usage_hint(
        &self,
        user: &UserId,
        channel: &ChannelId,
        thread: Option<Ts>,
    ) -> Result<()> {
        Ok(self
            .engine
            .slack
            .post_ephemeral(user, channel, thread, &block_kit::render_notice(HINT))
            .await?)
    }

    /// Returns the answer to `question`, or a notice with the cause of the failure.
    async fn build_answer(
        &self,
        posted: &PostedDigest,
        channel: &ChannelId,
        question: &str,
    ) -> OutgoingMessage {
        let mut run = Run::start(&posted.digest, Trigger::Mention, self.engine.clock.now());
        let span = run.create_span();
        let answer =
            answer_question(&self.engine, &mut run, posted, channel, question).instrument(span);
        let (reply, summary) = match answer.await.map_err(anyhow::Error::from) {
            Ok(reply) => (reply, run.to_summary(Outcome::Answered, Some(Exit::Complete))),
            Err(error) => (
                block_kit::render_notice(&self.format_error_reply(&error)),
                RunReport::from_error(&run, &error).to_summary(&run),
            ),
        };
        self.log_run(summary).await;
        reply
    }
}
