//! NumPy's `.npz`: a zip archive of npy files.

use std::io::{Cursor, Read, Seek};

use indexmap::IndexMap;
use zip::ZipArchive;

use super::{Array, npy};

/// An archive may unpack to this many bytes, or to this many times its own size. Real data
/// hardly compresses; zeros, of which a zip bomb is made, do so a thousandfold.
const ALWAYS_UNPACKED: u64 = 256 << 20;
const MAX_RATIO: u64 = 100;

/// The most bytes that `size` bytes may stand for.
pub fn most_unpacked(size: usize) -> u64 {
    ALWAYS_UNPACKED.max(MAX_RATIO.saturating_mul(size as u64))
}

pub fn damaged(cause: zip::result::ZipError) -> String {
    format!("it is cut short, or not a zip archive: {cause}")
}

/// A zip archive of `size` bytes that is safe to unpack.
pub fn open<R: Read + Seek>(file: R, size: usize) -> Result<ZipArchive<R>, String> {
    let mut archive = ZipArchive::new(file).map_err(damaged)?;
    let mut unpacked = 0u64;
    for at in 0..archive.len() {
        unpacked = unpacked.saturating_add(archive.by_index_raw(at).map_err(damaged)?.size());
    }
    if unpacked > most_unpacked(size) {
        return Err(format!(
            "its {size} bytes claim to unpack to {unpacked}, like a zip bomb; if they really do, save it uncompressed"
        ));
    }
    Ok(archive)
}

pub fn read(bytes: &[u8]) -> Result<IndexMap<String, Array>, String> {
    let mut archive = open(Cursor::new(bytes), bytes.len())?;
    let mut arrays = IndexMap::new();
    for at in 0..archive.len() {
        let entry = archive.by_index(at).map_err(damaged)?;
        let (name, size) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
        let mut data = Vec::new();
        // One byte more, to notice an entry that is longer than it claims.
        let read = entry.take(size + 1).read_to_end(&mut data).map_err(|cause| cause.to_string());
        let array =
            read.and_then(|_| npy::read(data)).map_err(|cause| format!("in {name}: {cause}"))?;
        if arrays.insert(name.strip_suffix(".npy").unwrap_or(&name).to_string(), array).is_some() {
            return Err(format!("it holds {name} twice"));
        }
    }
    Ok(arrays)
}
