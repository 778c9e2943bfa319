//! Extracts text features from a message: its intents, mentions and topic words.

mod lexicon;

use std::sync::LazyLock;

use memchr::memchr;
use memchr::memmem::Finder;

pub(crate) use self::lexicon::{Intent, extend_hash, hash_chars, is_cjk, is_function_word};
use self::lexicon::{find_intents, hash_stem, is_stop_word};
use crate::text::is_invisible;

/// Enough topic words to relate two messages, and few enough for pairwise comparison.
const MAX_TERMS: usize = 32;
const MIN_TERM_BYTES: usize = 4;
const MAX_MENTIONS: usize = 8;
/// Marks the start of a message for phrase matching.
const START_MARKER: &str = " ^ ";

static LINK_TITLE: LazyLock<Finder> = LazyLock::new(|| Finder::new("[link: "));

/// Hashes the first word of `name`, so that a display name and a mention of it, which has no end
/// delimiter, have the same hash.
pub(crate) fn hash_name(name: &str) -> u32 {
    hash_chars(name.chars().take_while(|c| c.is_alphanumeric()).flat_map(char::to_lowercase))
}

#[derive(Clone, Default)]
pub struct TextFeatures {
    intent_bits: u64,
    /// The number of words, excluding code, links and quoted lines.
    pub word_count: usize,
    /// Whether the text contains code, a link or a file.
    pub has_non_prose: bool,
    pub mentions: Vec<u32>,
    terms: Vec<u32>,
}

impl TextFeatures {
    pub fn from_text(text: &str) -> Self {
        let mut features = Self {
            terms: Vec::with_capacity((text.len() / 8).min(MAX_TERMS)),
            has_non_prose: memchr(b'`', text.as_bytes()).is_some(),
            ..Self::default()
        };
        let mut prose = String::with_capacity(text.len() + 8);
        prose.push_str(START_MARKER);
        let mut emoji = String::new();
        for word in iter_authored_words(text) {
            features.read_word(word, &mut prose, &mut emoji);
        }
        features.read_terms(&prose[START_MARKER.len()..]);
        prose.extend(["$ ", &emoji]);
        find_intents(&prose).for_each(|intent| features.add_intent(intent));
        features
    }

    /// Appends the normalized `word` to `prose`, and its emoji to `emoji`.
    fn read_word(&mut self, word: &str, prose: &mut String, emoji: &mut String) {
        // Fast path: most words are lower-case ASCII.
        if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
            prose.push_str(word);
            return prose.push(' ');
        }
        if is_url(word) || word == "[file:" {
            self.has_non_prose = true;
            return;
        }
        if let Some(name) = word.trim_start_matches('(').strip_prefix('@') {
            if self.mentions.len() < MAX_MENTIONS {
                self.mentions.push(hash_name(name));
            }
            return;
        }
        if is_emoji_code(word) {
            return emoji.extend([word, " "]);
        }
        let mut chars = word.chars().peekable();
        while let Some(c) = chars.next() {
            // `?topic` is a name in some programming languages.
            let ends_word = !chars.peek().is_some_and(char::is_ascii_alphanumeric);
            if matches!(c, '？' | '¿' | '؟') || (c == '?' && ends_word) {
                self.add_intent(Intent::Question);
            }
            if is_emoji(c) {
                emoji.extend([c, ' ']);
            }
            if c.is_ascii_alphanumeric() {
                prose.push(c.to_ascii_lowercase());
            } else if c.is_alphanumeric() {
                prose.extend(c.to_lowercase());
            } else if !matches!(c, '\'' | '’') && !is_invisible(c) && !prose.ends_with(' ') {
                prose.push(' ');
            }
        }
        if !prose.ends_with(' ') {
            prose.push(' ');
        }
    }

    fn read_terms(&mut self, prose: &str) {
        for word in prose.split_ascii_whitespace() {
            if word.is_ascii() || !word.contains(is_cjk) {
                self.word_count += 1;
                if word.len() >= MIN_TERM_BYTES {
                    self.add_term(hash_stem(word));
                }
                continue;
            }
            self.word_count += word.chars().count().div_ceil(3);
            // Hiragana is mostly grammatical, so the text between hiragana runs is mostly nouns.
            let nouns = word.split(|c| matches!(c, '\u{3040}'..='\u{309f}'));
            for noun in nouns.filter(|noun| noun.chars().nth(1).is_some()) {
                self.add_term(hash_stem(noun));
            }
        }
    }

    fn add_term(&mut self, term: u32) {
        let has_capacity = self.terms.len() < MAX_TERMS;
        if has_capacity && !self.terms.contains(&term) && !is_stop_word(term) {
            self.terms.push(term);
        }
    }

    fn add_intent(&mut self, intent: Intent) {
        self.intent_bits |= 1 << intent as u32;
    }

    /// Returns the discriminant of each intent, in ascending order.
    pub(crate) fn iter_intent_indices(&self) -> impl Iterator<Item = u32> + use<> {
        let bits =
            std::iter::successors(Some(self.intent_bits), |bits| Some(bits & bits.wrapping_sub(1)));
        bits.take_while(|bits| *bits != 0).map(u64::trailing_zeros)
    }

    pub(crate) fn has_intent(&self, intent: Intent) -> bool {
        self.intent_bits & (1 << intent as u32) != 0
    }

    pub fn count_topic_words(&self) -> usize {
        self.terms.len()
    }

    pub fn count_shared_words(&self, other: &Self) -> usize {
        self.terms.iter().filter(|term| other.terms.contains(term)).count()
    }

    /// Whether the author asks for help. Excludes a responder's clarifying question.
    pub fn is_help_request(&self) -> bool {
        self.has_intent(Intent::HelpRequest)
            || (self.has_intent(Intent::Interrogative) && self.has_intent(Intent::Question))
    }

    pub fn is_request(&self) -> bool {
        self.is_help_request()
            || self.has_intent(Intent::Question)
            || (self.has_intent(Intent::PoliteRequest) && !self.has_intent(Intent::Offer))
    }

    pub fn is_fault_report(&self) -> bool {
        let has_fault = self.has_intent(Intent::Fault) || self.has_intent(Intent::Outage);
        has_fault && !self.has_intent(Intent::FaultNegation) && !self.is_resolution()
    }

    pub fn is_urgent(&self) -> bool {
        self.has_intent(Intent::Outage) && self.is_fault_report()
    }

    /// Whether the text follows up on an earlier request.
    pub fn is_follow_up(&self) -> bool {
        self.has_intent(Intent::Ongoing) || self.has_intent(Intent::Reminder)
    }

    pub fn needs_response(&self) -> bool {
        self.is_request() || self.is_fault_report() || self.is_follow_up()
    }

    pub fn is_resolution(&self) -> bool {
        let is_uncertain = self.has_intent(Intent::Uncertainty)
            || self.has_intent(Intent::PromptInjection)
            || self.is_follow_up()
            || self.is_request();
        self.has_intent(Intent::Solved) && !is_uncertain
    }
}

pub(crate) fn is_url(word: &str) -> bool {
    word.as_bytes().array_windows().any(|window| window == b"://")
}

pub(crate) fn is_emoji(c: char) -> bool {
    matches!(c, '\u{2600}'..='\u{27bf}' | '\u{1f000}'..='\u{1faff}')
}

pub(crate) fn is_emoji_code(word: &str) -> bool {
    word.len() > 2 && word.starts_with(':') && word.ends_with(':')
}

/// Returns the words of `text` except code, quoted lines and link titles, which the author did not
/// write.
pub(crate) fn iter_authored_words(text: &str) -> impl Iterator<Item = &str> {
    let lines =
        iter_prose_segments(text).flat_map(str::lines).filter(|line| !line.starts_with('>'));
    lines
        .map(|line| &line[..LINK_TITLE.find(line.as_bytes()).unwrap_or(line.len())])
        .flat_map(str::split_whitespace)
}

/// Returns the segments of `text` outside backticks. Text after an unclosed backtick is prose.
fn iter_prose_segments(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(start) = memchr(b'`', text.as_bytes()) else { return Some(text) };
        let fence = if text[start..].starts_with("```") { "```" } else { "`" };
        let inside = &text[start + fence.len()..];
        rest = Some(inside.split_once(fence).map_or(inside, |(_, after)| after));
        Some(&text[..start])
    })
}
