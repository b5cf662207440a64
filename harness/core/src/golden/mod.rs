//! A golden: PyTorch's answer to one case, with all that is needed to judge another answer.

mod law;
pub mod migrate;
mod on_disk;
mod part;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use twinsor_protocol::wire::InputHeader;
use twinsor_protocol::{Input, Tensor};

pub use self::law::{Family, Law};
pub use self::on_disk::GoldenFile;
pub use self::part::{FIELD_COLUMNS, Part};
use crate::answer::Tensors;
use crate::arrays::safetensors::{self, Contents};
use crate::case::{Case, CaseKind, CustomOp};
use crate::element::count;
use crate::program::{Program, ProgramKind, Role, Traced, strided};

/// The version of a golden's file.
const FORMAT: u64 = 2;

/// The key of our record in a file's metadata.
pub const RECORD_KEY: &str = "twinsor";

/// The version of the files of the current tree.
pub const CURRENT_FORMAT: u32 = 1;

/// By the op's name, and then by the path from the folder of the op's file. One that ends in a
/// slash stands for the names in that folder.
pub type Imports = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, Default)]
pub struct Golden {
    pub record: GoldenRecord,
    /// The outputs, and their [`Part`]s.
    pub tensors: Tensors,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GoldenRecord {
    pub case: String,
    /// A digest of the program and its inputs.
    pub content: String,
    pub provenance: Provenance,
    /// The outputs, in execution order.
    pub outputs: Vec<String>,
    pub trace: Vec<Traced>,
    /// The strides of each tensor that runners get from `prepare`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub prepared: IndexMap<String, Vec<usize>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub imports: Imports,
    /// For each module of a model, the outputs that it hands on.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub layers: IndexMap<String, Vec<String>>,
    /// The kinds of arithmetic that there are budgets for.
    #[serde(rename = "models")]
    pub arithmetics: BTreeSet<String>,
    /// The kinds of [`Part::Variants`] that were asked for. PyTorch may have given none.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub variants: BTreeSet<String>,
    /// PyTorch's message, if it refuses the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// The outputs whose order PyTorch leaves open.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub orders: BTreeMap<String, Order>,
    /// The outputs that hold indices, where others than PyTorch's are valid too.
    #[serde(default, rename = "picks", skip_serializing_if = "BTreeMap::is_empty")]
    pub index_orders: BTreeMap<String, IndexOrder>,
    /// Those of the calls that draw random numbers, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub laws: Vec<Law>,
    /// What the codes of [`Part::Reasons`] mean.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<u8, String>,
    /// Why the case expects to be inconclusive, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inconclusive: Option<String>,
    /// Whether the case forbade taking its steps alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_alone: bool,
    /// For each output where PyTorch itself strays from the truth, how.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub flags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// A digest of the oracle's sources.
    pub oracle: String,
    pub torch: String,
}

/// Values that may come in any order along `dim`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Order {
    pub dim: usize,
    /// Only for indices of format 1 can this be false.
    pub unordered: bool,
}

/// Indices that stand at some places in the order of each lane of an operand. Their [`Part`]s tell
/// which places, and which orders are valid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexOrder {
    pub arrangement: Arrangement,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beside: Option<Beside>,
}

/// How the indices of one lane follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrangement {
    /// In the order of what they point at.
    ByKey,
    Any,
    /// By their own size.
    Rising,
    Falling,
}

/// An output with a value for each index, which rises or falls along the order of the lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Beside {
    pub output: String,
    pub falls: bool,
}

impl Golden {
    /// The digest of all that PyTorch's answer to `case` depends on.
    pub fn content(case: &Case, Program { inputs, kind, .. }: &Program) -> String {
        let headers: Vec<_> = inputs.iter().map(InputHeader::from).collect();
        let mut digest = Self::digest_of_program(case, kind, &headers);
        // `prepare` also sees the rows that are in no batch.
        let is_cut = case.train().is_some() && !case.prepare.is_empty();
        let whole = if is_cut { case.materialize() } else { Vec::new() };
        inputs
            .iter()
            .chain(&whole)
            .fold(&mut digest, |digest, input| digest.update(&input.storage))
            .finalize()
            .to_string()
    }

    /// The same for a case that has a [`Program::outline`], with one input in memory at a time.
    pub fn content_of_model(case: &Case) -> std::io::Result<String> {
        let inputs = || case.inputs.iter().map(|input| input.read(case.random(&input.name)));
        let headers = inputs().map(|input| Ok(InputHeader::from(&input?)));
        let headers = headers.collect::<std::io::Result<Vec<_>>>()?;
        let mut digest = Self::digest_of_program(case, &ProgramKind::Ops, &headers);
        for input in inputs() {
            digest.update(&input?.storage);
        }
        Ok(digest.finalize().to_string())
    }

    fn digest_of_program(
        case: &Case,
        kind: &ProgramKind,
        headers: &[InputHeader],
    ) -> blake3::Hasher {
        let program =
            json!([case.id, case.seed, headers, case.steps, case.outputs, case.grad, case.raises]);
        let mut digest = blake3::Hasher::new();
        digest.update(program.to_string().as_bytes());
        if let ProgramKind::Training(training) = kind {
            digest.update(json!(training).to_string().as_bytes());
        }
        if let CaseKind::Model { layers, alone } = &case.kind
            && (*alone || !layers.is_empty())
        {
            digest.update(json!([alone, layers]).to_string().as_bytes());
        }
        if !case.prepare.is_empty() || !case.custom.is_empty() {
            let custom: Vec<_> = case.custom.iter().map(CustomOp::content).collect();
            digest.update(json!([case.prepare, custom]).to_string().as_bytes());
        }
        if !case.shortcut.is_empty() {
            digest.update(json!(case.shortcut).to_string().as_bytes());
        }
        digest
    }

    /// The inputs that `prepare` has made.
    pub fn prepared(&self) -> Result<Vec<Input>, String> {
        let input = |(name, strides): (&String, &Vec<usize>)| {
            let value = self.part(name, Part::Prepared);
            (value.and_then(|value| strided(name, value, strides)))
                .ok_or_else(|| format!("the golden has no fitting `{}`", Part::Prepared.key(name)))
        };
        self.record.prepared.iter().map(input).collect()
    }

    /// `program` as it was when this was made of it. Steps are taken alone only if both have them.
    pub fn resolve(&mut self, program: Program, case: &Case) -> Program {
        let mut program = program.resolve(case, &self.record.trace);
        if case.is_never_alone() {
            self.record.outputs.retain(|name| !Role::Alone.is(name));
        } else if !self.record.outputs.iter().any(|name| Role::Alone.is(name)) {
            program.drop_optional_twins();
        }
        program
    }

    /// The name of the budgets for `arithmetic`. There are none for what has no bearing here.
    pub fn budgets_for<'a>(&self, arithmetic: &'a str) -> &'a str {
        let names = [arithmetic, without_tf32(arithmetic)];
        names.into_iter().find(|name| self.record.arithmetics.contains(*name)).unwrap_or("")
    }

    /// That part of the tensor `name`, under the default arithmetic.
    pub fn part(&self, name: &str, part: Part) -> Option<&Tensor> {
        self.part_under(name, part, "")
    }

    pub fn part_under(&self, name: &str, part: Part, arithmetic: &str) -> Option<&Tensor> {
        self.tensors.get(&part.key_under(name, self.budgets_for(arithmetic)))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        let mut record = json!(self.record);
        record["format"] = FORMAT.into();
        record["checksum"] = checksum(&record, &self.tensors).into();
        safetensors::write(&self.tensors, (RECORD_KEY, record.to_string()))
    }

    /// `None` if the file is not meant as a golden.
    pub fn from_contents(contents: &Contents) -> Option<Result<Self, String>> {
        let tensors =
            contents.arrays.iter().map(|(name, array)| (name.clone(), array.tensor.clone()));
        Self::stored_record(contents).map(|record| Self::checked(record, tensors.collect()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let contents = safetensors::read(bytes)?;
        let record = Self::stored_record(&contents).ok_or("it is not a golden of Twinsor's")?;
        Self::checked(
            record,
            contents.arrays.into_iter().map(|(name, array)| (name, array.tensor)).collect(),
        )
    }

    /// A file of the current tree has a record too, but no checksum.
    fn stored_record(contents: &Contents) -> Option<Value> {
        let record: Value = serde_json::from_str(contents.metadata.get(RECORD_KEY)?).ok()?;
        (record.get("checksum").is_some() || record["format"] != CURRENT_FORMAT).then_some(record)
    }

    fn checked(mut record: Value, tensors: Tensors) -> Result<Self, String> {
        let format = record["format"].as_u64().filter(|format| (1..=FORMAT).contains(format));
        let format = format.ok_or_else(|| {
            format!("it has format {}, and this Twinsor reads up to {FORMAT}", record["format"])
        })?;
        let stated = record.as_object_mut().and_then(|fields| fields.shift_remove("checksum"));
        if stated != Some(checksum(&record, &tensors).into()) {
            return Err("it is damaged: its checksum does not match".into());
        }
        let record = serde_json::from_value(record)
            .map_err(|error| format!("its record is damaged: {error}"))?;
        let mut golden = Self { record, tensors };
        if format == 1 {
            migrate::from_format_1(&mut golden)?;
        }
        golden.whole()
    }

    /// Checks what the judge relies on.
    pub fn whole(self) -> Result<Self, String> {
        if let Some(name) =
            self.record.outputs.iter().find(|name| !self.tensors.contains_key(*name))
        {
            return Err(format!("it lacks `{name}`"));
        }
        for (name, tensor) in &self.tensors {
            let Some((output, part, arithmetic)) = Part::parse(name) else { continue };
            let like = match part {
                Some(Part::Prepared | Part::Fields) => continue,
                Some(Part::Decoded) => {
                    self.tensors.get(output).filter(|own| own.data == tensor.data)
                }
                Some(Part::Limits) => {
                    let own = self.tensors.get(output).filter(|own| count(own) > 0);
                    let rows = own.map(|own| count(own) / own.shape.last().unwrap_or(&1));
                    let fits = |rows| tensor.shape == [1, 4] || tensor.shape == [1 + rows, 4];
                    Some(tensor).filter(|_| rows.is_some_and(fits))
                }
                // Flushed inputs may give another shape, which the judge checks.
                Some(Part::Variants) if arithmetic == "flushed" => continue,
                Some(Part::Variants) => {
                    let fits = |own: &&Tensor| tensor.shape.get(1..) == Some(&own.shape);
                    self.tensors.get(output).filter(fits).and(Some(tensor))
                }
                Some(Part::Low | Part::High) => self.part_under(output, Part::Low, arithmetic),
                Some(Part::Labels) => self.part(output, Part::Low),
                _ => self.tensors.get(output),
            };
            if like.is_none_or(|like| count(like) != count(tensor)) {
                return Err(format!("`{name}` does not fit `{output}`"));
            }
        }
        Ok(self)
    }
}

/// The same arithmetic for a program with no f32.
pub fn without_tf32(arithmetic: &str) -> &str {
    arithmetic.trim_start_matches("tf32").trim_start_matches('+')
}

fn checksum(record: &Value, tensors: &Tensors) -> String {
    let mut checksum = Checksum::new(record);
    BTreeMap::from_iter(tensors).into_iter().for_each(|(name, tensor)| checksum.add(name, tensor));
    checksum.finish()
}

/// Of a record, and of its tensors in the order of their names.
struct Checksum(blake3::Hasher);

impl Checksum {
    fn new(record: &Value) -> Self {
        Self(blake3::Hasher::new().update(record.to_string().as_bytes()).clone())
    }

    fn add(&mut self, name: &str, tensor: &Tensor) {
        self.0.update(json!([name, tensor.dtype, tensor.shape]).to_string().as_bytes());
        self.0.update(&tensor.data);
    }

    fn finish(self) -> String {
        self.0.finalize().to_string()
    }
}
