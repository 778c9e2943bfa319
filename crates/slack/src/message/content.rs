//! A message's flattened content, and its hash.

use triage_core::message::Structure;
use triage_core::source::content_hash::ContentHash;

use super::markup::{Token, tokenize_markup};
use super::relayed_author::RelayedAuthor;

#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    pub markup: String,
    /// Its strings are markup. `None` for a user's message.
    pub structure: Option<Box<Structure>>,
    pub relayed_author: Option<Box<RelayedAuthor>>,
}

impl Content {
    pub fn compute_hash(&self, is_from_bot: bool) -> ContentHash {
        // Slack adds link previews and removes expired files without an edit by the author.
        let lines = self.markup.lines();
        let lines = lines.filter(|line| !line.starts_with("[link: ") && !line.starts_with("[file"));
        let mut parts: Vec<&str> =
            lines.flat_map(tokenize_markup).map(Token::into_display_text).collect();
        if !is_from_bot {
            return ContentHash::from_user_text(&parts.join(" "));
        }
        let color = self.structure.as_ref().and_then(|structure| structure.color);
        parts.push(color.map_or("", <&str>::from));
        ContentHash::from_bot_content(&parts)
    }
}
