//! Masking rarely changes the text of real messages.

use std::fs;

use serde_json::value::RawValue;
use slack_triage_slack::message::{RawMessage, ResolvedNames};
use triage_core::message::mask::MASK;

use crate::real_data::{get_data_directory, list_directory};

/// Counts every masked message, including those whose masked value is a pseudonymized secret.
#[test]
fn under_one_in_a_thousand_real_messages_is_masked() {
    let mut paths = vec![get_data_directory().join("exports")];
    for _level in ["workspace", "channel", "day"] {
        paths = paths.iter().filter(|it| it.is_dir()).flat_map(|it| list_directory(it)).collect();
    }
    let mut texts = Vec::new();
    for path in paths {
        let messages: Vec<Box<RawValue>> =
            serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let messages = messages.iter().filter_map(|message| RawMessage::parse(message));
        texts.extend(messages.map(|message| message.render_text(&ResolvedNames::default())));
    }
    let masked: Vec<_> = texts.iter().filter(|text| text.contains(MASK)).collect();
    println!("{} of {} messages are masked", masked.len(), texts.len());
    assert!(masked.len() * 1_000 < texts.len(), "{masked:#?}");
}
