//! The sections of a digest, and their rows.

use super::line::Line;
use crate::finding::Priority;
use crate::id::ItemId;
use crate::item::Item;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub section: Section,
    /// The item that this shows.
    pub item: Option<ItemId>,
    pub lines: Vec<Line>,
    /// The assignee, snooze or close status. The current items change only this field,
    /// `actions` and `menu`.
    pub status: Option<Line>,
    pub actions: RowActions,
    pub menu: MenuOptions,
    /// Set for an urgent, new or changed item. The first message shows it if the row is in the thread.
    pub summary: Option<Line>,
}

/// The properties of an item that decide the options of its menu.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MenuOptions {
    pub is_urgent: bool,
    pub is_alert: bool,
}

impl From<&Item> for MenuOptions {
    fn from(item: &Item) -> Self {
        Self {
            is_urgent: item.priority == Priority::Urgent,
            is_alert: item.alert_fingerprint.is_some(),
        }
    }
}

impl From<&Item> for RowActions {
    fn from(item: &Item) -> Self {
        match (item.is_actionable(), item.is_marked_done()) {
            (true, _) => Self::Triage,
            (false, true) => Self::Undo,
            (false, false) => Self::None,
        }
    }
}

/// The actions available on a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowActions {
    None,
    /// The item is open and actionable.
    Triage,
    /// A click has closed it.
    Undo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Urgent,
    Action,
    Opened,
    LongWait,
    Carried,
    PossibleMiss,
    Deferred,
    Fyi,
    Expired,
    Closed,
    Notes,
}

impl Section {
    pub fn title(self) -> Line {
        let (icon, title) = match self {
            Self::Urgent => ("🔴 ", "Urgent"),
            Self::Action => ("🟠 ", "Needs action"),
            Self::Opened => ("🆕 ", "Opened"),
            Self::LongWait => ("⏰ ", "Customers waiting over a day"),
            Self::Deferred => ("💤 ", "Not due now"),
            Self::Carried => ("⏳ ", "Still open"),
            Self::PossibleMiss => ("❔ ", "May need a person: dismissed by the model"),
            Self::Expired => ("⌛ ", "Expired"),
            Self::Fyi => ("🔹 ", "For your information"),
            Self::Closed => ("✅ ", "Closed"),
            Self::Notes => ("📎 ", "Notes, continued"),
        };
        Line::new(icon).append_strong_text(title)
    }
}

impl Row {
    pub(super) fn from_line(section: Section, line: Line) -> Self {
        Self {
            section,
            item: None,
            lines: vec![line],
            status: None,
            actions: RowActions::None,
            menu: MenuOptions::default(),
            summary: None,
        }
    }
}
