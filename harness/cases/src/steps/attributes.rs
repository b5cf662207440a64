//! `x.T`, `x.shape`, `result.values` and the like.

use twinsor_core::aten::Kind;
use twinsor_core::diagnostic::{Diagnostic, Result, Span, suggest};

use super::StepBuilder;
use super::value::{NONE, Value, int, text, tuple};

/// The attributes that are ops.
const VIEWS: [(&str, &str); 6] = [
    ("T", "numpy_T"),
    ("H", "matrix_H"),
    ("mH", "mH"),
    ("real", "real"),
    ("imag", "imag"),
    ("data", "detach"),
];

const OTHERS: [&str; 5] = ["mT", "shape", "ndim", "dtype", "device"];

/// The error for what cannot be known of a tensor until PyTorch has run.
pub fn unknown(what: &str) -> Diagnostic {
    let help = match what {
        "dtype" => "name the dtype, take it from an input, or call `type_as`",
        _ => "write the number, take it from an input, or use -1 or an op such as `view_as`",
    };
    Diagnostic::new(format!("the {what} of this tensor is not known before the case runs"))
        .help(help)
}

impl StepBuilder<'_> {
    pub(super) fn attribute(&mut self, of: &Value, name: &str, span: &Span) -> Result<Value> {
        if of.known(span)?.as_tensor().is_none() {
            let fields = of.fields();
            let item = fields
                .iter()
                .position(|own| *own == name)
                .and_then(|at| of.items()?.into_iter().nth(at));
            return item.ok_or_else(|| {
                let error = span.error(format!("this is {}, with no `{name}`", of.noun()));
                match fields[..] {
                    [] => error.help("pick an item by its position: `[0]`"),
                    _ => error.help(suggest(name, fields)),
                }
            });
        }
        let (facts, this) = (self.facts_of(of), std::slice::from_ref(of));
        let is_late = self.reference.is_some();
        let unknown = |what| Value::Unknown(Box::new(unknown(what)));
        Ok(match (name, facts.shape) {
            ("T", Some(shape)) => {
                let axes = (0..shape.len() as i64).rev().map(int).collect();
                self.aten("permute", &[of.clone(), Value::List(axes)], span)?
            }
            ("mT", _) => self.aten("transpose", &[of.clone(), int(-2), int(-1)], span)?,
            ("shape" | "ndim" | "dtype", _) if is_late => {
                let kind = if name == "dtype" { Kind::DType } else { Kind::Int };
                self.late("builtins.getattr", &[of, &text(name)], kind, name == "shape", span)?
            }
            ("shape", Some(shape)) => tuple(
                shape.into_iter().map(|size| size.map_or_else(|| unknown("size"), int)).collect(),
            ),
            ("ndim", Some(shape)) => int(shape.len() as i64),
            ("shape" | "ndim", None) => unknown("shape"),
            ("dtype", _) => {
                facts.dtype.map_or_else(|| unknown("dtype"), |dtype| text(dtype.name()))
            }
            // A runner chooses its own.
            ("device", _) => NONE,
            _ => match VIEWS.iter().find(|(own, _)| *own == name) {
                Some((_, op)) => self.aten(op, this, span)?,
                None => {
                    return Err(span
                        .error(format!("a tensor has no attribute `{name}`"))
                        .help(advice(name)));
                }
            },
        })
    }
}

fn advice(name: &str) -> String {
    match name {
        "grad" => "to compare a gradient, list its input: `grad = [\"x\"]`".into(),
        "values" | "indices" => {
            "this is one tensor; `max` and `min` give both only with a `dim`".into()
        }
        _ if twinsor_core::aten::resolve(name).is_ok() => format!("call it: `.{name}()`"),
        _ => suggest(name, VIEWS.iter().map(|(name, _)| *name).chain(OTHERS)),
    }
}
