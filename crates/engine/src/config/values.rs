//! Lenient deserializers for individual config values.

use std::fmt;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use triage_core::id::UserId;
use url::Url;

const MAX_DURATION: SignedDuration = SignedDuration::from_hours(10 * 366 * 24);

/// Deserializes a list, or a single element as a list of one.
pub fn deserialize_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    // Unlike an untagged enum, a visitor preserves the message and line number of a nested error.
    struct OneOrMany<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
            T::deserialize(StrDeserializer::new(text)).map(|element| vec![element])
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
            T::deserialize(MapAccessDeserializer::new(table)).map(|element| vec![element])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list))
        }
    }

    deserializer.deserialize_any(OneOrMany(PhantomData))
}

/// Deserializes channels or user ids. Neither can contain a comma or whitespace, so both are
/// separators.
pub fn deserialize_names<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    let texts: Vec<String> = deserialize_list(deserializer)?;
    let names = texts.iter().flat_map(|text| text.split(|c: char| c.is_whitespace() || c == ','));
    Ok(names.filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

/// Deserializes dates, quoted or as TOML dates, to their text.
pub fn deserialize_dates<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    let values = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(values) => values,
        value => vec![value],
    };
    let to_text =
        |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let texts: Vec<_> = values.iter().map(to_text).collect();
    Ok(texts.iter().flat_map(|text| text.split(',')).map(str::to_owned).collect())
}

pub fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<SignedDuration, D::Error> {
    let build_duration_error =
        || D::Error::custom(r#"expected a duration with its unit, such as "90s", "5m" or "14d""#);
    let text = String::deserialize(deserializer).map_err(|_| build_duration_error())?;
    let span: Span = text.trim().to_lowercase().parse().map_err(|_| build_duration_error())?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    duration
        .filter(|duration| duration.is_positive() && *duration <= MAX_DURATION)
        .ok_or_else(build_duration_error)
}

pub fn deserialize_usd<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let amount =
        f64::deserialize(deserializer).ok().filter(|amount| amount.is_finite() && *amount >= 0.0);
    amount.ok_or_else(|| D::Error::custom("expected dollars as a plain number, such as 0.50"))
}

pub fn deserialize_address<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer).unwrap_or_default().to_lowercase();
    let address = text.trim().replace("localhost", "127.0.0.1").parse();
    address.map_err(|_| {
        D::Error::custom(r#"expected an address and a port, such as "127.0.0.1:3000""#)
    })
}

pub fn deserialize_optional_address<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SocketAddr>, D::Error> {
    deserialize_address(deserializer).map(Some)
}

/// Deserializes a URL and appends a slash, so that joining a method name preserves the last
/// segment.
pub fn deserialize_base_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let text = String::deserialize(deserializer)?;
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/')));
    url.map_err(|error| {
        D::Error::custom(format!(r#"expected a URL, such as "https://slack.com/api/": {error}"#))
    })
}

/// Resolves `path` against the config `directory`, and expands `~` to the home directory.
pub fn resolve_path(directory: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => directory.join(path),
    }
}

/// Accepts a member id, or a user group as `@handle` or by its id.
pub fn parse_user_or_group(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_group_id =
        text.starts_with('S') && text.chars().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase());
    let is_handle = text.strip_prefix('@').is_some_and(|handle| !handle.is_empty());
    match parse_user_id(text) {
        Ok(id) if !is_handle || text == text.to_uppercase() => Ok(id.0),
        _ if is_handle || is_group_id => Ok(text.to_owned()),
        _ => Err(format!(
            r#"{text:?} is neither a user group such as "@support" nor a member id such as "U0123ABCD""#
        )),
    }
}

pub fn parse_user_id(text: &str) -> Result<UserId, String> {
    let candidate = text.trim().trim_matches(['<', '@', '>']);
    // In lower case, only a digit distinguishes an id from a name such as "walter".
    let is_id = candidate.starts_with(['U', 'W', 'u', 'w'])
        && candidate.len() > 1
        && candidate.chars().all(|c| c.is_ascii_alphanumeric())
        && (candidate == candidate.to_uppercase()
            || candidate.contains(|c: char| c.is_ascii_digit()));
    if !is_id {
        return Err(format!(
            "{text:?} is not a member id such as U0123ABCD; in Slack, open the profile and choose ⋮ > Copy member ID"
        ));
    }
    Ok(UserId(candidate.to_uppercase()))
}
