//! Reads the words around a value, which may label it as a credential or as public.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::compile_regex;

/// The maximum distance in bytes between a value and a word that labels it.
const MAX_LABEL_DISTANCE: usize = 80;

const CREDENTIAL_WORD: &str = r"(?:keys?|tokens?|secrets?|passwords?|passphrase|cred(?:ential)?s?|bearer|\bpat|\bauth|authorization|login|\bseed|\bt?otp|\b[2m]fa|\bdsn|licen[cs]e|AKIA[A-Z0-9]{16})";

fn compile_pattern(source: &str) -> Regex {
    compile_regex(&format!("(?i){}", source.replace(r"\b", r"(?-u:\b)")))
}

static CREDENTIAL: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(&format!(r"{CREDENTIAL_WORD}(?:\b|_)")));
/// A credential word that introduces what follows, as opposed to "the token fix is in …".
static INTRODUCING_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let purpose = r"(?: (?:for|of|on|to|from|i|we|you|that|is|was|here|below|has been)\b[^\n.]*?)?";
    let operator = r"(?:[:=,(>–—-]|\b(?:is|was|to|be|now|use|try))";
    let gap = format!(r#"(?:{purpose}(?: \([^()]*\))? ?{operator})?[\s"'`*|]*"#);
    compile_pattern(&format!("{CREDENTIAL_WORD}{gap}$"))
});
/// A credential word that labels what precedes it, as in "… is the admin key".
static FOLLOWING_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"(?:$|[^a-z ]| (?:for|of|to|on|in|i|we|you)\b)";
    let link = r"(?:(?:that|this|it)(?:'s|’s| is)|is|as|was|<-+|←)";
    compile_pattern(&format!(r"^[^a-z0-9]*?{link} (?:[a-z]+ ){{0,3}}{CREDENTIAL_WORD}{end}"))
});
/// A word that labels what follows as an identifier, a hash or a public key.
static PUBLIC_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let words = "ids?|uuid|guid|commit|sha[0-9]*|md5|hash|digest|checksum|integrity|revision|etag|\
        request|trace|order|invoice|ticket|transaction|cursor|fingerprint|build|ssh-[a-z0-9]+|nistp[0-9]+|\
        (?:public|pub|publishable|idempotency|cache|partition|primary|object|dedup|host|gpg|pgp|recv)[ _-]?keys?";
    compile_pattern(&format!(r#"(?:\b|_)(?:{words})(?: is)?[ \t"'`*:=#]*$|[a-z](?-i:Id)[ "':=]*$"#))
});

/// The text on each side of a value, up to [`MAX_LABEL_DISTANCE`].
pub(super) struct LabelContext<'a> {
    preceding: &'a str,
    following: &'a str,
}

impl<'a> LabelContext<'a> {
    pub fn new(text: &'a str, value: &Range<usize>) -> Self {
        let start = text.floor_char_boundary(value.start.saturating_sub(MAX_LABEL_DISTANCE));
        let end = text.floor_char_boundary(value.end + MAX_LABEL_DISTANCE);
        Self { preceding: &text[start..value.start], following: &text[value.end..end] }
    }

    pub fn has_match(&self, pattern: &Regex) -> bool {
        pattern.is_match(self.preceding) || pattern.is_match(self.following)
    }

    pub fn has_credential_word(&self) -> bool {
        self.has_match(&CREDENTIAL)
    }

    /// Whether a credential word refers to the value itself.
    pub fn has_credential_label(&self) -> bool {
        INTRODUCING_CREDENTIAL.is_match(self.preceding)
            || FOLLOWING_CREDENTIAL.is_match(self.following)
    }

    /// A session id is the exception among ids: it grants access.
    pub fn has_public_label(&self) -> bool {
        PUBLIC_LABEL.find(self.preceding).is_some_and(|label| {
            !self.preceding[..label.start()].trim_end().to_ascii_lowercase().ends_with("session")
        })
    }
}
