//! The steps of a program and their arguments.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{DType, Failure, Input};

/// One call of an ATen overload, with every argument of its schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub op: String,
    pub overload: String,
    /// A name for each returned tensor, a returned list's items one by one.
    pub results: Vec<String>,
    pub args: BTreeMap<String, Arg>,
    /// The inputs that this step writes to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mutates: Vec<String>,
}

/// The gradients to compute once the steps have run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backward {
    /// For each result to start from, the input that holds its gradient.
    pub seeds: BTreeMap<String, String>,
    /// The inputs whose gradients are outputs, as `NAME.grad`.
    pub wrt: Vec<String>,
}

/// The value of one argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
#[non_exhaustive]
pub enum Arg {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The real part and the imaginary one.
    Complex(f64, f64),
    Str(String),
    /// The name of an input or of an earlier result.
    Tensor(String),
    DType(DType),
    MemoryFormat(String),
    List(Vec<Arg>),
    /// Only a TorchScript module takes this form and the next.
    Tuple(Vec<Arg>),
    Dict(Vec<(Arg, Arg)>),
}

impl From<Arg> for Value {
    fn from(arg: Arg) -> Value {
        match arg {
            Arg::None => Value::Null,
            Arg::Bool(value) => value.into(),
            Arg::Int(value) => value.into(),
            Arg::Float(value) if value.is_finite() => value.into(),
            Arg::Float(value) => json!({ "float": value.to_string().to_lowercase() }),
            Arg::Complex(re, im) => json!({ "complex": [Arg::Float(re), Arg::Float(im)] }),
            Arg::Str(value) => value.into(),
            Arg::Tensor(name) => json!({ "tensor": name }),
            Arg::DType(dtype) => json!({ "dtype": dtype }),
            Arg::MemoryFormat(name) => json!({ "memory_format": name }),
            Arg::List(items) => items.into_iter().map(Value::from).collect(),
            Arg::Tuple(items) => json!({ "tuple": items }),
            Arg::Dict(pairs) => json!({ "dict": pairs }),
        }
    }
}

impl TryFrom<Value> for Arg {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = |key: &str| value.get(key).and_then(Value::as_str);
        let arg = match &value {
            Value::Null => Some(Arg::None),
            Value::Bool(value) => Some(Arg::Bool(*value)),
            Value::Number(number) if number.is_f64() => number.as_f64().map(Arg::Float),
            Value::Number(number) => number.as_i64().map(Arg::Int),
            Value::String(value) => Some(Arg::Str(value.clone())),
            Value::Array(items) => {
                let items = items.iter().cloned().map(Arg::try_from);
                Some(Arg::List(items.collect::<Result<_, _>>()?))
            }
            Value::Object(_) => (text("tensor").map(|name| Arg::Tensor(name.into())))
                .or_else(|| DType::deserialize(value.get("dtype")?).ok().map(Arg::DType))
                .or_else(|| text("float")?.parse().ok().map(Arg::Float))
                .or_else(|| {
                    let [re, im] = <[Arg; 2]>::deserialize(value.get("complex")?).ok()?;
                    Some(Arg::Complex(as_number(&re)?, as_number(&im)?))
                })
                .or_else(|| text("memory_format").map(|name| Arg::MemoryFormat(name.into())))
                .or_else(|| Vec::deserialize(value.get("tuple")?).ok().map(Arg::Tuple))
                .or_else(|| Vec::deserialize(value.get("dict")?).ok().map(Arg::Dict)),
        };
        arg.ok_or_else(|| format!("unknown argument form {value}"))
    }
}

/// Typed access. An absent argument, or one of another form, is [`Failure::Unsupported`].
impl Step {
    /// The name of the tensor passed as `key`.
    pub fn tensor(&self, key: &str) -> Result<&str, Failure> {
        self.get(key, "a tensor", |arg| match arg {
            Arg::Tensor(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The names in a list of tensors, some of which may be null, as in `index`'s `indices`.
    pub fn optional_tensors(&self, key: &str) -> Result<Vec<Option<&str>>, Failure> {
        self.list(key, "a list of tensors", |item| match item {
            Arg::None => Some(None),
            Arg::Tensor(name) => Some(Some(name.as_str())),
            _ => None,
        })
    }

    pub fn int(&self, key: &str) -> Result<i64, Failure> {
        self.get(key, "an integer", as_int)
    }

    pub fn ints(&self, key: &str) -> Result<Vec<i64>, Failure> {
        self.list(key, "a list of integers", as_int)
    }

    /// A `float` or a `Scalar`, whichever kind of number it is.
    pub fn number(&self, key: &str) -> Result<f64, Failure> {
        self.get(key, "a number", as_number)
    }

    /// A `Scalar` that may be complex, as its real part and its imaginary one.
    pub fn complex(&self, key: &str) -> Result<(f64, f64), Failure> {
        self.get(key, "a number", |arg| match *arg {
            Arg::Complex(re, im) => Some((re, im)),
            _ => Some((as_number(arg)?, 0.0)),
        })
    }

    pub fn numbers(&self, key: &str) -> Result<Vec<f64>, Failure> {
        self.list(key, "a list of numbers", as_number)
    }

    /// A `str`, or the name of a memory format.
    pub fn text(&self, key: &str) -> Result<&str, Failure> {
        self.get(key, "a string", |arg| match arg {
            Arg::Str(text) | Arg::MemoryFormat(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn bool(&self, key: &str) -> Result<bool, Failure> {
        self.get(key, "a bool", |arg| match *arg {
            Arg::Bool(value) => Some(value),
            _ => None,
        })
    }

    pub fn dtype(&self, key: &str) -> Result<DType, Failure> {
        self.get(key, "a dtype", |arg| match *arg {
            Arg::DType(dtype) => Some(dtype),
            _ => None,
        })
    }

    /// `None` if `key` is null or absent, else what `read` makes of it:
    /// `step.optional("dim", Step::ints)`.
    pub fn optional<'a, T>(
        &'a self,
        key: &str,
        read: impl FnOnce(&'a Self, &str) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        match self.args.get(key) {
            None | Some(Arg::None) => Ok(None),
            Some(_) => read(self, key).map(Some),
        }
    }

    fn list<'a, T>(
        &'a self,
        key: &str,
        expected: &str,
        read: impl Fn(&'a Arg) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        self.get(key, expected, |arg| match arg {
            Arg::List(items) => items.iter().map(read).collect(),
            _ => None,
        })
    }

    fn get<'a, T>(
        &'a self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&'a Arg) -> Option<T>,
    ) -> Result<T, Failure> {
        self.args.get(key).and_then(read).ok_or_else(|| {
            let Step { op, overload, .. } = self;
            Failure::Unsupported(format!("{op}.{overload}: `{key}` is not {expected}"))
        })
    }
}

/// The dtypes of `inputs`, and those that `steps` name. A complex number takes some complex dtype.
pub fn dtypes_in<'a>(
    inputs: &[Input],
    steps: impl IntoIterator<Item = &'a Step>,
) -> BTreeSet<DType> {
    let mut found: BTreeSet<_> = inputs.iter().map(|input| input.dtype).collect();
    let mut args: Vec<_> = steps.into_iter().flat_map(|step| step.args.values()).collect();
    let mut has_complex = false;
    while let Some(arg) = args.pop() {
        match arg {
            Arg::DType(dtype) => found.extend([*dtype]),
            Arg::Complex(..) => has_complex = true,
            Arg::List(items) => args.extend(items),
            _ => {}
        }
    }
    if has_complex && !found.contains(&DType::Complex128) {
        found.insert(DType::Complex64);
    }
    found
}

fn as_int(arg: &Arg) -> Option<i64> {
    match *arg {
        Arg::Int(value) => Some(value),
        _ => None,
    }
}

fn as_number(arg: &Arg) -> Option<f64> {
    match *arg {
        Arg::Float(value) => Some(value),
        Arg::Int(value) => Some(value as f64),
        Arg::Bool(value) => Some(value.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_have_their_documented_forms() {
        let forms = [
            (Arg::None, "null"),
            (Arg::Int(2), "2"),
            (Arg::Float(2.0), "2.0"),
            (Arg::Float(1e-5), "0.00001"),
            (Arg::Float(f64::NEG_INFINITY), r#"{"float":"-inf"}"#),
            (Arg::Complex(1.0, f64::INFINITY), r#"{"complex":[1.0,{"float":"inf"}]}"#),
            (Arg::Tensor("x".into()), r#"{"tensor":"x"}"#),
            (Arg::DType(DType::BF16), r#"{"dtype":"bf16"}"#),
            (Arg::MemoryFormat("channels_last".into()), r#"{"memory_format":"channels_last"}"#),
            (Arg::Tuple(vec![Arg::None]), r#"{"tuple":[null]}"#),
            (Arg::Dict(vec![(Arg::Str("a".into()), Arg::Int(1))]), r#"{"dict":[["a",1]]}"#),
            (Arg::List(vec![Arg::Bool(true), Arg::Str("a".into())]), r#"[true,"a"]"#),
        ];
        for (arg, text) in forms {
            assert_eq!(serde_json::to_string(&arg).unwrap(), text);
            assert_eq!(serde_json::from_str::<Arg>(text).unwrap(), arg);
        }
        assert_eq!(serde_json::to_string(&Arg::Float(f64::NAN)).unwrap(), r#"{"float":"nan"}"#);
        assert!(serde_json::from_str::<Arg>(r#"{"dtype":"c64"}"#).is_err());
    }
}
