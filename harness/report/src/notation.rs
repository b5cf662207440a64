//! Steps and elements as text, for every report and for the files that `shrink` and `fuzz` write.
//! A case file and Python spell them nearly alike.

use twinsor_core::aten::{Returned, Schema};
use twinsor_core::case::{ALL_ITEMS, CustomOp};
use twinsor_core::element::{Number, complex, count};
use twinsor_core::text::filled;
use twinsor_protocol::{Arg, DType, Step, Tensor};

/// What the languages spell differently.
pub struct Dialect {
    pub callee: fn(&Step) -> String,
    pub name: fn(&str) -> String,
    pub dtype: fn(DType) -> String,
    pub memory_format: fn(&str) -> String,
}

/// As people type it, where the arguments imply the overload.
pub const CASE_FILE: Dialect = Dialect {
    callee: |step| step.op.clone(),
    name: |name| name.into(),
    dtype: |dtype| dtype.to_string(),
    memory_format: |name| name.into(),
};

pub const WITH_OVERLOADS: Dialect = Dialect {
    callee: |step| match step.op.contains("::") {
        true => step.op.clone(),
        false => format!("{}.{}", step.op, step.overload),
    },
    ..CASE_FILE
};

impl Dialect {
    /// `a, b = callee(...)`, without the arguments that have their defaults. `custom` has the step's
    /// op, unless that is ATen's.
    pub fn step(&self, step: &Step, custom: &[CustomOp]) -> String {
        let schema = CustomOp::schema_of(custom, step);
        let call = format!("{}({})", (self.callee)(step), self.arguments(step, schema).join(", "));
        let is_only_item = schema.is_some_and(|schema| schema.returns == [Returned::List])
            && matches!(&step.results[..], [name] if name == variable(name));
        let targets: Vec<_> = assigned(step).into_iter().map(self.name).collect();
        match targets.join(", ") {
            targets if targets.is_empty() => call,
            targets if is_only_item => format!("{targets}, = {call}"),
            targets => format!("{targets} = {call}"),
        }
    }

    fn arguments(&self, step: &Step, schema: Option<&Schema>) -> Vec<String> {
        let named = |name: &str, arg| format!("{name}={}", self.value(arg));
        let Some(schema) = schema else {
            return step.args.iter().map(|(name, arg)| named(name, arg)).collect();
        };
        let (mut arguments, mut is_positional) = (Vec::new(), true);
        for param in &schema.params {
            let arg = step.args.get(param.name).unwrap_or(&Arg::None);
            let is_default = param.default.as_ref().is_some_and(|own| is_same(own, arg));
            // Python has no argument named `from`.
            is_positional &=
                !param.keyword_only && (param.default.is_none() || param.name == "from");
            if is_positional {
                arguments.push(self.value(arg));
            } else if !is_default {
                arguments.push(named(param.name, arg));
            }
        }
        arguments
    }

    /// `y.0` is `y[0]`, and `y.*` is `y`.
    pub fn tensor(&self, name: &str) -> String {
        let items = name.trim_end_matches(ALL_ITEMS).split('.').skip(1);
        items.fold((self.name)(variable(name)), |whole, item| format!("{whole}[{item}]"))
    }

    pub fn value(&self, arg: &Arg) -> String {
        let list = |items: &[Arg]| Vec::from_iter(items.iter().map(|a| self.value(a))).join(", ");
        match arg {
            Arg::None => "None".into(),
            Arg::Bool(value) => if *value { "True" } else { "False" }.into(),
            Arg::Int(value) => value.to_string(),
            Arg::Float(value) => element(Number::Float(*value), DType::F64),
            Arg::Complex(re, im) => {
                complex([*re, *im].map(|part| element(Number::Float(part), DType::F64)))
            }
            Arg::Str(text) if text.contains('"') => format!("'{text}'"),
            Arg::Str(text) => format!("\"{text}\""),
            Arg::Tensor(name) => self.tensor(name),
            Arg::DType(dtype) => (self.dtype)(*dtype),
            Arg::MemoryFormat(name) => (self.memory_format)(name),
            Arg::List(items) => match &items[..] {
                [Arg::Tensor(name)] if name.ends_with(ALL_ITEMS) => self.tensor(name),
                _ => format!("[{}]", list(items)),
            },
            Arg::Tuple(items) => format!("({})", list(items)),
            Arg::Dict(pairs) => {
                let pair = |(key, value): &_| format!("{}: {}", self.value(key), self.value(value));
                format!("{{{}}}", pairs.iter().map(pair).collect::<Vec<_>>().join(", "))
            }
            other => serde_json::Value::from(other.clone()).to_string(),
        }
    }
}

/// The variable that holds the tensor `name`, which may be one of its items.
pub fn variable(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// The variables that the line of `step` assigns.
pub fn assigned(step: &Step) -> Vec<&str> {
    let mut names: Vec<_> = step.results.iter().map(|name| variable(name)).collect();
    names.dedup();
    names
}

/// Unlike `==`, it tells the zeros apart and takes NaN for NaN.
pub fn is_same<T: std::fmt::Debug>(a: &T, b: &T) -> bool {
    format!("{a:?}") == format!("{b:?}")
}

/// The shortest text that comes back as this element. A bool is 0 or 1, and a complex number is in
/// quotes.
pub fn element(number: Number, dtype: DType) -> String {
    match number {
        Number::Int(value) => value.to_string(),
        Number::Complex(re, im) => {
            format!(
                "{:?}",
                complex([re, im].map(|part| element(Number::Float(part), dtype.real())))
            )
        }
        // A few digits would read as another number.
        Number::Float(value) if dtype.is_fp8() && value.is_finite() => {
            format!("{:?}", value as f32)
        }
        Number::Float(value) if value.is_nan() => {
            if value.is_sign_negative() { "-nan" } else { "nan" }.into()
        }
        // Whole numbers read better in full than cut to the digits that a half needs.
        Number::Float(value) if value.fract() == 0.0 && value.abs() < 1e6 => format!("{value:?}"),
        Number::Float(value) => format!("{:?}", rounded(value, digits(value, dtype))),
    }
}

/// How many significant digits tell `value` from its neighbours in `dtype`.
pub fn digits(value: f64, dtype: DType) -> usize {
    let bytes = |value| {
        let mut bytes = Vec::new();
        Number::Float(value).encode(dtype, &mut bytes);
        bytes
    };
    (1..17).find(|digits| bytes(rounded(value, *digits)) == bytes(value)).unwrap_or(17)
}

pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// The elements as nested lists, on several lines if they are many.
pub fn nested(tensor: &Tensor) -> String {
    let texts = (0..count(tensor)).map(|at| element(Number::at(tensor, at), tensor.dtype));
    let mut items: Vec<_> = texts.collect();
    for &length in tensor.shape.iter().rev() {
        items = items.chunks(length.max(1)).map(|row| format!("[{}]", row.join(", "))).collect();
    }
    let text = items.pop().unwrap_or("[]".into());
    filled(&text.split(' ').collect::<Vec<_>>()).join("\n    ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_text_of_an_element_comes_back_as_its_bits(bits: u64) {
            for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
                let data = bits.to_le_bytes()[..dtype.size()].to_vec();
                let value = dtype.decode(&data);
                let mut again = Vec::new();
                Number::Float(element(Number::Float(value), dtype).parse().unwrap()).encode(dtype, &mut again);
                prop_assert!(value.is_nan() || again == data);
            }
        }
    }
}
