//! The channels of an export and the locations of their day files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use jiff::civil::Date;
use triage_core::id::{ChannelId, UserId};
use triage_core::text::to_single_line;
use unicode_normalization::UnicodeNormalization;

use super::ExportError;
use super::budget::ReadBudget;
use super::files::{ExportFiles, FileEntry};
use super::list::read_list_file;

const PUBLIC_LIST: &str = "channels.json";
const PRIVATE_LISTS: [&str; 3] = ["groups.json", "mpims.json", "dms.json"];
const USER_LISTS: [&str; 2] = ["users.json", "org_users.json"];
const MAX_NAMES_IN_ERROR: usize = 30;
/// The date of a message file whose name has none. Such a file may hold messages of any day.
const UNDATED: Date = Date::MIN;

pub struct Channel {
    pub id: ChannelId,
    /// The id, for a direct conversation.
    pub name: String,
    pub is_public: bool,
    pub is_externally_shared: bool,
    pub members: Vec<UserId>,
    /// The undated files, then the others from the oldest.
    pub day_files: Vec<(Date, FileEntry)>,
    /// No directory matched this channel and some directory matched no channel, so its messages may
    /// be missing.
    pub has_unmatched_directory: bool,
}

impl Channel {
    pub fn count_undated_files(&self) -> usize {
        self.day_files.partition_point(|(day, _)| *day == UNDATED)
    }
}

pub struct Catalog {
    pub channels: Vec<Channel>,
    pub user_lists: Vec<FileEntry>,
}

/// Day files by workspace directory, then by normalized channel directory name.
type DayFilesByDirectory = BTreeMap<String, BTreeMap<String, Vec<(Date, FileEntry)>>>;

impl Catalog {
    pub fn new(
        path: &Path,
        files: &ExportFiles,
        entries: Vec<FileEntry>,
    ) -> Result<Self, ExportError> {
        let (mut lists, mut user_lists, mut directories) =
            (Vec::new(), Vec::new(), DayFilesByDirectory::new());
        for entry in entries {
            if entry.name == PUBLIC_LIST || PRIVATE_LISTS.contains(&entry.name.as_str()) {
                lists.push(entry);
            } else if USER_LISTS.contains(&entry.name.as_str()) {
                user_lists.push(entry);
            } else if let Some(stem) = entry.name.strip_suffix(".json")
                && !stem.starts_with('.')
            {
                let day = stem.parse().unwrap_or(UNDATED);
                let (root, channel_directory) =
                    entry.directory.rsplit_once('/').unwrap_or(("", &entry.directory));
                let workspace = directories.entry(root.to_owned()).or_default();
                workspace.entry(normalize_name(channel_directory)).or_default().push((day, entry));
            }
        }
        lists.sort_by_key(FileEntry::format_path);
        user_lists.sort_by_key(FileEntry::format_path);
        let roots: BTreeSet<&str> = lists.iter().map(|list| list.directory.as_str()).collect();
        validate_single_export(path, &roots, &user_lists)?;

        let (mut channels, budget) = (Vec::new(), ReadBudget::default());
        for root in roots {
            let mut listed = Vec::new();
            for list in lists.iter().filter(|list| list.directory == root) {
                listed.extend(read_channels(files, list, &budget)?);
            }
            assign_directories(&mut listed, directories.remove(root).unwrap_or_default());
            channels.extend(listed);
        }
        Ok(Self { channels: merge_duplicate_channels(channels), user_lists })
    }

    /// Each of `references` is a name with or without `#`, an id or a link. An empty slice selects
    /// every public channel.
    pub fn select_channels(&self, references: &[String]) -> Result<Vec<&Channel>, ExportError> {
        let mut selected = Vec::new();
        if references.is_empty() {
            selected.extend(self.channels.iter().filter(|channel| channel.is_public));
            if selected.is_empty() {
                return Err(ExportError::NoPublicChannel { known: self.format_similar_names("") });
            }
        }
        for reference in references {
            let linked_id =
                reference.split_once("/archives/").and_then(|(_, id)| id.split(['/', '?']).next());
            let key = normalize_name(linked_id.unwrap_or(reference).trim().trim_start_matches('#'));
            let is_match = |channel: &&Channel| {
                normalize_name(&channel.name) == key || normalize_name(channel.id.as_str()) == key
            };
            let previous_count = selected.len();
            selected.extend(self.channels.iter().filter(is_match));
            if selected.len() == previous_count {
                let (name, known) = (to_single_line(reference), self.format_similar_names(&key));
                return Err(ExportError::UnknownChannel { name, known });
            }
        }
        let mut seen = HashSet::new();
        selected.retain(|channel| seen.insert(&channel.id));
        Ok(selected)
    }

    /// Formats the channel names, longest common prefix with `key` first.
    fn format_similar_names(&self, key: &str) -> String {
        let mut names: Vec<&str> =
            self.channels.iter().map(|channel| channel.name.as_str()).collect();
        let count_common_prefix =
            |name: &str| name.chars().zip(key.chars()).take_while(|(a, b)| a == b).count();
        names.sort_by_key(|name| std::cmp::Reverse(count_common_prefix(name)));
        let shown: Vec<_> =
            names.iter().take(MAX_NAMES_IN_ERROR).map(|name| format!("#{name}")).collect();
        match names.len() - shown.len() {
            _ if names.is_empty() => "it lists none".to_owned(),
            0 => shown.join(", "),
            omitted_count => format!("{} and {omitted_count} more", shown.join(", ")),
        }
    }
}

/// An Enterprise Grid export has one root per workspace, and one user list in a parent directory.
fn validate_single_export(
    path: &Path,
    roots: &BTreeSet<&str>,
    user_lists: &[FileEntry],
) -> Result<(), ExportError> {
    let covers_all_roots = |list: &FileEntry| {
        list.name == "org_users.json" && roots.iter().all(|root| root.starts_with(&list.directory))
    };
    if roots.is_empty() {
        return Err(ExportError::NotAnExport(path.to_owned()));
    }
    if roots.len() > 1 && !user_lists.iter().any(covers_all_roots) {
        let named =
            roots.iter().take(MAX_NAMES_IN_ERROR).map(|root| to_single_line(&format!("./{root}")));
        let found = named.collect::<Vec<_>>().join(", ");
        return Err(ExportError::MultipleExports { path: path.to_owned(), found });
    }
    Ok(())
}

fn read_channels(
    files: &ExportFiles,
    list: &FileEntry,
    budget: &ReadBudget,
) -> Result<Vec<Channel>, ExportError> {
    let (mut channels, mut has_missing_id) = (Vec::new(), false);
    read_list_file(files, list, budget, |channel| {
        let id = channel.get_text("id").filter(|id| id.bytes().all(|b| b.is_ascii_alphanumeric()));
        let Some(id) = id else {
            has_missing_id = true;
            return;
        };
        let is_private = ["is_private", "is_im", "is_mpim"].iter().any(|key| channel.is_true(key));
        channels.push(Channel {
            name: to_single_line(&channel.get_text("name").unwrap_or(id.clone())).nfc().collect(),
            id: ChannelId(id.into_owned()),
            is_public: list.name == PUBLIC_LIST && !is_private,
            is_externally_shared: channel.is_true("is_ext_shared"),
            members: channel
                .get("members")
                .and_then(|members| serde_json::from_str(members.get()).ok())
                .unwrap_or_default(),
            day_files: Vec::new(),
            has_unmatched_directory: false,
        });
    })?;
    if has_missing_id {
        let cause = "lists a channel without a valid id".to_owned();
        return Err(ExportError::InvalidList { file: list.format_path(), cause });
    }
    Ok(channels)
}

fn assign_directories(
    channels: &mut [Channel],
    mut directories: BTreeMap<String, Vec<(Date, FileEntry)>>,
) {
    for channel in channels.iter_mut() {
        let by_name = directories.remove(&normalize_name(&channel.name));
        channel.day_files = by_name
            .or_else(|| directories.remove(&normalize_name(&channel.id.0)))
            .unwrap_or_default();
    }
    // Canvas comments have a directory, `FC:<id>:<title>`, but no channel.
    directories.retain(|name, _| !name.starts_with("fc:") && !name.starts_with("fc_f"));
    // The export's other lists, such as `canvases.json`, belong to no channel either.
    directories.retain(|_, files| files.iter().any(|(day, _)| *day != UNDATED));

    // A name zipped in a legacy encoding preserves only its ASCII characters. Matches on those if
    // the match is unique.
    let mut unmatched: Vec<&mut Channel> =
        channels.iter_mut().filter(|channel| channel.day_files.is_empty()).collect();
    let find_candidates = |channel: &&mut Channel| -> Vec<String> {
        let non_ascii_names =
            directories.keys().filter(|name| !name.is_ascii() && !channel.name.is_ascii());
        non_ascii_names
            .filter(|name| contains_ascii_subsequence(name, &channel.name))
            .cloned()
            .collect()
    };
    let candidates: Vec<Vec<String>> = unmatched.iter().map(find_candidates).collect();
    for (channel, names) in unmatched.iter_mut().zip(&candidates) {
        if let [name] = &names[..]
            && candidates.iter().filter(|others| others.contains(name)).count() == 1
        {
            channel.day_files = directories.remove(name).unwrap_or_default();
        }
    }
    for channel in unmatched {
        channel.has_unmatched_directory = channel.day_files.is_empty() && !directories.is_empty();
    }
}

fn contains_ascii_subsequence(directory_name: &str, name: &str) -> bool {
    let mut rest = directory_name.chars();
    name.chars()
        .filter(char::is_ascii)
        .all(|expected| rest.any(|c| c.eq_ignore_ascii_case(&expected)))
}

/// Enterprise Grid lists a shared channel in each of its workspaces. The result is sorted by name.
fn merge_duplicate_channels(mut channels: Vec<Channel>) -> Vec<Channel> {
    channels.sort_by(|a, b| a.id.cmp(&b.id));
    channels.dedup_by(|duplicate, first| {
        let is_same_id = duplicate.id == first.id;
        if is_same_id {
            first.day_files.append(&mut duplicate.day_files);
            first.is_public &= duplicate.is_public;
            first.has_unmatched_directory &= first.day_files.is_empty();
        }
        is_same_id
    });
    channels.iter_mut().for_each(|channel| channel.day_files.sort_by_key(|(day, _)| *day));
    channels.sort_by(|a, b| a.name.cmp(&b.name));
    channels
}

/// Converts `name` to lower case and NFC, since macOS may store accents decomposed.
fn normalize_name(name: &str) -> String {
    name.nfc().flat_map(char::to_lowercase).collect()
}
