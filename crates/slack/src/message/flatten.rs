//! Concatenates the parts of a message into one markup string.

use triage_core::id::UserId;
use triage_core::message::{AccountType, Author, Structure};
use triage_core::source::content_hash::ContentHash;

use super::attachments::{push_attachment, push_file};
use super::block_text::push_blocks;
use super::buffer::MarkupBuffer;
use super::content::Content;
use super::email::push_delivered_email;
use super::profile::{Profile, ResolvedNames};
use super::raw::{Body, MessageKind, RawMessage};
use super::relayed_author::{RelayApp, RelayedAuthor, extract_relayed_author};
use super::structure::render_structure;
use super::{json, markup, rich_text};

/// The placeholder for a message without extractable text. An empty text would mean "deleted".
const NO_TEXT_PLACEHOLDER: &str = "[no text]";

impl RawMessage {
    /// Returns the displayed content as plain text, with secrets masked.
    pub fn render_text(&self, names: &ResolvedNames) -> String {
        markup::render_markup(self.get_markup(), names)
    }

    /// Caches the markup and frees the body's JSON, which is most of a message's memory.
    pub(crate) fn flatten_body(&mut self) {
        self.get_markup();
        self.body = Body::default();
    }

    pub(crate) fn get_markup(&self) -> &str {
        &self.get_content().markup
    }

    /// `text` is the result of `render_text`.
    pub(crate) fn render_structure(
        &self,
        text: &str,
        names: &ResolvedNames,
    ) -> Option<Box<Structure>> {
        Some(Box::new(render_structure(self.get_content().structure.as_ref()?, text, names)))
    }

    pub(crate) fn compute_content_hash(&self) -> ContentHash {
        self.get_content().compute_hash(!self.is_from_person())
    }

    /// Whether a person wrote it, directly or through a bot.
    pub(crate) fn is_from_person(&self) -> bool {
        match self.get_content().relayed_author.as_deref() {
            Some(RelayedAuthor::Named(author)) => author.account_type != AccountType::Bot,
            Some(RelayedAuthor::User(_)) => true,
            None => !self.is_from_bot(),
        }
    }

    /// Returns the Slack user whose message a bot relays.
    pub(crate) fn get_relayed_user_id(&self) -> Option<&UserId> {
        match self.get_content().relayed_author.as_deref()? {
            RelayedAuthor::User(id) => Some(id),
            RelayedAuthor::Named(_) => None,
        }
    }

    /// Returns the author whose message a bot relays.
    pub(crate) fn resolve_relayed_author(&self, names: &ResolvedNames) -> Option<Author> {
        Some(match self.get_content().relayed_author.as_deref()? {
            RelayedAuthor::Named(author) => author.clone(),
            RelayedAuthor::User(id) => {
                let Profile { name, account_type, .. } =
                    names.users.get(id).cloned().unwrap_or_else(|| Profile::from_unknown_user(id));
                Author { id: id.clone(), name, account_type }
            }
        })
    }

    fn get_content(&self) -> &Content {
        self.content.get_or_init(|| self.build_content())
    }

    fn build_content(&self) -> Content {
        if self.kind == MessageKind::Tombstone {
            return Content::default();
        }
        let Body { text, blocks, attachments, files } = &self.body;
        let mut buffer = MarkupBuffer::default();
        // A workflow's `text` has the bold markers that identify a form's labels.
        let is_workflow = self.app.as_ref().is_some_and(|app| app.workflow_id.is_some());
        let is_text_complete = (self.is_from_slack_client || is_workflow) && !text.is_empty();
        let levels = if is_text_complete { 1 } else { rich_text::MAX_LEVELS };
        let trees = json::parse_trees(blocks.as_deref(), levels);
        let only_rich_text =
            trees.iter().all(|block| block.object.get_text("type").as_deref() == Some("rich_text"));
        if trees.is_empty() || (is_text_complete && only_rich_text) {
            buffer.push(text);
        } else {
            if only_rich_text {
                let parts = trees.iter().flat_map(|block| block.elements.iter().flatten());
                rich_text::push_parts(&mut buffer, parts);
            } else {
                push_blocks(&mut buffer, &json::parse_objects(blocks.as_deref()), 0);
            }
            buffer.prepend_fallback(text, self.is_from_bot());
        }
        for attachment in json::parse_objects(attachments.as_deref()) {
            push_attachment(&mut buffer, &attachment, 0);
        }
        let mut relayed_author = None;
        for file in json::parse_objects(files.as_deref()) {
            let is_delivery = self.is_from_bot() && relayed_author.is_none();
            match is_delivery.then(|| push_delivered_email(&mut buffer, &file)).flatten() {
                Some(sender) => relayed_author = Some(sender),
                None => push_file(&mut buffer, &file),
            }
        }
        let MarkupBuffer { mut markup, mut structure, .. } = buffer;
        if let Some(app) = &self.app {
            let (username, app_name) = (app.username.as_deref(), app.name.as_deref());
            let relay_app = RelayApp { is_workflow, username, app_name };
            relayed_author = relayed_author
                .or_else(|| extract_relayed_author(&mut markup, &structure, &relay_app));
            structure.icon.clone_from(&app.icon);
        }
        let has_structure = self.is_from_bot() && structure != Structure::default();
        Content {
            markup: if markup.is_empty() { NO_TEXT_PLACEHOLDER.to_owned() } else { markup },
            structure: has_structure.then(|| Box::new(structure)),
            relayed_author: relayed_author.map(Box::new),
        }
    }
}
