//! The JSON files of an export, which is a ZIP file or a directory.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::budget::ReadBudget;
use super::{ExportError, MAX_FILE_BYTES, MAX_FILES};

/// Allows two parent directories above an Enterprise Grid export's `teams/<workspace>/<channel>`.
const MAX_DIRECTORY_DEPTH: usize = 5;

pub struct FileEntry {
    /// Separated by `/`, and empty at the top level.
    pub directory: String,
    pub name: String,
    location: FileLocation,
}

enum FileLocation {
    Disk(PathBuf),
    Zip(usize),
}

impl FileEntry {
    pub fn format_path(&self) -> String {
        format!("{}/{}", self.directory, self.name).trim_start_matches('/').to_owned()
    }
}

pub enum FileError {
    /// Affects only this file. Contains the reason, as a clause whose subject is the file.
    Invalid(String),
    LimitExceeded(ExportError),
}

impl From<ExportError> for FileError {
    fn from(error: ExportError) -> Self {
        Self::LimitExceeded(error)
    }
}

pub struct ExportFiles {
    zip: Option<ZipArchive<LazyFile>>,
}

impl ExportFiles {
    pub fn open(path: &Path) -> Result<(Self, Vec<FileEntry>), ExportError> {
        let to_open_error = |cause| ExportError::OpenFailed { path: path.to_owned(), cause };
        let mut entries = Vec::new();
        if path.is_dir() {
            list_directory(path, "", 0, &mut entries)?;
            return Ok((Self { zip: None }, entries));
        }
        let mut magic_bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(2).read_to_end(&mut magic_bytes))
            .map_err(to_open_error)?;
        if magic_bytes != b"PK" {
            return Err(ExportError::NotZip(path.to_owned()));
        }
        let zip = ZipArchive::new(LazyFile { path: path.to_owned(), file: None })
            .map_err(|_| ExportError::CorruptZip(path.to_owned()))?;
        if zip.len() > MAX_FILES {
            return Err(ExportError::TooManyFiles);
        }
        for (index, (raw, decoded)) in zip.file_names_raw().zip(zip.file_names()).enumerate() {
            // Slack writes UTF-8 names without setting the UTF-8 flag.
            let path = str::from_utf8(raw).map(Cow::Borrowed).or(decoded).unwrap_or_default();
            let parts = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
            let parts: Vec<&str> = parts.collect();
            if let [directory @ .., name] = &parts[..]
                && is_json(name)
                && !parts.iter().any(|part| is_ignored_name(part))
            {
                let (directory, name) = (directory.join("/"), name.to_lowercase());
                entries.push(FileEntry { directory, name, location: FileLocation::Zip(index) });
            }
        }
        Ok((Self { zip: Some(zip) }, entries))
    }

    /// Calls `parse` with the text of `entry`.
    pub fn read_file<T>(
        &self,
        entry: &FileEntry,
        budget: &ReadBudget,
        parse: impl FnOnce(&str) -> Result<T, FileError>,
    ) -> Result<T, FileError> {
        let bytes = match (&entry.location, self.zip.clone()) {
            (FileLocation::Zip(index), Some(mut zip)) => {
                let file = zip.by_index(*index).map_err(to_read_error)?;
                let size = file.size();
                read_within_limits(file, size, entry, budget)?
            }
            (FileLocation::Disk(path), _) => {
                let file = File::open(path).map_err(to_read_error)?;
                let size = file.metadata().map_err(to_read_error)?.len();
                read_within_limits(file, size, entry, budget)?
            }
            (FileLocation::Zip(_), None) => {
                unreachable!("a ZIP entry requires an open ZIP archive")
            }
        };
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => parse(&text),
            _ => Err(FileError::Invalid("is not UTF-8 text".to_owned())),
        }
    }
}

/// The `size` that a ZIP file declares is untrusted, so decompression stops once it is exceeded.
fn read_within_limits(
    file: impl Read,
    size: u64,
    entry: &FileEntry,
    budget: &ReadBudget,
) -> Result<Vec<u8>, FileError> {
    if size > MAX_FILE_BYTES {
        return Err(ExportError::FileTooLarge(entry.format_path()).into());
    }
    budget.consume_bytes(size)?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(size + 1).read_to_end(&mut bytes).map_err(to_read_error)?;
    if bytes.len() as u64 > size {
        return Err(FileError::Invalid("is larger than its stated size".to_owned()));
    }
    Ok(bytes)
}

fn to_read_error(cause: impl std::fmt::Display) -> FileError {
    FileError::Invalid(format!("cannot be read ({cause})"))
}

fn list_directory(
    path: &Path,
    directory: &str,
    depth: usize,
    entries: &mut Vec<FileEntry>,
) -> Result<(), ExportError> {
    let to_open_error = |cause| ExportError::OpenFailed { path: path.to_owned(), cause };
    for child in fs::read_dir(path).map_err(to_open_error)? {
        let child = child.map_err(to_open_error)?;
        let name = child.file_name().to_string_lossy().into_owned();
        if is_ignored_name(&name) {
            continue;
        }
        if is_json(&name) {
            let location = FileLocation::Disk(child.path());
            entries.push(FileEntry {
                directory: directory.to_owned(),
                name: name.to_lowercase(),
                location,
            });
        } else if depth < MAX_DIRECTORY_DEPTH && child.path().is_dir() {
            let subdirectory = format!("{directory}/{name}");
            list_directory(
                &child.path(),
                subdirectory.trim_start_matches('/'),
                depth + 1,
                entries,
            )?;
        }
        if entries.len() > MAX_FILES {
            return Err(ExportError::TooManyFiles);
        }
    }
    Ok(())
}

fn is_json(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// Matches Finder's metadata and slackdump's directory of uploaded files.
fn is_ignored_name(name: &str) -> bool {
    name.starts_with('.') || matches!(name, "__MACOSX" | "__uploads")
}

/// A file that each clone reopens, so that threads can decompress in parallel.
struct LazyFile {
    path: PathBuf,
    file: Option<BufReader<File>>,
}

impl LazyFile {
    fn get_or_open_file(&mut self) -> io::Result<&mut BufReader<File>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => BufReader::new(File::open(&self.path)?),
        };
        Ok(self.file.insert(file))
    }
}

impl Clone for LazyFile {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), file: None }
    }
}

impl Read for LazyFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.get_or_open_file()?.read(buffer)
    }
}

impl Seek for LazyFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.get_or_open_file()?.seek(position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.get_or_open_file()?.stream_position()
    }
}
