//! Parses and classifies a value that may be a secret.

pub const MASK: &str = "[secret]";
pub(super) const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

/// Only this many leading bytes of a value are classified, which keeps a search linear.
const MAX_CLASSIFIED_BYTES: usize = 256;

pub(super) struct Value<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
    pub remainder: &'a str,
}

impl<'a> Value<'a> {
    /// Returns the byte range of the value at `offset` in `text`, if it satisfies `is_secret`.
    pub fn find_range(
        text: &'a str,
        offset: usize,
        is_secret: impl Fn(&Value) -> bool,
    ) -> Option<std::ops::Range<usize>> {
        let rest = &text[offset..];
        let prefix = Value::parse_prefix(&rest[..rest.floor_char_boundary(MAX_CLASSIFIED_BYTES)]);
        let is_literal = !is_placeholder(prefix.text)
            && !prefix.text.starts_with([' ', ','])
            && (prefix.is_quoted || !is_code(prefix.text));
        (is_literal && is_secret(&prefix)).then(|| {
            let value = Value::parse_prefix(rest);
            let end = text.len() - value.remainder.len();
            end - value.text.len()..end
        })
    }

    fn parse_prefix(rest: &'a str) -> Self {
        let inside = rest.trim_start_matches('\\').trim_start_matches(QUOTES);
        // Slack replaces straight quotes with curly ones, and a password may contain the other kind.
        let closing_quotes: &[char] = match rest[..rest.len() - inside.len()].chars().last() {
            Some('"' | '“' | '”') => &['"', '”', '“', '\n'],
            Some('\'' | '‘' | '’') => &['\'', '’', '‘', '\n'],
            Some('`') => &['`', '\n'],
            _ => &[],
        };
        let searched = &inside[..inside.floor_char_boundary(MAX_CLASSIFIED_BYTES * 16)];
        if !closing_quotes.is_empty()
            && let Some(end) = searched.find(closing_quotes)
            && !inside[end..].starts_with('\n')
        {
            let text = inside[..end].trim_end_matches('\\');
            return Self { text, is_quoted: true, remainder: &inside[text.len()..] };
        }
        // In a query or a connection string, another setting follows.
        let starts_setting = |rest: &str| {
            let after = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
            after.len() < rest.len() && after.starts_with('=')
        };
        let ends_value = |&(index, c): &(usize, char)| match c {
            '&' | ';' | ',' => starts_setting(&inside[index + 1..]),
            '<' => inside[index + 1..].starts_with('/'),
            // An accented Latin letter may be part of a password. Japanese text can follow a
            // password without a space.
            'À'..='ž' => false,
            _ => !c.is_ascii_graphic() || QUOTES.contains(&c),
        };
        let end = inside.char_indices().find(ends_value).map_or(inside.len(), |(index, _)| index);
        let text = inside[..end].trim_end_matches([',', '.', ';', ')', '}', '>', '?']);
        Self { text, is_quoted: false, remainder: &inside[text.len()..] }
    }
}

/// `token::Kind`, `secret == x`, `PWD=/home`, `get_token(`, `os.environ[` or a link.
fn is_code(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || "._/~".contains(c));
    let callee = value.split_once(['(', '[']).map(|(name, _)| name);
    value.starts_with([':', '=', '('])
        || value.starts_with("http://")
        || value.starts_with("https://")
        || (value.starts_with(['/', '~']) && is_name(value))
        || callee.is_some_and(|name| name.contains(['.', '_']) && is_name(name))
}

/// Whether `value` is a variable, a template placeholder, an existing mask or a status word such as
/// "expired".
pub(super) fn is_placeholder(value: &str) -> bool {
    const STATES: &str = "true false null nil none undefined string required missing empty invalid \
        incorrect wrong expired changed reset rotated revoked updated unchanged";
    let is_variable = |name: &str| name.starts_with(['{', '(']) || is_word(&name.replace('_', ""));
    value.starts_with(MASK)
        || value.starts_with("{{")
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.strip_prefix('<').is_some_and(|placeholder| !placeholder.contains(':'))
        || value.chars().all(|c| matches!(c, '*' | 'x' | 'X' | '.' | '…' | '•'))
        || STATES.split(' ').any(|state| state.eq_ignore_ascii_case(value))
}

pub(super) fn is_word(value: &str) -> bool {
    value.trim_end_matches(['!', ':']).chars().all(|c| c.is_alphabetic() || c == '-')
}

/// Whether `value` mixes letters and digits, or has more case changes than a typical identifier.
pub(super) fn is_random_looking(value: &str) -> bool {
    let bytes = value.as_bytes();
    let is_case_change =
        |pair: &&[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    let mixed = bytes.iter().any(u8::is_ascii_digit) && bytes.iter().any(u8::is_ascii_alphabetic);
    !value.contains(' ')
        && (mixed || bytes.windows(2).filter(is_case_change).count() * 6 > bytes.len())
}

/// Whether `value` differs from an ordinary word: it has a digit or a symbol among its
/// letters, or random case.
pub(super) fn is_password_like(value: &str) -> bool {
    let has_symbol = value.trim_end_matches(['!', ':']).contains(|c| "!@#$%^&+=~".contains(c));
    let is_mention = value.starts_with(['@', '#']) && is_word(&value[1..]);
    let is_address = value.split_once('@').is_some_and(|(_, host)| host.contains('.'));
    value.len() >= 6
        && value.contains(char::is_alphabetic)
        && (is_random_looking(value) || has_symbol)
        && !(is_mention || is_address || value.starts_with('-'))
}

/// Whether `value` changes between digits, upper case and lower case as often as generated text
/// does. A capital that starts a word does not count.
pub(super) fn is_generated(value: &str) -> bool {
    let classify_byte = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    let pairs = runs.flat_map(|run| run.as_bytes().windows(2));
    let is_change = |pair: &&[u8]| {
        classify_byte(pair[0]) != classify_byte(pair[1])
            && !(pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase())
    };
    let change_count = pairs.filter(is_change).count();
    let lowercase_runs = value.split(|c: char| !c.is_ascii_lowercase());
    let word_bytes: usize = lowercase_runs.map(str::len).filter(|length| *length >= 4).sum();
    let is_identifier =
        value.contains(|c: char| c.is_ascii_uppercase()) && word_bytes * 2 > value.len();
    change_count >= 3 && change_count * 7 >= value.len() && !is_identifier
}
