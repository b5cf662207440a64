//! A failure as a plain PyTorch script, for a report to those who keep the backend.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use twinsor_core::case::{CustomOp, PYTHON_STEP};
use twinsor_core::element::{Number, as_real, bytes_at, count, describe};
use twinsor_core::program::Role;
use twinsor_core::text::one_line;
use twinsor_protocol::{Arg, DType, Input, Step, Tensor, contiguous_strides};
use twinsor_report::notation::{Dialect, element, nested};
use twinsor_report::symptom::Symptom;

use super::text::{FEW, constant, from};
use super::{EditableCase, Saved, editable};
use crate::install;

const TEMPLATE: &str = include_str!("script.template");

/// More elements than this are given as bytes, and only the worst of a result is printed.
const MAX_SPELLED: usize = 300;
const MAX_PRINTED: usize = 64;

/// Python's keywords, and the names that the script needs.
const TAKEN: &str = "and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with \
    yield aten base64 builtins bytearray error float math operator os print runpy sys torch";

const PYTHON: Dialect = Dialect {
    callee: |step| match step.overload.as_str() {
        _ if step.op.contains("::") => step.op.replace("::", "_"),
        "default" => format!("aten.{}", step.op),
        "from" => format!("getattr(aten.{}, \"from\")", step.op),
        overload => format!("aten.{}.{overload}", step.op),
    },
    name: |name| match TAKEN.split(' ').any(|word| word == name) {
        true => format!("{name}_"),
        false => name.into(),
    },
    dtype,
    memory_format: |name| format!("torch.{name}"),
};

/// It is to lie in `folder`.
pub fn script(Saved { editable, trial, .. }: &Saved, symptom: &Symptom, folder: &Path) -> String {
    let (program, runner) = (&trial.program, one_line(&trial.outcome.runner));
    let has_shipped = editable.custom.iter().any(|op| op.shipped().is_some());
    let mut body = Vec::from_iter(has_shipped.then(shipped_references).flatten());
    body.extend(editable.custom.iter().map(|op| reference(editable, op, folder)));
    for input in &program.inputs {
        let leaf = if editable.grad.contains(&input.name) { ".requires_grad_()" } else { "" };
        body.push(format!("{} = {}{leaf}", variable(&input.name), view(input)));
    }
    body.push(String::new());
    let mut steps: Vec<_> =
        editable.steps.iter().map(|step| PYTHON.step(step, &editable.custom)).collect();
    if let Some(backward) = program.backward.as_ref().filter(|own| !own.seeds.is_empty()) {
        let results: Vec<_> = backward.seeds.keys().map(|name| variable(name)).collect();
        let seeds: Vec<_> = backward.seeds.values().map(|name| variable(name)).collect();
        steps.push(format!(
            "torch.autograd.backward([{}], [{}])",
            results.join(", "),
            seeds.join(", ")
        ));
    }
    if editable.raises {
        body.push("try:".into());
        body.extend(steps.iter().map(|line| format!("    {line}")));
        body.push("except Exception as error:\n    print(\"PyTorch raises:\", error)".into());
    } else {
        body.extend(steps);
    }
    body.push(String::new());
    let state = |text: String| format!("print({})", literal(&format!("{runner} {text}")));
    let show = |text: String, value: String| format!("print({}, {value})", literal(&text));
    match (trial.outcome.telling(), &trial.reply) {
        (Some(difference), Ok(answer)) => {
            let (name, current) =
                (variable(&difference.output), &answer.outputs[&difference.output]);
            body.push(show(format!("PyTorch gives {name} ="), name.clone()));
            let shown =
                if count(current) <= MAX_PRINTED { nested(current) } else { "[...]".into() };
            body.push(state(format!("gave {name} = {shown}, {}", describe(current))));
            if let Some(bad) = trial.bad_elements().filter(|bad| bad.count > 1) {
                let place = format!("{name}{:?}", bad.worst.index);
                body.push(show(format!("PyTorch gives {place} ="), format!("{place}.item()")));
                body.push(state(format!("gave {place} = {}", bad.worst.current)));
            }
        }
        (_, reply) => {
            let names =
                program.outputs.iter().filter(|_| !editable.raises).map(|name| variable(name));
            body.extend(names.map(|name| show(format!("PyTorch gives {name} ="), name)));
            body.push(state(match reply {
                Ok(_) if editable.raises => "accepted the program".into(),
                Ok(_) => format!("failed: {}", trial.outcome.message),
                Err(fault) => format!("failed: {}", fault.message),
            }));
        }
    }
    let body = body.join("\n");
    let ops = trial.outcome.ops.join(", ");
    let modules = ["base64", "builtins", "math", "operator", "os", "runpy", "sys"].into_iter();
    let used = modules.filter(|name| {
        [" ", "(", "*", "\n"].iter().any(|gap| body.contains(&format!("{gap}{name}.")))
    });
    let imports: String = used.map(|name| format!("import {name}\n")).collect();
    TEMPLATE.replace("{imports}", &imports).replace("{body}", &body).replacen(
        "{headline}",
        &format!("{ops} on {runner}: {}.", symptom.describe()),
        1,
    )
}

/// A step of a reference that works out a size or a number.
fn python_step(step: &Step) -> String {
    let values: Vec<_> = step.args.values().map(|arg| PYTHON.value(arg)).collect();
    let call = format!("{}({})", step.overload, values.join(", "));
    let is_shape = step.args.values().any(|arg| *arg == Arg::Str("shape".into()));
    format!("{} = {}", step.results.concat(), if is_shape { format!("[*{call}]") } else { call })
}

/// The whole of `llm.py`, so that the script needs no Twinsor. Only its first lines cannot move.
fn shipped_references() -> Option<String> {
    let source = install::text("oracle/twinsor_oracle/llm.py").ok()?;
    Some(source.split_once("import annotations\n")?.1.into())
}

/// A custom op as a function. One in Python stays in its file, with whatever that imports.
fn reference(editable: &EditableCase, op: &CustomOp, folder: &Path) -> String {
    let name = op.name.replace("::", "_");
    let step = Step {
        op: op.name.clone(),
        overload: String::new(),
        results: Vec::new(),
        args: Default::default(),
        mutates: Vec::new(),
    };
    let params = editable.schema(&step).map_or(&[][..], |schema| &schema.params);
    let declared = params.iter().map(|param| match &param.default {
        Some(default) => format!("{}={}", param.name, PYTHON.value(default)),
        None => param.name.into(),
    });
    let mut declared: Vec<_> = declared.collect();
    if let Some(first) = params.iter().position(|param| param.keyword_only) {
        declared.insert(first, "*".into());
    }
    let mut lines = vec![format!("def {name}({}):", declared.join(", "))];
    let passed = params.iter().map(|param| match param.keyword_only {
        true => format!("{0}={0}", param.name),
        false => param.name.into(),
    });
    let passed = passed.collect::<Vec<_>>().join(", ");
    if let Some(function) = op.shipped() {
        lines.push(format!("return {function}({passed})"));
    } else if let Some((path, function)) = op.python() {
        let file = literal(&from(folder, &path).to_string_lossy());
        let (first, rest) = function.split_at(function.find('.').unwrap_or(function.len()));
        lines.push(format!("_path = os.path.join(os.path.dirname(__file__), {file})"));
        lines.push("sys.path.insert(0, os.path.dirname(_path))".into());
        lines.push(format!("return runpy.run_path(_path)[{}]{rest}({passed})", literal(first)));
    } else {
        let results: Vec<Arg> =
            serde_json::from_value(op.content().1["results"].clone()).unwrap_or_default();
        let results: Vec<_> = results.iter().map(|result| PYTHON.value(result)).collect();
        lines.extend(editable::body(op).iter().map(|step| match step.op.as_str() {
            PYTHON_STEP => python_step(step),
            _ => PYTHON.step(step, &editable.custom),
        }));
        lines.push(format!("return {}", results.join(", ")));
    }
    lines.join("\n    ") + "\n"
}

fn variable(name: &str) -> String {
    match (Role::Gradient.base(name), Role::Seed.base(name)) {
        (Some(input), _) => format!("{}.grad", PYTHON.tensor(input)),
        (_, Some(result)) => format!("seed_of_{}", result.replace('.', "_")),
        _ => PYTHON.tensor(name),
    }
}

/// JSON's strings are Python's too.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn dtype(dtype: DType) -> String {
    format!("torch.{}", dtype.torch_name())
}

/// With its whole storage, so that it has the strides that the runner saw.
fn view(input: &Input) -> String {
    let Input { dtype, shape, strides, offset, storage, .. } = input;
    let stored = storage.len() / dtype.size();
    if *strides == contiguous_strides(shape) && stored == shape.iter().product::<usize>() {
        return dense(&input.contiguous());
    }
    let flat = Tensor { dtype: *dtype, shape: vec![stored], data: storage.clone() };
    format!("{}.as_strided({shape:?}, {strides:?}, {offset})", dense(&flat))
}

fn dense(tensor: &Tensor) -> String {
    // Python's literals lose the signs of zeros.
    if tensor.dtype.is_complex() {
        return format!("torch.view_as_complex({})", dense(&as_real(tensor.clone())));
    }
    let (shape, size, kind) = (&tensor.shape, count(tensor), dtype(tensor.dtype));
    let is_even = |_: &Number| size > FEW && bytes_at(tensor, size - 1) == bytes_at(tensor, 0);
    match constant(tensor).filter(is_even) {
        Some(value) => {
            format!("torch.full({shape:?}, {}, dtype={kind})", element(value, tensor.dtype))
        }
        None if size == 0 => format!("torch.zeros({shape:?}, dtype={kind})"),
        None if size <= MAX_SPELLED => format!("torch.tensor({}, dtype={kind})", nested(tensor)),
        None => {
            let bytes = format!("base64.b64decode(\"{}\")", BASE64_STANDARD.encode(&tensor.data));
            format!("torch.frombuffer(bytearray({bytes}), dtype={kind}).reshape({shape:?})")
        }
    }
}
