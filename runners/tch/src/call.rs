//! A step's arguments as tch's functions take them, and their results as the protocol names them.
//!
//! What a function cannot be given is declined. It is never replaced by a default.

use tch::{Device, Kind, Layout, Reduction, Scalar, TchError, Tensor};
use twinsor_protocol::{Arg, Failure, Step};

use crate::convert;
use crate::failure::rejected_on;
use crate::scope::Scope;

type Read<T> = Result<T, Failure>;

/// One for each of a step's `results`. Some may be undefined.
pub type Results = Vec<Tensor>;

pub struct Call<'a> {
    pub step: &'a Step,
    pub scope: &'a Scope,
    pub device: Device,
}

impl Call<'_> {
    /// For an argument that the function leaves out, so that libtorch takes its default.
    pub fn without(&self, key: &str, default: Arg) -> Read<&Self> {
        let holds = match (self.arg(key), &default) {
            // PyTorch refuses a float where the tensors are integers, so only this way round.
            (&Arg::Int(given), &Arg::Float(default)) => given as f64 == default,
            (given, default) => given == default,
        };
        if holds { Ok(self) } else { Err(self.decline(format!("takes no `{key}`"))) }
    }

    pub fn tensor(&self, key: &str) -> Read<&Tensor> {
        self.scope.get(self.step.tensor(key)?)
    }

    /// A second handle of a tensor that the function writes to.
    pub fn target(&self, key: &str) -> Read<Tensor> {
        self.tensor(key).map(Tensor::shallow_clone)
    }

    pub fn maybe_tensor(&self, key: &str) -> Read<Option<&Tensor>> {
        self.step.optional(key, |_, key| self.tensor(key))
    }

    pub fn tensors(&self, key: &str) -> Read<Vec<&Tensor>> {
        let all = self.maybe_tensors(key)?.into_iter().collect::<Option<_>>();
        all.ok_or_else(|| self.cannot(key))
    }

    pub fn maybe_tensors(&self, key: &str) -> Read<Vec<Option<&Tensor>>> {
        self.list(key, |item| match item {
            Arg::None => Ok(None),
            Arg::Tensor(name) => self.scope.get(name).map(Some),
            _ => Err(self.cannot(key)),
        })
    }

    pub fn scalar(&self, key: &str) -> Read<Scalar> {
        match *self.arg(key) {
            Arg::Int(value) => Ok(Scalar::int(value)),
            Arg::Float(value) => Ok(Scalar::float(value)),
            _ => Err(self.cannot(key)),
        }
    }

    pub fn bool(&self, key: &str) -> Read<bool> {
        self.step.bool(key).map_err(|_| self.cannot(key))
    }

    pub fn int(&self, key: &str) -> Read<i64> {
        self.step.int(key)
    }

    pub fn maybe_int(&self, key: &str) -> Read<Option<i64>> {
        self.step.optional(key, Step::int)
    }

    pub fn ints(&self, key: &str) -> Read<Vec<i64>> {
        self.step.ints(key)
    }

    pub fn maybe_ints(&self, key: &str) -> Read<Option<Vec<i64>>> {
        self.step.optional(key, Step::ints)
    }

    pub fn float(&self, key: &str) -> Read<f64> {
        self.step.number(key)
    }

    pub fn maybe_float(&self, key: &str) -> Read<Option<f64>> {
        self.step.optional(key, Step::number)
    }

    pub fn floats(&self, key: &str) -> Read<Vec<f64>> {
        self.list(key, |item| match *item {
            Arg::Float(value) => Ok(value),
            _ => Err(self.cannot(key)),
        })
    }

    pub fn text(&self, key: &str) -> Read<&str> {
        match self.arg(key) {
            Arg::Str(text) => Ok(text),
            _ => Err(self.cannot(key)),
        }
    }

    pub fn reduction(&self, key: &str) -> Read<Reduction> {
        let code = self.int(key)?;
        let named = [Reduction::None, Reduction::Mean, Reduction::Sum];
        let by_name = usize::try_from(code).ok().and_then(|at| named.get(at).copied());
        Ok(by_name.unwrap_or(Reduction::Other(code)))
    }

    pub fn kind(&self, key: &str) -> Read<Kind> {
        self.maybe_kind(key)?.ok_or_else(|| self.cannot(key))
    }

    pub fn maybe_kind(&self, key: &str) -> Read<Option<Kind>> {
        self.step.optional(key, Step::dtype)?.map(convert::kind).transpose()
    }

    /// tch's factories want a dtype. Where ATen's is optional, its callers name the one it implies.
    pub fn options(&self, key: &str) -> Read<(Kind, Device)> {
        let is_float = |key: &&str| matches!(self.arg(key), Arg::Float(_));
        let kind = match (self.maybe_kind(key)?, self.step.op.as_str()) {
            (Some(kind), _) => kind,
            (_, "arange" | "full")
                if ["start", "end", "step", "fill_value"].iter().any(is_float) =>
            {
                Kind::Float
            }
            (_, "arange" | "full") => Kind::Int64,
            (_, "zeros" | "ones" | "scalar_tensor") => Kind::Float,
            (_, "new_zeros" | "new_ones" | "new_full") => self.tensor("self")?.kind(),
            _ => return Err(self.cannot(key)),
        };
        Ok((kind, self.device))
    }

    /// The protocol leaves devices to the runner.
    pub fn device(&self, key: &str) -> Read<Device> {
        self.without(key, Arg::None).map(|_| self.device)
    }

    pub fn maybe_layout(&self, key: &str) -> Read<Option<Layout>> {
        self.without(key, Arg::None).map(|_| None)
    }

    pub fn finish(&self, returned: Result<impl Returned, TchError>) -> Read<Results> {
        let results = returned.map_err(|error| rejected_on(self.device, error))?.tensors();
        let named = self.step.results.len();
        match results.len() {
            count if count == named => Ok(results),
            count => Err(Failure::Error(format!("{count} results, where PyTorch has {named}"))),
        }
    }

    fn arg(&self, key: &str) -> &Arg {
        self.step.args.get(key).unwrap_or(&Arg::None)
    }

    fn list<T>(&self, key: &str, read: impl Fn(&Arg) -> Read<T>) -> Read<Vec<T>> {
        match self.arg(key) {
            Arg::List(items) => items.iter().map(read).collect(),
            _ => Err(self.cannot(key)),
        }
    }

    fn cannot(&self, key: &str) -> Failure {
        self.decline(match self.arg(key) {
            Arg::None => format!("takes no None for `{key}`"),
            Arg::Bool(_) => format!("takes no bool for `{key}`"),
            Arg::Complex(..) => format!("takes no complex number for `{key}`"),
            _ => format!("takes no such `{key}`"),
        })
    }

    fn decline(&self, what: String) -> Failure {
        Failure::Unsupported(format!("tch's {} {what}", self.step.op))
    }
}

/// What tch's functions return. A number or a bool travels as a 0-d tensor.
pub trait Returned {
    fn tensors(self) -> Results;
}

macro_rules! returned {
    ($($type:ty: $value:pat => $tensors:expr,)*) => {
        $(impl Returned for $type {
            fn tensors(self) -> Results {
                let $value = self;
                $tensors
            }
        })*
    };
}

returned! {
    (): () => Vec::new(),
    Tensor: one => vec![one],
    Vec<Tensor>: list => list,
    bool: value => vec![Tensor::from(value)],
    i64: value => vec![Tensor::from(value)],
    f64: value => vec![Tensor::from(value)],
    (Tensor, Tensor): all => <[_; 2]>::from(all).into(),
    (Tensor, Tensor, Tensor): all => <[_; 3]>::from(all).into(),
    (Tensor, Tensor, Tensor, Tensor): all => <[_; 4]>::from(all).into(),
    (Tensor, Tensor, Tensor, Tensor, Tensor): all => <[_; 5]>::from(all).into(),
    (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor): all => <[_; 6]>::from(all).into(),
    (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor): all => <[_; 7]>::from(all).into(),
}
