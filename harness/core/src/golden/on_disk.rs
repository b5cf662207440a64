//! A golden whose tensors stay in its file, since that of a large model would not fit in memory.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::{Checksum, FORMAT, Golden, GoldenRecord, RECORD_KEY};
use crate::arrays::TensorFile;

pub struct GoldenFile {
    pub record: GoldenRecord,
    pub file: TensorFile,
}

impl GoldenFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = TensorFile::open(path)?;
        let record = file.metadata.get(RECORD_KEY).and_then(|text| serde_json::from_str(text).ok());
        let mut record: Value = record.unwrap_or_default();
        let stated = record.as_object_mut().and_then(|fields| fields.shift_remove("checksum"));
        if record["format"] != FORMAT || stated != Some(checksum(&record, &file)?.into()) {
            // This reads the earlier formats, and tells what is wrong with any other file.
            let golden = Golden::from_bytes(&std::fs::read(path)?).map_err(io::Error::other)?;
            let mut file = TensorFile::temporary(&std::env::temp_dir())?;
            golden.tensors.iter().try_for_each(|(name, tensor)| file.push(name, tensor))?;
            return Ok(Self { record: golden.record, file });
        }
        let record = serde_json::from_value(record)
            .map_err(|cause| io::Error::other(format!("its record is damaged: {cause}")))?;
        Ok(Self { record, file })
    }

    pub fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let mut record = json!(self.record);
        record["format"] = FORMAT.into();
        record["checksum"] = checksum(&record, &self.file)?.into();
        self.file.write(to, (RECORD_KEY, record.to_string()))
    }

    /// The golden of some of the outputs.
    pub fn only(&self, outputs: &[String]) -> io::Result<Golden> {
        let wanted: HashSet<_> = outputs.iter().map(String::as_str).collect();
        let own = self.file.tensors.iter().filter(|(key, _)| {
            wanted.contains(key.split_once('@').map_or(key.as_str(), |(output, _)| output))
        });
        let tensors = own.map(|(key, one)| Ok((key.clone(), one.read()?)));
        let record = GoldenRecord { outputs: outputs.to_vec(), ..self.record.clone() };
        let golden = Golden { record, tensors: tensors.collect::<io::Result<_>>()? };
        golden.whole().map_err(io::Error::other)
    }
}

fn checksum(record: &Value, file: &TensorFile) -> io::Result<String> {
    let mut checksum = Checksum::new(record);
    for (name, tensor) in BTreeMap::from_iter(&file.tensors) {
        checksum.add(name, &tensor.read()?);
    }
    Ok(checksum.finish())
}
