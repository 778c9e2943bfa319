//! Finds secrets by their format: key blocks, headers and URLs.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::value::{is_generated, is_password_like, is_placeholder, is_random_looking};
use crate::text::compile_regex;

pub const TRIGGER: &str = r"(?x) PRIVATE\x20KEY | hooks | webhook | telegram | pagerduty | hc-ping
    | ://[^[:space:]]*@ | (?:/v[0-9]|(?:key|token|magic|reset|verify|confirm|invite|login|auth)[a-z_-]*)/
    | PIN | (?i-u:pin|door|access|alarm|unlock)\x20code | [A-Z0-9]{4}[\x20-][A-Z0-9]{4}
    | @(?:tcp|unix)\( | \$[a-z0-9-]+\$ | :[0-9]{4}: | \x20-b\x20 | echo\x20
    | ['\x22],\s*['\x22]
    | (?i-u: authorization | (?:bearer|basic|token)\x20 | cookie | mnemonic | seed | [\x20_](?:phrase|words)
           | (?:recovery|backup|2fa|mfa|verification|one-time|app)\x20(?:code|key|password)
           | (?:log|sign)\x20?in | cred | /\x20?pass
           | (?:token|secret|password|signature|credential|key|sig|pwd|auth|jwt|code|app_?id|session|ticket)= )";

const WEBHOOK: &str = r"(?x)(?:
      hooks\.slack(?:-gov)?\.com/[a-z]+/ | discord(?:app)?\.com/api/webhooks/
    | webhook\.office\.com/ | api\.telegram\.org/bot | hooks\.zapier\.com/hooks/
    | outlook\.office\.com/webhook/ | events\.pagerduty\.com/integration/ | hc-ping\.com/
    )(?<secret>[A-Za-z0-9/_@:-]{8,})";

/// A truncated key has no END line, so the match ends with its last base64 line.
const PRIVATE_KEY: &str = r"(?x)(?<secret>
    (?:--|[—–])[-—–]*\x20?BEGIN[A-Z0-9\x20]*PRIVATE\x20KEY[A-Z\x20]*[-—–]+(?:
      (?:[^-—–]|-[A-Za-z0-9])*[-—–]+\x20?END[A-Z0-9\x20]*PRIVATE\x20KEY[A-Z\x20]*[-—–]+
    | (?:(?:[[:space:]>`]|\\n)*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info|Version|Comment):.*))+
    ))";

const AUTHORIZATION: &str = r#"(?xi-u)
    (?: (?<header>authorization["']?\x20*[:=]\x20*["']?[a-z][a-z0-9-]{1,15}) | \b(?:bearer|basic|token) )\x20+
    (?<secret>[a-z0-9_~+/.:|-]{7,}[a-z0-9_~+/-]=*)"#;

const COOKIE: &str = r#"(?x)(?:(?i-u:cookie)["']?:\x20*|--cookie[\x20=]|\x20-b\x20)["']?
    (?<secret>[A-Za-z0-9_.-]+=[^[:space:];"'`]+(?:;\x20?[A-Za-z0-9_.-]+=[^[:space:];"'`]*)*)"#;

/// A hash in the format of `/etc/shadow`, from which a weak password can be recovered.
const PASSWORD_HASH: &str = r"(?<secret>\$(?:[156y]|2[aby]|apr1|argon2(?:id|i|d)|pbkdf2[a-z0-9-]*)\$[A-Za-z0-9./$=,+]{20,})";

const RECOVERY_PHRASE: &str = r#"(?x)
    (?i-u:mnemonic|(?:seed|recovery|secret|wallet)[\x20_](?:phrase|words)|\bseed)[^\n:=]{0,30}?(?:[:=]|\x20is)[[:space:]"'`]*
    (?<secret>(?:[a-z]{3,8}\x20){11,}[a-z]{3,8})"#;

const RECOVERY_CODES: &str = r"(?x)
    (?i-u:(?:recovery|backup|2fa|mfa|verification|one-time)\x20(?:codes?|key)|app\x20password)[^\n:]{0,30}?(?::|\x20is|\x20are)[[:space:]`]*
    (?<secret>(?:[a-z]{4}\x20){3}[a-z]{4}(?-u:\b)|(?:[A-Za-z-]*[0-9][A-Za-z0-9-]*[,[:space:]]*)*[A-Za-z-]*[0-9][A-Za-z0-9-]{3,})";

/// A user and a password, as in "log in with admin / …", `.pgpass` and a database address.
const LOGIN_PAIR: &str = r#"(?x)
    (?: (?i-u:\b(?:log\x20?in|sign\x20?in|creds|credentials|user(?:name)?\x20?/\x20?pass(?:word)?)\b)[^\n:/]{0,40}?:?\s+`*
        [A-Za-z0-9_.@+-]+`?(?:\x20?/\x20?|:)`?
      | :[0-9]{4}:[A-Za-z0-9_*-]+:[A-Za-z0-9_-]+: )
    (?<secret>[[:graph:]&&[^/`"']][[:graph:]&&[^`"']]*[[:graph:]&&[^`"'.,)]])"#;

/// A call that takes a user or an account id, and then its secret.
const CREDENTIAL_ARGUMENTS: &str = r#"(?x)
    (?<callee>(?i-u:connect|login|auth|credential|bind)[A-Za-z]*[=\x20]*\([^()\n]*?)?
    ["'][A-Za-z0-9_.@+-]{2,}["'],\s*["'](?<secret>[^[:space:]"']{6,})["']\s*[),]"#;

const PIPED_PASSWORD: &str = r#"(?x)echo\x20(?:-n\x20)?["']?(?<secret>[^[:space:]"']+)["']?\x20*\|
    [^\n|]*(?:-stdin|sudo\x20-S|chpasswd|--with-token|secret\x20(?:set|create))"#;

/// Slack formats `password@host` as an e-mail link. A password with `/` must not start like a port.
const URL_PASSWORD: &str = r"(?x)://[^[:space:]/:<>|]*:(?<secret>
      <mailto:[^[:space:]|]+\|[^[:space:]/<>]+ | [^[:space:]/<>|]+
    | [0-9]*[^[:space:]0-9/<>|@][^[:space:]<>|@]{0,64}[^[:space:]/<>|@] )@";

const URL_TOKEN: &str = r"://(?<secret>[A-Za-z0-9_-]{16,}):?@";
/// A key in place of an API's resource path, or the token of a one-time link.
const URL_PATH_KEY: &str = r"(?x)/(?:v[0-9]|[a-z_-]*(?:key|token|magic|reset|verify|confirm|invite|login|auth)[a-z_-]*)/
    (?<secret>[A-Za-z0-9_-]{32,})";
/// A licence or enrolment key, in groups of capitals and digits.
const GROUPED_KEY: &str = r"(?x)(?i-u:key|secret|seed|licen[cs]e|code)[^\n]{0,40}?(?-u:\b)
    (?<secret>(?:[A-Z0-9]{4,6}[\x20-]){3,}[A-Z0-9]{4,6})(?-u:\b)";
const PIN: &str = r"(?:PIN|(?i-u:pin code|(?:door|access|alarm|unlock) code))[^\n.]{0,40}?(?: is|:) `?(?<secret>[0-9]{4,8})(?-u:\b)";
/// The address format of Go's MySQL driver.
const DRIVER_PASSWORD: &str = r"[A-Za-z0-9_]:(?<secret>[^[:space:]:]+)@(?:tcp|unix)\(";

const URL_PARAMETER: &str = r#"(?x)(?:[?&\#]|&amp;)(?i-u:
      (?:[a-z_-]*[_-])?(?:token|secret|password|signature|credential|api_?key)
    | sig | pwd | auth | jwt | (?<ambiguous>[a-z_-]*key|code|app_?id|session|ticket)
    )=(?<secret>[^[:space:]&\#<>|)"'`]+)"#;

/// Returns the byte range of the secret within a match, if there is one.
type SecretExtractor = fn(&Captures<'_>) -> Option<Range<usize>>;

const RULES: [(&str, SecretExtractor); 17] = [
    (PRIVATE_KEY, extract_secret_group),
    (WEBHOOK, extract_secret_group),
    (AUTHORIZATION, extract_authorization),
    (URL_PASSWORD, extract_non_placeholder),
    (URL_PARAMETER, extract_url_parameter),
    (URL_PATH_KEY, extract_generated),
    (GROUPED_KEY, extract_generated),
    (PIN, extract_secret_group),
    (URL_TOKEN, extract_generated),
    (DRIVER_PASSWORD, extract_non_placeholder),
    (COOKIE, extract_non_placeholder),
    (PASSWORD_HASH, extract_secret_group),
    (RECOVERY_PHRASE, extract_secret_group),
    (RECOVERY_CODES, extract_secret_group),
    (LOGIN_PAIR, extract_password),
    (CREDENTIAL_ARGUMENTS, extract_credential_argument),
    (PIPED_PASSWORD, extract_non_placeholder),
];

static COMPILED_RULES: LazyLock<[(Regex, SecretExtractor); RULES.len()]> = LazyLock::new(|| {
    RULES.map(|(pattern, extract_secret)| (compile_regex(pattern), extract_secret))
});

pub fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let secrets = COMPILED_RULES.iter().flat_map(|(rule, extract_secret)| {
        rule.captures_iter(text).filter_map(|captures| extract_secret(&captures))
    });
    secrets.collect()
}

fn extract_secret_group(captures: &Captures<'_>) -> Option<Range<usize>> {
    Some(captures.name("secret")?.range())
}

fn extract_non_placeholder(captures: &Captures<'_>) -> Option<Range<usize>> {
    extract_secret_group(captures).filter(|_| !is_placeholder(&captures["secret"]))
}

fn extract_authorization(captures: &Captures<'_>) -> Option<Range<usize>> {
    let value = &captures["secret"];
    let is_header_value = captures.name("header").is_some_and(|header| {
        let header = header.as_str().to_ascii_lowercase();
        is_random_looking(value)
            || ["bearer", "basic", "token"].iter().any(|it| header.ends_with(it))
    });
    let is_credential = value.ends_with('=') || (value.len() >= 16 && is_random_looking(value));
    extract_secret_group(captures).filter(|_| is_header_value || is_credential)
}

/// `key=` and `code=` more often hold a ticket's key or a status.
fn extract_url_parameter(captures: &Captures<'_>) -> Option<Range<usize>> {
    let value = &captures["secret"];
    let is_credential = value.len() >= 16 && is_random_looking(value);
    extract_non_placeholder(captures)
        .filter(|_| captures.name("ambiguous").is_none() || is_credential)
}

fn extract_generated(captures: &Captures<'_>) -> Option<Range<usize>> {
    extract_secret_group(captures).filter(|_| is_generated(&captures["secret"]))
}

/// For an unknown function, matches only a 128-bit hexadecimal key as the last argument.
fn extract_credential_argument(captures: &Captures<'_>) -> Option<Range<usize>> {
    let value = &captures["secret"];
    let is_key = value.len() == 32 && is_generated(value) && captures[0].ends_with(')');
    extract_password(captures).filter(|_| captures.name("callee").is_some() || is_key)
}

fn extract_password(captures: &Captures<'_>) -> Option<Range<usize>> {
    let value = &captures["secret"];
    extract_non_placeholder(captures).filter(|_| is_password_like(value) && !value.contains('/'))
}
