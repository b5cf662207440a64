//! Tensors that stay in a file until they are needed, as a large model's do.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use safetensors::tensor::{Metadata, TensorInfo};
use twinsor_protocol::{DType, Tensor};

use super::safetensors::{PAIRS, stored_form};

/// As in safetensors' own reader.
const MAX_HEADER: u64 = 100_000_000;

/// Where a tensor's bytes lie. The file stays open, so replacing it changes nothing.
#[derive(Clone, Debug)]
pub struct OnDisk {
    pub dtype: DType,
    pub shape: Vec<usize>,
    file: Arc<File>,
    start: u64,
}

impl OnDisk {
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    pub fn read(&self) -> io::Result<Tensor> {
        let mut data = vec![0; self.bytes()];
        self.file.read_exact_at(&mut data, self.start)?;
        Ok(Tensor { dtype: self.dtype, shape: self.shape.clone(), data })
    }
}

#[derive(Debug)]
pub struct TensorFile {
    /// Those whose dtype is one of the protocol's.
    pub tensors: IndexMap<String, OnDisk>,
    pub metadata: HashMap<String, String>,
    file: Arc<File>,
    end: u64,
}

impl TensorFile {
    /// Reads the header of a safetensors file.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, mut length) = (Arc::new(File::open(path)?), [0; 8]);
        let end = file.metadata()?.len();
        let cut = || io::Error::other("its header and its length disagree; it may be cut short");
        file.read_exact_at(&mut length, 0).map_err(|_| cut())?;
        let length = Some(u64::from_le_bytes(length)).filter(|own| *own <= MAX_HEADER.min(end - 8));
        let mut header = vec![0; length.ok_or_else(cut)? as usize];
        file.read_exact_at(&mut header, 8)?;
        let table: Metadata = serde_json::from_slice(&header).map_err(|cause| {
            io::Error::other(format!("it is not a valid safetensors file: {cause}"))
        })?;
        let first = 8 + header.len() as u64;
        if table.data_len() as u64 != end - first {
            return Err(cut());
        }
        let place = |name: String| {
            let info = table.info(&name)?;
            let dtype = DType::from_safetensors(&info.dtype.to_string())?;
            let (file, start) = (file.clone(), first + info.data_offsets.0 as u64);
            let (name, dtype, shape) = match (name.strip_suffix(PAIRS), &info.shape[..]) {
                (Some(name), [shape @ .., 2]) if dtype == DType::F64 => {
                    (name, DType::Complex128, shape)
                }
                (_, shape) => (name.as_str(), dtype, shape),
            };
            Some((name.to_owned(), OnDisk { dtype, shape: shape.to_vec(), file, start }))
        };
        let tensors = table.offset_keys().into_iter().filter_map(place).collect();
        Ok(Self { tensors, metadata: table.metadata().clone().unwrap_or_default(), file, end })
    }

    /// An empty one with no name, on the disk of `folder`, since /tmp is often memory.
    pub fn temporary(folder: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let file = Arc::new(tempfile::tempfile_in(folder)?);
        Ok(Self { tensors: IndexMap::new(), metadata: HashMap::new(), file, end: 0 })
    }

    /// Adds a tensor to a temporary one.
    pub fn push(&mut self, name: &str, tensor: &Tensor) -> io::Result<()> {
        self.file.write_all_at(&tensor.data, self.end)?;
        let (dtype, shape, file) = (tensor.dtype, tensor.shape.clone(), self.file.clone());
        self.tensors.insert(name.into(), OnDisk { dtype, shape, file, start: self.end });
        self.end += tensor.data.len() as u64;
        Ok(())
    }

    pub fn get(&self, name: &str) -> io::Result<Tensor> {
        self.tensors.get(name).ok_or_else(|| io::Error::other(format!("it lacks `{name}`")))?.read()
    }

    /// As safetensors, with one entry of metadata.
    pub fn write(&self, to: &mut impl Write, (key, value): (&str, String)) -> io::Result<()> {
        // The widest come first, so that each is aligned.
        let mut tensors = Vec::from_iter(&self.tensors);
        tensors.sort_by_key(|(name, own)| (std::cmp::Reverse(own.dtype.size()), *name));
        let (mut infos, mut end) = (Vec::new(), 0);
        for (name, own) in &tensors {
            let (name, dtype, shape) =
                stored_form(name, own.dtype, &own.shape).map_err(io::Error::other)?;
            infos.push((name, TensorInfo { dtype, shape, data_offsets: (end, end + own.bytes()) }));
            end += own.bytes();
        }
        let table = Metadata::new(Some([(key.into(), value)].into()), infos);
        let mut header = serde_json::to_vec(&table.map_err(io::Error::other)?)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        to.write_all(&(header.len() as u64).to_le_bytes())?;
        to.write_all(&header)?;
        tensors.into_iter().try_for_each(|(_, own)| to.write_all(&own.read()?.data))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_in_turn_reads_whole_and_in_turn_but_not_when_cut_short() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut file) =
            (folder.path().join("a"), TensorFile::temporary(folder.path()).unwrap());
        let tensors = [("b", DType::U8, 3), ("z", DType::Complex128, 2), ("e", DType::F32, 0)].map(
            |(name, dtype, count)| {
                let data = (0..count * dtype.size()).map(|at| at as u8).collect();
                (name, Tensor { dtype, shape: vec![count], data })
            },
        );
        tensors.iter().for_each(|(name, tensor)| file.push(name, tensor).unwrap());
        let mut bytes = Vec::new();
        file.write(&mut bytes, ("key", "value".into())).unwrap();
        std::fs::write(&path, &bytes).unwrap();
        let (whole, opened) = (crate::arrays::safetensors::read(&bytes), TensorFile::open(&path));
        let (whole, opened) = (whole.unwrap(), opened.unwrap());
        assert_eq!((&whole.metadata["key"][..], &opened.metadata["key"][..]), ("value", "value"));
        for (name, tensor) in &tensors {
            assert_eq!((&whole.arrays[*name].tensor, &opened.get(name).unwrap()), (tensor, tensor));
        }
        for length in 0..bytes.len() {
            std::fs::write(&path, &bytes[..length]).unwrap();
            assert!(TensorFile::open(&path).is_err(), "{length}");
        }
    }
}
