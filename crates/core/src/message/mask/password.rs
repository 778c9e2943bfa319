//! Finds words that have the format of a password, near a word about logging in, in any word order.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::label::LabelContext;
use super::value::{QUOTES, is_generated, is_placeholder};
use crate::text::compile_regex;

pub const TRIGGER: &str = r"(?xi-u) pass(?:w|code|phrase|\b) | \bpwd?\b | \bpsk\b | cred(?:s\b|ential) | secret
    | log(?:ged)?\x20?(?:in|on) | sign\x20?in | \baccount\b | \buser(?:name)?\b | \badmin\b | \broot\b
    | \bkey\b | \bauth | wi-?fi | \bvpn\b | unlock | \bconnect | sql | \bdb\b | database | smtp | ftp";
const LENGTH_RANGE: Range<usize> = 8..65;

static LOGIN_WORD: LazyLock<Regex> = LazyLock::new(|| compile_regex(TRIGGER));

pub fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let is_separator = |c: char| !c.is_ascii_graphic() || QUOTES.contains(&c) || c == '|';
    let is_candidate = |word: &&str| {
        word.len() >= LENGTH_RANGE.start && word.bytes().any(|byte| byte.is_ascii_uppercase())
    };
    let words = text.split(is_separator).filter(is_candidate).map(|word| {
        word.trim_start_matches(['(', '*', '_'])
            .trim_end_matches(['.', ',', ';', ':', ')', '?', '_'])
    });
    let ranges =
        words.filter(|word| has_password_format(word)).filter_map(|word| text.substr_range(word));
    let ranges = ranges.map(Range::from).filter(|range| {
        let context = LabelContext::new(text, range);
        context.has_match(&LOGIN_WORD) && !context.has_public_label()
    });
    ranges.collect()
}

/// Whether `word`, which has an upper-case letter, has a lower-case one too, and either digits with a
/// symbol, a numeric suffix or random characters.
/// Code, links, paths and object ids have punctuation that excludes them.
fn has_password_format(word: &str) -> bool {
    if !LENGTH_RANGE.contains(&word.len()) || word.starts_with(['-', '@', '#']) {
        return false;
    }
    let has_byte = |predicate: fn(&u8) -> bool| word.as_bytes().iter().any(predicate);
    let has_symbol = word.trim_end_matches(['!', '*']).contains(|c| "!@#$%^&*+~".contains(c));
    let stem = word.trim_end_matches(|c: char| c.is_ascii_punctuation());
    let suffix_length = stem.bytes().rev().take_while(u8::is_ascii_digit).count();
    let is_code = word.contains(['/', '\\', '.', ':', '=', '(', '[', '{', '<', '>', ',']);
    let has_suffix = suffix_length >= 2 || (suffix_length == 1 && stem.len() < word.len());
    has_byte(u8::is_ascii_lowercase)
        && !is_code
        && !is_placeholder(word)
        && if has_symbol {
            has_byte(u8::is_ascii_digit) || is_generated(word)
        } else {
            !word.contains('_') && (has_suffix || (word.len() >= 10 && is_generated(word)))
        }
}
