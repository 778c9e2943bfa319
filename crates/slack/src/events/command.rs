//! Parses the arguments of `/triage`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use triage_core::text::truncate_with_ellipsis;
use triage_core::time_parser::{self, ParseTimeError};

/// In mrkdwn, with nothing that needs escaping.
pub const HELP: &str = "\
`/triage` shows the open items of this channel or its digest, and what is new. Only you see the answer.
`/triage DIGEST` does so for a digest.
`/triage mine` shows your own items.
`/triage catchup [7d]` shows what opened, what closed and what is still open.
`/triage #support #alerts 3h` ranks the messages of other channels or periods: `2d`, `since monday`.
`/triage preview [digest]` sends you the next digest as a DM, and posts nothing.
`/triage status` shows the last run and the next.
`/triage why [message link]` shows how a message was ranked.
`/triage help` shows this.";

const MAX_TEXT_CHARS: usize = 2_000;
const MAX_QUOTED_CHARS: usize = 60;
const COMMANDS: [&str; 6] = ["catchup", "help", "mine", "preview", "status", "why"];
const STOP_WORDS: [&str; 7] = ["&", "and", "for", "from", "in", "since", "the"];
const TIME_WORDS: &str = "ago at day days hour hours last midnight minute minutes noon past today \
    week weeks yesterday monday tuesday wednesday thursday friday saturday sunday";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Each channel is an id, a `#name` in lower case, or a link. An empty list selects the current
    /// one.
    Triage {
        channels: Vec<String>,
        since: Option<UnresolvedTime>,
    },
    /// `digest` preserves the case of the input.
    Preview {
        digest: Option<String>,
    },
    Mine,
    CatchUp {
        since: Option<UnresolvedTime>,
    },
    Status,
    Help,
    Why {
        link: String,
    },
}

/// An unresolved time. Its time zone is known only after the channel lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnresolvedTime(String);

impl UnresolvedTime {
    pub fn resolve_timestamp(
        &self,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Result<Timestamp, CommandParseError> {
        let since =
            time_parser::parse_time(&self.0, now, zone).map_err(CommandParseError::InvalidTime)?;
        if since > now {
            Err(CommandParseError::FutureTime(sanitize_word(&self.0)))
        } else {
            Ok(since)
        }
    }
}

/// Displays as a sentence for the user. It contains user input, so it must be escaped.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandParseError {
    #[error("`{word}` is not recognized. Did you mean `{suggestion}`?")]
    Misspelled { word: String, suggestion: &'static str },
    #[error(
        "`{0}` is not recognized. Write a channel as `#name`, and a time as `3h` or `since monday`."
    )]
    UnknownWord(String),
    #[error("{0}.")]
    InvalidTime(ParseTimeError),
    #[error("`{0}` is in the future.")]
    FutureTime(String),
    #[error("`{command}` does not accept the argument `{word}`.")]
    UnexpectedArgument { command: &'static str, word: String },
    #[error("`why` needs a message's link. Choose Copy link in its menu, and paste that.")]
    MissingLink,
    #[error("The command is longer than {MAX_TEXT_CHARS} characters.")]
    TooLong,
}

pub fn parse_command(text: &str, now: Timestamp) -> Result<Command, CommandParseError> {
    if text.chars().nth(MAX_TEXT_CHARS).is_some() {
        return Err(CommandParseError::TooLong);
    }
    let words = split_words(text);
    let first = words.first().map(|word| word.to_lowercase()).unwrap_or_default();
    let rest = words.get(1..).unwrap_or_default();
    match (first.as_str(), rest) {
        _ if text.trim() == "?" => Ok(Command::Help),
        ("help", _) => Ok(Command::Help),
        ("status", []) => Ok(Command::Status),
        ("status", [word, ..]) => Err(CommandParseError::UnexpectedArgument {
            command: "status",
            word: sanitize_word(word),
        }),
        ("mine", []) => Ok(Command::Mine),
        ("mine", [word, ..]) => Err(CommandParseError::UnexpectedArgument {
            command: "mine",
            word: sanitize_word(word),
        }),
        ("catchup", _) => match parse_triage_arguments(rest, now)? {
            (channels, since) if channels.is_empty() => Ok(Command::CatchUp { since }),
            (channels, _) => Err(CommandParseError::UnexpectedArgument {
                command: "catchup",
                word: sanitize_word(&channels[0]),
            }),
        },
        ("preview", []) => Ok(Command::Preview { digest: None }),
        ("preview", name) => Ok(Command::Preview { digest: Some(name.join(" ")) }),
        ("why", _) => {
            let link =
                rest.iter().find(|word| is_link(word)).ok_or(CommandParseError::MissingLink)?;
            Ok(Command::Why { link: link.clone() })
        }
        _ => parse_triage_arguments(&words, now)
            .map(|(channels, since)| Command::Triage { channels, since }),
    }
}

fn parse_triage_arguments(
    words: &[String],
    now: Timestamp,
) -> Result<(Vec<String>, Option<UnresolvedTime>), CommandParseError> {
    let (mut channels, mut time) = (Vec::new(), Vec::new());
    for word in words {
        let lower = word.to_lowercase();
        match parse_channel(word) {
            Some(channel) if !channels.contains(&channel) => channels.push(channel),
            None if lower != "now" && !STOP_WORDS.contains(&lower.as_str()) => time.push(lower),
            _ => {}
        }
    }
    let time_text = time.join(" ");
    let since = match time_parser::parse_time(&time_text, now, &TimeZone::UTC) {
        _ if time.is_empty() => None,
        Ok(_) => Some(UnresolvedTime(time_text)),
        Err(error @ ParseTimeError::Unknown(_)) => {
            let is_known = |word: &str| {
                !word.starts_with(char::is_alphabetic)
                    || TIME_WORDS.split(' ').any(|known| known == word)
            };
            let unknown = time.iter().find(|word| !is_known(word));
            return Err(unknown.map_or(CommandParseError::InvalidTime(error), |word| {
                build_unknown_word_error(word)
            }));
        }
        Err(error) => return Err(CommandParseError::InvalidTime(error)),
    };
    Ok((channels, since))
}

fn build_unknown_word_error(word: &str) -> CommandParseError {
    let known = COMMANDS.into_iter().chain(["since"]).chain(TIME_WORDS.split(' '));
    let distances = known.map(|known| (strsim::osa_distance(word, known), known));
    let similar_words =
        distances.filter(|(distance, known)| (1..=known.len() / 3).contains(distance));
    match similar_words.min() {
        Some((_, suggestion)) => {
            CommandParseError::Misspelled { word: sanitize_word(word), suggestion }
        }
        None => CommandParseError::UnknownWord(sanitize_word(word)),
    }
}

/// Slack writes a recognised channel as `<#C0123|name>`, which [`split_words`] returns as
/// `<#C0123`.
fn parse_channel(word: &str) -> Option<String> {
    match word.strip_prefix("<#") {
        Some(id) => Some(id.to_owned()),
        None if is_link(word) => Some(word.to_owned()),
        None => (word.len() > 1 && word.starts_with('#')).then(|| word.to_lowercase()),
    }
}

fn is_link(word: &str) -> bool {
    word.contains("/archives/")
}

/// Splits `text`, and removes Slack's escaping and the punctuation that keyboards and formatting
/// add.
fn split_words(text: &str) -> Vec<String> {
    let is_separator = |c: char| c.is_whitespace() || ",，、<>".contains(c);
    let is_punctuation = |c: char| "\"'`*_~.?!:;()[]-–—“”‘’«»。\u{200b}\u{feff}".contains(c);
    let mut words = Vec::new();
    for (index, segment) in text.split('<').enumerate() {
        let (token, plain) = segment.split_once('>').filter(|_| index > 0).unwrap_or(("", segment));
        let target = token.split('|').next().unwrap_or_default();
        match target {
            "" | "#" => {}
            _ if target.starts_with('#') => words.push(format!("<{target}")),
            _ => words.push(unescape_entities(target)),
        }
        let plain = unescape_entities(plain).replace('＃', "#");
        let trimmed = plain.split(is_separator).map(|word| word.trim_matches(is_punctuation));
        words.extend(trimmed.filter(|word| !word.is_empty()).map(str::to_owned));
    }
    words
}

fn unescape_entities(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn sanitize_word(word: &str) -> String {
    truncate_with_ellipsis(&word.replace('`', "'"), MAX_QUOTED_CHARS)
}
