//! Encodes an action in a button, and decodes it from a click.

use slack_morphism::blocks::{
    SlackActionsBlock, SlackBlock, SlackBlockButtonElement, SlackBlockButtonStyle,
    SlackBlockChoiceItem, SlackBlockPlainTextOnly, SlackBlockStaticSelectElement,
};
use triage_core::digest::{ItemControls, MenuOptions, Row, RowActions};
use triage_core::finding::Priority;
use triage_core::id::ItemId;
use triage_core::item::ItemAction;

use super::builders;
use super::home_filter::HomeFilter;

const ITEM_ACTIONS: [(ItemAction, &str, &str, RowActions); 4] = [
    (ItemAction::Done, "done", "Done", RowActions::Triage),
    (ItemAction::Mine, "mine", "Mine", RowActions::Triage),
    (ItemAction::Snooze, "snooze", "Snooze", RowActions::Triage),
    (ItemAction::Undo, "undo", "Undo", RowActions::Undo),
];
/// Followed by the item's address, which would exceed a message's size if each option repeated it.
const MENU_ACTION_PREFIX: &str = "menu:";
const REFRESH_ACTION_ID: &str = "refresh";
const FILTER_ACTION_ID: &str = "filter";
const POST_ACTION_ID: &str = "post";
const DISCARD_ACTION_ID: &str = "discard";

/// Each option of an item's menu, with its value and its label.
const MENU_OPTIONS: [(MenuChoice, &str, &str); 9] = [
    (MenuChoice::Action(ItemAction::ToggleMine), "mine", "Mine"),
    (MenuChoice::Dialog(ItemDialog::Assign), "assign", "Assign…"),
    (MenuChoice::Action(ItemAction::Snooze), "snooze", "Snooze"),
    (MenuChoice::Dialog(ItemDialog::Snooze), "until", "Snooze until…"),
    (
        MenuChoice::Action(ItemAction::SetPriority(Priority::Urgent)),
        "urgent",
        "Change priority to urgent",
    ),
    (
        MenuChoice::Action(ItemAction::SetPriority(Priority::Action)),
        "action",
        "Change priority to normal",
    ),
    (MenuChoice::Action(ItemAction::Dismiss), "dismiss", "Not an item"),
    (MenuChoice::Action(ItemAction::Mute), "mute", "Mute this alert"),
    (MenuChoice::Dialog(ItemDialog::Ticket), "ticket", "Make a ticket"),
];

#[derive(Clone, Copy)]
enum MenuChoice {
    Action(ItemAction),
    Dialog(ItemDialog),
}

/// A menu option that needs a second step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemDialog {
    Assign,
    Snooze,
    Ticket,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Button {
    /// On App Home and in the watch's posts there is no run, and `part` is 0.
    Item {
        digest: String,
        run: Option<String>,
        part: usize,
        item: ItemId,
        action: ItemAction,
    },
    Dialog {
        digest: String,
        run: Option<String>,
        part: usize,
        item: ItemId,
        dialog: ItemDialog,
    },
    RefreshHome,
    FilterHome(HomeFilter),
    Post {
        run: String,
    },
    Discard {
        run: String,
    },
}

impl Button {
    pub fn parse(action_id: &str, value: &str) -> Option<Self> {
        let parse_run_id = |run: &str| (!run.is_empty()).then(|| run.to_owned());
        match action_id {
            POST_ACTION_ID => return Some(Self::Post { run: parse_run_id(value)? }),
            DISCARD_ACTION_ID => return Some(Self::Discard { run: parse_run_id(value)? }),
            REFRESH_ACTION_ID => return Some(Self::RefreshHome),
            FILTER_ACTION_ID => {
                let (filter, ..) =
                    HomeFilter::OPTIONS.into_iter().find(|(_, id, _)| *id == value)?;
                return Some(Self::FilterHome(filter));
            }
            _ => {}
        }
        let (choice, address) = match action_id.strip_prefix(MENU_ACTION_PREFIX) {
            Some(address) => (MENU_OPTIONS.into_iter().find(|(_, id, _)| *id == value)?.0, address),
            None => {
                let (action, ..) = ITEM_ACTIONS.into_iter().find(|(_, id, ..)| *id == action_id)?;
                (MenuChoice::Action(action), value)
            }
        };
        let mut fields = address.splitn(4, '/');
        let (digest, part) = (fields.next()?.to_owned(), fields.next()?.parse().ok()?);
        let (item, run) = (fields.next()?.into(), parse_run_id(fields.next()?));
        Some(match choice {
            MenuChoice::Action(action) => Self::Item { digest, run, part, item, action },
            MenuChoice::Dialog(dialog) => Self::Dialog { digest, run, part, item, dialog },
        })
    }
}

/// `digest` must not contain `/`.
fn build_item_buttons(
    digest: &str,
    run: Option<&str>,
    part: usize,
    item: &ItemId,
    row_actions: RowActions,
) -> Option<SlackBlock> {
    let value = format_item_address(digest, run, part, item);
    let available_actions =
        ITEM_ACTIONS.into_iter().filter(|(.., required_actions)| *required_actions == row_actions);
    let buttons = available_actions.map(|(_, id, label, _)| build_button(id, label, &value));
    (row_actions != RowActions::None).then(|| builders::build_actions(buttons))
}

/// Returns Done and the menu for an open item, or Undo. `digest` must not contain `/`.
pub fn build_row_controls(
    digest: &str,
    run: Option<&str>,
    part: usize,
    row: &Row,
    controls: ItemControls,
) -> Option<SlackBlock> {
    build_item_controls(digest, run, part, (row.item.as_ref()?, row.actions, row.menu), controls)
}

/// Like `build_row_controls`, for an item that has no `Row`.
pub fn build_item_controls(
    digest: &str,
    run: Option<&str>,
    part: usize,
    (item, actions, menu): (&ItemId, RowActions, MenuOptions),
    controls: ItemControls,
) -> Option<SlackBlock> {
    let (RowActions::Triage, ItemControls::Menu { has_ticket_url }) = (actions, controls) else {
        return build_item_buttons(digest, run, part, item, actions);
    };
    let MenuOptions { is_urgent, is_alert } = menu;
    let options = MENU_OPTIONS.into_iter().filter(|(choice, ..)| match choice {
        MenuChoice::Action(ItemAction::SetPriority(priority)) => {
            (*priority == Priority::Urgent) != is_urgent
        }
        MenuChoice::Action(ItemAction::Mute) => is_alert,
        MenuChoice::Dialog(ItemDialog::Ticket) => has_ticket_url,
        _ => true,
    });
    let address = format_item_address(digest, run, part, item);
    let menu = SlackBlockStaticSelectElement::new()
        .with_action_id(format!("{MENU_ACTION_PREFIX}{address}").into())
        .with_placeholder("More".into())
        .with_options(options.map(|(_, value, label)| build_option(value, label)).collect());
    let (_, action_id, label, _) = ITEM_ACTIONS[0];
    Some(
        SlackActionsBlock::new(vec![build_button(action_id, label, &address).into(), menu.into()])
            .into(),
    )
}

pub fn build_home_controls(selected: HomeFilter) -> SlackBlock {
    let options =
        HomeFilter::OPTIONS.map(|(filter, value, label)| (filter, build_option(value, label)));
    let initial = options.iter().find(|(filter, _)| *filter == selected);
    let menu = SlackBlockStaticSelectElement::new()
        .with_action_id(FILTER_ACTION_ID.into())
        .opt_initial_option(initial.map(|(_, option)| option.clone()))
        .with_options(options.map(|(_, option)| option).into());
    let refresh = build_button(REFRESH_ACTION_ID, "Refresh", REFRESH_ACTION_ID);
    SlackActionsBlock::new(vec![refresh.into(), menu.into()]).into()
}

fn build_option(value: &str, label: &str) -> SlackBlockChoiceItem<SlackBlockPlainTextOnly> {
    SlackBlockChoiceItem::new(label.into(), value.into())
}

fn format_item_address(digest: &str, run: Option<&str>, part: usize, item: &ItemId) -> String {
    format!("{digest}/{part}/{item}/{}", run.unwrap_or_default())
}

pub fn build_preview_buttons(run: &str, is_postable: bool) -> SlackBlock {
    let post = build_button(POST_ACTION_ID, "Post", run).with_style(SlackBlockButtonStyle::Primary);
    let discard = build_button(DISCARD_ACTION_ID, "Discard", run);
    builders::build_actions(is_postable.then_some(post).into_iter().chain([discard]))
}

fn build_button(action_id: &str, label: &str, value: &str) -> SlackBlockButtonElement {
    SlackBlockButtonElement::new(label.into())
        .with_action_id(action_id.into())
        .with_value(value.into())
}
