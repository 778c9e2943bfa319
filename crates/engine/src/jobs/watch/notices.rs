//! Assigns the due notices to posts, then sends and updates those posts.

use std::collections::HashSet;

use jiff::SignedDuration;
use triage_core::watch::{MAX_POSTS_PER_WINDOW, Notice, PostLog, WatchPost};

use super::confirm::Confirmation;
use super::context::WatchContext;
use super::mentions::ConfiguredMentions;
use super::post::PostWriter;
use super::request::WatchReport;
use crate::error::Result;
use crate::run::Run;

/// A reminder whose conversation was fetched longer ago than this is confirmed again.
const MAX_CONFIRMATION_AGE: SignedDuration = SignedDuration::from_secs(30);

pub(super) async fn process_notices(
    context: &WatchContext<'_>,
    run: &Run,
    report: &mut WatchReport,
) -> Result<()> {
    let (engine, digest) = (context.engine, &context.digest.name);
    let (watches, items, now) =
        (&engine.repositories.watches, context.list_items().await?, engine.clock.now());
    let log = watches.update_log(digest, |log| log.synchronize_items(&items, now)).await?;
    let policy = context.load_watch_policy().await;
    let (due, future): (Vec<_>, Vec<_>) =
        log.list_notices(&items, &policy).into_iter().partition(|notice| notice.due_at <= now);
    report.next_deadline = future.iter().map(|notice| notice.due_at).min();
    let due_ids = due.iter().map(|notice| notice.id.clone()).collect();
    let mut writer = PostWriter { context, items: &items, due_ids: &due_ids, log };

    writer.reconcile_posts(report).await?;
    let unsent = writer.log.list_unsent_notices(&due, now);
    if !unsent.is_empty() {
        let destination = context.resolve_destination().await?;
        let mentions =
            ConfiguredMentions::resolve(&engine.slack, context.config, &mut report.diagnostics)
                .await;
        let confirmation = Confirmation {
            context,
            destination: &destination,
            items: &items,
            log: &writer.log,
            policy: &policy,
        };
        let confirmed = confirmation.confirm_notices(run, unsent, report).await?;
        let confirmed_at = engine.clock.now();
        let assign_posts = |log: &mut PostLog| {
            log.assign_posts(
                &confirmed,
                &due_ids,
                |notice| mentions.list_mentions(notice),
                confirmed_at,
            );
        };
        writer.log = watches.update_log(digest, assign_posts).await?;

        for post in list_sendable_posts(&writer.log, &confirmed) {
            let now = engine.clock.now();
            if now.duration_since(confirmed_at) > MAX_CONFIRMATION_AGE {
                report.next_deadline = Some(now);
                break;
            }
            if (post.is_overflow || writer.log.count_recent_posts(now) < MAX_POSTS_PER_WINDOW)
                && let Err(error) = writer.send_post(&post, report).await
            {
                report.record_error(&error);
            }
        }
    }
    writer.update_posts().await
}

fn list_sendable_posts(log: &PostLog, confirmed: &[Notice]) -> Vec<WatchPost> {
    let ids: HashSet<_> = confirmed.iter().map(|notice| &notice.id).collect();
    let unsent = log.posts.iter().filter(|post| post.sent_at.is_none());
    unsent
        .filter(|post| post.notices.iter().any(|notice| ids.contains(&notice.id)))
        .cloned()
        .collect()
}
