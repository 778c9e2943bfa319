//! Parses the fake CLI's flags. Like the real CLI, it rejects unknown flags.

use std::collections::BTreeMap;

use serde_json::Value;

const BOOLEAN_FLAGS: &str = "-p --bare --safe-mode --restricted --strict-mcp-config --verbose \
    --disable-slash-commands --no-session-persistence --include-partial-messages";
const VALUE_FLAGS: &str = "--setting-sources --tools --permission-mode --effort --model \
    --fallback-model --max-turns --max-budget-usd --session-id --system-prompt-file \
    --json-schema --input-format --output-format";

pub struct Options {
    pub bare: bool,
    pub partial_messages: bool,
    pub has_builtin_tools: bool,
    pub model: String,
    pub fallback_model: Option<String>,
    pub max_turns: u32,
    pub max_budget_usd: f64,
    pub session_id: String,
    pub system_prompt: String,
    pub schema: Value,
}

impl Options {
    pub fn from_args(args: Vec<String>) -> Result<Self, String> {
        let mut values = BTreeMap::new();
        let mut args = args.into_iter();
        while let Some(flag) = args.next() {
            let is_listed_in = |flags: &str| flags.split(' ').any(|known| known == flag);
            let value = if is_listed_in(BOOLEAN_FLAGS) {
                String::new()
            } else if is_listed_in(VALUE_FLAGS) {
                args.next().ok_or(format!("option '{flag}' argument missing"))?
            } else {
                return Err(format!("unknown option '{flag}'"));
            };
            values.insert(flag, value);
        }

        let get_value =
            |flag: &str| values.get(flag).ok_or(format!("the fake CLI requires {flag}"));
        let format_invalid_option = |flag: &str| format!("option '{flag}' is invalid");
        get_value("-p").and(get_value("--verbose"))?;
        for flag in ["--input-format", "--output-format"] {
            if get_value(flag)? != "stream-json" {
                return Err(format_invalid_option(flag));
            }
        }
        let schema = serde_json::from_str(get_value("--json-schema")?);
        Ok(Self {
            bare: values.contains_key("--bare"),
            partial_messages: values.contains_key("--include-partial-messages"),
            has_builtin_tools: values.get("--tools").is_none_or(|tools| !tools.is_empty()),
            model: get_value("--model")?.clone(),
            fallback_model: values.get("--fallback-model").cloned(),
            max_turns: get_value("--max-turns")?
                .parse()
                .map_err(|_| format_invalid_option("--max-turns"))?,
            max_budget_usd: (values
                .get("--max-budget-usd")
                .map_or(Some(f64::INFINITY), |usd| usd.parse().ok()))
            .filter(|usd| *usd > 0.0)
            .ok_or(format_invalid_option("--max-budget-usd"))?,
            session_id: get_value("--session-id")?.clone(),
            system_prompt: std::fs::read_to_string(get_value("--system-prompt-file")?)
                .map_err(|_| format_invalid_option("--system-prompt-file"))?,
            schema: (schema.ok().filter(super::schema::is_supported))
                .ok_or(format_invalid_option("--json-schema"))?,
        })
    }
}
