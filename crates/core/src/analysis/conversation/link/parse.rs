//! Extracts the properties of one message that do not depend on other messages.

use foldhash::HashMap;

/// Only this prefix of a message is read, so that a pasted log takes constant time.
const MAX_TEXT_BYTES: usize = 600;
const MAX_TERMS: usize = 32;
const MAX_VOCABULARY_WORDS: usize = 24;
const MIN_TERM_BYTES: usize = 3;
/// Words with a common prefix of this length are the same term.
const STEM_CHARS: usize = 6;

/// Common words, which have their own weights and do not identify a topic.
pub struct Vocabulary(HashMap<u32, u16>);

impl Vocabulary {
    /// Parses lower-case words separated by whitespace.
    pub fn parse(words: &str) -> Self {
        Self(words.split_whitespace().map(|word| hash_word(word, usize::MAX)).zip(0..).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}

/// A token that may be a user's name.
pub(super) struct NameToken {
    pub hash: u32,
    pub is_mention: bool,
    pub is_leading: bool,
}

pub struct ParsedMessage<'a> {
    pub(super) author_id: &'a str,
    pub(super) author_name_hash: u32,
    pub(super) second: i64,
    pub(super) shape: TextShape,
    pub(super) names: Vec<NameToken>,
    /// The hashes of the distinct stems that are not in the vocabulary.
    pub(super) terms: Vec<u32>,
    /// Distinct indices into the vocabulary.
    pub(super) word_indices: Vec<u16>,
    /// The vocabulary index of the first word.
    pub(super) first_word_index: Option<u16>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TextShape {
    pub word_count: usize,
    pub has_question_mark: bool,
    pub has_link: bool,
    pub first_char: char,
    pub last_char: char,
}

impl<'a> ParsedMessage<'a> {
    /// `second` is the creation time, from any fixed epoch.
    pub fn new(
        author_id: &'a str,
        author_name: &str,
        second: i64,
        text: &str,
        vocabulary: &Vocabulary,
    ) -> Self {
        let mut message = Self {
            author_id,
            author_name_hash: hash_name(author_name.split(' ').next().unwrap_or_default()),
            second,
            shape: TextShape::default(),
            names: Vec::with_capacity(MAX_TERMS),
            terms: Vec::with_capacity(MAX_TERMS),
            word_indices: Vec::with_capacity(MAX_VOCABULARY_WORDS),
            first_word_index: None,
        };
        let prefix = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        for (index, token) in prefix.split_whitespace().enumerate() {
            message.read_token(token, index == 0, vocabulary);
        }
        message.shape.last_char = text.trim_end().chars().next_back().unwrap_or_default();
        message
    }

    fn read_token(&mut self, token: &str, is_leading: bool, vocabulary: &Vocabulary) {
        if token.trim_start_matches('(').starts_with('@') {
            return self.names.push(NameToken {
                hash: hash_name(token),
                is_mention: true,
                is_leading,
            });
        }
        if self.shape.first_char == char::default() {
            self.shape.first_char = token.chars().next().unwrap_or_default();
        }
        if token.as_bytes().windows(3).any(|bytes| bytes == b"://") {
            self.shape.has_link = true;
            return self.add_term(hash_name(token));
        }
        self.shape.has_question_mark |= token.contains(['?', '？', '¿', '؟']);
        let mut has_uncommon_word = false;
        for word in iter_words(token) {
            self.shape.word_count += 1;
            if let Some(&index) = vocabulary.0.get(&hash_word(word, usize::MAX)) {
                if self.shape.word_count == 1 {
                    self.first_word_index = Some(index);
                }
                if self.word_indices.len() < MAX_VOCABULARY_WORDS
                    && !self.word_indices.contains(&index)
                {
                    self.word_indices.push(index);
                }
                continue;
            }
            has_uncommon_word = true;
            if word.len() >= MIN_TERM_BYTES {
                self.add_terms(word);
            }
        }
        if has_uncommon_word {
            self.names.push(NameToken { hash: hash_name(token), is_mention: false, is_leading });
        }
    }

    fn add_terms(&mut self, word: &str) {
        if !word.starts_with(|c| matches!(c, '\u{30a0}'..='\u{9fff}')) {
            return self.add_term(hash_word(word.trim_end_matches('s'), STEM_CHARS));
        }
        // Chinese and Japanese have no spaces, so each character bigram is a term.
        for (offset, _) in word.char_indices().rev().skip(1) {
            self.add_term(hash_word(&word[offset..], 2));
        }
        self.shape.word_count += word.chars().count() / 3;
    }

    fn add_term(&mut self, term: u32) {
        if self.terms.len() < MAX_TERMS && !self.terms.contains(&term) {
            self.terms.push(term);
        }
    }
}

/// Splits `text` at punctuation other than apostrophes, and at hiragana, which is mostly
/// grammatical.
pub fn iter_words(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| match c {
        '\'' | '’' => false,
        '\u{3040}'..='\u{309f}' => true,
        _ => !c.is_alphanumeric(),
    };
    text.split(is_separator).filter(|word| !word.is_empty())
}

/// A mention has no end delimiter, so only the first token of a name is compared.
fn hash_name(token: &str) -> u32 {
    hash_word(token.split(['\'', '’']).next().unwrap_or_default(), usize::MAX)
}

/// Returns the FNV-1a hash of the first `max_chars` alphanumeric characters, in lower case.
fn hash_word(word: &str, max_chars: usize) -> u32 {
    let to_lowercase = |c: char| {
        if c.is_ascii() { c.to_ascii_lowercase() } else { c.to_lowercase().next().unwrap_or(c) }
    };
    let chars = word.chars().filter(|c| c.is_alphanumeric()).take(max_chars).map(to_lowercase);
    chars.fold(0x811c_9dc5, |hash, c| (hash ^ u32::from(c)).wrapping_mul(0x0100_0193))
}
