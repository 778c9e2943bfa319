//! Sends, reconciles and updates the posts in the watch's log.
//!
//! Invariant: the audience is checked immediately before each post and each update.

use std::collections::HashSet;

use jiff::SignedDuration;
use triage_core::access::AccessFilter;
use triage_core::delivery::{DeliveryState, DeliveryTrigger, IdempotencyKey, Marker};
use triage_core::digest::WatchPostView;
use triage_core::id::{ChannelId, Ts, compute_fingerprint};
use triage_core::item::{ItemEvent, ItemEvents, ItemSet};
use triage_core::watch::{NoticeKind, PostLog, RenderedState, WatchPost};
use triage_slack::OutgoingMessage;
use triage_slack::block_kit::render_watch_post;
use triage_slack::workspace::Channel;

use super::context::WatchContext;
use super::request::WatchReport;
use crate::diagnostics::{Diagnostic, Topic};
use crate::error::{Error, Result};
use crate::outbox::{MessageContent, OutboxMessage, SendOutcome};
use crate::run::{Outcome, Run, RunSummary, Trigger};
use crate::stages::RankingRecord;

/// How long history is searched for an unconfirmed post.
const RECONCILE_PERIOD: SignedDuration = SignedDuration::from_mins(20);

pub(super) struct PostWriter<'a> {
    pub context: &'a WatchContext<'a>,
    pub items: &'a ItemSet,
    /// The id of each due notice.
    pub due_ids: &'a HashSet<String>,
    pub log: PostLog,
}

struct RenderedPost {
    message: OutgoingMessage,
    plain_text: OutgoingMessage,
    state: RenderedState,
}

impl PostWriter<'_> {
    /// Copies the delivery state of each post that Slack has not confirmed to the log.
    pub async fn reconcile_posts(&mut self, report: &mut WatchReport) -> Result<()> {
        let (engine, now) = (self.context.engine, self.context.engine.clock.now());
        let posts: Vec<_> =
            self.log.posts.iter().filter(|post| post.message.is_none()).cloned().collect();
        for post in posts {
            let key = self.build_marker(&post).key;
            let mut state = engine.repositories.deliveries.get_state(&key).await?;
            let is_recent =
                post.sent_at.is_none_or(|time| now.duration_since(time) < RECONCILE_PERIOD);
            if state.is_sendable() {
                if post.sent_at.is_some() {
                    self.update_post(&post, |post| post.sent_at = None).await?;
                }
            } else if is_recent || state != DeliveryState::Unconfirmed || !post.is_reported {
                let channel = self.context.resolve_destination().await?.visibility.id;
                state = engine.outbox.reconcile_delivery(&channel, None, &key).await?;
                let ts = if let DeliveryState::Sent(ts) = state { Some(ts) } else { None };
                self.record_delivery(&post, &channel, ts, None, report).await?;
            }
        }
        Ok(())
    }

    pub async fn send_post(&mut self, post: &WatchPost, report: &mut WatchReport) -> Result<()> {
        let destination = self.context.resolve_destination().await?;
        let Some(rendered) = self.render_post(post, &destination).await? else {
            report.record_failure(
                "withheld",
                "The members of post_to cannot access its source, or the access check failed.",
            );
            return Ok(());
        };
        let (marker, channel) = (self.build_marker(post), destination.visibility.id);
        let build_content =
            |message| MessageContent { message, item_events: self.build_sent_events(post) };
        let message = OutboxMessage {
            key: marker.key.clone(),
            channel: channel.clone(),
            thread: None,
            content: build_content(rendered.message),
            fallback: Some(build_content(rendered.plain_text)),
            marker: Some(marker),
            run: None,
        };
        let ts = match self.context.engine.outbox.send_message(&message).await? {
            SendOutcome::Sent(ts) => Some(ts),
            SendOutcome::Unconfirmed(_) => None,
            SendOutcome::Superseded => return self.reconcile_posts(report).await,
        };
        report.sent_posts.push((!post.is_overflow).then_some(post.notices[0].kind));
        self.record_delivery(post, &channel, ts, Some(rendered.state), report).await
    }

    /// Updates each post whose items have changed. One that fails does not delay the others.
    pub async fn update_posts(&mut self) -> Result<()> {
        let (items, mut result) = (AccessFilter::allow_all().apply(self.items.clone()), Ok(()));
        let (zone, now) = (&self.context.digest.zone, self.context.engine.clock.now());
        let is_outdated = |post: &&WatchPost| {
            let Some(view) = WatchPostView::new(post, &items, self.due_ids, zone, now) else {
                return false;
            };
            let current = compute_rendered_state(&view);
            post.rendered
                .as_ref()
                .is_none_or(|shown| *shown != current && !(shown.has_ended && current.has_ended))
        };
        let outdated: Vec<_> = self
            .log
            .posts
            .iter()
            .filter(|post| post.message.is_some())
            .filter(is_outdated)
            .cloned()
            .collect();
        for post in outdated {
            result = result.and(self.update_message(&post).await);
        }
        result
    }

    async fn update_message(&mut self, post: &WatchPost) -> Result<()> {
        let destination = self.context.resolve_destination().await?;
        let Some((channel, ts)) =
            post.message.as_ref().filter(|(channel, _)| *channel == destination.visibility.id)
        else {
            return Ok(());
        };
        let rendered = self.render_post(post, &destination).await?;
        let Some(RenderedPost { message, state, .. }) =
            rendered.filter(|new| post.rendered.as_ref() != Some(&new.state))
        else {
            return Ok(());
        };
        match self.context.engine.slack.update_message(channel, *ts, &message).await {
            // A user deleted the post.
            Err(error) if error.code() == Some("message_not_found") => {}
            result => result.map_err(Error::from_slack("update an alert or a reminder"))?,
        }
        self.update_post(post, |post| post.rendered = Some(state.clone())).await
    }

    /// Returns `None` if the members of `destination` can access none of the post's items.
    async fn render_post(
        &self,
        post: &WatchPost,
        destination: &Channel,
    ) -> Result<Option<RenderedPost>> {
        let quote = self.load_quote(post).await?;
        let items: ItemSet = post
            .notices
            .iter()
            .filter_map(|notice| self.items.get(&notice.item))
            .cloned()
            .collect();
        let filter = self.context.authorize_sources(destination, &items.collect_source_ids()).await;
        let (zone, now) = (&self.context.digest.zone, self.context.engine.clock.now());
        let view = WatchPostView::new(post, &filter.apply(items), self.due_ids, zone, now);
        Ok(view.map(|mut view| {
            let state = compute_rendered_state(&view);
            quote.iter().filter(|_| !state.has_ended).for_each(|quote| view.add_quote(quote));
            let (marker, controls) =
                (self.build_marker(post), self.context.digest.get_item_controls());
            let (message, plain_text) = render_watch_post(&view, &post.mentions, &marker, controls);
            RenderedPost { message, plain_text, state }
        }))
    }

    /// Items store no quote, so it comes from the run's record while that and its message exist.
    async fn load_quote(&self, post: &WatchPost) -> Result<Option<String>> {
        let notice = &post.notices[0];
        let (Some(run_id), Some(item), false) =
            (&notice.run_id, self.items.get(&notice.item), post.is_overflow)
        else {
            return Ok(None);
        };
        let records = &self.context.engine.repositories.records;
        let record = records.load_record::<RankingRecord>(&run_id.clone().into()).await?;
        let findings = record.into_iter().flat_map(|record| record.result.findings.ranked);
        let cited = findings.flat_map(|finding| finding.evidence).find(|evidence| {
            item.message_refs.iter().any(|own| own.refers_to(&evidence.source, &evidence.message))
        });
        Ok(cited.map(|evidence| evidence.quote))
    }

    /// An alert marks its item as shown. After a reminder, the next digest still lists it as new.
    fn build_sent_events(&self, post: &WatchPost) -> ItemEvents {
        let notice = &post.notices[0];
        let event = match notice.kind {
            _ if post.is_overflow => None,
            NoticeKind::Alert => {
                self.items.get(&notice.item).and_then(|item| item.to_shown_event())
            }
            _ => Some((notice.item.clone(), ItemEvent::Reminded)),
        };
        event.into_iter().collect()
    }

    /// `ts` is `None` if the post is unconfirmed, which is written to the ledger and reported to
    /// the owners once.
    async fn record_delivery(
        &mut self,
        post: &WatchPost,
        channel: &ChannelId,
        ts: Option<Ts>,
        rendered: Option<RenderedState>,
        report: &mut WatchReport,
    ) -> Result<()> {
        let (engine, now) = (self.context.engine, self.context.engine.clock.now());
        if ts.is_none() && !post.is_reported {
            let message = "An alert or a reminder may or may not have reached Slack, so it will not be sent again. \
                `/triage` and the next digest list its item.";
            let run = Run::start(&self.context.digest.name, Trigger::Watch, now);
            let detail = Some(format!("{message} ({})", post.id));
            engine
                .repositories
                .ledger
                .write_runs(&[RunSummary { detail, ..run.to_summary(Outcome::Unconfirmed, None) }])
                .await?;
            report.diagnostics.push(Diagnostic::new(
                Topic::UnconfirmedWatchPost,
                &post.id,
                message,
            ));
        }
        self.update_post(post, |post| {
            post.sent_at.get_or_insert(now);
            post.message = ts.map(|ts| (channel.clone(), ts)).or(post.message.take());
            post.rendered = rendered.clone().or(post.rendered.take());
            post.is_reported |= ts.is_none();
        })
        .await
    }

    async fn update_post(
        &mut self,
        post: &WatchPost,
        update: impl Fn(&mut WatchPost),
    ) -> Result<()> {
        let update_log = |log: &mut PostLog| {
            log.posts.iter_mut().filter(|own| own.id == post.id).for_each(&update)
        };
        self.log = self
            .context
            .engine
            .repositories
            .watches
            .update_log(&self.context.digest.name, update_log)
            .await?;
        Ok(())
    }

    fn build_marker(&self, post: &WatchPost) -> Marker {
        let key =
            IdempotencyKey::new(&self.context.digest.name, DeliveryTrigger::Watch(post.id.clone()));
        Marker { key, since: post.created_at, resume: post.created_at }
    }
}

fn compute_rendered_state(view: &WatchPostView) -> RenderedState {
    RenderedState {
        fingerprint: compute_fingerprint(&[&format!("{view:?}")]),
        has_ended: view.has_ended,
    }
}
