//! Masks secrets in a text before it is sent to the model, stored or shown in a digest.

mod assignment;
mod card;
mod command;
mod format;
mod generated;
mod label;
mod password;
mod prose;
mod value;
mod vendor;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memchr_iter;
use regex::{Captures, Regex, RegexSet, RegexSetBuilder};

pub use self::value::MASK;
use crate::text::{compile_regex, is_invisible};

/// The DFA states for real messages exceed the default of 2 MiB, and rebuilding them is far
/// slower than the search. The cache grows on demand.
const MAX_DFA_CACHE_BYTES: usize = 8 << 20;

type SecretFinder = fn(&str) -> Vec<Range<usize>>;

/// Each kind of secret, with a simple pattern that any text containing one matches.
const KINDS: [(&str, SecretFinder); 7] = [
    (assignment::TRIGGER, assignment::find_secrets),
    (card::TRIGGER, card::find_secrets),
    (command::TRIGGER, command::find_secrets),
    (format::TRIGGER, format::find_secrets),
    (password::TRIGGER, password::find_secrets),
    (prose::TRIGGER, prose::find_secrets),
    (vendor::TRIGGER, vendor::find_secrets),
];

/// A single-pass prefilter, which few messages match. Triggers avoid long counted repetitions,
/// which multiply its states.
static TRIGGERS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSetBuilder::new(KINDS.map(|(trigger, _)| trigger))
        .dfa_size_limit(MAX_DFA_CACHE_BYTES)
        .build()
        .expect("a constant regex must be valid")
});

static ANSI_ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)"));

/// An ANSI colour code whose escape character is written literally or missing. Excludes durations
/// such as `[5m]`.
static LITERAL_COLOUR_CODE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?:\\u001[bB]|\\x1[bB]|\\0?33|\\e|\^\[|[\u{fffd}␛])\[[0-9;]*m|\[[0-9;]+m(?<bracket>\])?",
    )
});

/// Replaces each secret in `text` with `[secret]`, and removes ANSI escape codes, which can adjoin
/// a key or separate it from its name. Returns `Cow::Borrowed` if `text` contains neither.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    match ANSI_ESCAPE.replace_all(text, "") {
        Cow::Borrowed(_) => replace_secrets(text),
        Cow::Owned(plain) => Cow::Owned(replace_secrets(&plain).into_owned()),
    }
}

fn replace_secrets(text: &str) -> Cow<'_, str> {
    let visible = strip_invisible_chars(text);
    let visible = strip_literal_colour_codes(&visible);
    let mut secrets = generated::find_secrets(&visible);
    for (_, find_secrets) in TRIGGERS.matches(&visible).into_iter().map(|index| KINDS[index]) {
        secrets.extend(find_secrets(&visible));
    }
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::with_capacity(visible.len());
    let mut offset = 0;
    for secret in secrets {
        if secret.start >= offset {
            masked.push_str(&visible[offset..secret.start]);
            masked.push_str(MASK);
        }
        offset = offset.max(secret.end);
    }
    masked.push_str(&visible[offset..]);
    Cow::Owned(masked)
}

/// Literal colour codes may be intentional, so the result is used only if `text` contains a secret.
fn strip_literal_colour_codes(text: &str) -> Cow<'_, str> {
    let may_be_code =
        |index: usize| matches!(text.as_bytes().get(index + 1), Some(b'0'..=b'9' | b'm'));
    if !memchr_iter(b'[', text.as_bytes()).any(may_be_code) {
        return Cow::Borrowed(text);
    }
    LITERAL_COLOUR_CODE.replace_all(text, |code: &Captures| {
        if code.name("bracket").is_some() { code[0].to_owned() } else { String::new() }
    })
}

/// Removes invisible characters that follow ASCII. Emoji and other scripts require theirs.
///
/// This must cover every character that `sanitize_for_prompt` removes, or the model input could
/// rejoin the parts of an unmasked key.
fn strip_invisible_chars(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.contains(is_invisible) {
        return Cow::Borrowed(text);
    }
    let mut visible = String::with_capacity(text.len());
    for c in text.chars() {
        if !(is_invisible(c) && visible.ends_with(|last: char| last.is_ascii())) {
            visible.push(c);
        }
    }
    Cow::Owned(visible)
}
