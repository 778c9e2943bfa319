//! Renders the selected excerpts. `prompts/triage.md` describes this format to the model.

use std::collections::HashMap;
use std::fmt::Write;

use super::annotations::{
    format_elapsed, format_reactions, format_repeat_summary, get_change_label, get_role_label,
};
use super::compact::sanitize_for_prompt;
use super::excerpt::{ConversationExcerpt, find_representative_index};
use super::headings;
use super::names::AuthorNames;
use crate::analysis::conversation::{ConversationSet, MessageIndex};
use crate::id::SourceId;
use crate::source::SourceKind;

#[derive(Default)]
pub(super) struct RenderedInput {
    pub text: String,
    /// Each message's index and rendered text, by 1-based line number.
    pub lines: Vec<(MessageIndex, String)>,
    /// Each open item's index into the tracked items, by 1-based item number.
    pub items: Vec<usize>,
}

struct Renderer<'a> {
    set: &'a ConversationSet<'a>,
    input: RenderedInput,
    names: AuthorNames,
    /// The number of each open item that has been rendered, by tracked item index.
    item_numbers: HashMap<usize, usize>,
    source_id: Option<&'a SourceId>,
    /// The age of the source's previous line in hours, rounded as it is rendered.
    previous_age_hours: Option<i64>,
}

/// `unfetched_items` are the indices of open items that have no conversation in `set`.
pub(super) fn render_model_input(
    set: &ConversationSet,
    preface: String,
    unfetched_items: &[usize],
    excerpts: Vec<ConversationExcerpt>,
) -> RenderedInput {
    let mut renderer = Renderer {
        set,
        input: RenderedInput { text: preface, ..RenderedInput::default() },
        names: AuthorNames::default(),
        item_numbers: HashMap::new(),
        source_id: None,
        previous_age_hours: None,
    };
    for &item_index in unfetched_items {
        renderer.render_item(item_index);
    }
    for excerpt in excerpts {
        renderer.render_excerpt(excerpt);
    }
    renderer.input.text.pop();
    renderer.input
}

impl Renderer<'_> {
    fn render_excerpt(&mut self, excerpt: ConversationExcerpt) {
        let conversation = &self.set.conversations[excerpt.conversation_index];
        if !self.input.text.is_empty() {
            self.input.text.push('\n');
        }
        if self.source_id.replace(&conversation.source.id) != Some(&conversation.source.id) {
            let kind = if conversation.source.kind == SourceKind::Feed { "# feed " } else { "" };
            let name = sanitize_for_prompt(&conversation.source.name);
            let _ = writeln!(self.input.text, "{kind}{name}");
            self.previous_age_hours = None;
        }
        for item_index in headings::iter_item_indices(self.set, conversation) {
            self.render_item(item_index);
        }
        let mut previous_author = None;
        for (message, text) in excerpt.lines {
            let author_id = &conversation.messages[message].message.author.id;
            let has_name = previous_author.replace(author_id) != Some(author_id)
                && conversation.source.kind != SourceKind::Feed;
            let index = MessageIndex { conversation: excerpt.conversation_index, message };
            self.render_line(index, has_name, text);
        }
    }

    /// An item that several conversations report has the same number above each.
    fn render_item(&mut self, item_index: usize) {
        let items = &mut self.input.items;
        let number = match self.set.tracked_items[item_index].is_closed {
            true => 0,
            false => *self.item_numbers.entry(item_index).or_insert_with(|| {
                items.push(item_index);
                items.len()
            }),
        };
        self.input.text.push_str(&headings::format_item(self.set, item_index, number));
    }

    fn render_line(&mut self, index: MessageIndex, has_name: bool, text: String) {
        let (set, entry) = (self.set, self.set.get_message(index));
        let (conversation, message) = (&set.conversations[index.conversation], entry.message);
        let mut line = (self.input.lines.len() + 1).to_string();
        if entry.is_reply() {
            line.push('>');
        }
        if has_name {
            let _ = write!(line, " {}", self.names.get_or_assign_name(&message.author));
        }

        let role = get_role_label(set, conversation, &message.author).filter(|_| has_name);
        let mut annotations: Vec<String> =
            role.into_iter().chain(get_change_label(message)).map(str::to_owned).collect();
        if find_representative_index(conversation) == Some(index.message) {
            annotations.extend(format_repeat_summary(conversation, set.now));
        }
        let age_hours = match set.now.duration_since(message.created_at).as_hours() {
            hours @ ..48 => hours,
            hours => hours / 24 * 24,
        };
        if self.previous_age_hours.replace(age_hours) != Some(age_hours) {
            annotations.push(format!("{} ago", format_elapsed(message.created_at, set.now)));
        }
        annotations.extend(format_reactions(set, conversation, message, &mut self.names));
        if !annotations.is_empty() {
            let _ = write!(line, " ({})", annotations.join(", "));
        }
        let _ = writeln!(self.input.text, "{line}: {text}");
        self.input.lines.push((index, text));
    }
}
