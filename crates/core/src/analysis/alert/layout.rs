//! Splits a bot's message into lines and labeled fields.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern::{URL, compile_pattern};
use super::vocabulary::{WordClass, WordClasses};
use crate::message::{Field, Message, StatusColor};
use crate::text::take_prefix;

/// Only this many leading characters of a message are parsed.
const MAX_PARSED_CHARS: usize = 8_000;
const MAX_TITLE_CHARS: usize = 1_500;
/// A first line with at most this many words may be a banner, such as the tool's name.
const MAX_BANNER_WORDS: usize = 4;

const LABEL_PREFIX: &str = r"^[\s>•-]*(?::[a-z0-9_+-]+: ?)?";
const LABEL: &str = r"([a-z][a-z_]*(?: \(?[a-z]+\)?){0,2})";

/// `Host: db-1`, `*Host:* db-1` or `host = db-1`.
static INLINE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(r"{LABEL_PREFIX}[*_]*{LABEL}[*_]*(?::[*_]* | = )\s*"))
});
/// A bold label whose value is on the next line.
static LABEL_LINE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(&format!(r"{LABEL_PREFIX}\*+{LABEL}:?\*+:?\s*$")));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PartKind<'a> {
    Line,
    Field { label: &'a str },
    Author,
    Footer,
}

#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub kind: PartKind<'a>,
    pub text: &'a str,
}

pub(super) struct Layout<'a> {
    pub text: &'a str,
    /// In display order.
    pub parts: Vec<Part<'a>>,
    /// The lines that may state what happened: the first, the title, and the one after a banner.
    pub headings: Vec<&'a str>,
    pub color: Option<StatusColor>,
    pub icon: Option<&'a str>,
}

impl<'a> Layout<'a> {
    pub fn from_message(message: &'a Message) -> Self {
        let text = take_prefix(message.text.trim_start(), MAX_PARSED_CHARS);
        let structure = message.structure.as_deref();
        let mut layout = Self {
            text,
            parts: Vec::new(),
            headings: Vec::new(),
            color: structure.and_then(|it| it.color),
            icon: structure.and_then(|it| it.icon.as_deref()),
        };
        let mut rest = text;
        while !rest.is_empty() {
            let mut fields = structure.into_iter().flat_map(|it| &it.fields);
            if let Some((Field { label, value }, after)) =
                fields.find_map(|field| Some((field, strip_field(rest, field)?)))
            {
                layout.parts.push(Part { kind: PartKind::Field { label }, text: value });
                rest = after;
                continue;
            }
            let line;
            (line, rest) = rest.split_once('\n').unwrap_or((rest, ""));
            if structure.is_some_and(|it| it.author.as_deref() == Some(line)) {
                layout.parts.push(Part { kind: PartKind::Author, text: line });
            } else if structure.is_some_and(|it| it.footer.as_deref() == Some(line)) {
                layout.parts.push(Part { kind: PartKind::Footer, text: line });
            } else if !line.trim().is_empty() {
                layout.push_line(line);
            }
        }
        layout.headings = layout.select_headings(structure.and_then(|it| it.title.as_deref()));
        layout
    }

    fn push_line(&mut self, line: &'a str) {
        let Some(previous) = self.parts.last_mut() else {
            return self.parts.push(Part { kind: PartKind::Line, text: line });
        };
        if previous.kind == PartKind::Line
            && let Some((label, _)) = match_label(&LABEL_LINE, previous.text)
            && (!LABEL_LINE.is_match(line) || is_known_label(label))
            && !INLINE_FIELD.is_match(line)
            && (is_known_label(label) || previous.text.contains(':'))
        {
            *previous = Part { kind: PartKind::Field { label }, text: line };
            return;
        }
        // Three spaces separate fields on one line.
        for text in line.split("   ").filter(|text| !text.trim().is_empty()) {
            self.parts.push(match match_label(&INLINE_FIELD, text) {
                Some((label, text)) => Part { kind: PartKind::Field { label }, text },
                None => Part { kind: PartKind::Line, text },
            });
        }
    }

    fn select_headings(&self, title: Option<&str>) -> Vec<&'a str> {
        let prose_fields = self.iter_fields().filter_map(|(label, value)| {
            WordClasses::from_label(label).contains(WordClass::ProseLabel).then_some(value)
        });
        let mut lines = self.iter_lines().chain(prose_fields);
        let mut headings = Vec::from_iter(lines.next());
        if headings.iter().any(|first| first.split_whitespace().nth(MAX_BANNER_WORDS).is_none()) {
            headings.extend(lines.next());
        }
        headings.extend(title.and_then(|title| lines.find(|line| line.starts_with(title))));
        headings
    }

    pub fn iter_lines(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter(|part| part.kind == PartKind::Line).map(|part| part.text)
    }

    /// Returns each field's label and value.
    pub fn iter_fields(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.parts.iter().filter_map(|part| match part.kind {
            PartKind::Field { label } => Some((label, part.text)),
            _ => None,
        })
    }
}

fn strip_field<'a>(text: &'a str, field: &Field) -> Option<&'a str> {
    text.strip_prefix(&field.label)?.strip_prefix(": ")?.strip_prefix(&field.value)
}

fn is_known_label(label: &str) -> bool {
    use WordClass::{ProseLabel, StatusLabel, SubjectLabel, VolatileLabel};
    let classes = WordClasses::from_label(label);
    [VolatileLabel, StatusLabel, ProseLabel, SubjectLabel]
        .into_iter()
        .any(|it| classes.contains(it))
}

/// Returns the label and the text after it. A state, as in `Resolved: disk full`, is not a label.
fn match_label<'a>(pattern: &Regex, text: &'a str) -> Option<(&'a str, &'a str)> {
    // Few lines match, and `captures` allocates.
    let captures = pattern.is_match(text).then(|| pattern.captures(text))??;
    let label = captures.get(1)?.as_str();
    (is_known_label(label) || !WordClasses::from_label(label).is_state())
        .then(|| (label, &text[captures.get_match().end()..]))
}

/// Returns the first line of `text`.
pub(crate) fn extract_title(text: &str) -> &str {
    take_prefix(text.trim_start().lines().next().unwrap_or_default(), MAX_TITLE_CHARS)
}

pub(super) fn find_primary_link(message: &Message) -> Option<&str> {
    let title_link = message.structure.as_ref().and_then(|it| it.link.as_deref());
    title_link.or_else(|| Some(URL.find(extract_title(&message.text))?.as_str()))
}
