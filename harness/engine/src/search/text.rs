//! An editable case as a case file.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use twinsor_cases::{self as cases, Sweeps};
use twinsor_core::answer::Tensors;
use twinsor_core::case::{ALL_ITEMS, Case, Layout};
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::element::{Number, bytes_at, count};
use twinsor_core::text::one_line;
use twinsor_protocol::{DType, Tensor};
use twinsor_report::notation::{CASE_FILE, Dialect, WITH_OVERLOADS, element, is_same, nested};

use super::editable::{EditableCase, Operand};
use super::tolerance::key;

/// Up to this many elements are always spelled out, and more than `MAX_SPELLED` never.
pub const FEW: usize = 16;
pub const MAX_SPELLED: usize = 4200;

impl EditableCase {
    /// Through the text of its file, so that what is tried is what would be written.
    pub fn case(&self, id: &str) -> Option<Case> {
        let mut case = parse(outline(self, &WITH_OVERLOADS))?;
        case.inputs = self.inputs.iter().map(Operand::spec).collect();
        case.id = id.into();
        Some(case)
    }

    pub fn digest(&self) -> blake3::Hash {
        let mut digest = blake3::Hasher::new();
        digest.update(outline(self, &WITH_OVERLOADS).as_bytes());
        self.inputs.iter().fold(&mut digest, |to, input| to.update(&input.tensor.data)).finalize()
    }
}

/// The one case of a file's text.
fn parse(text: String) -> Option<Case> {
    static SWEEPS: LazyLock<Sweeps> =
        LazyLock::new(|| Sweeps::new(None, &mut Diagnostics::default()));
    cases::parse("case.toml", text, &SWEEPS, &mut Diagnostics::default()).pop()
}

/// The file with shapes in place of elements.
fn outline(editable: &EditableCase, dialect: &Dialect) -> String {
    whole(editable, dialect, None, |input| format!("shape = {:?}", input.tensor.shape))
}

/// The file, and the tensors that it takes from the file `sidecar` beside it in `folder`.
pub fn file(
    editable: &EditableCase,
    comment: &[String],
    folder: &Path,
    sidecar: &str,
) -> (String, Tensors) {
    let steps = |dialect| parse(outline(editable, dialect)).map(|case| case.steps);
    let is_clear = is_same(&steps(&CASE_FILE), &steps(&WITH_OVERLOADS));
    let dialect = if is_clear { &CASE_FILE } else { &WITH_OVERLOADS };
    let mut stored = Tensors::new();
    let text = whole(editable, dialect, Some(folder), |Operand { name, layout, tensor }| {
        let size = count(tensor);
        match fill(tensor, *layout).filter(|_| size > FEW) {
            Some(fill) => format!("shape = {:?}, {fill}", tensor.shape),
            None if size == 0 => format!("shape = {:?}", tensor.shape),
            None if size <= MAX_SPELLED => format!("values = {}", nested(tensor)),
            None => {
                stored.insert(name.clone(), Tensor::clone(tensor));
                format!("file = {}, key = {}", string(sidecar), string(name))
            }
        }
    });
    let comment: String = comment.iter().map(|line| format!("# {}\n", one_line(line))).collect();
    (comment + &text, stored)
}

pub fn lines(editable: &EditableCase, dialect: &Dialect) -> Vec<String> {
    editable.steps.iter().map(|step| dialect.step(step, &editable.custom)).collect()
}

fn whole(
    editable: &EditableCase,
    dialect: &Dialect,
    folder: Option<&Path>,
    mut data: impl FnMut(&Operand) -> String,
) -> String {
    let mut text = match &lines(editable, dialect)[..] {
        [] => String::new(),
        [line] => format!("run = {}\n", string(line)),
        lines => format!("run = {}\n", string(&(lines.join("\n") + "\n"))),
    };
    let results = editable.steps.iter().flat_map(|step| &step.results);
    if let Some(outputs) = editable.outputs.as_ref().filter(|names| !names.iter().eq(results)) {
        let names: Vec<_> = outputs.iter().map(|name| name.trim_end_matches(ALL_ITEMS)).collect();
        text += &format!("outputs = {}\n", toml::Value::from(names));
    }
    if !editable.grad.is_empty() {
        text += &format!("grad = {}\n", toml::Value::from(editable.grad.clone()));
    }
    text.extend(editable.raises.then_some("raises = true\n"));
    text.extend((editable.seed != 0).then(|| format!("seed = {}\n", editable.seed)));
    text.extend((!editable.inputs.is_empty()).then_some("\n[inputs]\n"));
    for input in &editable.inputs {
        let mut keys = vec![data(input)];
        let dtype = input.tensor.dtype;
        keys.extend((dtype != DType::F32).then(|| format!("dtype = \"{dtype}\"")));
        let layout = input.layout;
        keys.extend(
            (layout != Layout::Contiguous).then(|| format!("layout = \"{}\"", layout.name())),
        );
        text += &format!("{} = {{ {} }}\n", key(&input.name), keys.join(", "));
    }
    for op in editable.custom.iter().filter(|op| op.shipped().is_none()) {
        let reference = op.python().map_or(op.reference.clone(), |(path, function)| {
            format!(
                "{}:{function}",
                folder.map_or(path.clone(), |folder| from(folder, &path)).display()
            )
        });
        let (name, schema, reference) = (key(&op.name), string(&op.schema), string(&reference));
        text += &format!("\n[ops.{name}]\nschema = {schema}\nreference = {reference}\n");
    }
    text + &editable.tolerance
}

/// The way from `folder` to `path`, neither of which has links in it.
pub fn from(folder: &Path, path: &Path) -> PathBuf {
    let shared = folder.iter().zip(path).take_while(|(a, b)| a == b).count();
    folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
}

/// The first element, if all but perhaps the last are the same.
pub fn constant(tensor: &Tensor) -> Option<Number> {
    let is_even =
        (1..count(tensor).checked_sub(1)?).all(|at| bytes_at(tensor, at) == bytes_at(tensor, 0));
    is_even.then(|| Number::at(tensor, 0))
}

/// The keys of a fill that gives these elements under any id.
pub fn fill(tensor: &Tensor, layout: Layout) -> Option<String> {
    let (dtype, last) = (tensor.dtype, count(tensor).checked_sub(1)?);
    if let Some(value) = constant(tensor) {
        let mut keys = format!("fill = \"const\", value = {}", element(value, dtype));
        if bytes_at(tensor, last) != bytes_at(tensor, 0) {
            keys += &format!(", last = {}", element(Number::at(tensor, last), dtype));
        }
        return Some(keys);
    }
    let mut ramp = Vec::new();
    (0..=last as i128).for_each(|at| Number::Int(at).encode(dtype, &mut ramp));
    let is_ramp = ramp == tensor.data && dtype != DType::Bool && layout != Layout::Broadcast;
    is_ramp.then(|| "fill = \"ramp\"".into())
}

pub fn string(text: &str) -> String {
    toml::Value::from(text).to_string()
}
