//! A line of styled text, independent of the output markup.

use url::Url;

use crate::text::{to_printable, to_single_line, truncate_with_ellipsis};

/// A longer URL is replaced with its origin.
const MAX_URL_BYTES: usize = 600;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub spans: Vec<Span>,
    /// Whether the line is a quotation.
    pub is_quote: bool,
}

/// `text` is untrusted, and has no control or bidirectional characters. `url` is an ASCII HTTP or
/// HTTPS URL without a space, `<`, `>` or `|`.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub text: String,
    pub style: Style,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Strong,
}

impl Line {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self::default().append_text(text)
    }

    pub fn append_text(self, text: impl AsRef<str>) -> Self {
        self.append_span(text.as_ref(), Style::Plain, None)
    }

    pub fn append_strong_text(self, text: impl AsRef<str>) -> Self {
        self.append_span(text.as_ref(), Style::Strong, None)
    }

    pub fn append_link(self, label: impl AsRef<str>, url: &str) -> Self {
        self.append_span(label.as_ref(), Style::Plain, Some(url))
    }

    pub(super) fn append_span(mut self, text: &str, style: Style, url: Option<&str>) -> Self {
        let (text, url) = (to_printable(text), url.and_then(sanitize_url));
        let is_plain = |style, url: &Option<String>| style == Style::Plain && url.is_none();
        match self.spans.last_mut() {
            // Merges adjacent plain spans, so that escaping applies to the text as displayed.
            Some(last) if is_plain(last.style, &last.url) && is_plain(style, &url) => {
                last.text.push_str(&text);
            }
            _ => self.spans.push(Span { text, style, url }),
        }
        self
    }

    /// Appends each non-empty line of `others`, separated by `separator`.
    pub(super) fn join_lines(
        mut self,
        separator: &str,
        others: impl IntoIterator<Item = Self>,
    ) -> Self {
        for other in others.into_iter().filter(|other| !other.spans.is_empty()) {
            if !self.spans.is_empty() {
                self = self.append_text(separator);
            }
            self = self.append_line(other);
        }
        self
    }

    pub(super) fn append_line(self, other: Self) -> Self {
        let append_span =
            |line: Self, span: &Span| line.append_span(&span.text, span.style, span.url.as_deref());
        other.spans.iter().fold(self, append_span)
    }
}

/// Sanitizes untrusted `text` to one printable line of at most `max_chars` characters.
pub(super) fn sanitize_line(text: &str, max_chars: usize) -> String {
    truncate_with_ellipsis(&to_single_line(&to_printable(text)), max_chars)
}

fn sanitize_url(url: &str) -> Option<String> {
    let mut url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    // Userinfo can spoof the host.
    url.set_username("").and_then(|()| url.set_password(None)).ok()?;
    let encode_url = |url: &str| url.replace('|', "%7C").replace('`', "%60");
    let mut links = [url.as_str(), &url.origin().ascii_serialization()].map(encode_url).into_iter();
    links.find(|link| link.len() <= MAX_URL_BYTES)
}
