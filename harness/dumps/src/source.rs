//! The bytes of a file, which are read when they are needed.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;

use std::path::Path;
use std::sync::Arc;

use twinsor_core::diagnostic::Diagnostic;

pub trait Reader: BufRead + Seek {}
impl<T: BufRead + Seek> Reader for T {}

/// It keeps no file open, since a folder may hold more than a process can.
#[derive(Clone)]
pub struct Source {
    pub path: Arc<Path>,
    pub length: usize,
    /// For what was unpacked from the file, and is not its own bytes.
    held: Option<Arc<Vec<u8>>>,
}

pub fn unreadable(path: &Path, cause: impl Display) -> String {
    Diagnostic::io("read", path, cause).message
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, String> {
        let facts = path.metadata().map_err(|cause| unreadable(path, cause))?;
        // Reading a named pipe or a device might never end.
        if !facts.is_file() {
            return Err(unreadable(path, "it is not a regular file"));
        }
        Ok(Self { path: path.into(), length: facts.len() as usize, held: None })
    }

    pub fn of_bytes(path: &Path, bytes: Vec<u8>) -> Self {
        Self { path: path.into(), length: bytes.len(), held: Some(bytes.into()) }
    }

    /// Bytes that were unpacked from this file.
    pub fn part(&self, bytes: Vec<u8>) -> Self {
        Self::of_bytes(&self.path, bytes)
    }

    pub fn is_file(&self) -> bool {
        self.held.is_none()
    }

    pub fn unreadable(&self, cause: impl Display) -> String {
        unreadable(&self.path, cause)
    }

    pub fn reader(&self) -> Result<Box<dyn Reader + '_>, String> {
        Ok(match &self.held {
            Some(bytes) => Box::new(Cursor::new(&bytes[..])),
            None => Box::new(BufReader::new(self.file()?)),
        })
    }

    fn file(&self) -> Result<File, String> {
        File::open(&self.path).map_err(|cause| cause.to_string())
    }

    /// The place of `length` bytes from `start`, if the file has them.
    pub fn range(&self, start: u64, length: u64) -> Result<Range<usize>, String> {
        let end = start.checked_add(length).filter(|end| *end <= self.length as u64);
        let cut = || {
            let held = self.length;
            format!("it is cut short: it has {held} bytes, but claims {length} from byte {start}")
        };
        Ok(start as usize..end.ok_or_else(cut)? as usize)
    }

    pub fn read(&self, range: Range<usize>) -> Result<Vec<u8>, String> {
        let range = self.range(range.start as u64, range.len() as u64)?;
        if let Some(bytes) = &self.held {
            return Ok(bytes[range].to_vec());
        }
        let (mut file, mut bytes, length) = (self.file()?, Vec::new(), range.len());
        bytes
            .try_reserve_exact(length)
            .map_err(|_| format!("there is no memory for {length} bytes of it"))?;
        let read = file
            .seek(SeekFrom::Start(range.start as u64))
            .and_then(|_| file.take(length as u64).read_to_end(&mut bytes));
        match read.map_err(|cause| cause.to_string())? {
            read if read < length => Err("it has become shorter while it was read".into()),
            _ => Ok(bytes),
        }
    }

    pub fn all(&self) -> Result<Vec<u8>, String> {
        self.read(0..self.length)
    }

    /// At most `length` bytes of its start.
    pub fn head(&self, length: usize) -> Result<Vec<u8>, String> {
        self.read(0..length.min(self.length))
    }
}
