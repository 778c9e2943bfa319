//! Removes the alerts that a digest's `mute` names.

use foldhash::HashSet;

use super::layout::Layout;
use super::pattern::URL;
use super::state::parse_state;
use super::state_words::AlertState;
use crate::id::MessageId;
use crate::message::{AccountType, Message};
use crate::source::SourceBatch;

/// The labels of the fields that hold an alert's name.
const NAME_LABELS: [&str; 7] =
    ["alertname", "alert name", "alarm name", "name", "monitor", "check", "rule"];

/// Removes from `batch` the alerts that match one of `names`, with their bots' replies, and adds
/// the number of new ones to its `muted_count`.
///
/// Retains the messages in `cited` and, if any of them is muted, the recoveries, so that an
/// item that was opened before its alert was muted can close.
pub fn remove_muted_alerts(batch: &mut SourceBatch, names: &[String], cited: &[MessageId]) {
    if names.is_empty() {
        return;
    }
    let cited: HashSet<_> = cited.iter().collect();
    let names: Vec<String> = names.iter().map(|name| name.trim().to_lowercase()).collect();
    let has_muted_item =
        batch.messages.iter().any(|it| cited.contains(&it.id) && match_alert(it, &names).is_some());
    let mut muted_roots = HashSet::default();
    batch.messages.retain(|message| {
        let is_removed = match message.id.thread() {
            Some(root) => {
                message.author.account_type == AccountType::Bot && muted_roots.contains(&root)
            }
            None => match_alert(message, &names).is_some_and(|state| {
                !cited.contains(&message.id) && !(has_muted_item && state == AlertState::Recovered)
            }),
        };
        if is_removed {
            muted_roots.extend(message.id.get_root_ts());
            batch.muted_count += usize::from(message.is_changed());
        }
        !is_removed
    });
}

/// Returns the state of `message` if it is an alert whose heading or name field has one of the
/// lowercase `names` as whole words. A notification that lists several alerts must match for all.
fn match_alert(message: &Message, names: &[String]) -> Option<AlertState> {
    if message.author.account_type != AccountType::Bot {
        return None;
    }
    let layout = Layout::from_message(message);
    let has_name = |text: &str| {
        let text = URL.replace_all(text, "").to_lowercase();
        names.iter().any(|name| contains_phrase(&text, name))
    };
    let name_fields: Vec<_> = layout
        .iter_fields()
        .filter(|(label, _)| NAME_LABELS.iter().any(|known| label.eq_ignore_ascii_case(known)))
        .map(|(_, value)| value)
        .collect();
    let is_named = layout.headings.iter().any(|heading| has_name(heading))
        || (!name_fields.is_empty() && name_fields.into_iter().all(has_name));
    is_named.then(|| parse_state(&layout))?
}

fn contains_phrase(text: &str, phrase: &str) -> bool {
    let is_word_char = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    !phrase.is_empty()
        && text.match_indices(phrase).any(|(start, _)| {
            !text[..start].ends_with(is_word_char)
                && !text[start + phrase.len()..].starts_with(is_word_char)
        })
}
