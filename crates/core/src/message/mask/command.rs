//! Finds secrets in the arguments of shell commands and SQL statements.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::value::{Value, is_generated, is_word};
use crate::text::compile_regex;

pub const TRIGGER: &str = r"(?x) (?:^|\s)-[pPuUawNAXc] | /p: | -(?:user|auth|creds|value|body) | sqlplus | oracle:thin
    | -[a-z-]*(?:pass|pwd|token|secret|key) | vault\x20login | htpasswd | add_user | change_password
    | (?i-u:identified\x20(?:by|with)|ConvertTo-SecureString)";

/// A short flag takes a password only in some programs: `-p` is more often a port.
const PASSWORD_FLAGS: [(&str, &str); 8] = [
    ("mysql[a-z]*|mariadb[a-z-]*|7za?|(?:un)?rar", "-p"),
    (
        "login|sshpass|mongo[a-z]*|cqlsh|cypher-shell|xfreerdp|rdesktop|rabbitmqadmin|useradd",
        "(?:-p[ =]*|/p:)",
    ),
    ("sqlcmd|bcp|isql|ipmitool|mosquitto_[a-z]+|(?:un)?zip|keytool|security", "-P *"),
    ("(?:redis|valkey)-cli", "-a +"),
    ("ldap[a-z]+|add-generic-password", "-w *"),
    ("put-parameter|secret set|secretsmanager|set-secret", "--(?:value|body|secret-string)[ =]"),
    ("ssh-keygen|snmp[a-z]+", "-[NAXc] +"),
    (
        "vault login|htpasswd -[a-zA-Z]*b[a-zA-Z]* [^ \n]+ [^ \n]+|add_user [^ \n]+|change_password [^ \n]+",
        "",
    ),
];
/// Arguments that precede a secret in any program.
const SECRET_ARGUMENT: &str = r#"(?x)
      (?:^|\s)(?:-[uUa]\x20*|--(?:proxy-)?user[\x20=]+|--auth[\x20=]+|--creds[\x20=]+)["']?(?<user>[A-Za-z0-9_.@\\/-]*)[:%]
    | (?:^|\s)--?[a-z-]*(?:password|passwd|passphrase|pass|pwd|token|secret|(?:api|access|auth|secret|account|license)-?key)\x20+
    | -pass(?:in|out|word)?\x20pass: | (?:sqlplus\x20|oracle:thin:)[A-Za-z0-9_]+/
    | (?<literal>(?i-u:identified\x20(?:with\x20[a-z0-9_]+\x20)?by|ConvertTo-SecureString(?:\x20-String)?)\x20+)"#;

/// Matches up to the start of a secret argument.
fn build_pattern() -> String {
    let arguments = r"(?:\x20(?:[^\n|;]|\\[\x20\t]*\r?\n)*?)??\s";
    let flags = PASSWORD_FLAGS.map(|(programs, flag)| {
        let arguments = if flag.is_empty() { " " } else { arguments };
        format!(r"(?-u:\b)(?:{programs}){arguments}{flag}")
    });
    format!("(?<flag>{})|(?:{SECRET_ARGUMENT})", flags.join("|"))
}

static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(&build_pattern()));

pub fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for captures in ARGUMENT.captures_iter(text) {
        let offset = captures.get_match().end();
        if secrets.last().is_some_and(|last| last.end > offset) {
            continue;
        }
        let is_secret = |value: &Value| match captures.name("user") {
            // `docker run -u 1000:1000` names a group.
            Some(user) => user.as_str() != value.text && !value.text.starts_with("//"),
            None if value.text.starts_with('-') => false,
            None if captures.name("literal").is_some() => {
                value.is_quoted || is_generated(value.text)
            }
            None => {
                let is_short_flag =
                    captures.name("flag").is_some() && !captures[0].ends_with("login ");
                let is_port = value.text.len() <= 5 && value.text.parse::<u16>().is_ok();
                (is_short_flag && !is_port) || value.is_quoted || !(is_word(value.text) || is_port)
            }
        };
        secrets.extend(Value::find_range(text, offset, is_secret));
    }
    secrets
}
