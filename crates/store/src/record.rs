//! Record names, which must be safe as file names, and the checksummed encoding of record bodies.

use serde::de::IgnoredAny;

use crate::StoreError;
use crate::constants::MAX_RECORD_NAME_BYTES;

pub(crate) fn validate_name(name: &str) -> Result<&str, StoreError> {
    let has_valid_characters =
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if has_valid_characters && (1..=MAX_RECORD_NAME_BYTES).contains(&name.len()) {
        Ok(name)
    } else {
        Err(StoreError::BadRecordName(name.to_owned()))
    }
}

/// Prepends a line with the checksum of `body`. A trailer would be lost in a truncation.
pub(crate) fn encode_body(body: &str) -> String {
    format!("{}\n{body}", format_header(body))
}

pub(crate) fn decode_body(name: &str, bytes: Vec<u8>) -> Result<String, StoreError> {
    let build_error = || StoreError::CorruptRecord(name.to_owned());
    let mut text = String::from_utf8(bytes).map_err(|_| build_error())?;
    match text.split_once('\n') {
        Some((header, body)) if header == format_header(body) => drop(text.drain(..=header.len())),
        // Format 1 wrote JSON with no header. A corrupt header is never valid JSON.
        _ if serde_json::from_str::<IgnoredAny>(&text).is_ok() => {}
        _ => return Err(build_error()),
    }
    Ok(text)
}

fn format_header(body: &str) -> String {
    format!("crc32 {:08x}", crc32fast::hash(body.as_bytes()))
}
