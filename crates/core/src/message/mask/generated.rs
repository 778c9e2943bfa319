//! Finds generated tokens that have no known prefix, by their entropy and the words near them.

use std::ops::Range;

use super::label::LabelContext;
use super::value::is_generated;

const MIN_TOKEN_BYTES: usize = 16;
/// A path or a name has no run of this many letters and digits that looks generated.
const MIN_RUN_BYTES: usize = 12;
/// A token of this length is masked without a credential word, unless it is hexadecimal. Object ids
/// are shorter.
const MIN_UNLABELLED_BYTES: usize = 32;
const COMMIT_HASH_BYTES: usize = 40;
/// Words in the prefix of a key, as in `acme_sk_…`, as opposed to the prefix of an object id.
const KEY_PREFIXES: [&str; 10] =
    ["sk", "key", "api", "sdk", "pat", "tok", "token", "secret", "live", "prod"];

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/_-.~!".contains(&byte)
}

pub fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    // The ids in a link are not secret, and its credentials have rules of their own.
    for word in iter_long_words(text).filter(|word| !text[word.clone()].contains("://")) {
        let mut start = word.start;
        for run in text.as_bytes()[word].split(|byte| !is_token_byte(*byte)) {
            if run.len() >= MIN_TOKEN_BYTES {
                secrets.extend(classify_token(text, start..start + run.len()));
            }
            start += run.len() + 1;
        }
    }
    secrets
}

/// Iterates over the words of at least `MIN_TOKEN_BYTES`. Searching each window of that size from
/// its end skips most bytes of prose.
fn iter_long_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut start) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        while let Some(index) =
            bytes.get(start..start + MIN_TOKEN_BYTES)?.iter().rposition(u8::is_ascii_whitespace)
        {
            start += index + 1;
        }
        let length = bytes[start..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
        let word = start..start + length;
        start = word.end + 1;
        Some(word)
    })
}

/// Returns the range of the secret if the token at `range` is one, including its base64 padding.
fn classify_token(text: &str, range: Range<usize>) -> Option<Range<usize>> {
    // The two digits of a percent-encoded character are not part of the token.
    let start = range.start + if text[..range.start].ends_with('%') { 2 } else { 0 };
    let token = text[start..range.end].trim_start_matches('_').trim_end_matches(['.', '!']);
    let range = Range::from(text.substr_range(token)?);
    let iter_runs = || token.split(['/', '.', '-', '_', '!']);
    let is_hex = |run: &str| run.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_uuid = iter_runs().rev().map(str::len).take(5).eq([12, 4, 4, 4, 8]);
    let is_base32 = |run: &str| {
        run.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'2'..=b'7'))
            && run.contains(char::is_numeric)
    };
    let iter_generated_runs = || {
        iter_runs()
            .filter(|run| run.len() >= MIN_RUN_BYTES && (is_generated(run) || is_base32(run)))
    };
    let is_file = token.rsplit_once('.').is_some_and(|(_, extension)| extension.len() <= 4);
    let is_hash = token.starts_with("sha") && token.contains('-');
    if is_file || is_hash || (iter_generated_runs().next().is_none() && !is_uuid) {
        return None;
    }
    let has_both_cases = |run: &str| {
        let cases = [u8::is_ascii_uppercase, u8::is_ascii_lowercase];
        cases.iter().all(|is_case| run.bytes().filter(is_case).count() * 8 >= run.len())
    };
    let is_mixed_case = is_generated(token) && iter_generated_runs().any(has_both_cases);
    let iter_long_runs = || iter_generated_runs().filter(|run| run.len() >= MIN_UNLABELLED_BYTES);
    let unprefixed = token.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_');
    let is_path = token.starts_with(['/', '.', '~']) || (token.contains('/') && !is_mixed_case);
    let is_setting = text[..range.start].ends_with('=') && !token.contains('_');
    let has_key_format = (is_mixed_case && is_setting && token.len() >= 20)
        || (is_mixed_case && unprefixed.len() >= MIN_UNLABELLED_BYTES)
        || (!is_path && iter_long_runs().any(|run| !is_hex(run)))
        || (!is_path
            && unprefixed.len() >= 24
            && iter_runs().take(2).any(|run| KEY_PREFIXES.contains(&run)));
    // Commit hashes and UUIDs are often near a credential word, so they need a label of their own.
    let is_ambiguous = !is_mixed_case
        && (is_path
            || !iter_generated_runs().any(|run| run.len() >= 20 && run.len() != COMMIT_HASH_BYTES));
    let context = LabelContext::new(text, &range);
    let is_secret = has_key_format
        || (!is_ambiguous && context.has_credential_word())
        || context.has_credential_label();
    let padding_length = text[range.end..].bytes().take_while(|byte| *byte == b'=').count();
    (is_secret && !context.has_public_label()).then_some(range.start..range.end + padding_length)
}
