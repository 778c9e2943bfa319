//! The access filter, which is the only producer of [`Visible`] content.

use std::collections::BTreeSet;

use derive_more::Deref;

use crate::id::SourceId;
use crate::source::SourceBatch;

/// The sources and team context that the recipients of one output may access.
#[derive(Clone, Debug)]
pub struct AccessFilter {
    /// `None` allows every source.
    allowed_source_ids: Option<BTreeSet<SourceId>>,
    /// Whether the recipients can open the digest's channel, and so may see its `focus`, context
    /// files and items.
    allows_team_context: bool,
}

/// Content that has passed an [`AccessFilter`]. Renderers and the model input require this type.
#[derive(Clone, Debug, Deref)]
pub struct Visible<T>(T);

impl<T> Visible<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T: Restrict> Visible<T> {
    /// Borrows a part of the content.
    pub fn project<'a, Part>(&'a self, select: fn(&'a T) -> Part) -> Visible<Part> {
        Visible(select(&self.0))
    }
}

/// Content that derives from sources.
pub trait Restrict {
    /// Removes everything that `filter` does not allow.
    fn restrict(&mut self, filter: &AccessFilter);
}

impl Restrict for Vec<SourceBatch> {
    /// Retains a batch without messages, since it only reports that its source was not read.
    fn restrict(&mut self, filter: &AccessFilter) {
        self.retain(|batch| batch.messages.is_empty() || filter.allows_source(&batch.source.id));
    }
}

impl AccessFilter {
    pub fn new(allowed_source_ids: BTreeSet<SourceId>, allows_team_context: bool) -> Self {
        Self { allowed_source_ids: Some(allowed_source_ids), allows_team_context }
    }

    /// For the operator's own exports and records, which only the terminal shows.
    pub fn allow_all() -> Self {
        Self { allowed_source_ids: None, allows_team_context: true }
    }

    /// Returns the filter for items that were ranked from input which has passed this filter. That
    /// input held no hidden team context, so access depends only on their sources.
    pub fn for_ranked_items(&self) -> Self {
        Self { allows_team_context: true, ..self.clone() }
    }

    pub fn apply<T: Restrict>(&self, mut content: T) -> Visible<T> {
        content.restrict(self);
        Visible(content)
    }

    pub fn allows_source(&self, source: &SourceId) -> bool {
        self.allowed_source_ids.as_ref().is_none_or(|allowed| allowed.contains(source))
    }

    pub fn allows_team_context(&self) -> bool {
        self.allows_team_context
    }

    /// Whether an item or finding that cites `sources` is visible. Its title was written with the
    /// team context in the model input, so that must be visible too.
    pub fn allows_item<'a>(&self, sources: impl IntoIterator<Item = &'a SourceId>) -> bool {
        self.allows_team_context && sources.into_iter().all(|source| self.allows_source(source))
    }
}
