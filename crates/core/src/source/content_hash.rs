//! Detects a change of a message's content without storing its text.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::id::compute_fingerprint;

/// A typo fix adds, removes or replaces at most about two letters.
const MAX_TYPO_DISTANCE: u32 = 4;
/// The same, for an edit that splits or joins words. A short new word is a change.
const MAX_SPACING_DISTANCE: u32 = 1;
const BUCKET_COUNT: u32 = 32;
/// Adding or removing one of these is a correction of grammar.
const MINOR_WORDS: [&str; 12] =
    ["a", "an", "the", "to", "of", "in", "on", "is", "it", "i", "be", "and"];
/// A change of one of these reverses the meaning. `t` is the end of "can't".
const NEGATIONS: [&str; 10] =
    ["no", "not", "never", "t", "cant", "cannot", "dont", "doesnt", "isnt", "wont"];

/// Stored as a hexadecimal string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ContentHash {
    /// The hash of the content in which any change is significant.
    exact: u32,
    word_count: u8,
    /// The count of each letter modulo 16, in 4 bits each, of which a typo changes only a few.
    letter_counts: u128,
}

impl ContentHash {
    /// Bot content is generated, so any change of `parts` is significant.
    pub fn from_bot_content(parts: &[&str]) -> Self {
        let exact = u32::from_str_radix(&compute_fingerprint(parts)[..8], 16);
        Self {
            exact: exact.expect("a fingerprint is hexadecimal"),
            word_count: 0,
            letter_counts: 0,
        }
    }

    /// Ignores case and punctuation. Any change of a number or a negation is significant.
    pub fn from_user_text(text: &str) -> Self {
        let text = text.to_lowercase();
        let words = text.split(|c: char| !c.is_alphanumeric());
        let (mut significant, mut word_count) = (Vec::new(), 0u8);
        let mut buckets = [0u8; BUCKET_COUNT as usize];
        for word in words.filter(|word| !word.is_empty() && !MINOR_WORDS.contains(word)) {
            if NEGATIONS.contains(&word) {
                significant.push("not");
            } else if word.contains(|c: char| c.is_ascii_digit()) {
                significant.push(word);
            }
            word_count = word_count.wrapping_add(u8::from(word != "t"));
            for letter in word.chars() {
                let bucket = &mut buckets[(u32::from(letter) % BUCKET_COUNT) as usize];
                // One CJK character has about the information content of three letters.
                *bucket = (*bucket + if letter.len_utf8() > 2 { 3 } else { 1 }) % 16;
            }
        }
        let letter_counts = buckets.iter().fold(0, |bits, &count| bits << 4 | u128::from(count));
        Self { word_count, letter_counts, ..Self::from_bot_content(&significant) }
    }

    /// Whether the content differs from `earlier` by more than a typo.
    pub fn is_changed_from(&self, earlier: &Self) -> bool {
        let get_bucket_distance = |bucket: u32| {
            let [now, before] =
                [self, earlier].map(|hash| (hash.letter_counts >> (4 * bucket)) as u8);
            let difference = u32::from(now.wrapping_sub(before) % 16);
            difference.min(16 - difference)
        };
        let distance: u32 = (0..BUCKET_COUNT).map(get_bucket_distance).sum();
        let is_same_length = self.word_count == earlier.word_count;
        self.exact != earlier.exact
            || distance > if is_same_length { MAX_TYPO_DISTANCE } else { MAX_SPACING_DISTANCE }
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}{:02x}{:x}", self.exact, self.word_count, self.letter_counts)
    }
}

impl FromStr for ContentHash {
    type Err = std::num::ParseIntError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        Ok(Self {
            exact: u32::from_str_radix(hex.get(..8).unwrap_or_default(), 16)?,
            word_count: u8::from_str_radix(hex.get(8..10).unwrap_or_default(), 16)?,
            letter_counts: u128::from_str_radix(hex.get(10..).unwrap_or_default(), 16)?,
        })
    }
}

impl From<ContentHash> for String {
    fn from(hash: ContentHash) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for ContentHash {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        hex.parse()
    }
}
