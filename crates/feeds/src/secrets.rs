//! Removes the secrets of a feed's URL from text and links, in which servers often repeat them.

use heck::ToSnakeCase;
use triage_core::message::mask::{MASK, mask_secrets};
use url::{Url, form_urlencoded};

use crate::urls::strip_userinfo;

/// Each also matches at the end of a compound word, such as `apikey`.
const SECRET_WORDS: [&str; 17] = [
    "auth",
    "authentication",
    "authn",
    "authorization",
    "authz",
    "credential",
    "jwt",
    "key",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "pwd",
    "secret",
    "sig",
    "signature",
    "token",
];
/// Suffixes that may follow one of `SECRET_WORDS`, as in `authcode`.
const SECRET_SUFFIXES: [&str; 9] =
    ["", "code", "data", "hash", "id", "s", "str", "string", "value"];
const NON_SECRET_WORDS: [&str; 6] = ["bypass", "compass", "hockey", "hotkey", "monkey", "turkey"];
/// A shorter secret can occur inside ordinary words, so it is matched only as a whole value.
const MIN_SUBSTRING_BYTES: usize = 6;
const PATH_SEPARATORS: [char; 6] = ['/', '.', ';', ',', ':', '='];

/// Nouns that name what a feed covers, in a parameter's name or in the path segment before its id.
const SELECTOR_WORDS: &str = "board category channel component datacenter date filter group incident \
    keyword label lang locale location monitor page product project q query region search service \
    since site statuspage tag team topic version zone";
/// The length of a MongoDB object id. A longer generated value is a secret, unless it is a UUID.
const MAX_SELECTOR_BYTES: usize = 24;

/// The values of a URL that may be secrets, each both percent-encoded as in the URL and decoded.
pub struct Secrets {
    secrets: Vec<String>,
    /// `secrets`, and the selectors that resemble them. Stored fingerprints depend on this list.
    secrets_and_selectors: Vec<String>,
}

impl Secrets {
    pub fn from_url(url: &Url) -> Self {
        let userinfo = [url.password(), Some(url.username())].into_iter().flatten();
        let userinfo = userinfo.filter(|part| *part != url.username() || is_secret("", part));
        let pairs = url.query().unwrap_or_default().split('&').map(split_parameter);
        let pairs = pairs.filter(|(name, value)| is_secret(name, value));
        Self::from_pairs(userinfo.map(|part| ("", part)).chain(pairs).chain(find_path_tokens(url)))
    }

    pub fn from_path(url: &Url) -> Self {
        Self::from_pairs(find_path_tokens(url))
    }

    /// Each pair is a name, which may be empty, and a percent-encoded value.
    fn from_pairs<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut secrets, mut secrets_and_selectors) = (Vec::new(), Vec::new());
        for (name, value) in pairs.filter(|(_, value)| !value.is_empty()) {
            let forms = [value.to_owned(), decode_percent_encoding(value)];
            if !is_selector(name, value) {
                secrets.extend(forms.clone());
            }
            secrets_and_selectors.extend(forms);
        }
        Self { secrets, secrets_and_selectors }
    }

    /// Masks the URL's secrets and any other recognizable secret in `text`.
    pub fn mask_all_secrets(&self, text: &str) -> String {
        mask_secrets(&mask_values(text, &self.secrets)).into_owned()
    }

    /// Masks every value of the URL that may be a secret, so that a fingerprint of `text` is stable
    /// across token rotation.
    pub fn mask_for_fingerprint(&self, text: &str) -> String {
        mask_values(text, &self.secrets_and_selectors)
    }

    /// Returns `link` without its userinfo and secret parameters, or `None` if the remainder
    /// contains a secret.
    pub fn sanitize_link(&self, link: &Url) -> Option<Url> {
        let is_safe = |name: &str, value: &str| {
            let pair = format!("?{name}={value}");
            !self.secrets.contains(&decode_percent_encoding(value))
                && self.mask_all_secrets(&pair) == pair
        };
        let link = filter_parameters(link, is_safe);
        (self.mask_all_secrets(link.as_str()) == link.as_str()).then_some(link)
    }
}

fn mask_values(text: &str, values: &[String]) -> String {
    let searched = values.iter().filter(|value| value.len() >= MIN_SUBSTRING_BYTES);
    searched.fold(text.to_owned(), |text, value| text.replace(value, MASK))
}

/// Returns the part of `url` that is stable when its credentials are rotated. Source ids are derived
/// from it, so it must not change between releases.
///
/// A value that is masked only for its length is kept, because it may select a feed.
pub fn strip_credentials(url: &Url) -> Url {
    let mut stable_url =
        filter_parameters(url, |name, value| !is_secret_name(name) && !is_token(value));
    stable_url.set_path(&mask_secrets(&Secrets::from_path(url).mask_for_fingerprint(url.path())));
    stable_url
}

/// Returns `url` without the credentials that a person may have chosen, which could be guessed from
/// a fingerprint.
pub fn strip_named_credentials(url: &Url) -> Url {
    filter_parameters(url, |name, _| !is_secret_name(name))
}

/// Returns `url` without its userinfo, and with only the `name=value` pairs that satisfy `keep`.
fn filter_parameters(url: &Url, keep: impl Fn(&str, &str) -> bool) -> Url {
    let pairs = url.query().unwrap_or_default().split('&').filter(|pair| {
        let (name, value) = split_parameter(pair);
        keep(name, value)
    });
    let query = pairs.collect::<Vec<_>>().join("&");
    let mut url = strip_userinfo(url);
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    url
}

fn split_parameter(pair: &str) -> (&str, &str) {
    pair.split_once('=').unwrap_or(("", pair))
}

/// Distinguishes `token=…` and `u=3f9a01c7` from `q=kubernetes`, whose value must stay unmasked.
fn is_secret(name: &str, value: &str) -> bool {
    let has_digit = decode_percent_encoding(value).contains(|c: char| c.is_ascii_digit());
    is_secret_name(name) || value.len() >= if has_digit { 8 } else { 20 }
}

/// Matches whole words, so that `keywords` and `author` are not secret names.
fn is_secret_name(name: &str) -> bool {
    let words = decode_percent_encoding(name).to_snake_case();
    let words = words.split(|c: char| !c.is_alphabetic());
    let words = words.filter(|word| !NON_SECRET_WORDS.contains(word));
    let mut stems =
        words.flat_map(|word| SECRET_SUFFIXES.map(|suffix| word.strip_suffix(suffix))).flatten();
    stems.any(|stem| SECRET_WORDS.iter().any(|secret| stem.ends_with(secret)))
}

/// Whether `value` selects what a feed covers, as in `region=us-east-1` and `/pages/ID/`.
fn is_selector(name: &str, value: &str) -> bool {
    let snake_case_name = name.to_snake_case();
    let mut name_words = snake_case_name.split('_').filter(|word| !["id", "ids"].contains(word));
    let is_selector_name = name_words.next_back().is_some_and(|last_word| {
        let forms = [last_word, last_word.trim_end_matches('s'), &last_word.replace("ies", "y")];
        SELECTOR_WORDS.split(' ').any(|word| forms.contains(&word))
    });
    let is_uuid = value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_id = value.len() <= MAX_SELECTOR_BYTES || is_uuid || !is_token(value);
    // `is_token` is false for a word sequence such as `us-east-1`, whatever its parameter's name.
    let decoded = decode_percent_encoding(value);
    let words: Vec<_> = decoded.split(['-', '_', '.', ',', '+', ' ']).collect();
    let is_word = |word: &&str| word.len() <= 3 || word.bytes().all(|it| it.is_ascii_lowercase());
    let is_phrase =
        !name.is_empty() && words.len() > 1 && words.iter().all(is_word) && !is_token(value);
    !is_secret_name(name) && ((is_selector_name && is_id) || is_phrase)
}

/// Returns each generated part of the path, with the preceding part as its name. No part has a name
/// if any part is `private` or satisfies `is_secret_name`.
fn find_path_tokens(url: &Url) -> impl Iterator<Item = (&str, &str)> {
    let parts = url.path().split(PATH_SEPARATORS);
    let is_private = parts.clone().any(|part| part == "private" || is_secret_name(part));
    let names = std::iter::once("").chain(parts.clone());
    names
        .map(move |name| if is_private { "" } else { name })
        .zip(parts)
        .filter(|(_, part)| is_token(part))
}

/// Distinguishes a generated URL segment from a human-readable one, such as `ec2-us-east-1`.
fn is_token(part: &str) -> bool {
    let part = decode_percent_encoding(part);
    let is_hex = part.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_random = |run: &str| {
        let byte_pairs = run.as_bytes().windows(2);
        let transitions =
            byte_pairs.filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        let transitions = transitions.count();
        let uppercase_count = run.bytes().filter(u8::is_ascii_uppercase).count();
        match run.len() {
            ..8 => false,
            8..16 => transitions >= 3,
            length => transitions >= 2 || uppercase_count * 3 >= length || length >= 32,
        }
    };
    (is_hex && part.len() >= 12) || part.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}

fn decode_percent_encoding(value: &str) -> String {
    let field = format!("={}", value.replace('+', "%2B").replace('&', "%26"));
    form_urlencoded::parse(field.as_bytes()).map(|(_, value)| value).collect()
}
