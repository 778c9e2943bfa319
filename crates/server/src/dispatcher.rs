//! Acknowledges Slack requests immediately and queues their processing.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use triage_core::id::UserId;
use triage_core::source::cursor::LOOKBACK;
use triage_engine::error::{UserError, catch_panic};
use triage_engine::repository::ChangedThread;
use triage_slack::OutgoingMessage;
use triage_slack::block_kit::{self, Button};
use triage_slack::events::command::{self, Command, HELP};
use triage_slack::events::{Ack, EventHandler, InboundEvent, Responder};

use crate::handlers::click::ClickContext;
use crate::handlers::follow_up::Mention;
use crate::handlers::item_list::ItemQuery;
use crate::handlers::slash::CommandContext;
use crate::health::TOKEN_REVOKED_MESSAGE;
use crate::requests::{ALREADY_RUNNING, ActiveRequests, RequestGuard};
use crate::service::Service;
use crate::work_queue::{QueueLimits, Rejection, WorkQueue};

/// Work that fetches channels and calls the model.
const TRIAGE_LIMITS: QueueLimits =
    QueueLimits { capacity: 32, worker_count: 4, requests_per_hour: 20, burst: 6 };
/// Status, `why`, App Home and rejection replies.
const QUERY_LIMITS: QueueLimits =
    QueueLimits { capacity: 200, worker_count: 8, requests_per_hour: 1_200, burst: 30 };
/// Item button clicks and changed-thread events.
const UPDATE_LIMITS: QueueLimits =
    QueueLimits { capacity: 1_000, worker_count: 16, requests_per_hour: 3_600, burst: 100 };
/// Post and Discard clicks, and "Track this". A post may block for the duration of a run.
const POST_LIMITS: QueueLimits =
    QueueLimits { capacity: 32, worker_count: 8, requests_per_hour: 120, burst: 20 };

pub struct Dispatcher {
    service: Arc<Service>,
    triage_queue: WorkQueue,
    query_queue: WorkQueue,
    update_queue: WorkQueue,
    post_queue: WorkQueue,
    active_requests: ActiveRequests,
}

impl EventHandler for Dispatcher {
    fn handle_event(&self, inbound: InboundEvent) -> Ack {
        let service = self.service.clone();
        if let InboundEvent::ThreadChanged { channel, root, reply, is_edit } = &inbound {
            service.add_message_event(channel, (!is_edit).then_some(*reply), Some(*root));
        }
        let enqueue_result = match inbound {
            InboundEvent::MessageChanged { channel, new_ts, root } => {
                service.add_message_event(&channel, new_ts, root);
                Ok(())
            }
            InboundEvent::Command { user, channel, text, responder, .. } => {
                return self.dispatch_command(&text, CommandContext { user, channel, responder });
            }
            InboundEvent::Click { user, action_id, value, message, id, responder } => {
                let Some(button) = Button::parse(&action_id, &value) else { return Ack::Empty };
                self.dispatch_click(
                    button,
                    ClickContext { user, message, trigger_id: id, responder },
                )
            }
            InboundEvent::Submission { user, context, choice } => {
                let user_id = user.clone();
                let work = async move { service.handle_submission(&user, context, choice).await };
                // Unlike an event, a submission that is not acknowledged stays open for a retry.
                self.enqueue_work(&self.update_queue, Some(&user_id), None, work)
                    .or(Err(Rejection::QueueFull))
            }
            InboundEvent::TrackMessage { user, channel, message, responder } => {
                let context =
                    CommandContext { user: user.clone(), channel, responder: responder.clone() };
                let work = async move { service.handle_track_shortcut(&context, &message).await };
                self.enqueue_interaction(&self.post_queue, &user, Some(responder), work)
            }
            // The history fetch finds new replies in recent threads, but not edits to them.
            InboundEvent::ThreadChanged { root, reply, is_edit: false, .. }
                if root > reply.saturating_sub(LOOKBACK / 2) =>
            {
                Ok(())
            }
            InboundEvent::ThreadChanged { channel, root, reply, .. } => {
                let work = async move {
                    Ok(service
                        .engine
                        .repositories
                        .changed_threads
                        .add_thread(&ChangedThread { channel, root, reply })
                        .await?)
                };
                self.enqueue_work(&self.update_queue, None, None, work)
            }
            InboundEvent::Mention { user, channel, ts, thread: Some(root), text } => {
                self.dispatch_mention(Mention { user, channel, root, ts, text })
            }
            InboundEvent::Mention { user, channel, thread: None, .. } => {
                let user_id = user.clone();
                self.enqueue_query(&user_id, None, async move {
                    service.send_usage_hint(&user, &channel, None).await
                })
            }
            InboundEvent::HomeOpened { user } => self.enqueue_query(
                &user.clone(),
                None,
                async move { service.publish_home(&user).await },
            ),
            InboundEvent::Revoked => {
                service.health.request_token_check();
                Ok(())
            }
        };
        match enqueue_result {
            // Slack then retries an event, or shows a warning on a button.
            Err(Rejection::QueueFull) => Ack::Busy,
            // Slack disables event delivery for an app that rejects too many events.
            Ok(()) | Err(Rejection::RateLimited(_)) => Ack::Empty,
        }
    }
}

static HELP_NOTICE: LazyLock<OutgoingMessage> = LazyLock::new(|| block_kit::render_notice(HELP));

/// Fails without starting `work` after `shutdown`. Running `work` gets `COMMAND_STOP_TIMEOUT` to
/// complete, so that the user gets a reply even if it waits for a rate limit.
async fn run_until_shutdown(
    shutdown: CancellationToken,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    const COMMAND_STOP_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(1);
    anyhow::ensure!(!shutdown.is_cancelled(), "Cancelled by shutdown");
    let mut work = Box::pin(work);
    match shutdown.run_until_cancelled(&mut work).await {
        Some(result) => result,
        None => tokio::time::timeout(COMMAND_STOP_TIMEOUT, work).await?,
    }
}

impl Dispatcher {
    pub fn new(service: Arc<Service>) -> Self {
        let [triage_queue, query_queue, update_queue, post_queue] =
            [TRIAGE_LIMITS, QUERY_LIMITS, UPDATE_LIMITS, POST_LIMITS].map(WorkQueue::new);
        Self {
            service,
            triage_queue,
            query_queue,
            update_queue,
            post_queue,
            active_requests: ActiveRequests::default(),
        }
    }

    fn dispatch_command(&self, text: &str, context: CommandContext) -> Ack {
        let (service, config) = (self.service.clone(), &self.service.engine.config);
        let build_reply = |text: &str| Ack::Reply(block_kit::render_notice(text));
        let named_digest = config.digests.iter().find(|digest| digest.is_named(text));
        let command = match (command::parse_command(text, service.engine.clock.now()), named_digest)
        {
            (Ok(Command::Triage { .. }) | Err(_), Some(digest)) => {
                return self.dispatch_item_query(
                    text,
                    context,
                    ItemQuery::Digest(digest.name.clone()),
                );
            }
            (Ok(command), _) => command,
            (Err(error), None) => return build_reply(&format!("{error}\n\n{HELP}")),
        };
        let (user, responder) = (context.user.clone(), Some(context.responder.clone()));
        let (user_id, now) = (Some(&user), service.engine.clock.now());
        let (enqueue_result, acknowledgement) = match command {
            Command::Help => return Ack::Reply(HELP_NOTICE.clone()),
            _ if service.health.has_rejected_token() => return build_reply(TOKEN_REVOKED_MESSAGE),
            Command::Status => {
                let work = async move {
                    context.send_notice(&service.format_status(&context.user).await?).await
                };
                (self.enqueue_query(&user, responder, work), Ack::Empty)
            }
            Command::Why { link } => {
                let work = async move {
                    context.send_notice(&service.explain_message(&context.user, &link).await?).await
                };
                (self.enqueue_query(&user, responder, work), Ack::Empty)
            }
            Command::Mine => return self.dispatch_item_query(text, context, ItemQuery::Mine),
            Command::CatchUp { since } => {
                return self.dispatch_item_query(text, context, ItemQuery::CatchUp(since));
            }
            Command::Triage { mut channels, since: None } if channels.len() <= 1 => {
                return self.dispatch_item_query(text, context, ItemQuery::Channel(channels.pop()));
            }
            Command::Triage { channels, since } => {
                return self.dispatch_triage(text, context, |request, context| async move {
                    service.handle_triage_command(request, &context, channels, since).await
                });
            }
            Command::Preview { digest } => {
                let digest = match config.find_digest(digest.as_deref()) {
                    Ok(digest) => digest.clone(),
                    Err(error) => return build_reply(&error.to_string()),
                };
                let Some(request) = self.active_requests.register_request(&user, &digest.name, now)
                else {
                    return build_reply(ALREADY_RUNNING);
                };
                let work =
                    async move { service.handle_preview_command(request, &context, &digest).await };
                (
                    self.enqueue_work(&self.triage_queue, user_id, responder, work),
                    build_reply("Preparing the preview, to send it as a DM…"),
                )
            }
        };
        enqueue_result
            .map_or_else(|rejection| build_reply(&rejection.to_string()), |()| acknowledgement)
    }

    fn dispatch_item_query(&self, text: &str, context: CommandContext, query: ItemQuery) -> Ack {
        let service = self.service.clone();
        self.dispatch_triage(text, context, |request, context| async move {
            service.handle_item_query(request, &context, query).await
        })
    }

    /// Enqueues a command that fetches messages, unless the user's same command is still running.
    fn dispatch_triage<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        text: &str,
        context: CommandContext,
        create_work: impl FnOnce(RequestGuard, CommandContext) -> F,
    ) -> Ack {
        let build_reply = |text: &str| Ack::Reply(block_kit::render_notice(text));
        if self.service.health.revoked.is_cancelled() {
            return build_reply(TOKEN_REVOKED_MESSAGE);
        }
        let (user, responder) = (context.user.clone(), Some(context.responder.clone()));
        let (key, now) =
            (format!("{} {}", context.channel, text.trim()), self.service.engine.clock.now());
        let Some(request) = self.active_requests.register_request(&user, &key, now) else {
            return build_reply(ALREADY_RUNNING);
        };
        let shutdown = self.service.engine.shutdown.clone();
        let work = run_until_shutdown(shutdown, create_work(request, context));
        match self.enqueue_work(&self.triage_queue, Some(&user), responder, work) {
            Ok(()) => build_reply("Reading the messages…"),
            Err(rejection) => build_reply(&rejection.to_string()),
        }
    }

    fn dispatch_click(&self, button: Button, context: ClickContext) -> Result<(), Rejection> {
        let queue = match button {
            Button::Post { .. } | Button::Discard { .. } => &self.post_queue,
            Button::RefreshHome => &self.triage_queue,
            Button::Item { .. } | Button::Dialog { .. } | Button::FilterHome(_) => {
                &self.update_queue
            }
        };
        let (service, user, responder) =
            (self.service.clone(), context.user.clone(), context.responder.clone());
        self.enqueue_interaction(queue, &user, responder, async move {
            service.handle_click(button, &context).await
        })
    }

    /// Slack neither displays an interaction's acknowledgement nor retries it, so a rejection is sent
    /// as a separate reply.
    fn enqueue_interaction(
        &self,
        queue: &WorkQueue,
        user: &UserId,
        responder: Option<Responder>,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<(), Rejection> {
        self.enqueue_work(queue, Some(user), responder.clone(), work).or_else(|rejection| {
            self.enqueue_work(&self.query_queue, Some(user), responder, async move {
                Err(UserError::new(rejection).into())
            })
        })
    }

    fn dispatch_mention(&self, mention: Mention) -> Result<(), Rejection> {
        let user = &mention.user;
        let create_work = |rejection| {
            let (service, mention) = (self.service.clone(), mention.clone());
            async move { service.handle_mention(&mention, rejection).await }
        };
        self.enqueue_work(&self.triage_queue, Some(user), None, create_work(None)).or_else(
            |rejection| {
                self.enqueue_work(&self.query_queue, Some(user), None, create_work(Some(rejection)))
            },
        )
    }

    /// Enqueues read-only `work` that shutdown cancels, since Slack's rate limits can delay it for
    /// minutes.
    fn enqueue_query(
        &self,
        user_id: &UserId,
        responder: Option<Responder>,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<(), Rejection> {
        let work = run_until_shutdown(self.service.engine.shutdown.clone(), work);
        self.enqueue_work(&self.query_queue, Some(user_id), responder, work)
    }

    /// Runs `work` on `queue`. If `work` fails, sends an error reply through `responder`.
    fn enqueue_work(
        &self,
        queue: &WorkQueue,
        user_id: Option<&UserId>,
        responder: Option<Responder>,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<(), Rejection> {
        let permit = queue
            .acquire_permit(user_id)
            .inspect_err(|_| _ = self.service.metrics.rejected_requests.inc())?;
        let (service, work) = (self.service.clone(), Box::pin(work));
        self.service.tasks.spawn(permit.run_work(async move {
            if let Err(error) = catch_panic(work).await {
                service.send_error_reply(&error, responder.as_ref()).await;
            }
        }));
        Ok(())
    }
}
