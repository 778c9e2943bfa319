//! The messages selected from a channel, and their conversion to a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use triage_core::id::{ChannelId, Ts, UserId};
use triage_core::message::{Author, Message};
use triage_core::source::cursor::ChannelCursor;
use triage_core::source::{Source, SourceBatch};

use super::context::{Candidate, retain_relevant_messages};
use super::ignore::IgnoreList;
use crate::message::markup::{self, Token};
use crate::message::{MessageKind, ResolvedNames, build_permalink};

/// Below this message count, parallel processing is slower because of its overhead.
const PARALLEL_THRESHOLD: usize = 2_000;

pub struct Selection {
    candidates: Vec<Candidate>,
    timestamps: Vec<Ts>,
    cited_timestamps: BTreeSet<Ts>,
    ignore: IgnoreList,
    ignored_count: usize,
}

impl Selection {
    pub(super) fn new(
        mut candidates: Vec<Candidate>,
        timestamps: Vec<Ts>,
        cited_timestamps: BTreeSet<Ts>,
        ignore: IgnoreList,
        ignored_count: usize,
    ) -> Self {
        retain_relevant_messages(&mut candidates, &cited_timestamps);
        let flatten_candidate = |candidate: &mut Candidate| candidate.raw.flatten_body();
        if candidates.len() < PARALLEL_THRESHOLD {
            candidates.iter_mut().for_each(flatten_candidate);
        } else {
            candidates.par_iter_mut().for_each(flatten_candidate);
        }
        Self { candidates, timestamps, cited_timestamps, ignore, ignored_count }
    }

    /// The new timestamps for the cursor, including those of notices, ignored messages and our own.
    pub fn timestamps(&self) -> &[Ts] {
        &self.timestamps
    }

    /// Adds to `cursor` the content hashes of the new and updated messages, and of the cited ones
    /// that have none. A typo fix does not replace a hash, so that small edits accumulate.
    pub fn record_content_hashes(&self, cursor: ChannelCursor) -> ChannelCursor {
        let is_recorded = |candidate: &&Candidate| {
            let raw = &candidate.raw;
            let is_missing = self.cited_timestamps.contains(&raw.ts)
                && cursor.get_content_hash(raw.ts).is_none()
                // An edit after the fetch range must still be found by its time.
                && raw.get_edit_ts().is_none_or(|edited| !cursor.is_new(edited));
            candidate.is_changed() || is_missing
        };
        let recorded: Vec<_> = self.candidates.iter().filter(is_recorded).collect();
        let hashes = recorded.iter().map(|it| (it.raw.ts, it.raw.compute_content_hash()));
        cursor.with_content_hashes(hashes, &self.cited_timestamps)
    }

    /// Returns the ids that need a lookup: of the authors, the mentioned users, and the users whose
    /// reaction may close or assign an item.
    pub fn collect_user_ids(&self) -> BTreeSet<UserId> {
        let authors =
            self.candidates.iter().filter_map(|candidate| candidate.raw.get_unresolved_user());
        let mentioned = self.iter_tokens().filter_map(|token| match token {
            Token::User { id, .. } => Some(id),
            _ => None,
        });
        let ids: HashSet<&str> = authors.map(UserId::as_str).chain(mentioned).collect();
        let reactions =
            self.candidates.iter().flat_map(|candidate| candidate.raw.parse_reactions());
        let reactors = reactions
            .filter(|reaction| reaction.is_check_mark() || reaction.is_eyes())
            .flat_map(|reaction| reaction.user_ids);
        ids.into_iter().map(UserId::from).chain(reactors).collect()
    }

    /// Returns the ids of the mentioned channels.
    pub fn collect_channel_ids(&self) -> BTreeSet<ChannelId> {
        self.collect_channel_labels().into_keys().collect()
    }

    /// Returns the mentioned channels, each with the label of a mention, which may be empty.
    pub(crate) fn collect_channel_labels(&self) -> BTreeMap<ChannelId, &str> {
        let mut labels = BTreeMap::<ChannelId, &str>::new();
        for token in self.iter_tokens() {
            if let Token::Channel { id, label } = token {
                let current_label = labels.entry(id.into()).or_default();
                *current_label = label.max(current_label);
            }
        }
        labels
    }

    fn iter_tokens(&self) -> impl Iterator<Item = Token<'_>> {
        self.candidates
            .iter()
            .flat_map(|candidate| markup::tokenize_markup(candidate.raw.get_markup()))
    }

    /// The batch's `deleted` lists the cited messages that are now tombstones.
    pub fn into_batch(
        mut self,
        source: Source,
        names: &ResolvedNames,
        workspace_url: &str,
    ) -> SourceBatch {
        self.remove_ignored_users(names);
        let channel = ChannelId(source.id.0.clone());
        let build_message =
            |(Candidate { raw, change_kind }, author): (&Candidate, Arc<Author>)| {
                let text = raw.render_text(names);
                Message {
                    id: raw.id(),
                    created_at: raw.ts.to_timestamp(),
                    author,
                    url: build_permalink(workspace_url, &channel, &raw.id()),
                    reactions: raw.parse_reactions(),
                    change_kind: *change_kind,
                    edited_at: raw.edited_ts.map(Ts::to_timestamp),
                    structure: raw.render_structure(&text, names),
                    text,
                }
            };
        let authors = self.resolve_authors(names);
        let messages: Vec<Message> = if self.candidates.len() < PARALLEL_THRESHOLD {
            self.candidates.iter().zip(authors).map(build_message).collect()
        } else {
            self.candidates.par_iter().zip(authors).map(build_message).collect()
        };
        let raw_messages = self.candidates.iter().map(|candidate| &candidate.raw);
        let deleted = raw_messages.filter(|raw| {
            raw.kind == MessageKind::Tombstone && self.cited_timestamps.contains(&raw.ts)
        });
        let deleted = deleted.map(|raw| raw.id()).collect();
        SourceBatch {
            ignored_count: self.ignored_count,
            deleted,
            reactors: resolve_reactors(&messages, names),
            ..SourceBatch::new(source, messages)
        }
    }

    /// Matches `ignore` against user names, which are available only after the lookup.
    fn remove_ignored_users(&mut self, names: &ResolvedNames) {
        let previous_count = self.candidates.len();
        self.candidates.retain(|candidate| {
            let profile = candidate
                .raw
                .get_relayed_user_id()
                .or(candidate.raw.user.as_ref())
                .and_then(|user| names.users.get(user));
            let ignored = profile.is_some_and(|profile| {
                profile.aliases.iter().any(|alias| self.ignore.contains(alias))
            });
            self.ignored_count += usize::from(ignored && candidate.is_changed());
            !ignored
        });
        if self.candidates.len() < previous_count {
            retain_relevant_messages(&mut self.candidates, &self.cited_timestamps);
        }
    }

    /// Returns the author of each candidate. Messages by the same author share one allocation.
    fn resolve_authors(&self, names: &ResolvedNames) -> Vec<Arc<Author>> {
        let mut author_cache = HashMap::<Vec<&str>, Arc<Author>>::default();
        let mut keys = Vec::new();
        let mut authors = Vec::with_capacity(self.candidates.len());
        for Candidate { raw, .. } in &self.candidates {
            if let Some(relayed_author) = raw.resolve_relayed_author(names) {
                authors.push(Arc::new(relayed_author));
                continue;
            }
            keys.clear();
            keys.extend(raw.iter_author_keys().chain(raw.is_possibly_relayed().then_some("")));
            let author = author_cache.get(&keys).cloned().unwrap_or_else(|| {
                let author = Arc::new(raw.resolve_author(names));
                author_cache.insert(keys.clone(), author.clone());
                author
            });
            authors.push(author);
        }
        authors
    }
}

fn resolve_reactors(messages: &[Message], names: &ResolvedNames) -> BTreeMap<UserId, Author> {
    let reactions = messages.iter().flat_map(|message| &message.reactions);
    let user_ids: HashSet<&UserId> = reactions.flat_map(|reaction| &reaction.user_ids).collect();
    let resolve_reactor = |id: &UserId| {
        let profile = names.users.get(id)?;
        let (name, account_type) = (profile.name.clone(), profile.account_type);
        Some((id.clone(), Author { id: id.clone(), name, account_type }))
    };
    user_ids.into_iter().filter_map(resolve_reactor).collect()
}
