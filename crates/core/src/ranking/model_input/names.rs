//! Author names in the model input.

use std::collections::HashMap;

use super::compact::sanitize_for_prompt;
use crate::id::UserId;
use crate::message::Author;

const MAX_NAME_CHARS: usize = 16;

/// Returns the first word of the author's name, which is enough to distinguish authors.
pub(super) fn get_short_name(author: &Author) -> String {
    let mut words = author.name.split(|c: char| !c.is_alphanumeric());
    let word = words.find(|word| word.starts_with(char::is_alphabetic)).unwrap_or("someone");
    sanitize_for_prompt(word).chars().take(MAX_NAME_CHARS).collect()
}

/// Assigns unique names to authors, so that a user cannot impersonate another by copying their
/// name.
#[derive(Default)]
pub(super) struct AuthorNames {
    by_user: HashMap<UserId, String>,
    use_counts: HashMap<String, usize>,
}

impl AuthorNames {
    pub fn get_or_assign_name(&mut self, author: &Author) -> &str {
        self.by_user.entry(author.id.clone()).or_insert_with(|| {
            let name = get_short_name(author);
            match *self
                .use_counts
                .entry(name.to_lowercase())
                .and_modify(|count| *count += 1)
                .or_insert(1)
            {
                1 => name,
                suffix => format!("{name}_{suffix}"),
            }
        })
    }
}
