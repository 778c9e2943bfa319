//! Reads only the day files that a time range of one channel needs.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use jiff::tz::Offset;
use rayon::prelude::*;
use triage_core::id::Ts;
use triage_core::source::FetchStatus;
use triage_core::text::format_count;

use super::ExportError;
use super::budget::ReadBudget;
use super::catalog::Channel;
use super::files::{ExportFiles, FileEntry, FileError};
use super::list::for_each_object;
use super::workspace_url::{WorkspaceLink, find_workspace_links};
use crate::history::{CONTEXT_PERIOD, FetchRequest};
use crate::message::RawMessage;

/// A parsed message can use a hundred times its JSON size in memory.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// Day files use the workspace's time zone, which the export does not specify.
const MIN_UTC_OFFSET: Offset = Offset::constant(-12);
const MAX_UTC_OFFSET: Offset = Offset::constant(14);

#[derive(Default)]
pub struct ChannelHistory {
    pub messages: Vec<RawMessage>,
    pub workspace_links: Vec<WorkspaceLink>,
    /// One error for each file that was not read completely.
    errors: Vec<String>,
}

impl ChannelHistory {
    /// Loads the messages in the range of `request`, their preceding context, and all older
    /// messages of their threads.
    pub fn load_range(
        files: &ExportFiles,
        channel: &Channel,
        request: &FetchRequest,
        budget: &ReadBudget,
    ) -> Result<Self, ExportError> {
        let (start, until) =
            (request.cursor.lower_bound().saturating_sub(CONTEXT_PERIOD), Ts::from(request.until));
        let mut history = Self::default();
        let mut loaded_days = BTreeSet::new();
        let mut load_days =
            |history: &mut Self, days: BTreeSet<usize>, filter: MessageFilter<'_>| {
                let days: Vec<usize> =
                    days.into_iter().filter(|&day_index| loaded_days.insert(day_index)).collect();
                let load_day = |&day_index: &usize| {
                    Self::load_day_file(files, &channel.day_files[day_index].1, budget, filter)
                };
                history.append_days(days.par_iter().map(load_day).collect::<Result<_, _>>()?);
                Ok::<_, ExportError>(())
            };
        let days =
            (0..channel.count_undated_files()).chain(find_day_indices(channel, start, until));
        load_days(&mut history, days.collect(), &|_| true)?;

        let is_new_or_updated =
            |message: &&RawMessage| request.is_new(message.ts) || request.is_updated(message);
        let roots = history.messages.iter().filter(is_new_or_updated).map(RawMessage::get_root_ts);
        let old_roots: BTreeSet<Ts> = roots.filter(|&root| root < start).collect();
        let is_in_old_thread = |message: &RawMessage| old_roots.contains(&message.get_root_ts());
        let days = old_roots.iter().flat_map(|&root| find_day_indices(channel, root, root));
        load_days(&mut history, days.collect(), &is_in_old_thread)?;

        let listed = history.collect_listed_replies(&old_roots);
        let mut days = BTreeSet::new();
        for replies in listed.values() {
            let earlier = replies.iter().filter(|&&reply| reply < start);
            days.extend(earlier.flat_map(|&reply| find_day_indices(channel, reply, reply)));
        }
        if let Some(&root) = old_roots.iter().find(|root| !listed.contains_key(root)) {
            days.extend(find_day_indices(channel, root, start));
        }
        load_days(&mut history, days, &is_in_old_thread)?;
        Ok(history)
    }

    /// For an invalid file, returns the messages that precede the error.
    pub fn load_day_file(
        files: &ExportFiles,
        entry: &FileEntry,
        budget: &ReadBudget,
        filter: MessageFilter<'_>,
    ) -> Result<Self, ExportError> {
        let mut day = Self::default();
        let (mut missing_ts_count, mut oversized_count) = (0, 0);
        let read_result = files.read_file(entry, budget, |json| {
            day.workspace_links = find_workspace_links(json);
            for_each_object(json, |object| {
                let bytes: usize = object.iter_fields().map(|(_, value)| value.get().len()).sum();
                if bytes > MAX_MESSAGE_BYTES {
                    oversized_count += 1;
                    return Ok(());
                }
                match RawMessage::from_object(&object) {
                    Some(mut message) if filter(&message) => {
                        message.flatten_body();
                        day.messages.push(message);
                    }
                    Some(_) => return Ok(()),
                    None => missing_ts_count += 1,
                }
                Ok(budget.consume_message()?)
            })
        });
        let cause = match read_result {
            Err(FileError::LimitExceeded(error)) => return Err(error),
            Err(FileError::Invalid(cause)) => cause,
            Ok(()) if missing_ts_count > 0 => {
                format!("has {} without a ts", format_count(missing_ts_count, "item"))
            }
            Ok(()) if oversized_count > 0 => {
                format!(
                    "has {} over {} MiB",
                    format_count(oversized_count, "message"),
                    MAX_MESSAGE_BYTES >> 20
                )
            }
            Ok(()) => return Ok(day),
        };
        day.errors.push(format!("{} {cause}", entry.name));
        Ok(day)
    }

    pub fn get_fetch_status(&self) -> FetchStatus {
        let Some(first) = self.errors.first() else { return FetchStatus::Read };
        let others = match self.errors.len() - 1 {
            0 => String::new(),
            other_count => format!(" (and {})", format_count(other_count, "more invalid file")),
        };
        FetchStatus::Partial {
            reason: format!("{first}{others}; restore it from the original export"),
        }
    }

    fn append_days(&mut self, days: Vec<Self>) {
        self.messages.reserve(days.iter().map(|day| day.messages.len()).sum());
        for day in days {
            self.messages.extend(day.messages);
            self.workspace_links.extend(day.workspace_links);
            self.errors.extend(day.errors);
        }
    }

    /// Returns the replies of each of `roots` whose reply list is complete.
    fn collect_listed_replies(&self, roots: &BTreeSet<Ts>) -> HashMap<Ts, Vec<Ts>> {
        let found = self.messages.iter().filter(|message| roots.contains(&message.ts));
        found
            .map(|root| (root, root.parse_listed_replies()))
            .filter(|(root, replies)| replies.len() >= root.reply_count as usize)
            .filter(|(root, replies)| !replies.is_empty() || root.thread_ts.is_none())
            .map(|(root, replies)| (root.ts, replies))
            .collect()
    }
}

type MessageFilter<'a> = &'a (dyn Fn(&RawMessage) -> bool + Sync);

/// Returns the indices of the day files that may contain a message from `first` to `last`, in any
/// time zone.
pub fn find_day_indices(channel: &Channel, first: Ts, last: Ts) -> Range<usize> {
    let first = MIN_UTC_OFFSET.to_datetime(first.to_timestamp()).date();
    let last = MAX_UTC_OFFSET.to_datetime(last.to_timestamp()).date();
    let days = &channel.day_files;
    days.partition_point(|(day, _)| *day < first)..days.partition_point(|(day, _)| *day <= last)
}
