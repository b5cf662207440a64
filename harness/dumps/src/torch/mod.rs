//! What `torch.save` writes: a pickle, and the storages that its tensors are views of. They lie in a
//! zip archive, or before PyTorch 1.6 one after another.

mod objects;
mod pickle;
mod view;

use std::collections::HashMap;
use std::io::{Read, Seek};

use twinsor_core::arrays::npz;
use zip::{CompressionMethod, ZipArchive};

use crate::adapter::ZIP;
use crate::{Dump, Source};
use objects::Objects;
use pickle::{Node, Pickle};
use view::{Storage, StorageId};

/// The number that a legacy file starts with, as a pickle has it.
const LEGACY: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

const PICKLE: &str = "data.pkl";

pub fn is_legacy(head: &[u8]) -> bool {
    // From protocol 4 on, the length of a frame comes first.
    [2, 11].iter().any(|at| head.get(*at..).is_some_and(|rest| rest.starts_with(LEGACY)))
}

pub fn is_archive(source: &Source) -> bool {
    let archive = source.reader().ok().and_then(|reader| ZipArchive::new(reader).ok());
    archive.is_some_and(|archive| folder(&archive).is_some())
}

/// The one that all entries are in, with its slash.
fn folder<R: Read + Seek>(archive: &ZipArchive<R>) -> Option<String> {
    archive.file_names().find_map(|name| {
        let name = name.ok()?;
        let (folder, rest) = name.split_once('/')?;
        (rest == PICKLE).then(|| format!("{folder}/"))
    })
}

pub fn read(source: &Source) -> Result<Dump, String> {
    match source.head(32)? {
        head if head.starts_with(ZIP) => archive(source),
        head if is_legacy(&head) => legacy(source),
        head if head.starts_with(b"\x80") && head.len() == 32 => {
            Err("it is a bare pickle; save it with torch.save".into())
        }
        _ => Err("it is cut short, or was not written by torch.save".into()),
    }
}

fn archive(source: &Source) -> Result<Dump, String> {
    let mut archive = npz::open(source.reader()?, source.length)?;
    let folder = folder(&archive).ok_or("it is a zip archive, but not one of torch.save's")?;
    let mut record = |name: &str| {
        let Some(at) = archive.index_for_name(&format!("{folder}{name}")) else { return Ok(None) };
        let entry = archive.by_index(at).map_err(npz::damaged)?;
        // PyTorch can be told to compute no checksums.
        let (size, checksum) = (entry.size(), Some(entry.crc32()).filter(|sum| *sum != 0));
        if let (CompressionMethod::Stored, Some(start)) = (entry.compression(), entry.data_start())
        {
            let bytes = source.range(start, size)?;
            return Ok(Some(Storage { source: source.clone(), bytes, checksum }));
        }
        let mut bytes = Vec::new();
        entry
            .take(size + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| format!("in {name}: {cause}"))?;
        Ok::<_, String>(Some(Storage::of_bytes(source, bytes)))
    };
    let pickle = Pickle::read(&mut &record(PICKLE)?.ok_or("it has no pickle")?.all()?[..])?;
    let order = record("byteorder")?.map(|own| own.all()).transpose()?;
    let mut storages = HashMap::new();
    for StorageId { key, .. } in storage_ids(&pickle) {
        if !storages.contains_key(key) {
            storages.extend(record(&format!("data/{key}"))?.map(|storage| (key, storage)));
        }
    }
    Objects::flatten(source, &pickle, storages, order.is_some_and(|order| order == b"big"))
}

fn legacy(source: &Source) -> Result<Dump, String> {
    let mut reader = source.reader()?;
    let mut next = || Pickle::read(&mut reader);
    let [_magic, _version, _system, pickle, keys] = [next()?, next()?, next()?, next()?, next()?];
    let mut start = reader.stream_position().map_err(|cause| cause.to_string())?;
    let dtypes: HashMap<_, _> = storage_ids(&pickle).map(|own| (own.key, own.dtype)).collect();
    let (damaged, mut storages) = ("its list of storages is damaged", HashMap::new());
    for key in keys.list(keys.root).ok_or(damaged)? {
        let (key, dtype) =
            keys.text(*key).and_then(|key| dtypes.get_key_value(key)).ok_or(damaged)?;
        let count = source.read(source.range(start, 8)?)?;
        let count = u64::from_le_bytes(*count.first_chunk().ok_or(damaged)?);
        let bytes = source.range(start + 8, count.saturating_mul(dtype.size() as u64))?;
        start = bytes.end as u64;
        storages.insert(*key, Storage { source: source.clone(), bytes, checksum: None });
    }
    if start != source.length as u64 {
        return Err(
            "it goes on after its last storage; give each torch.save a file of its own".into()
        );
    }
    // This format is little-endian on every machine.
    Objects::flatten(source, &pickle, storages, false)
}

fn storage_ids(pickle: &Pickle) -> impl Iterator<Item = StorageId<'_>> {
    let ids = (0..pickle.nodes.len()).filter(|id| matches!(pickle.nodes[*id], Node::Persistent(_)));
    ids.filter_map(|id| StorageId::read(pickle, id).ok())
}
