//! Accumulates the parts of a message as lines of markup, without duplicates.

use std::borrow::Cow;
use std::collections::HashSet;

use triage_core::message::Structure;

use super::markup::{self, Token};

/// Slack's default text when an app provides no fallback.
const DEFAULT_FALLBACK_TEXTS: [&str; 3] = [
    "[no preview available]",
    "This content can't be displayed.",
    "This content can’t be displayed.",
];

/// Lines of markup, in the order that Slack shows them.
#[derive(Default)]
pub(super) struct MarkupBuffer {
    pub markup: String,
    /// Whether a block of an unknown type was found, so that text may be missing.
    pub is_incomplete: bool,
    /// Its strings are markup.
    pub structure: Structure,
}

impl MarkupBuffer {
    pub fn push(&mut self, part: &str) {
        let part = part.trim_end().trim_start_matches('\n');
        if !part.is_empty() && !self.markup.is_empty() {
            self.markup.push('\n');
        }
        self.markup.push_str(part);
    }

    /// Apps often repeat the message's text in its attachment, or a title as the body.
    pub fn push_unless_duplicate(&mut self, part: &str) {
        let part = part.trim();
        let lines = self.markup.strip_suffix(part);
        if !lines.is_some_and(|before| before.is_empty() || before.ends_with('\n')) {
            self.push(part);
        }
    }

    /// Prepends the lines of `fallback`, the notification text, that the buffer does not contain.
    ///
    /// Apps paraphrase their blocks there, so with `is_paraphrased` a line counts as a duplicate if most
    /// of its words are present.
    pub fn prepend_fallback(&mut self, fallback: &str, is_paraphrased: bool) {
        if DEFAULT_FALLBACK_TEXTS.contains(&fallback)
            || is_equal_ignoring_punctuation(fallback, &self.markup)
        {
            return;
        }
        let shown: HashSet<Cow<'_, str>> = iter_words(&self.markup).collect();
        let has_new_content = |line: &&str| {
            let (word_count, missing_count) =
                iter_words(line).fold((0, 0), |(word_count, missing_count), word| {
                    (word_count + 1, missing_count + usize::from(!shown.contains(&word)))
                });
            if is_paraphrased && !self.is_incomplete {
                missing_count > 0 && missing_count * 2 >= word_count
            } else {
                missing_count > 0
            }
        };
        let prefix = if self.markup.is_empty() {
            fallback.to_owned()
        } else {
            fallback.lines().filter(has_new_content).collect::<Vec<_>>().join("\n")
        };
        let body = std::mem::take(&mut self.markup);
        self.push(&prefix);
        self.push(&body);
    }
}

/// A fast path for the common case, in which Slack generated the blocks from the text.
fn is_equal_ignoring_punctuation(fallback: &str, shown: &str) -> bool {
    fn iter_word_bytes(markup: &str) -> impl Iterator<Item = u8> {
        markup.bytes().filter(|&byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
    }
    !shown.is_empty()
        && (fallback.trim_end() == shown || iter_word_bytes(fallback).eq(iter_word_bytes(shown)))
}

/// Returns the displayed words of `markup`, in lower case.
fn iter_words(markup: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let shown = markup::tokenize_markup(markup).map(Token::into_display_text);
    let words = shown.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    words.filter(|word| !matches!(*word, "" | "amp" | "lt" | "gt")).map(|word| {
        if word.contains(char::is_uppercase) { word.to_lowercase().into() } else { word.into() }
    })
}
