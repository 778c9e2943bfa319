//! The subset of JSON Schema that the model response schemas use.

use serde_json::Value;

/// Returns whether every keyword is accepted by the real CLI and is checked or safely ignored by
/// [`matches_schema`].
pub fn is_supported(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return schema.is_boolean() };
    keywords.iter().all(|(keyword, value)| match keyword.as_str() {
        "properties" | "$defs" | "definitions" => {
            value.as_object().is_some_and(|schemas| schemas.values().all(is_supported))
        }
        "allOf" | "anyOf" | "oneOf" => {
            value.as_array().is_some_and(|schemas| schemas.iter().all(is_supported))
        }
        "items" | "additionalProperties" => is_supported(value),
        "$ref" | "type" | "enum" | "const" | "required" | "minimum" | "maximum" | "minItems"
        | "maxItems" | "minLength" | "maxLength" => true,
        "title" | "description" | "default" | "examples" | "format" => true,
        _ => false,
    })
}

/// `root` is the whole schema, in which a `$ref` is looked up.
pub fn matches_schema(value: &Value, schema: &Value, root: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return *schema == true };
    let items = value.as_array();
    let mut fields = value.as_object().into_iter().flatten();
    let length = value.as_str().map(|text| text.chars().count() as f64);
    let count = items.map(|items| items.len() as f64);

    let fields_match = fields.all(|(name, field)| {
        let field_schema = schema["properties"].get(name).or(keywords.get("additionalProperties"));
        field_schema.is_none_or(|field_schema| matches_schema(field, field_schema, root))
    });
    fields_match
        && keywords.iter().all(|(keyword, rule)| {
            let listed = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
            let count_matches =
                || listed.iter().filter(|schema| matches_schema(value, schema, root)).count();
            let meets_minimum = |actual: Option<f64>| actual.is_none() || actual >= rule.as_f64();
            let meets_maximum = |actual: Option<f64>| actual <= rule.as_f64();
            match keyword.as_str() {
                "$ref" => (rule.as_str().and_then(|path| root.pointer(path.strip_prefix('#')?)))
                    .is_some_and(|schema| matches_schema(value, schema, root)),
                "type" => listed.iter().any(|name| has_type(value, name)),
                "enum" => listed.contains(value),
                "const" => rule == value,
                "required" => value.as_object().is_none_or(|object| {
                    listed.iter().filter_map(Value::as_str).all(|name| object.contains_key(name))
                }),
                "items" => items.into_iter().flatten().all(|item| matches_schema(item, rule, root)),
                "allOf" => count_matches() == listed.len(),
                "anyOf" => count_matches() > 0,
                "oneOf" => count_matches() == 1,
                "minimum" => meets_minimum(value.as_f64()),
                "maximum" => meets_maximum(value.as_f64()),
                "minItems" => meets_minimum(count),
                "maxItems" => meets_maximum(count),
                "minLength" => meets_minimum(length),
                "maxLength" => meets_maximum(length),
                _ => true,
            }
        })
}

fn has_type(value: &Value, name: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
