//! Rewrites well-formed XML that the parser misreads, and records the raw entries.
//!
//! The parser treats the element after a self-closing tag as that tag's content, and ends a body at
//! its first unescaped end tag. It reports no error in either case. Anything else is passed
//! through, and an entry that the parser then skips is detected by the count of raw entries.

use quick_xml::escape::{escape, unescape};
use quick_xml::events::{BytesEnd, BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer, XmlVersion};

use crate::normalized_feed::{NormalizedFeed, RawEntry};

const RSS_BODY_ELEMENTS: [&str; 2] = ["description", "content:encoded"];
/// Exceeds the parser's depth limit. Bounds the search for the element that an end tag closes.
const MAX_DEPTH: usize = 128;
/// The parser may skip an entry, so each entry stores its index in this element, which all formats
/// support.
const INDEX_ELEMENT: &str = "dc:subject";

pub fn normalize_feed(text: &str) -> NormalizedFeed {
    let mut reader = Reader::from_str(text);
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.allow_unmatched_ends = true;
    config.check_end_names = false;
    let mut normalizer = XmlNormalizer::default();
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => normalizer.handle_start_tag(tag),
            Ok(Event::Empty(tag)) => normalizer.handle_empty_tag(tag),
            Ok(Event::End(tag)) => normalizer.handle_end_tag(tag.name().as_ref()),
            Ok(Event::Eof) | Err(_) => return normalizer.into_feed(),
            Ok(other) => normalizer.handle_content(other),
        }
    }
}

#[derive(Default)]
struct XmlNormalizer {
    output: Vec<u8>,
    entries: Vec<RawEntry>,
    /// The names of the open elements, from the root.
    open_elements: Vec<String>,
    /// The last element to close was the channel.
    is_after_channel: bool,
    /// The depth of the open entry and its start offset in `output`.
    open_entry: Option<(usize, usize)>,
    /// The depth of the open text element, whose markup must be preserved.
    text_depth: Option<usize>,
}

impl XmlNormalizer {
    fn handle_start_tag(&mut self, tag: BytesStart) {
        let (name, depth) = (tag.name().as_ref().to_owned(), self.open_elements.len());
        if self.is_entry(&name) {
            self.start_entry(tag);
        } else {
            self.record_link(&name, &tag);
            self.write_event(Event::Start(tag));
        }
        if depth < MAX_DEPTH {
            self.text_depth = self.text_depth.or(is_text_element(&name).then_some(depth));
            self.open_elements.push(name);
        }
    }

    fn start_entry(&mut self, tag: BytesStart) {
        self.open_entry = Some((self.open_elements.len(), self.output.len()));
        self.write_event(Event::Start(tag));
        self.write_event(Event::Start(BytesStart::new(INDEX_ELEMENT)));
        self.write_event(Event::Text(BytesText::new(&self.entries.len().to_string())));
        self.write_event(Event::End(BytesEnd::new(INDEX_ELEMENT)));
        self.entries.push(RawEntry::default());
    }

    fn handle_empty_tag(&mut self, tag: BytesStart) {
        if self.text_depth.is_some() {
            return self.write_event(Event::Empty(tag));
        }
        // An empty field without attributes has no data, and expanding it would overwrite an
        // earlier field of the same name.
        let is_empty_field = self.open_entry.is_some() && tag.attributes_raw().trim().is_empty();
        if !is_empty_field && !self.is_entry(tag.name().as_ref()) {
            self.handle_start_tag(tag.borrow());
            self.handle_end_tag(tag.name().as_ref());
        }
    }

    fn handle_end_tag(&mut self, name: &str) {
        if let Some(depth) = self.open_elements.iter().rposition(|open| open == name) {
            self.open_elements.truncate(depth);
            self.open_entry.take_if(|(entry, _)| *entry >= depth);
            self.text_depth.take_if(|text_depth| *text_depth >= depth);
        }
        self.is_after_channel = name == "channel";
        self.write_event(Event::End(BytesEnd::new(name)));
    }

    fn handle_content(&mut self, event: Event) {
        if let Some(field) = self.get_recorded_field() {
            match &event {
                Event::Text(text) => field.push_str(text),
                Event::CData(text) => field.push_str(text),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &**name);
                    field.push_str(unescape(&reference).as_deref().unwrap_or(&reference));
                }
                _ => {}
            }
        }
        self.write_event(event);
    }

    fn into_feed(mut self) -> NormalizedFeed {
        // Some otherwise complete feeds lack the final end tag.
        if self.is_after_channel && self.open_elements == ["rss"] {
            self.handle_end_tag("rss");
        }
        // A truncated entry would be stored as seen, possibly without its date or id.
        if let Some((_, start)) = self.open_entry {
            self.output.truncate(start);
        }
        let text = String::from_utf8_lossy(&self.output).into_owned();
        NormalizedFeed { text, entries: self.entries, is_truncated: !self.open_elements.is_empty() }
    }

    fn write_event(&mut self, event: Event) {
        let is_tag = matches!(event, Event::Start(_) | Event::End(_) | Event::Empty(_));
        let start = self.output.len();
        // Writing to memory cannot fail.
        let _ = Writer::new(&mut self.output).write_event(event);
        // The parser would end a description at the first unescaped HTML end tag.
        if is_tag
            && self
                .text_depth
                .is_some_and(|depth| RSS_BODY_ELEMENTS.contains(&&*self.open_elements[depth]))
        {
            let tag = self.output.split_off(start);
            self.output.extend(escape(String::from_utf8_lossy(&tag)).bytes());
        }
    }

    fn is_atom(&self) -> bool {
        self.open_elements.first().is_some_and(|root| root == "feed")
    }

    /// Matches more elements than the parser does, so that the entries it skips are counted.
    fn is_entry(&self, name: &str) -> bool {
        let is_at_entry_depth =
            self.open_elements.len() == 1 || self.open_elements == ["rss", "channel"];
        let name = if is_at_entry_depth { get_local_name(name) } else { name };
        self.open_entry.is_none()
            && self.text_depth.is_none()
            && ["item", "entry"].iter().any(|entry| name.eq_ignore_ascii_case(entry))
    }

    /// The open entry, if the innermost open element is `levels` below it.
    fn get_ancestor_entry(&mut self, levels: usize) -> Option<&mut RawEntry> {
        let (depth, _) = self.open_entry?;
        self.entries.last_mut().filter(|_| self.open_elements.len() == depth + 1 + levels)
    }

    fn get_recorded_field(&mut self) -> Option<&mut String> {
        match self.open_elements.last()?.as_str() {
            "link" if !self.is_atom() => Some(&mut self.get_ancestor_entry(1)?.link),
            "dc:date" => Some(&mut self.get_ancestor_entry(1)?.dc_date),
            _ => None,
        }
    }

    /// Selects the same link as the parser: the first alternate in Atom, and the last link in RSS.
    fn record_link(&mut self, name: &str, tag: &BytesStart) {
        let Some(entry) = self.get_ancestor_entry(0).filter(|_| name == "link") else { return };
        let get_attribute = |key| {
            let attribute = tag.try_get_attribute(key).ok()??;
            attribute.normalized_value(XmlVersion::Implicit1_0).ok()
        };
        let is_alternate = get_attribute("rel").is_none_or(|rel| rel == "alternate");
        match get_attribute("href") {
            Some(href) if is_alternate && entry.link.is_empty() => entry.link = href.into_owned(),
            Some(_) => {}
            None => entry.link.clear(),
        }
    }
}

fn get_local_name(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

fn is_text_element(name: &str) -> bool {
    name == "content"
        || matches!(get_local_name(name), "title" | "description" | "summary" | "encoded")
}
