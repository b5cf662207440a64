//! Python's operators, as `torch.Tensor` defines them.

use twinsor_core::aten::Literal;
use twinsor_core::diagnostic::{Result, Span};

use super::value::{Value, truth};
use super::{StepBuilder, constants};

/// How a number on the left of a tensor is passed.
#[derive(Clone, Copy)]
enum Reflected {
    /// In its place.
    First,
    /// Second, to this op.
    Second(&'static str),
    /// `2 / x` is `x.reciprocal() * 2`, which rounds twice.
    Reciprocal,
    /// No overload takes it, so it becomes a tensor of the dtype that the result has.
    Filled,
}

use Reflected::{Filled, First, Reciprocal, Second};

/// The sign, ATen's op, and the function of Python's module `operator`.
const BINARY: [(&str, &str, &str, Reflected); 19] = [
    ("+", "add", "add", Second("add")),
    ("-", "sub", "sub", Second("rsub")),
    ("*", "mul", "mul", Second("mul")),
    ("/", "div", "truediv", Reciprocal),
    ("//", "floor_divide", "floordiv", Filled),
    ("%", "remainder", "mod", First),
    ("**", "pow", "pow", First),
    ("@", "matmul", "matmul", First),
    ("&", "bitwise_and", "and_", Second("bitwise_and")),
    ("|", "bitwise_or", "or_", Second("bitwise_or")),
    ("^", "bitwise_xor", "xor", Second("bitwise_xor")),
    ("<<", "bitwise_left_shift", "lshift", First),
    (">>", "bitwise_right_shift", "rshift", First),
    ("<", "lt", "lt", Second("gt")),
    ("<=", "le", "le", Second("ge")),
    (">", "gt", "gt", Second("lt")),
    (">=", "ge", "ge", Second("le")),
    ("==", "eq", "eq", Second("eq")),
    ("!=", "ne", "ne", Second("ne")),
];

const UNARY: [(&str, &str, &str); 3] =
    [("-", "neg", "neg"), ("+", "positive", "pos"), ("~", "bitwise_not", "invert")];

impl StepBuilder<'_> {
    pub(super) fn unary(&mut self, sign: &str, operand: Value, span: &Span) -> Result<Value> {
        match UNARY.iter().find(|(own, ..)| *own == sign) {
            Some((_, op, _)) if operand.as_tensor().is_some() => self.aten(op, &[operand], span),
            Some((.., function)) if operand.late_type().is_some() => {
                self.late_operator(function, &[operand], span)
            }
            _ => constants::unary(sign, operand.known(span)?, span),
        }
    }

    pub(super) fn binary(&mut self, sign: &str, a: Value, b: Value, span: &Span) -> Result<Value> {
        let Some(&(_, op, function, reflected)) = BINARY.iter().find(|(own, ..)| *own == sign)
        else {
            return self.relation(sign, &a, &b, span);
        };
        match (a.known(span)?.as_tensor(), b.known(span)?.as_tensor(), reflected) {
            (Some(_), ..) | (_, Some(_), First) => self.aten(op, &[a, b], span),
            (_, Some(_), Second(op)) => self.aten(op, &[b, a], span),
            (_, Some(_), Reciprocal) => {
                let inverse = self.aten("reciprocal", &[b], span)?;
                self.aten("mul", &[inverse, a], span)
            }
            (_, Some(_), Filled) => {
                let ones = self.aten("ones_like", std::slice::from_ref(&b), span)?;
                let filled = self.aten("mul", &[ones, a], span)?;
                self.aten(op, &[filled, b], span)
            }
            _ if a.late_type().or(b.late_type()).is_some() => {
                self.late_operator(function, &[a, b], span)
            }
            _ => constants::binary(sign, &a, &b, span),
        }
    }

    /// `a += b` and the like. Only `@=` and constants give something new.
    pub(super) fn update(&mut self, sign: &str, a: Value, b: Value, span: &Span) -> Result<Value> {
        match BINARY.iter().find(|(own, ..)| *own == sign && sign != "@") {
            Some((_, op, ..)) if a.as_tensor().is_some() => {
                self.aten(&format!("{op}_"), &[a, b], span)
            }
            _ => self.binary(sign, a, b, span),
        }
    }

    /// `is` and `in`, and their opposites.
    fn relation(&self, sign: &str, a: &Value, b: &Value, span: &Span) -> Result<Value> {
        let is_open = |value: &Value| match value {
            Value::Plain(Literal::Parameter(_, ty)) => ty.is_optional || sign.ends_with("in"),
            Value::Plain(Literal::Tensor(name)) => {
                let params = self.reference.iter().flat_map(|schema| &schema.params);
                params.into_iter().any(|param| param.name == name && param.ty.is_optional)
            }
            _ => false,
        };
        if is_open(a) {
            let help =
                "a reference that branches on its arguments needs Python: \"file.py:function\"";
            return Err(span.error("only a call of the op can tell this").help(help));
        }
        let holds = match b.items() {
            _ if sign.starts_with("is") && b.is_none() => a.is_none(),
            Some(items) if sign.ends_with("in") && a.as_tensor().is_none() => {
                let mut each = items.iter().map(|item| constants::are_equal(a, item, span));
                each.try_fold(false, |any, one| one.map(|one| any || one))?
            }
            _ => {
                let error = span.error(format!("`{sign}` is for constants"));
                return Err(
                    error.help("write `x is None` or `n in [1, 2]`; tensors have `==` and `isin`")
                );
            }
        };
        Ok(truth(holds != sign.contains("not")))
    }
}
