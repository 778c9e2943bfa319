//! The content that the bot displayed, with its mentions, links and buttons.

use serde_json::{Value, json};

use super::blocks::{self, collect_objects};
use super::call::ErrorBody;
use super::json::get_str_field;
use super::markup::{Token, tokenize_markup, unescape_entities};

/// The body of a message, a reply to a command or a Home view.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub text: String,
    pub blocks: Vec<Value>,
    /// Whether the request left link or media unfurling enabled.
    pub unfurls: bool,
    /// Whether bare names in `text` become mentions.
    pub(super) link_names: bool,
    /// Whether bare URLs in `text` become links.
    pub(super) link_urls: bool,
}

/// A button, or one option of a menu.
#[derive(Clone, Debug, PartialEq)]
pub struct Button {
    pub label: String,
    pub action_id: String,
    pub block_id: String,
    pub value: Option<String>,
    pub url: Option<String>,
    /// The element's type: `button`, `overflow` or `static_select`.
    pub kind: String,
}

impl Content {
    pub(super) fn try_new(text: &str, blocks: &[Value], keep_ids: bool) -> Result<Self, ErrorBody> {
        if text.is_empty() && blocks.is_empty() {
            return Err("no_text".into());
        }
        blocks::check_message(blocks)?;
        Ok(Self {
            text: text.into(),
            blocks: blocks::assign_block_ids(blocks, keep_ids),
            link_urls: true,
            ..Self::default()
        })
    }

    pub(super) fn to_message_fields(&self) -> Value {
        json!({"text": self.text, "blocks": (!self.blocks.is_empty()).then_some(&self.blocks)})
    }

    /// Returns the sorted notification targets: user and group ids, `@here`, `@channel`,
    /// `@everyone`, and any other `@name` that Slack would resolve.
    pub fn extract_mentions(&self) -> Vec<String> {
        let mut targets = parse_mentions(&self.text, self.link_names);
        for object in collect_objects(&self.blocks) {
            match get_str_field(object, "type") {
                "mrkdwn" | "markdown" => targets.extend(parse_mentions(
                    get_str_field(object, "text"),
                    object["verbatim"] != true,
                )),
                "user" => targets.push(get_str_field(object, "user_id").into()),
                "usergroup" => targets.push(get_str_field(object, "usergroup_id").into()),
                "broadcast" => targets.push(format!("@{}", get_str_field(object, "range"))),
                _ => {}
            }
        }
        targets.sort();
        targets.dedup();
        targets
    }

    /// Returns the clickable URLs. A bare URL is included if it has a scheme or starts with `www.`.
    pub fn extract_links(&self) -> Vec<String> {
        if self.blocks.is_empty() {
            return parse_urls(&self.text, self.link_urls);
        }
        let extract_object_urls = |object: &Value| match get_str_field(object, "type") {
            "mrkdwn" | "markdown" => {
                parse_urls(get_str_field(object, "text"), object["verbatim"] != true)
            }
            _ => object["url"].as_str().map(String::from).into_iter().collect(),
        };
        collect_objects(&self.blocks).into_iter().flat_map(extract_object_urls).collect()
    }

    pub fn extract_buttons(&self) -> Vec<Button> {
        self.blocks.iter().flat_map(extract_block_buttons).collect()
    }

    /// The first button with this label or action id. Panics if there is none.
    pub fn get_button(&self, name: &str) -> Button {
        let found = self
            .extract_buttons()
            .into_iter()
            .find(|button| button.label == name || button.action_id == name);
        found.unwrap_or_else(|| panic!("no button {name} in:\n{}", self.render_text()))
    }
}

fn extract_block_buttons(block: &Value) -> Vec<Button> {
    let mut buttons = Vec::new();
    for element in collect_objects([block]) {
        let choices = match &element["options"] {
            Value::Array(options) => options.as_slice(),
            _ if element["type"] == "button" => std::slice::from_ref(element),
            _ => continue,
        };
        buttons.extend(choices.iter().map(|choice| Button {
            label: get_str_field(&choice["text"], "text").into(),
            action_id: get_str_field(element, "action_id").into(),
            block_id: get_str_field(block, "block_id").into(),
            value: choice["value"].as_str().map(String::from),
            url: choice["url"].as_str().map(String::from),
            kind: get_str_field(element, "type").into(),
        }));
    }
    buttons
}

fn parse_mentions(text: &str, include_bare: bool) -> Vec<String> {
    let extract_token_mentions = |token| match token {
        Token::User(id) | Token::Group(id) => vec![id.to_owned()],
        Token::Broadcast(range) => vec![format!("@{range}")],
        Token::Text(text) if include_bare => parse_bare_mentions(text),
        _ => Vec::new(),
    };
    tokenize_markup(text).into_iter().flat_map(extract_token_mentions).collect()
}

fn parse_bare_mentions(text: &str) -> Vec<String> {
    let starts = text
        .match_indices('@')
        .filter(|(index, _)| !text[..*index].ends_with(char::is_alphanumeric));
    let names = starts
        .filter_map(|(index, _)| text[index + 1..].split(|c: char| !c.is_alphanumeric()).next());
    names.filter(|name| !name.is_empty()).map(|name| format!("@{name}")).collect()
}

fn parse_urls(text: &str, include_bare: bool) -> Vec<String> {
    let parse_bare_url = |word: &str| {
        let start =
            ["https://", "http://", "www."].iter().filter_map(|prefix| word.find(prefix)).min()?;
        Some(unescape_entities(word[start..].trim_end_matches(['.', ',', ')', '*', '_'])))
    };
    let extract_token_urls = |token| match token {
        Token::Link { url, .. } => vec![unescape_entities(url)],
        Token::Text(text) if include_bare => {
            text.split_whitespace().filter_map(parse_bare_url).collect()
        }
        _ => Vec::new(),
    };
    tokenize_markup(text).into_iter().flat_map(extract_token_urls).collect()
}
