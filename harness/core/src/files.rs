//! Reading text, and writing that survives a kill, stays in our own folders, and keeps two runs apart.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::diagnostic::{Diagnostic, Notice, Notify, Result};
use crate::text::shown;

/// The start of the name of a file that is still being written.
const UNFINISHED: &str = ".twinsor-";

/// The characters that make such a name unique.
const RANDOM: usize = 6;

pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| Diagnostic::io("read", path, cause))?;
    twinsor_table::decode(&bytes).map_err(|cause| Diagnostic::io("read", path, cause))
}

/// A file that is written in full, and is gone unless it is put in its place.
pub struct Staged<'a> {
    file: tempfile::NamedTempFile,
    path: &'a Path,
}

impl<'a> Staged<'a> {
    pub fn new(path: &'a Path, bytes: &[u8]) -> Result<Self> {
        Self::filled_by(path, |file| file.write_all(bytes))
    }

    pub fn filled_by(
        path: &'a Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<Self> {
        let write = || -> io::Result<Self> {
            // A file keeps its mode. A link is replaced, not written through.
            let old = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
            let folder = path.parent().unwrap_or(Path::new("."));
            let mode = old.map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
            let create = || {
                tempfile::Builder::new()
                    .prefix(UNFINISHED)
                    .rand_bytes(RANDOM)
                    .permissions(mode.clone())
                    .tempfile_in(folder)
            };
            let mut created = create();
            // Another run's pruning may take the folder away while it is empty.
            for _ in 0..3 {
                if created.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                    created = fs::create_dir_all(folder).and_then(|()| create());
                }
            }
            // tempfile's own errors name a file that the user never sees.
            let mut file = created.map_err(|error| io::Error::from(error.kind()))?;
            fill(file.as_file_mut())?;
            Ok(Self { file, path })
        };
        write().map_err(|cause| Diagnostic::io("write", path, cause))
    }

    pub fn replace(self) -> Result<()> {
        let placed = self.file.persist(self.path);
        placed.map(drop).map_err(|failure| Diagnostic::io("write", self.path, failure.error))
    }
}

/// A reader sees the old file or the new one, never a part.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    Staged::new(path, bytes)?.replace()
}

/// Writes a file that does not exist yet, whole or not at all.
pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let placed = Staged::new(path, bytes)?.file.persist_noclobber(path);
    placed.map(drop).map_err(|failure| Diagnostic::io("create", path, failure.error))
}

/// A file that is not there counts as removed.
pub fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Diagnostic::io("remove", file, cause))
        }
        _ => Ok(()),
    }
}

/// As `write_atomically`, for a file that belongs in the folder `own`.
pub fn write_below(own: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    check_below(own, path)?;
    write_atomically(path, bytes)
}

/// Refuses a path that a link leads out of `own`. That folder itself may be a link, as to a larger
/// disk; one inside it may have come with a checkout or an archive.
pub fn check_below(own: &Path, path: &Path) -> Result<()> {
    let mut between = path.ancestors().skip(1).take_while(|folder| *folder != own);
    match between.find(|folder| folder.is_symlink()) {
        None => Ok(()),
        Some(link) => {
            let error = Diagnostic::io("write", path, format!("{} is a link", shown(link)));
            Err(error.help(format!("remove it: Twinsor follows no link inside {}", shown(own))))
        }
    }
}

/// Whether `write_atomically` is writing this file, or was when it was killed.
pub fn is_unfinished(path: &Path) -> bool {
    let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(UNFINISHED));
    rest.is_some_and(|rest| rest.len() == RANDOM && rest.bytes().all(|c| c.is_ascii_alphanumeric()))
}

/// What changes whenever a file is written or replaced, even by a copy that keeps its times.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct Stamp([i64; 6]);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let (inode, size) = (file.ino().cast_signed(), file.size().cast_signed());
        Some(Self([inode, size, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]))
    }
}

/// Whether both paths lead to one file or folder, through links of any kind.
pub fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|own| Some(own) == identity(b))
}

/// A hold on a folder. The kernel ends it with the process.
pub struct Lock {
    _folder: File,
}

impl Lock {
    /// For a hold that is too short to speak of.
    pub fn quiet(folder: &Path) -> Result<Self> {
        let file = Self::open(folder)?;
        let _ = file.lock();
        Ok(Self { _folder: file })
    }

    fn open(folder: &Path) -> Result<File> {
        let opened = fs::create_dir_all(folder).and_then(|()| File::open(folder));
        opened.map_err(|cause| Diagnostic::io("write", folder, cause))
    }

    /// Makes `folder`, and waits until no other run holds it, or only such as share it.
    pub fn new(folder: &Path, is_shared: bool, notify: Notify) -> Result<Self> {
        let file = Self::open(folder)?;
        let tried = if is_shared { file.try_lock_shared() } else { file.try_lock() };
        // Where a file system has no locks, each file is still written whole.
        if let Err(TryLockError::WouldBlock) = tried {
            notify(Notice::Waiting(folder));
            let _ = if is_shared { file.lock_shared() } else { file.lock() };
        }
        Ok(Self { _folder: file })
    }
}
