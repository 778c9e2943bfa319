//! Shared text utilities.

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

/// Truncates `text` to at most `max_chars` characters at a grapheme boundary. A truncated result
/// ends in `…`.
pub fn truncate_with_ellipsis(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let mut char_count = 0;
    let is_within_limit = |grapheme: &&str| {
        char_count += grapheme.chars().count();
        char_count < max_chars
    };
    let kept: String = text.graphemes(true).take_while(is_within_limit).collect();
    format!("{}…", kept.trim_end())
}

/// Returns the first `max_chars` characters of `text`.
pub fn take_prefix(text: &str, max_chars: usize) -> &str {
    if text.len() <= max_chars {
        return text;
    }
    text.char_indices().nth(max_chars).map_or(text, |(end, _)| &text[..end])
}

/// Replaces each run of whitespace and control characters with one space, and trims both ends.
pub fn to_single_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Replaces control characters and line separators with spaces, and removes bidirectional controls.
pub fn to_printable(text: &str) -> String {
    let is_control = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    let kept = text.chars().filter(|c| !is_bidi_control(*c));
    kept.map(|c| if is_control(c) { ' ' } else { c }).collect()
}

fn is_bidi_control(c: char) -> bool {
    matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    )
}

/// Whether `c` has no visible glyph. Such characters can hide text or prevent a keyword match.
pub(crate) fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}'
            | '\u{34f}'
            | '\u{61c}'
            | '\u{115f}'..='\u{1160}'
            | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}'
            | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}'
    )
}

/// Compiles a constant regular expression. Panics if `source` is invalid.
pub fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("a constant regex must be valid")
}

/// `1 message`, `2 messages`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats amounts below $1 with three decimals, because a digest costs about one cent.
pub fn format_usd(usd: f64) -> String {
    // An empty sum is -0.
    if usd > 0.0 && usd < 1.0 { format!("${usd:.3}") } else { format!("${:.2}", usd.abs()) }
}

/// Estimates the token count of `text`. Overestimates, because budgets depend on it.
///
/// Only lowercase words have several characters per token. Hex, base64 and other scripts cost at
/// least about one token per character, so a fixed bytes-per-token ratio would underestimate them.
pub fn estimate_tokens(text: &str) -> usize {
    const LONGEST_COMMON_WORD: usize = 12;
    let mut tokens = 0;
    let mut letter_count = 0;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        letter_count = if c.is_ascii_lowercase() { letter_count + 1 } else { 0 };
        tokens += match c {
            'a'..='z' => usize::from(letter_count % 4 == 1 || letter_count > LONGEST_COMMON_WORD),
            // A space is part of the word that follows it.
            ' ' => usize::from(!chars.peek().is_some_and(char::is_ascii_alphabetic)),
            _ => (c.len_utf8() - 1).max(1),
        };
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_estimate_is_higher_for_dense_text_than_prose() {
        assert_eq!(estimate_tokens(""), 0);
        assert_eq!(estimate_tokens("the deploy is stuck"), 6);
        assert_eq!(estimate_tokens("9f86d081884c7d65"), 16);
        assert_eq!(estimate_tokens("障害です"), 8);
        assert_eq!(estimate_tokens("🔥🔥"), 6);
    }

    #[test]
    fn truncation_does_not_split_graphemes() {
        assert_eq!(truncate_with_ellipsis("ab👩‍👩‍👧cd", 5), "ab…");
        assert_eq!(truncate_with_ellipsis("abcde", 5), "abcde");
    }
}
