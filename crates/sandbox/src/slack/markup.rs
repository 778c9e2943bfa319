//! Slack's text wire format: three entities and `<target|label>` tokens.

use serde_json::{Value, json};

pub enum Token<'a> {
    /// Still escaped.
    Text(&'a str),
    User(&'a str),
    Group(&'a str),
    /// `here`, `channel` or `everyone`.
    Broadcast(&'a str),
    Channel(&'a str),
    Link {
        url: &'a str,
        label: Option<&'a str>,
    },
}

pub fn tokenize_markup(mut text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some((before, token, after)) = text.split_once('<').and_then(|(before, rest)| {
        rest.split_once('>').map(|(token, after)| (before, token, after))
    }) {
        // Of several opening brackets, the last starts the token.
        let start = token.rfind('<').map_or(0, |index| index + 1);
        tokens.push(Token::Text(&text[..before.len() + start]));
        tokens.push(parse_token(&token[start..]));
        text = after;
    }
    tokens.push(Token::Text(text));
    tokens.retain(|token| !matches!(token, Token::Text("")));
    tokens
}

fn parse_token(token: &str) -> Token<'_> {
    let (target, label) =
        token.split_once('|').map_or((token, None), |(target, label)| (target, Some(label)));
    match target.split_at_checked(1) {
        Some(("@", user)) => Token::User(user),
        Some(("#", channel)) => Token::Channel(channel),
        Some(("!", range @ ("here" | "channel" | "everyone"))) => Token::Broadcast(range),
        Some(("!", other)) => {
            other.strip_prefix("subteam^").map_or(Token::Text(label.unwrap_or(other)), Token::Group)
        }
        _ => Token::Link { url: target, label },
    }
}

pub fn unescape_entities(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// The blocks that Slack's composer sends along with `text`.
pub fn build_rich_text(text: &str) -> Value {
    let build_element = |token| match token {
        Token::Text(text) => json!({"type": "text", "text": unescape_entities(text)}),
        Token::User(id) => json!({"type": "user", "user_id": id}),
        Token::Group(id) => json!({"type": "usergroup", "usergroup_id": id}),
        Token::Broadcast(range) => json!({"type": "broadcast", "range": range}),
        Token::Channel(id) => json!({"type": "channel", "channel_id": id}),
        Token::Link { url, label: None } => json!({"type": "link", "url": unescape_entities(url)}),
        Token::Link { url, label: Some(label) } => {
            json!({"type": "link", "url": unescape_entities(url), "text": unescape_entities(label)})
        }
    };
    let elements: Vec<_> = tokenize_markup(text).into_iter().map(build_element).collect();
    json!([{"type": "rich_text", "block_id": "typed", "elements": [{"type": "rich_text_section", "elements": elements}]}])
}
