//! The folder of reports: what is stored in it, and what is made from that.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Details, Summary, View, html, junit, markdown};
use crate::doc::{Diagnostic, Result};
use crate::files::write_atomically;

const SUMMARY: &str = "summary.json";
const DETAILS: &str = "details.json";
const MARKDOWN: &str = "report.md";
const PAGE: &str = "report.html";
const JUNIT: &str = "junit.xml";

/// Each file, and what ours has near its start.
const FILES: [(&str, &str); 5] = [
    (SUMMARY, "\"format\""),
    (DETAILS, "\"format\""),
    (MARKDOWN, " bit for bit, "),
    (PAGE, "<title>Twinsor"),
    (JUNIT, "name=\"twinsor\""),
];
const START: u64 = 1024;

/// The version of `details.json`.
const FORMAT: u32 = 1;

/// All that is stored of a run.
pub struct Record {
    pub summary: Summary,
    pub details: Details,
}

pub struct Folder(pub PathBuf);

/// The summary that `path` means, as a file or as a folder.
pub fn summary_at(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(SUMMARY) } else { path.into() }
}

fn digest(summary: &str) -> String {
    blake3::hash(summary.as_bytes()).to_string()
}

impl Record {
    /// The text of the summary, to which the details are now tied.
    pub fn seal(&mut self) -> Result<String> {
        let text = self.summary.finish()?;
        (self.details.format, self.details.summary) = (FORMAT, digest(&text));
        Ok(text)
    }

    /// From a folder of reports, or from the summary in one. The error says why there are no details.
    pub fn read(path: &Path) -> Result<(Self, Option<Diagnostic>)> {
        let path = summary_at(path);
        let (summary, text) = Summary::read(&path)?;
        let path = path.with_file_name(DETAILS);
        let read = || -> std::result::Result<Details, String> {
            let bytes = fs::read(&path).map_err(|cause| cause.to_string())?;
            let details: Details = serde_json::from_slice(&bytes)
                .map_err(|cause| format!("it is damaged, or from another version: {cause}"))?;
            match details.format {
                FORMAT if details.summary == digest(&text) => Ok(details),
                FORMAT => Err("it is from another run than the summary beside it".into()),
                other => Err(format!("it has format {other}, and this Twinsor reads {FORMAT}")),
            }
        };
        Ok(match read() {
            Ok(details) => (Self { summary, details }, None),
            Err(cause) => (
                Self { summary, details: Details::default() },
                Some(Diagnostic::io("read", &path, cause)),
            ),
        })
    }
}

impl Folder {
    /// The summary goes first, since it marks a folder as complete.
    pub fn discard(&self) -> Result<()> {
        let paths = FILES.into_iter().map(|(file, _)| self.0.join(file));
        paths.filter(|path| path.symlink_metadata().is_ok()).try_for_each(|path| {
            fs::remove_file(&path).map_err(|cause| Diagnostic::io("replace", &path, cause))
        })
    }

    /// A file with the name of a report that some other program wrote.
    pub fn foreign_file(&self) -> Option<&'static str> {
        let is_foreign = |(name, mark): &(&str, &str)| {
            let mut start = Vec::new();
            let file = fs::File::open(self.0.join(name));
            file.and_then(|file| file.take(START).read_to_end(&mut start)).is_ok()
                && !String::from_utf8_lossy(&start).contains(mark)
        };
        FILES.into_iter().find(is_foreign).map(|(name, _)| name)
    }

    pub fn page(&self) -> PathBuf {
        self.0.join(PAGE)
    }

    /// Writes the files for people.
    pub fn render(&self, view: &View) -> Result<()> {
        self.write(MARKDOWN, &markdown::render(view))?;
        self.write(PAGE, &html::render(view))?;
        self.write(JUNIT, &junit::render(view))
    }

    /// `summary` is what `Record::seal` gave. It goes last, so that it marks a folder as complete.
    pub fn store(&self, record: &Record, summary: &str) -> Result<()> {
        let details = serde_json::to_string(&record.details)
            .map_err(|cause| Diagnostic::io("write", &self.0.join(DETAILS), cause))?;
        self.write(DETAILS, &details)?;
        self.write(SUMMARY, summary)
    }

    fn write(&self, file: &str, text: &str) -> Result<()> {
        write_atomically(&self.0.join(file), text.as_bytes())
    }
}
