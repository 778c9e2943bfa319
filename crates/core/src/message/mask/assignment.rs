//! Finds secrets by their key name: `password=…`, `"api_key": "…"`, `<token>…</token>`.
//!
//! `password=x` is a setting, while `password: ask Dana` and `the token is expired` are prose.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::value::{Value, is_generated, is_password_like, is_random_looking, is_word};
use crate::text::compile_regex;

pub const TRIGGER: &str = r"(?x) ontraseña | パスワード | 密码 | 비밀번호 | ароль
    | (?i-u: pass | pw | psk | wachtwoord | senha | (?:\b|_)(?:pin|cvv|cvc|otp) | secret | token | cred | key
           | auth | salt | pepper | hmac | bearer | sess | community )
      [A-Za-z0-9_.-]* (?: [\x20\t]*[?:=：] | [\\'*`\]>(<\x22] | \x20is | ,?\s+['\x22]?[Vv]alue | \x20[0-9] | \x20[A-Za-z:]+= )";

/// The value is parsed in code, so that a non-secret value cannot consume the next assignment.
const KEY_AND_OPERATOR: &str = r#"(?x)
    (?: (?<password>(?i-u: pass(?:word|wd|code|phrase|wort) | [_.-](?:pass|pwd?|psk) | \b(?:pwd?|psk)
                         | sshpass | wachtwoord | \bsenha | mot\x20de\x20passe )
                  | [Cc]ontraseña | パスワード | 密码 | 비밀번호 | [Пп]ароль | [a-z](?:Pass|Pwd))
      | (?<pin>(?i-u: (?:\b|_)(?:pin|cvv|cvc|otp) ))
      | (?i-u: secret | token | credentials?
             | (?:api|access|secret|private|account|auth|signing|licen[cs]e|encryption|master|shared)
               [_\x20-]?key )
      | (?<ambiguous>(?i-u: key | \bpass | auth | salt | pepper | hmac | bearer | creds?
                          | session(?:_?id)? | sessid | community )) )
    (?<suffix>(?:[_.-][A-Za-z0-9]{1,12}|[A-Z][a-z]{1,11}){0,2}|[0-9])
    (?<operator>
        \\?["'*`]*\]? (?: [\x20\t]*(?:=>|:=|\?=|[:=：])(?:\*\x20)?[\x20\t]*(?:[|>]-?\n[\x20\t]+)? | \x20is:?\x20 )
      | (?<structured> ["']?,?\s+["']?[Vv]alue["']?\x20?[:=]\x20? | (?:\x20[A-Za-z:]+="[^"]*")*> | </key>\s*<string> )
      | (?<argument> ["'],\x20? | \( ) | (?<adjacent>\x20) )"#;

/// The last word of a name that describes a secret instead of containing one.
const METADATA_SUFFIXES: [&str; 32] = [
    "id", "ids", "name", "file", "path", "dir", "url", "uri", "endpoint", "count", "length",
    "size", "type", "ttl", "limit", "policy", "ref", "arn", "header", "field", "version",
    "enabled", "at", "expiry", "timeout", "prefix", "method", "mode", "provider", "error", "reset",
    "stdin",
];
/// Words before "key" in the names of keys that are not secret.
const PUBLIC_KEY_KINDS: [&str; 14] = [
    "public",
    "pub",
    "publishable",
    "idempotency",
    "cache",
    "partition",
    "primary",
    "foreign",
    "object",
    "issue",
    "order",
    "dedup",
    "sort",
    "host",
];

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(KEY_AND_OPERATOR));

pub fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for captures in ASSIGNMENT.captures_iter(text) {
        let Range { start, end } = captures.get_match().range();
        let is_covered = secrets.last().is_some_and(|last| last.end > end);
        if !is_covered && !is_public_name(&text[..start], &captures) {
            secrets.extend(Value::find_range(text, end, |value| is_secret(value, &captures)));
        }
    }
    secrets
}

fn is_public_name(preceding: &str, captures: &Captures) -> bool {
    let has_suffix = |text: &str, suffix: &&str| {
        let start = text.len().saturating_sub(suffix.len());
        text.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes())
    };
    // A URL's `key` parameter has a separate rule, which matches the end of the value.
    let is_parameter = preceding.ends_with(['?', '&']);
    let preceding = preceding.strip_suffix(['_', '-', '.', ' ']).unwrap_or(preceding);
    let is_key =
        captures.name("ambiguous").is_some_and(|it| it.as_str().eq_ignore_ascii_case("key"));
    METADATA_SUFFIXES.iter().any(|suffix| has_suffix(&captures["suffix"], suffix))
        || (is_key
            && (is_parameter || PUBLIC_KEY_KINDS.iter().any(|kind| has_suffix(preceding, kind))))
}

fn is_secret(value: &Value, captures: &Captures) -> bool {
    let Value { text, is_quoted, remainder } = *value;
    let (operator, has_group) = (&captures["operator"], |name| captures.name(name).is_some());
    let is_sentence = operator.contains(" is");
    let is_setting = operator == "=" || (has_group("structured") && remainder.starts_with("</"));
    if (has_group("argument") && !is_quoted) || (has_group("adjacent") && !has_group("pin")) {
        false
    } else if has_group("pin") {
        (3..=12).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
    } else if has_group("ambiguous") {
        let name = captures["ambiguous"].to_ascii_lowercase();
        let is_uuid = text.len() == 36 && text.matches('-').count() == 4;
        match name.as_str() {
            "pass" | "cred" | "creds" | "community" => is_password_like(text),
            _ if is_uuid && (name.starts_with("sess") || is_sentence) => false,
            _ => text.len() >= 16 && is_generated(text) && !text.contains(' '),
        }
    } else if has_group("argument") || (!captures["suffix"].is_empty() && !is_setting) {
        is_password_like(text) && (has_group("password") || text.len() >= 12)
    } else if has_group("password") {
        let prose_follows =
            remainder.strip_prefix(' ').is_some_and(|it| it.starts_with(char::is_lowercase));
        let is_standalone = !is_sentence && !prose_follows;
        is_quoted || is_setting || (text.len() >= 4 && (is_standalone || !is_word(text)))
    } else {
        let is_literal = is_setting || (is_quoted && !is_sentence && !text.contains(' '));
        text.len() >= 8 && (is_literal || is_random_looking(text))
    }
}
