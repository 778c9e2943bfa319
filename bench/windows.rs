//! Loads the three real time windows and formats them as the peers would for a model.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use triage_core::id::Ts;

use crate::peers::{get_data_path, read_json};

/// The CSV header of slack-mcp-server's responses.
const CSV_COLUMNS: &str = "MsgID,UserID,UserName,RealName,Channel,ThreadTs,Text,Time,Reactions,\
                           BotName,FileCount,AttachmentIDs,HasMedia,Cursor";

pub struct TimeWindow {
    /// The flags that select this window in `brief` and `preview`.
    pub flags: String,
    pub messages: Vec<Message>,
}

pub struct Message {
    pub raw: Value,
    pub channel: String,
    /// From `users.json`.
    user: Value,
}

pub fn load_windows() -> Vec<TimeWindow> {
    as_json_array(&read_json(get_data_path("windows.json"))["windows"])
        .iter()
        .map(TimeWindow::from_json)
        .collect()
}

/// Returns the messages of each channel of `export` for whose name `is_selected` holds.
pub fn load_messages(export: &Path, is_selected: impl Fn(&Value) -> bool) -> Vec<Message> {
    let (users, channels) =
        (read_json(export.join("users.json")), read_json(export.join("channels.json")));
    let users: HashMap<_, _> =
        as_json_array(&users).iter().map(|user| (&user["id"], user)).collect();

    let mut messages = Vec::new();
    for channel in as_json_array(&channels).iter().filter(|channel| is_selected(&channel["name"])) {
        let days = std::fs::read_dir(export.join(as_json_str(&channel["name"]))).unwrap();
        let days = days.map(|day| read_json(day.unwrap().path()));
        messages.extend(days.flat_map(|day| as_json_array(&day).to_vec()).map(|raw| Message {
            channel: as_json_str(&channel["id"]).to_owned(),
            user: users.get(&raw["user"]).copied().cloned().unwrap_or_default(),
            raw,
        }));
    }
    messages
}

pub fn as_json_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn as_json_str(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl TimeWindow {
    fn from_json(window: &Value) -> Self {
        let export: PathBuf = get_data_path(as_json_str(&window["path"]));
        let [since, until] = ["since", "until"].map(|end| as_json_str(&window[end]));
        let time_range = since.parse().unwrap()..until.parse().unwrap();
        let mut messages =
            load_messages(&export, |name| as_json_array(&window["channels"]).contains(name));
        messages.retain(|message| time_range.contains(&message.get_timestamp()));
        messages.sort_by_key(|message| (message.channel.clone(), message.get_timestamp()));
        assert_eq!(messages.len(), window["messages"]);
        Self {
            flags: format!("--export {} --since {since} --until {until}", export.display()),
            messages,
        }
    }

    pub fn format_bare_text(&self) -> String {
        self.format_lines(|message| message.get_text().to_owned())
    }

    pub fn format_transcript(&self) -> String {
        self.format_lines(|message| {
            format!("{}: {}", message.get_author_name(), message.get_text())
        })
    }

    fn format_lines(&self, format_line: impl Fn(&Message) -> String) -> String {
        self.messages.iter().map(format_line).collect::<Vec<_>>().join("\n")
    }
}

pub fn format_csv(messages: &[Message]) -> String {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(CSV_COLUMNS.split(',')).unwrap();
    for message in messages {
        let (raw, files) = (&message.raw, as_json_array(&message.raw["files"]));
        let reactions = as_json_array(&raw["reactions"]).iter();
        let reactions: Vec<_> = reactions
            .map(|reaction| format!("{}:{}", as_json_str(&reaction["name"]), reaction["count"]))
            .collect();
        let attached = as_json_array(&raw["attachments"])
            .iter()
            .flat_map(|attachment| [&attachment["title"], &attachment["text"]]);
        let texts: Vec<_> =
            [&raw["text"]].into_iter().chain(attached).filter_map(Value::as_str).collect();
        let record = [
            as_json_str(&raw["ts"]),
            as_json_str(&raw["user"]),
            as_json_str(&message.user["name"]),
            message.get_author_name(),
            &message.channel,
            as_json_str(&raw["thread_ts"]),
            &texts.join(" "),
            &format!("{:.0}", message.get_timestamp()),
            &reactions.join("|"),
            as_json_str(&raw["bot_profile"]["name"]),
            &files.len().to_string(),
            &files.iter().map(|file| as_json_str(&file["id"])).collect::<Vec<_>>().join(","),
            &(!files.is_empty()).to_string(),
            "",
        ];
        table.write_record(record).unwrap();
    }
    String::from_utf8(table.into_inner().unwrap()).unwrap()
}

impl Message {
    pub fn get_text(&self) -> &str {
        as_json_str(&self.raw["text"])
    }

    fn get_author_name(&self) -> &str {
        let names = [&self.user["real_name"], &self.user["name"], &self.raw["username"]];
        names.into_iter().find_map(Value::as_str).unwrap_or("bot")
    }

    pub fn get_timestamp(&self) -> jiff::Timestamp {
        as_json_str(&self.raw["ts"]).parse::<Ts>().unwrap().to_timestamp()
    }
}
