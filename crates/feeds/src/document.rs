//! Parses a downloaded feed into plain-text entries. Reports errors that may have dropped an entry.

use feedparser_rs::util::encoding::detect_and_convert;
use feedparser_rs::util::sanitize::decode_entities;
use feedparser_rs::{FeedVersion, ParseOptions, ParsedFeed, ParserLimits, TextConstruct, TextType};
use triage_core::id::compute_fingerprint;
use triage_core::source::cursor::EntryLink;
use triage_core::text::{to_single_line, truncate_with_ellipsis};

use crate::date::EntryDate;
use crate::download::Download;
use crate::html;
use crate::link_scope::classify_link;
use crate::links::{LinkResolver, MAX_LINK_BYTES};
use crate::normalization::normalize_feed;
use crate::normalized_feed::NormalizedFeed;
use crate::secrets::Secrets;

const MAX_ENTRIES: usize = 10_000;
const MAX_LINE_CHARS: usize = 300;
/// Limit for an attribute and for the feed's link or language. It exceeds `MAX_LINK_BYTES`, so that
/// a truncated link is dropped.
const MAX_FIELD_BYTES: usize = MAX_LINK_BYTES + 48;
/// A long body keeps its head and tail, because status pages add updates at either end.
const BODY_HEAD_CHARS: usize = 1_000;
const BODY_TAIL_CHARS: usize = 300;
/// Prefixes of parser errors that only mean a skipped date or an undecoded entity.
const IGNORED_ERROR_PREFIXES: [&str; 3] =
    ["Invalid pubDate", "Invalid lastBuildDate", "Unresolvable entity"];

pub struct Document {
    pub title: String,
    pub entries: Vec<Entry>,
    /// Why entries may be missing or incorrectly decoded.
    pub parse_error: Option<String>,
}

pub struct Entry {
    /// The entry's id, or else its link, title or content fingerprint. Not necessarily unique.
    pub key: String,
    /// Masked for fingerprinting, not for display.
    pub title: String,
    /// The fingerprint of the untruncated text, excluding dates and markup.
    pub content_fingerprint: String,
    /// The title on one line, followed by the truncated body. Both are masked.
    pub text: String,
    pub link: String,
    pub classified_link: EntryLink,
    pub date: EntryDate,
}

/// Returns `Err` with the reason if no entry could be parsed.
pub fn parse_document(download: &Download, secrets: &Secrets) -> Result<Document, String> {
    let (url, decoded) =
        (&download.url, detect_and_convert(&download.body).ok().map(|(text, _)| text));
    let is_misencoded = decoded.is_none();
    let normalized =
        normalize_feed(&decoded.unwrap_or_else(|| String::from_utf8_lossy(&download.body).into()));
    // The byte order mark keeps the parser from decoding it again.
    let body = format!("\u{feff}{}", normalized.text);
    let sanitize_line = |text: &str| {
        truncate_with_ellipsis(&secrets.mask_all_secrets(&to_single_line(text)), MAX_LINE_CHARS)
    };
    let format_error = |cause: &str| format!("the feed is malformed ({})", sanitize_line(cause));
    let parse_feed = |max_entries| {
        feedparser_rs::parse_with_options(body.as_bytes(), &build_parse_options(max_entries))
            .map_err(|error| format_error(&error.to_string()))
    };
    let feed_metadata = parse_feed(0)?.feed;
    let inherited =
        [feed_metadata.link.as_deref(), feed_metadata.language.as_deref()].into_iter().flatten();
    let mut inherited = inherited.chain(feed_metadata.links.iter().map(|link| &*link.href));
    if inherited.any(|field| field.len() > MAX_FIELD_BYTES) {
        return Err(format_error(&format!("its link or language is over {MAX_FIELD_BYTES} bytes")));
    }
    let parsed = parse_feed(MAX_ENTRIES)?;
    let parse_error = if parsed.version == FeedVersion::Unknown && parsed.entries.is_empty() {
        Some(
            "it is not valid RSS, Atom or JSON Feed; check that the URL is the feed's own"
                .to_owned(),
        )
    } else {
        let get_encoding_error =
            || is_misencoded.then(|| "it is not in its declared encoding".to_owned());
        detect_missing_entries(&parsed, &normalized)
            .or_else(get_encoding_error)
            .map(|cause| format_error(&cause))
    };
    if let (Some(parse_error), []) = (&parse_error, &parsed.entries[..]) {
        return Err(parse_error.clone());
    }

    let links = LinkResolver::new(&parsed, url, secrets);
    let entries = parsed.entries.iter().enumerate().map(|(index, entry)| {
        let raw_entry = normalized.get_raw_entry(index, entry);
        let id = entry.id.as_deref().or(raw_entry.and_then(|raw_entry| raw_entry.id.as_deref()));
        let link = raw_entry.map(|raw_entry| raw_entry.link.trim()).filter(|link| !link.is_empty());
        let link = link.or(entry.link.as_deref());
        let (title, body) = (extract_title(&entry.title, &entry.title_detail), extract_body(entry));
        // An entry that contains a rotated token keeps its identity.
        let stable_title = secrets.mask_for_fingerprint(&title);
        let stable_body = to_single_line(&secrets.mask_for_fingerprint(&body));
        let content = compute_fingerprint(&[&stable_title, &stable_body]);
        let key_candidates = [id, link, Some(&stable_title)];
        let key = key_candidates
            .into_iter()
            .flatten()
            .map(str::trim)
            .find(|candidate| !candidate.is_empty());
        let dc_date = raw_entry.map(|raw_entry| &*raw_entry.dc_date);
        let body = if body == title {
            String::new()
        } else {
            truncate_body(&secrets.mask_all_secrets(&body))
        };
        let link = links.resolve_entry_link(entry, link);
        let text = format!(
            "{}\n{body}",
            truncate_with_ellipsis(&secrets.mask_all_secrets(&title), MAX_LINE_CHARS)
        )
        .trim()
        .to_owned();
        Entry {
            key: key.map_or_else(|| content.clone(), |key| secrets.mask_for_fingerprint(key)),
            text: if text.is_empty() { "(untitled)".to_owned() } else { text },
            classified_link: classify_link(&link, links.get_site_link()),
            link,
            date: EntryDate::from_entry(entry, dc_date),
            title: stable_title,
            content_fingerprint: content,
        }
    });
    let title = sanitize_line(&extract_title(&parsed.feed.title, &parsed.feed.title_detail));
    let title = if title.is_empty() { url.host_str().unwrap_or_default().into() } else { title };
    Ok(Document { title, entries: entries.collect(), parse_error })
}

/// The parser copies the feed's authors, language and base URL into each part of each entry, so
/// with its default limits a small feed can allocate gigabytes.
fn build_parse_options(max_entries: usize) -> ParseOptions {
    let limits = ParserLimits {
        max_entries,
        max_attribute_length: MAX_FIELD_BYTES,
        max_authors: 0,
        max_content_blocks: 3,
        max_enclosures: 1,
        max_links_per_entry: 10,
        ..ParserLimits::default()
    };
    // Nothing is rendered as HTML, and sanitizing would corrupt a title such as `Vec<T> panics`.
    ParseOptions { sanitize_html: false, limits, ..ParseOptions::default() }
}

/// Returns why entries may be missing. The parser keeps only one of its errors, and reports none
/// for entries that it skips.
fn detect_missing_entries(parsed: &ParsedFeed, normalized: &NormalizedFeed) -> Option<String> {
    let parser_error = parsed.bozo_exception.as_deref().unwrap_or("unknown parser error");
    let (parsed_count, raw_count) = (parsed.entries.len(), normalized.entries.len());
    if parsed.bozo && !IGNORED_ERROR_PREFIXES.iter().any(|prefix| parser_error.starts_with(prefix))
    {
        Some(parser_error.to_owned())
    } else if parsed_count < raw_count {
        Some(format!("{parsed_count} of its {raw_count} entries could be read"))
    } else {
        normalized.is_truncated.then(|| "it is truncated".to_owned())
    }
}

/// The parser treats every untyped title as HTML, so only an end tag distinguishes markup from text
/// such as `Vec<T>`.
fn extract_title(title: &Option<String>, detail: &Option<TextConstruct>) -> String {
    let title = title.as_deref().unwrap_or_default();
    let is_html = !is_plain(detail) && title.contains("</");
    to_single_line(&if is_html { html::to_text(title) } else { decode_entities(title) })
}

fn extract_body(entry: &feedparser_rs::Entry) -> String {
    let contents = entry.content.iter().map(|content| {
        (&content.value, matches!(content.content_type.as_deref(), Some("text" | "text/plain")))
    });
    let summary = entry.summary.iter().map(|summary| (summary, is_plain(&entry.summary_detail)));
    let caption = entry.media_description.iter().map(|caption| (caption, true));
    let texts = contents.chain(summary).chain(caption).map(|(value, is_plain)| {
        let text = if is_plain { value.clone() } else { html::to_text(value) };
        text.lines()
            .map(to_single_line)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    });
    texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default()
}

fn is_plain(detail: &Option<TextConstruct>) -> bool {
    detail.as_ref().is_some_and(|detail| detail.content_type == TextType::Text)
}

fn truncate_body(body: &str) -> String {
    if body.chars().nth(BODY_HEAD_CHARS + BODY_TAIL_CHARS).is_none() {
        return body.to_owned();
    }
    let start = body.char_indices().nth_back(BODY_TAIL_CHARS).map_or(0, |(index, _)| index);
    let tail = &body[start..];
    let whole_words = tail.split_once(char::is_whitespace).map_or(tail, |(_, rest)| rest);
    format!("{}\n{whole_words}", truncate_with_ellipsis(body, BODY_HEAD_CHARS))
}
