//! Finds passwords that a sentence introduces: "the password for staging is …".

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::value::{Value, is_password_like};
use crate::text::compile_regex;

pub const TRIGGER: &str =
    r"(?i-u:pass|\bpw|secret|cred|wachtwoord|senha|masterauth)|ontraseña|パスワード";

/// The noun, what it is for, and the verb or colon before the value.
const INTRODUCTION: &str = r#"(?x)
    (?: (?i-u: \b(?:pass(?:word|wd|code|phrase|wort)|pwd?|wachtwoord|senha|mot\x20de\x20passe) )
      | [Cc]ontraseña | パスワード | (?<weak>(?i-u: \b(?:pass|secret|creds|credentials) )) )
    [*_]? (?:\x20\([^()\n]+\))?
    (?i: (?:\x20(?-u:for|to|on|of|in|at|from|i|we|you|de|del|para|pour|du)(?:\x20[^\x20\n]+){1,6}?|\x20für(?:\x20[^\x20\n]+){1,3}?)??
         (?<verb> (?:\x20(?-u:is|was|are|should\x20be|will\x20be|ist|lautet|es|est)|['’]s)(?:\x20(?-u:now|still|just))?:?\s+
           | (?:\x20(?-u:has|have|was|is|been|now))*\x20(?-u:changed|reset|set|updated|rotated)\x20to:?\s+
           | \x20to:?\x20 | \x20?(?::|=|->|→|\x20[-–—]\x20)\s* | は\x20? ) )"#;
/// A noun that is directly followed by its value, as in `.netrc`, SQL and "use password …".
const ADJACENT_VALUE: &str = r"(?i-u:(?:pass(?:word|wd|code|phrase)|\bpwd?|\bpass|_pass|\bsecret|requirepass|masterauth)(?: [0-9])?[ \t]+)";

/// Words that describe a password at the end of a sentence.
const PREDICATES: &str = "correct right different same blank weak strong short long simple secret \
    secure insecure valid fine good okay broken unknown gone lost stale optional mandatory necessary \
    there here above below default temporary visible hidden public private safe case-sensitive \
    forgotten ready unset plaintext random again something anything nothing mine yours this that";

static INTRODUCTION_REGEX: LazyLock<Regex> = LazyLock::new(|| compile_regex(INTRODUCTION));
static ADJACENT_VALUE_REGEX: LazyLock<Regex> = LazyLock::new(|| compile_regex(ADJACENT_VALUE));

pub fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    let mut add_secret = |offset: usize, is_secret: &dyn Fn(&Value) -> bool| {
        if !secrets.last().is_some_and(|last| last.contains(&offset)) {
            secrets.extend(Value::find_range(text, offset, is_secret));
        }
    };
    for captures in INTRODUCTION_REGEX.captures_iter(text) {
        let is_statement = captures.name("weak").is_none() && captures["verb"].contains("is ");
        add_secret(captures.get_match().end(), &|value| {
            is_password_like(value.text)
                || is_passphrase(value)
                || (is_statement && is_plain_password(value))
        });
    }
    for noun in ADJACENT_VALUE_REGEX.find_iter(text) {
        let is_password =
            !["pass", "secret"].contains(&noun.as_str().trim().to_lowercase().as_str());
        add_secret(noun.end(), &|value| {
            let is_literal =
                (value.is_quoted && value.text.len() >= 6 && !value.text.contains(' '))
                    || is_passphrase(value);
            let is_setting = value.text.trim_end_matches('=').contains('=');
            (is_password_like(value.text)
                && !is_setting
                && (is_password || !value.text.contains(['.', '-', '/'])))
                || (is_password && is_literal)
        });
    }
    secrets
}

/// Whether `value` is quoted, or ends its sentence and is not an adjective.
fn is_plain_password(value: &Value) -> bool {
    let word = value.text.trim_end_matches('!').to_lowercase();
    let is_predicate =
        ["ed", "ing", "ly", "ble", "ous", "where"].iter().any(|it| word.ends_with(it))
            || PREDICATES.split(' ').any(|predicate| predicate == word);
    let ends_sentence =
        value.remainder.is_empty() || value.remainder.starts_with(['\n', '.', ',', ')']);
    value.is_quoted
        || (word.len() >= 6 && ends_sentence && !is_predicate && !word.starts_with(['@', '#']))
}

/// Whether `value` is three or more words joined by hyphens. Idioms such as "out-of-date" have
/// shorter words.
fn is_passphrase(value: &Value) -> bool {
    let iter_words = || value.text.split(['-', '_']);
    iter_words().count() >= 3
        && iter_words().all(|word| word.len() >= 3 && !word.contains(['=', '/', '.']))
        && value.text.contains(char::is_lowercase)
}
