//! Fetches the threads that changed, that events reported, or that open items cite.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use triage_core::id::{ChannelId, Ts};
use triage_core::text::format_count;

use super::fetch_errors::is_recoverable;
use super::history_buffer::{HistoryBuffer, Messages, ThreadCache};
use super::page::MessagePage;
use super::scan::MAX_MESSAGES;
use super::scan_range::ScanRange;
use super::{CONCURRENCY, Workspace};
use crate::client::{ApiError, Method};

/// The maximum number of threads with new replies per channel fetch: ten minutes at Slack's rate
/// limit.
pub(super) const MAX_THREADS: usize = 500;
/// The maximum number of additional threads that are fetched again.
const MAX_REFETCHED_THREADS: usize = 500;
/// The maximum number of messages retained per thread: its root and the newest replies.
const MAX_THREAD_MESSAGES: usize = 20_000;
/// This many consecutive transient errors indicate an outage. The remaining threads are deferred to
/// the next run.
const MAX_CONSECUTIVE_ERRORS: usize = 32;

#[derive(Default)]
pub(super) struct FetchedThread {
    messages: Messages,
    /// The newest reply that was dropped because of `MAX_THREAD_MESSAGES`.
    newest_dropped_ts: Option<Ts>,
    malformed_count: usize,
    error: Option<ApiError>,
}

impl FetchedThread {
    /// Returns the thread's messages, none if it was deleted, unless some could not be read.
    pub fn get_complete_messages(&self) -> Option<&Messages> {
        let is_read = self.error.as_ref().is_none_or(is_thread_not_found)
            && self.newest_dropped_ts.is_none()
            && self.malformed_count == 0;
        is_read.then_some(&self.messages)
    }
}

fn is_thread_not_found(error: &ApiError) -> bool {
    error.code() == Some("thread_not_found")
}

impl Workspace {
    /// Checks that the bot may read threads in `channel`. Returns `false` if `channel` is empty.
    pub async fn check_thread_access(&self, channel: &ChannelId) -> Result<bool, ApiError> {
        let mut form = vec![("channel", channel.to_string()), ("limit", "20".to_owned())];
        let page = MessagePage::parse(&self.api.call_with_retry(Method::HISTORY, &form).await?)?;
        let root = page.into_messages().max_by_key(|message| (message.reply_count, message.ts));
        let Some(root) = root else { return Ok(false) };
        form.push(("ts", root.get_root_ts().to_string()));
        self.api.call_with_retry(Method::REPLIES, &form).await.map(|_| true)
    }

    /// A thread in `cache` needs no API call. Every other thread is added to `cache`.
    pub(super) async fn fetch_threads(
        &self,
        channel: &ChannelId,
        range: &ScanRange<'_>,
        buffer: &mut HistoryBuffer,
        mut cache: Option<&mut ThreadCache>,
    ) {
        let (mut roots, mut skipped) = select_threads(range, buffer);
        buffer.scan.thread_count = roots.len();
        if let Some(cache) = &cache {
            roots.retain(|root| {
                cache.get(root).inspect(|thread| buffer.add_cached_thread(*root, thread)).is_none()
            });
        }
        let mut pending: BTreeSet<Ts> = roots.iter().copied().collect();
        let mut threads = stream::iter(roots)
            .map(|root| async move { (root, self.fetch_thread(channel, root).await) })
            .buffer_unordered(CONCURRENCY);
        // The failed roots and their first error, keyed by whether the error is recoverable.
        let mut failed: BTreeMap<bool, (Vec<Ts>, ApiError)> = BTreeMap::new();
        let mut consecutive_errors = 0;
        while buffer.messages.len() < 2 * MAX_MESSAGES
            && consecutive_errors < MAX_CONSECUTIVE_ERRORS
            && let Some((root, thread)) = threads.next().await
        {
            pending.remove(&root);
            if let Some(cache) = &mut cache
                && thread.error.is_none()
                && let Some(messages) = thread.get_complete_messages()
            {
                cache.insert(root, messages.clone());
            }
            let error = buffer.add_thread(root, thread, range);
            consecutive_errors =
                if error.as_ref().is_some_and(is_recoverable) { consecutive_errors + 1 } else { 0 };
            if let Some(error) = error {
                failed.entry(is_recoverable(&error)).or_insert((Vec::new(), error)).0.push(root);
            }
        }
        match failed.get_mut(&true) {
            Some((roots, _)) if consecutive_errors >= MAX_CONSECUTIVE_ERRORS => {
                roots.extend(pending)
            }
            _ => skipped.extend(pending),
        }
        if !skipped.is_empty() {
            let threads = format_count(skipped.len(), "thread");
            buffer.errors.record_permanent_error(format!(
                "too many threads changed at once, so it skipped {threads}"
            ));
        }
        for (roots, error) in failed.into_values() {
            buffer.errors.record_error(&format_count(roots.len(), "thread"), &error);
            skipped.extend(roots);
        }
        buffer
            .skipped_timestamps
            .extend(skipped.iter().filter_map(|root| buffer.changed_threads.get(root)));
    }

    pub(super) async fn fetch_thread(&self, channel: &ChannelId, root: Ts) -> FetchedThread {
        let form = vec![("channel", channel.to_string()), ("ts", root.to_string())];
        let (mut pages, mut thread) =
            (self.api.create_paginator(Method::REPLIES, form), FetchedThread::default());
        loop {
            let page = match MessagePage::fetch_next_page(&mut pages).await {
                Ok(Some(page)) => page,
                result => return FetchedThread { error: result.err(), ..thread },
            };
            thread.malformed_count += page.count_malformed();
            // Pages may be in either order, and each may repeat the root.
            thread.messages.extend(page.into_messages().map(|message| (message.ts, message)));
            while thread.messages.len() > MAX_THREAD_MESSAGES
                && let Some(&oldest_reply) = thread.messages.keys().nth(1)
            {
                thread.messages.remove(&oldest_reply);
                thread.newest_dropped_ts = thread.newest_dropped_ts.max(Some(oldest_reply));
            }
        }
    }
}

/// Returns the roots to fetch, highest priority first, and the roots that exceed the limits.
fn select_threads(range: &ScanRange, buffer: &HistoryBuffer) -> (Vec<Ts>, Vec<Ts>) {
    let mut changed: Vec<(Ts, Ts)> =
        buffer.changed_threads.iter().map(|(root, latest)| (*root, *latest)).collect();
    changed.sort_by_key(|&(_, latest)| Reverse(latest));
    let (new_threads, other_threads): (Vec<_>, Vec<_>) =
        changed.into_iter().partition(|(_, latest)| range.is_new(*latest));
    let request = range.request;
    let cited = request.cited_messages.iter().filter_map(|id| {
        // History includes a broadcast reply, but only its root reports later replies.
        let (ts, root) = (id.ts()?, id.get_root_ts()?);
        [ts, root].iter().any(|ts| !buffer.messages.contains_key(ts)).then_some(root)
    });
    let mut selected = BTreeSet::new();
    let new_threads = new_threads
        .into_iter()
        .map(|(root, _)| root)
        .chain(request.changed_threads.iter().copied());
    let mut roots: Vec<Ts> = new_threads.filter(|root| selected.insert(*root)).collect();
    let mut skipped = roots.split_off(MAX_THREADS.min(roots.len()));
    let refetched_threads = cited.chain(other_threads.into_iter().map(|(root, _)| root));
    roots.extend(refetched_threads.filter(|root| selected.insert(*root)));
    skipped.extend(roots.split_off((MAX_THREADS + MAX_REFETCHED_THREADS).min(roots.len())));
    (roots, skipped)
}

impl HistoryBuffer {
    /// Keeps the history's version of a message, which may be newer.
    fn add_cached_thread(&mut self, root: Ts, thread: &Messages) {
        self.complete_threads.insert(root);
        for (ts, message) in thread {
            self.messages.entry(*ts).or_insert_with(|| message.clone());
        }
    }

    /// Returns the error, if any, that made the fetch of `thread` incomplete.
    fn add_thread(
        &mut self,
        root: Ts,
        thread: FetchedThread,
        range: &ScanRange,
    ) -> Option<ApiError> {
        let is_deleted =
            |error: &ApiError| is_thread_not_found(error) && !self.messages.contains_key(&root);
        let error = thread.error.filter(|error| !is_deleted(error));
        if thread.newest_dropped_ts.is_some_and(|ts| range.is_new(ts)) {
            let limit = format_count(MAX_THREAD_MESSAGES, "message");
            self.errors
                .record_permanent_error(format!("only the newest {limit} of a thread were read"));
        }
        if error.is_none() && thread.newest_dropped_ts.is_none() && thread.malformed_count == 0 {
            self.complete_threads.insert(root);
        }
        self.malformed_count += thread.malformed_count;
        self.messages.extend(thread.messages);
        error
    }
}
