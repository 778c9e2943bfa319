//! Reads a workspace export (a ZIP file or a directory) into the same batches as the Web API.
//!
//! Invariant: nothing is written to disk, and only the day files that the time range needs are
//! read.

mod budget;
mod catalog;
mod error;
mod files;
mod history;
mod limits;
mod list;
mod users;
mod workspace_url;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use rayon::prelude::*;
use triage_core::id::{ChannelId, Ts};
use triage_core::message::AccountType;
use triage_core::source::{FetchStatus, Source, SourceBatch, SourceKind};

use self::budget::ReadBudget;
use self::catalog::{Catalog, Channel};
pub use self::error::ExportError;
use self::files::ExportFiles;
use self::history::{ChannelHistory, find_day_indices};
pub use self::limits::{MAX_FILE_BYTES, MAX_FILES, MAX_MESSAGES, MAX_READ_BYTES};
use crate::history::{FetchRequest, Selection, select_messages};
use crate::message::{MessageKind, RawMessage, ResolvedNames};

const MISSING_DIRECTORY_REASON: &str = "no directory has its name, which may have been changed or corrupted since \
    the export was made; use Slack's own ZIP file";

pub struct Export {
    files: ExportFiles,
    catalog: Catalog,
}

impl Export {
    pub fn open(path: &Path) -> Result<Self, ExportError> {
        let (files, entries) = ExportFiles::open(path)?;
        let catalog = Catalog::new(path, &files, entries)?;
        Ok(Self { files, catalog })
    }

    /// Returns the time of the newest message in `channels`, excluding notices. A time range
    /// includes that message only if it ends after this time.
    pub fn find_last_activity(&self, channels: &[String]) -> Result<Timestamp, ExportError> {
        let mut channels = self.catalog.select_channels(channels)?;
        channels.sort_by_key(|channel| {
            std::cmp::Reverse(channel.day_files.last().map(|(day, _)| *day))
        });
        let is_regular_message = |message: &RawMessage| message.kind == MessageKind::Message;
        let (mut newest, budget) = (None::<Ts>, ReadBudget::default());
        let mut first_error = None;
        for channel in channels {
            let undated_count = channel.count_undated_files();
            for (day_index, (_, entry)) in channel.day_files.iter().enumerate().rev() {
                if newest.is_some_and(|ts| {
                    (undated_count..find_day_indices(channel, ts, ts).start).contains(&day_index)
                }) {
                    continue;
                }
                let day = ChannelHistory::load_day_file(
                    &self.files,
                    entry,
                    &budget,
                    &is_regular_message,
                )?;
                newest = newest.max(day.messages.iter().map(|message| message.ts).max());
                if let FetchStatus::Partial { reason } = day.get_fetch_status() {
                    first_error.get_or_insert_with(|| ExportError::NoValidFile {
                        channel: channel.name.clone(),
                        reason,
                    });
                }
            }
        }
        newest.map(Ts::to_timestamp).ok_or(first_error.unwrap_or(ExportError::NoMessages))
    }

    /// Returns one batch per channel, from `since` to `until` (exclusive). An empty `channels`
    /// selects every public channel.
    pub fn read_channels(
        &self,
        channels: &[String],
        since: Timestamp,
        until: Timestamp,
        ignore: &[String],
    ) -> Result<Vec<SourceBatch>, ExportError> {
        let channels = self.catalog.select_channels(channels)?;
        let request =
            FetchRequest { ignore: ignore.to_vec(), ..FetchRequest::from_range(since, until) };
        let budget = ReadBudget::default();
        let load_channel = |channel: &&Channel| {
            ChannelHistory::load_range(&self.files, channel, &request, &budget)
        };
        let mut histories: Vec<ChannelHistory> =
            channels.par_iter().map(load_channel).collect::<Result<_, _>>()?;

        let messages = histories.iter().flat_map(|history| &history.messages);
        let mut names =
            users::load_user_names(&self.files, &self.catalog.user_lists, messages, &budget)?;
        let url = self.infer_workspace_url(&histories, &names);
        let selections: Vec<Selection> = histories
            .par_iter_mut()
            .map(|history| select_messages(std::mem::take(&mut history.messages), &request, &[]))
            .collect();
        names.channels = self.collect_public_names(&selections);

        let parts = selections.into_par_iter().zip(channels).zip(histories);
        let batches = parts.map(|((selection, channel), history)| {
            let name = format!("#{}", channel.name);
            let source = Source { id: (&channel.id).into(), name, kind: SourceKind::Channel };
            if channel.has_unmatched_directory {
                return SourceBatch::from_error(source, MISSING_DIRECTORY_REASON);
            }
            let mut batch = selection.into_batch(source, &names, &url);
            let mut members = channel.members.iter().filter_map(|id| names.users.get(id));
            batch.has_outsiders |= channel.is_externally_shared
                || members.any(|member| member.account_type.is_outsider());
            SourceBatch { fetch_status: history.get_fetch_status(), ..batch }
        });
        Ok(batches.collect())
    }

    fn infer_workspace_url(&self, histories: &[ChannelHistory], names: &ResolvedNames) -> String {
        let members =
            names.users.iter().filter(|(_, user)| user.account_type != AccountType::External);
        let channels = self.catalog.channels.iter().map(|channel| channel.id.as_str());
        let own_ids: HashSet<&str> = members.map(|(id, _)| id.as_str()).chain(channels).collect();
        let links = histories.iter().flat_map(|history| &history.workspace_links);
        workspace_url::infer_url(links.filter(|link| own_ids.contains(link.id.as_str())))
    }

    fn collect_public_names(&self, selections: &[Selection]) -> HashMap<ChannelId, String> {
        let public = self.catalog.channels.iter().filter(|channel| channel.is_public);
        let mut names: HashMap<_, _> =
            public.map(|channel| (channel.id.clone(), channel.name.clone())).collect();
        // An export may contain only some channels. A private channel has an empty label or, if it
        // is old, an id that starts with G, so any other label is a public name.
        let listed: HashSet<_> = self.catalog.channels.iter().map(|channel| &channel.id).collect();
        let labels: Vec<_> = selections.par_iter().map(Selection::collect_channel_labels).collect();
        for (id, label) in labels.into_iter().flatten() {
            if !listed.contains(&id) && id.as_str().starts_with('C') && !label.is_empty() {
                names.insert(id, label.to_owned());
            }
        }
        names
    }
}
