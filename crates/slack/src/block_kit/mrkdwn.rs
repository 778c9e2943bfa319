//! Converts untrusted text to Slack's markup, within a length limit.

use triage_core::digest::{Line, Span, Style};
use triage_core::text::truncate_with_ellipsis;

/// The length reserved for each line when several lines share a limit.
const MIN_LINE_LENGTH: usize = 130;
/// Inserted into `@here` to disable the mention invisibly.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// The destination of the text.
#[derive(Clone, Copy, PartialEq)]
pub enum TextTarget {
    /// A text object with `verbatim`, in which Slack does not detect links or mentions.
    Block,
    /// A message's top-level `text`, which has no `verbatim` option.
    Text,
}

/// The result is never less than the character count.
pub fn count_utf16_units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Renders `lines` in at most `max_length` UTF-16 units. Reserves space for the lines after a long
/// one.
pub fn render_lines(lines: &[Line], target: TextTarget, mut max_length: usize) -> String {
    let mut rendered = Vec::new();
    for (index, current_line) in lines.iter().enumerate() {
        let remaining_lines = lines.len() - index - 1;
        let line_limit = max_length
            .saturating_sub(remaining_lines * MIN_LINE_LENGTH)
            .max(max_length / (remaining_lines + 1));
        let text = render_line(current_line, target, line_limit.saturating_sub(1));
        max_length = max_length.saturating_sub(count_utf16_units(&text) + 1);
        rendered.push(text);
    }
    rendered.join("\n")
}

/// Renders `line` in at most `max_length` UTF-16 units. Truncates between graphemes, and never
/// inside a link or an entity.
pub fn render_line(line: &Line, target: TextTarget, max_length: usize) -> String {
    let mut text = String::from(if line.is_quote && max_length > 2 { "> " } else { "" });
    for current_span in &line.spans {
        // Reserves one unit for the ellipsis.
        let remaining_length = max_length.saturating_sub(count_utf16_units(&text) + 1);
        let rendered = render_span(current_span, &current_span.text, target);
        if count_utf16_units(&rendered) <= remaining_length {
            text += &rendered;
            continue;
        }
        let truncated = truncate_to_length(&current_span.text, remaining_length, |text| {
            render_span(current_span, text, target)
        })
        .or_else(|| {
            truncate_to_length(&current_span.text, remaining_length, |text| {
                escape_text(text, target)
            })
        });
        text += truncated.as_deref().unwrap_or(if max_length > count_utf16_units(&text) {
            "…"
        } else {
            ""
        });
        break;
    }
    text
}

/// Truncates `text` until the output of `render` fits in `max_length` UTF-16 units.
pub fn truncate_to_length(
    text: &str,
    max_length: usize,
    render: impl Fn(&str) -> String,
) -> Option<String> {
    let mut char_count = text.chars().take(max_length).count();
    while char_count > 0 {
        let rendered = render(&truncate_with_ellipsis(text, char_count));
        if count_utf16_units(&rendered) <= max_length {
            return Some(rendered);
        }
        char_count = char_count * max_length / count_utf16_units(&rendered);
    }
    None
}

fn render_span(span: &Span, text: &str, target: TextTarget) -> String {
    let mut text = escape_text(text, target);
    if let Some(url) = &span.url {
        text = format!("<{}|{}>", url.replace('&', "&amp;"), text.replace('|', "¦"));
    }
    match span.style {
        Style::Strong if !text.is_empty() => format!("*{text}*"),
        _ => text,
    }
}

/// Slack has no escape for its formatting characters, so they are replaced with homoglyphs.
pub fn escape_text(text: &str, target: TextTarget) -> String {
    let mut output = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        output.push(match c {
            '*' => '∗',
            '~' => '∼',
            '`' => '\'',
            '_' if !is_inside_word(&text[..index], &text[index + 1..]) => 'ˍ',
            _ => c,
        });
    }
    escape_code(&output, target)
}

/// Escapes text between backticks, where formatting characters have no effect.
///
/// Removes the scheme of a URL, and brackets its dots where Slack would still link it.
pub fn escape_code(text: &str, target: TextTarget) -> String {
    let mut output = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let rest = &text[index + c.len_utf8()..];
        match c {
            '&' => output += "&amp;",
            '<' => output += "&lt;",
            '>' => output += "&gt;",
            '@' if target == TextTarget::Text || is_broadcast_mention(rest) => {
                output.extend(['@', ZERO_WIDTH_SPACE]);
            }
            '.' if target == TextTarget::Text && is_inside_domain(&output, rest) => output += "[.]",
            '/' if output.ends_with(":/") => remove_url_scheme(&mut output),
            _ => output.push(c),
        }
    }
    output
}

fn is_inside_word(before: &str, after: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_alphanumeric())
        && after.starts_with(|c: char| c.is_ascii_alphanumeric())
}

fn is_inside_domain(before: &str, after: &str) -> bool {
    let follows_word = !before.is_empty() && !before.ends_with([' ', '.']);
    let precedes_name = after.chars().take(2).filter(|c| c.is_alphabetic()).count() == 2;
    before.ends_with("www") || (follows_word && precedes_name)
}

fn is_broadcast_mention(name: &str) -> bool {
    let has_prefix =
        |word: &str| name.get(..word.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(word));
    ["here", "channel", "everyone", "group"].into_iter().any(has_prefix)
}

/// Requires that `output` ends in `:/` and that the next character is a slash.
fn remove_url_scheme(output: &mut String) {
    output.truncate(output.len() - 2);
    // Removes only a scheme at the start of a word, so that no adjacent text is joined.
    let is_word = |before: &&str| before.is_empty() || before.ends_with([' ', '(']);
    match ["https", "http"]
        .into_iter()
        .find_map(|scheme| output.strip_suffix(scheme).filter(is_word))
    {
        Some(before) => output.truncate(before.len()),
        None => *output += "[://]",
    }
}
