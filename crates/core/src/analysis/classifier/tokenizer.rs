//! Splits a message into hashed tokens and character n-grams, in one pass.

use crate::analysis::features::{
    extend_hash, hash_chars, is_cjk, is_emoji, is_emoji_code, is_function_word, is_url,
    iter_authored_words,
};

/// Only this many words at each end of a message are tokenized, which bounds the cost.
const EDGE_WORD_COUNT: usize = 20;
/// The number of words that are read to find the end of a long message.
const MAX_WORDS: usize = 400;
/// Text without spaces, such as Japanese, is a single word.
const MAX_WORD_CHARS: usize = 320;
const WINDOW_CHAR_BITS: u32 = 16;
/// The suffixes that indicate an English word's part of speech.
const SUFFIXES: [&str; 4] = ["ed", "ing", "ly", "s"];
const EMOJI_SHAPE: u32 = SUFFIXES.len() as u32 + 1;
const CLAUSE_DELIMITERS: [char; 4] = ['.', ',', '!', '?'];

#[derive(Clone, Copy)]
pub(super) struct Token {
    pub hash: u32,
    /// `hash` for a function word, number or symbol. Otherwise it identifies only the word's suffix,
    /// so that n-grams of shapes describe a sentence's structure whatever its subject.
    pub shape: u32,
}

impl Token {
    pub fn ends_clause(&self) -> bool {
        CLAUSE_DELIMITERS.map(u32::from).contains(&self.hash)
    }
}

pub(super) struct TokenizedText {
    pub tokens: Vec<Token>,
    pub char_ngrams: Vec<u32>,
    /// The hash of the unfinished word.
    word_hash: u32,
    /// The last four characters of the unfinished word, or 0 between words.
    window: u64,
}

impl TokenizedText {
    /// A number, a mention, a link or file, and code each become one placeholder.
    pub fn new(text: &str) -> Self {
        let mut words = Vec::with_capacity(EDGE_WORD_COUNT);
        words.extend(iter_authored_words(text).take(MAX_WORDS));
        if words.len() > 2 * EDGE_WORD_COUNT {
            words.drain(EDGE_WORD_COUNT..words.len() - EDGE_WORD_COUNT);
        }
        let mut output = Self {
            tokens: Vec::with_capacity(2 * words.len()),
            char_ngrams: Vec::with_capacity(6 * words.len()),
            word_hash: 0,
            window: 0,
        };
        words.into_iter().for_each(|word| output.push_word(word));
        if text.contains('`') {
            output.push_symbol('`');
        }
        output
    }

    fn push_word(&mut self, word: &str) {
        if word.starts_with('@') {
            return self.push_symbol('@');
        }
        if word.starts_with("[file") || is_url(word) {
            return self.push_symbol('/');
        }
        if is_emoji_code(word) {
            return self.push_emoji(hash_chars(word.chars()));
        }
        for c in word.chars().take(MAX_WORD_CHARS) {
            match c {
                'a'..='z' | 'A'..='Z' => self.push_char(c.to_ascii_lowercase()),
                '0'..='9' if self.has_suffix("0") => {}
                '0'..='9' => self.push_char('0'),
                '\'' | '’' => {}
                '?' | '？' => self.push_symbol('?'),
                '!' | '.' | ',' | ':' | '+' | '>' => self.push_symbol(c),
                _ if is_emoji(c) => self.push_emoji(c.into()),
                _ if c.is_alphanumeric() => c.to_lowercase().for_each(|c| self.push_char(c)),
                _ => self.finish_word(),
            }
        }
        self.finish_word();
    }

    fn push_symbol(&mut self, symbol: char) {
        self.finish_word();
        self.tokens.push(Token { hash: symbol.into(), shape: symbol.into() });
    }

    /// Pushes a token that all emoji share, since most of them are rare, and one for this emoji.
    fn push_emoji(&mut self, hash: u32) {
        self.push_symbol('☺');
        self.tokens.push(Token { hash, shape: EMOJI_SHAPE });
    }

    fn push_char(&mut self, c: char) {
        if self.window == 0 {
            (self.word_hash, self.window) = (hash_chars(std::iter::empty()), ' '.into());
        }
        self.word_hash = extend_hash(self.word_hash, c.into());
        self.advance_window(c);
    }

    fn advance_window(&mut self, c: char) {
        self.window = shift_window(self.window, c);
        if is_cjk(c) {
            // A CJK character represents about one syllable, so its n-grams are shorter.
            self.char_ngrams.extend([c.into(), self.window as u32]);
        } else if self.window >> (3 * WINDOW_CHAR_BITS) != 0 {
            let high_half = extend_hash(0, (self.window >> u32::BITS) as u32);
            self.char_ngrams.push(extend_hash(high_half.rotate_left(5), self.window as u32));
        }
    }

    fn has_suffix(&self, suffix: &str) -> bool {
        let mask = (1 << (WINDOW_CHAR_BITS * suffix.len() as u32)) - 1;
        self.window & mask == suffix.chars().fold(0, shift_window)
    }

    fn finish_word(&mut self) {
        if self.window == 0 {
            return;
        }
        let shape = match self.word_hash {
            _ if self.has_suffix("0") => '0'.into(),
            hash if is_function_word(hash) => hash,
            _ => SUFFIXES.iter().take_while(|suffix| !self.has_suffix(suffix)).count() as u32,
        };
        self.tokens.push(Token { hash: self.word_hash, shape });
        self.advance_window(' ');
        self.window = 0;
    }
}

fn shift_window(window: u64, c: char) -> u64 {
    window << WINDOW_CHAR_BITS | u64::from(c as u16)
}
