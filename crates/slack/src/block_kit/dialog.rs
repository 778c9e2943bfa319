//! The modals that an item's menu opens. They show nothing of the item, so they need no access check.

use serde::{Deserialize, Serialize};
use serde_json::json;
use slack_morphism::blocks::{
    SlackBlockDateTimePickerElement, SlackBlockUsersSelectElement, SlackInputBlock,
    SlackInputBlockElement, SlackModalView,
};
use triage_core::id::{ItemId, Ts, UserId};

use crate::outgoing::OutgoingMessage;

const INPUT_ACTION_ID: &str = "choice";

/// A modal's `private_metadata`, which Slack returns with its submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DialogContext {
    pub digest: String,
    pub item: ItemId,
    /// The run, part and `ts` of the digest message that has the menu.
    pub message: Option<(String, usize, Ts)>,
    /// The item's assignees when the modal opened.
    pub assignees: Vec<UserId>,
}

pub fn render_assign_dialog(context: &DialogContext) -> SlackModalView {
    let element = SlackBlockUsersSelectElement::new().with_action_id(INPUT_ACTION_ID.into());
    let hint = "They get one DM, if they can open the item's channels and the digest's.";
    build_form("Assign", "Assign to", hint, element.into(), context)
}

pub fn render_snooze_dialog(context: &DialogContext) -> SlackModalView {
    let element = SlackBlockDateTimePickerElement::new().with_action_id(INPUT_ACTION_ID.into());
    let hint = "A new message ends the snooze early.";
    build_form("Snooze", "Snooze until", hint, element.into(), context)
}

/// For a reply to a click on App Home, which has no `response_url`.
pub fn render_notice_dialog(notice: OutgoingMessage) -> SlackModalView {
    SlackModalView::new("Triage".into(), notice.blocks)
}

fn build_form(
    title: &str,
    label: &str,
    hint: &str,
    element: SlackInputBlockElement,
    context: &DialogContext,
) -> SlackModalView {
    let input = SlackInputBlock::new(label.into(), element).with_hint(hint.into());
    SlackModalView::new(title.into(), vec![input.into()])
        .with_submit(title.into())
        .with_private_metadata(json!(context).to_string())
}
