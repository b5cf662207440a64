//! One sample, from the importer's record of it to a `[[case]]`.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;
use twinsor_cases as cases;
use twinsor_cases::Sweeps;
use twinsor_core::aten;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Result};
use twinsor_core::element::{Number, count};
use twinsor_protocol::{DType, Tensor};

use super::folder::ImportFolder;

/// An input with more elements gets a file, which loads faster and is shared by equal inputs.
const MAX_TYPED: usize = 32;

#[derive(Deserialize)]
pub struct Sample {
    /// Its place among the samples of its entry.
    number: usize,
    run: Vec<SampleStep>,
    inputs: IndexMap<String, SampleInput>,
    outputs: Option<Vec<String>>,
    grad: Vec<String>,
}

#[derive(Deserialize)]
struct SampleStep {
    result: Option<String>,
    op: String,
    overload: String,
    arguments: String,
}

#[derive(Deserialize)]
struct SampleInput {
    dtype: DType,
    shape: Vec<usize>,
    layout: String,
    /// Row-major.
    hex: String,
}

impl Sample {
    /// Stores its large inputs in `folder`.
    pub fn text(&self, folder: &ImportFolder) -> Result<String> {
        let lines: Vec<_> = self.run.iter().map(|line| json!(line.text()).to_string()).collect();
        let run = match &lines[..] {
            [only] => only.clone(),
            _ => format!("[\n    {},\n]", lines.join(",\n    ")),
        };
        let mut text = format!("\n[[case]]\nname = \"{}\"\nrun = {run}\n", self.number);
        let grad = Some(&self.grad).filter(|grad| !grad.is_empty());
        for (key, names) in [("outputs", self.outputs.as_ref()), ("grad", grad)] {
            text.extend(names.map(|names| format!("{key} = {names:?}\n")));
        }
        for (name, input) in &self.inputs {
            text += &format!("inputs.{name} = {{ {} }}\n", input.keys(folder)?.join(", "));
        }
        Ok(text)
    }

    /// The case that `text` is in the file at `path`, or why it is not the one that was recorded.
    pub fn load(
        &self,
        text: &str,
        path: &Path,
        sweeps: &Sweeps,
    ) -> std::result::Result<Case, &'static str> {
        if self.run.iter().any(|line| aten::resolve(&line.full_name()).is_err()) {
            return Err("calls an op that Twinsor's schemas lack");
        }
        let mut errors = Diagnostics::default();
        let case = cases::parse(&path.to_string_lossy(), text.into(), sweeps, &mut errors).pop();
        case.filter(|_| !errors.has_errors()).ok_or("has an argument that a case cannot pass")
    }
}

impl SampleStep {
    fn full_name(&self) -> String {
        format!("{}.{}", self.op, self.overload)
    }

    /// It names the overload wherever there is a choice.
    fn text(&self) -> String {
        let name = match aten::resolve(&self.op).as_deref() {
            Ok([only]) if only.op == self.op => self.op.clone(),
            _ => self.full_name(),
        };
        let target = self.result.as_ref().map(|result| format!("{result} = "));
        format!("{}{name}({})", target.unwrap_or_default(), self.arguments)
    }
}

impl SampleInput {
    fn keys(&self, folder: &ImportFolder) -> Result<Vec<String>> {
        let Self { dtype, shape, layout, hex } = self;
        let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        let data = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>();
        let data = data.ok_or_else(|| Diagnostic::new("the importer sent a damaged input"))?;
        let tensor = Tensor { dtype: *dtype, shape: shape.clone(), data };
        let mut keys = vec![format!("shape = {shape:?}")];
        keys.extend((*dtype != DType::F32).then(|| format!("dtype = \"{dtype}\"")));
        keys.extend((layout != "contiguous").then(|| format!("layout = \"{layout}\"")));
        match count(&tensor) {
            0 => {}
            count @ ..=MAX_TYPED => {
                let quote = if dtype.is_complex() { "\"" } else { "" };
                let text = |at| Number::at(&tensor, at).show(*dtype).to_lowercase();
                let value = |at| format!("{quote}{}{quote}", text(at));
                let values: Vec<_> = (0..count).map(value).collect();
                keys.push(format!("values = [{}]", values.join(", ")));
            }
            _ => keys.push(format!("file = \"{}\"", folder.store(&tensor)?)),
        }
        Ok(keys)
    }
}
