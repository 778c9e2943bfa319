//! Reads JSON one level at a time. A value of the wrong type reads as absent.

use std::borrow::Cow;
use std::fmt;

use memchr::memchr;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::value::RawValue;

/// Slack's largest objects, files, have about a hundred fields. Fields beyond this limit are
/// skipped.
const MAX_FIELDS: usize = 1_000;

/// The fields of an object, each still unparsed. Any other value has none.
#[derive(Default)]
pub struct Object<'a>(Vec<(Cow<'a, [u8]>, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn from_value(value: &'a RawValue) -> Self {
        serde_json::from_str(value.get()).unwrap_or_default()
    }

    pub fn iter_fields(&self) -> impl Iterator<Item = (&[u8], &'a RawValue)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), *value))
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        let (_, value) = self.0.iter().find(|(name, _)| name.as_ref() == key.as_bytes())?;
        Some(*value).filter(|value| value.get() != "null")
    }

    pub fn get_text(&self, key: &str) -> Option<Cow<'a, str>> {
        parse_text(self.get(key)?)
    }

    /// Returns the text of the first of `keys` that has a non-empty value.
    pub fn find_first_text(&self, keys: &[&str]) -> Option<Cow<'a, str>> {
        keys.iter().find_map(|key| self.get_text(key))
    }

    pub fn parse_field<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get_text(key)?.parse().ok()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.get() == "true")
    }

    pub fn get_object(&self, key: &str) -> Self {
        self.get(key).map(Self::from_value).unwrap_or_default()
    }

    pub fn get_objects(&self, key: &str) -> Vec<Self> {
        parse_objects(self.get(key))
    }
}

pub fn parse_objects(array: Option<&RawValue>) -> Vec<Object<'_>> {
    array.and_then(|array| serde_json::from_str(array.get()).ok()).unwrap_or_default()
}

/// An object or an array, with its `elements`.
#[derive(Default)]
pub struct Tree<'a> {
    pub object: Object<'a>,
    pub elements: Option<Vec<Tree<'a>>>,
}

/// Parses `levels` of arrays and objects in one pass. [`parse_objects`] would rescan each level.
pub fn parse_trees(array: Option<&RawValue>, levels: usize) -> Vec<Tree<'_>> {
    let mut parser = serde_json::Deserializer::from_str(array.map_or("[]", RawValue::get));
    TreeVisitor { remaining_depth: levels }
        .deserialize(&mut parser)
        .unwrap_or_default()
        .elements
        .unwrap_or_default()
}

pub fn parse_array(array: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(array.get()).unwrap_or_default()
}

/// Returns a non-empty string, or the source text of a number.
pub fn parse_text(value: &RawValue) -> Option<Cow<'_, str>> {
    let json = value.get();
    let text = match json.as_bytes().first()? {
        b'"' if memchr(b'\\', json.as_bytes()).is_none() => Cow::Borrowed(&json[1..json.len() - 1]),
        // Parsed as bytes, because Slack truncates previews within a surrogate pair.
        b'"' => {
            let Bytes(bytes) = serde_json::from_str(json).ok()?;
            let decode_lossily = |error: std::string::FromUtf8Error| {
                String::from_utf8_lossy(error.as_bytes()).into_owned()
            };
            Cow::Owned(String::from_utf8(bytes.into_owned()).unwrap_or_else(decode_lossily))
        }
        b'-' | b'0'..=b'9' => Cow::Borrowed(json),
        _ => return None,
    };
    Some(text).filter(|text| !text.is_empty())
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Bytes<'a>(#[serde(borrow)] Cow<'a, [u8]>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(TreeVisitor { remaining_depth: 0 }.deserialize(deserializer)?.object)
    }
}

#[derive(Clone, Copy)]
struct TreeVisitor {
    remaining_depth: usize,
}

impl TreeVisitor {
    fn create_child_visitor(self) -> Option<Self> {
        Some(Self { remaining_depth: self.remaining_depth.checked_sub(1)? })
    }
}

impl<'de> DeserializeSeed<'de> for TreeVisitor {
    type Value = Tree<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Tree<'de>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! impl_scalar_visits {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Tree::default())
        })*
    };
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut fields, mut elements) = (Vec::with_capacity(16), None);
        while let Some(Bytes(key)) = map.next_key()? {
            match self.create_child_visitor() {
                Some(inner) if *key == *b"elements" => {
                    elements = map.next_value_seed(inner)?.elements;
                }
                _ if fields.len() < MAX_FIELDS => fields.push((key, map.next_value()?)),
                _ => IgnoredAny = map.next_value()?,
            }
        }
        Ok(Tree { object: Object(fields), elements })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let Some(inner) = self.create_child_visitor() else {
            return IgnoredAny.visit_seq(seq).map(|_| Tree::default());
        };
        let elements = std::iter::from_fn(|| seq.next_element_seed(inner).transpose());
        Ok(Tree { elements: Some(elements.collect::<Result<_, _>>()?), ..Tree::default() })
    }

    impl_scalar_visits!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}
