//! A step's arguments in the forms that candle takes.

use candle_core::shape::{Dim, Dims};
use candle_core::{D, DType, Device, Tensor};
use twinsor_protocol::Arg;

use crate::error::{Result, lacks, needs};
use crate::transfer::{self, Value};

const PROMOTION: &str = "type promotion";

pub struct Call<'a, 'b> {
    pub op: &'static str,
    pub args: &'a twinsor_protocol::Call<'b, Value>,
}

impl Call<'_, '_> {
    /// Whether the overload has this argument, and it is not `None`.
    pub fn has(&self, key: &str) -> bool {
        !matches!(self.args.arg(key), None | Some(Arg::None))
    }

    pub fn is_tensor(&self, key: &str) -> bool {
        matches!(self.args.arg(key), Some(Arg::Tensor(_)))
    }

    pub fn is_integer(&self, key: &str) -> bool {
        matches!(self.args.arg(key), Some(Arg::Int(_)))
    }

    pub fn optional<T>(&self, key: &str, read: fn(&Self, &str) -> Result<T>) -> Result<Option<T>> {
        self.has(key).then(|| read(self, key)).transpose()
    }

    /// A tensor, which may be a mask.
    pub fn value(&self, key: &str) -> Result<&Value> {
        Ok(self.args.tensor(key)?)
    }

    pub fn tensor(&self, key: &str) -> Result<Tensor> {
        numbers(self.value(key)?)
    }

    /// The operand of a function that PyTorch computes in floats whatever it is given.
    pub fn float(&self, key: &str) -> Result<Tensor> {
        let tensor = self.tensor(key)?;
        needs(tensor.dtype().is_float(), PROMOTION)?;
        Ok(tensor)
    }

    pub fn mask(&self, key: &str) -> Result<Tensor> {
        let Value { tensor, is_mask, .. } = self.value(key)?;
        needs(*is_mask, "conditions other than masks")?;
        Ok(tensor.clone())
    }

    pub fn tensors(&self, key: &str) -> Result<Vec<Tensor>> {
        self.args.tensors(key)?.into_iter().map(numbers).collect()
    }

    /// A tensor of this dtype, or a number as a 0-d tensor of it.
    pub fn operand(&self, key: &str, dtype: DType) -> Result<Tensor> {
        if self.is_tensor(key) {
            let tensor = self.tensor(key)?;
            needs(tensor.dtype() == dtype, PROMOTION)?;
            return Ok(tensor);
        }
        let number = self.scalar(key, dtype)?;
        let tensor = match dtype.is_int() {
            true => Tensor::new(self.int(key)?, &Device::Cpu)?,
            false => Tensor::new(number, &Device::Cpu)?,
        };
        let cast = tensor.to_dtype(dtype)?;
        let back = cast.to_dtype(DType::F64)?.to_scalar::<f64>()?;
        let fits =
            if dtype.is_int() { back == number } else { back.is_finite() == number.is_finite() };
        needs(fits, "numbers beyond the tensor's dtype")?;
        Ok(cast)
    }

    /// A number that leaves a tensor of this dtype as it is.
    pub fn scalar(&self, key: &str, dtype: DType) -> Result<f64> {
        needs(dtype.is_float() || self.is_integer(key), PROMOTION)?;
        self.number(key)
    }

    pub fn number(&self, key: &str) -> Result<f64> {
        Ok(self.args.number(key)?)
    }

    pub fn int(&self, key: &str) -> Result<i64> {
        Ok(self.args.int(key)?)
    }

    pub fn ints(&self, key: &str) -> Result<Vec<i64>> {
        Ok(self.args.ints(key)?)
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        size(self.int(key)?)
    }

    pub fn sizes(&self, key: &str) -> Result<Vec<usize>> {
        self.ints(key)?.into_iter().map(size).collect()
    }

    /// False if the overload has no such argument.
    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.has(key) && self.args.bool(key)?)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.args.text(key).ok()
    }

    pub fn dtype(&self, key: &str) -> Result<DType> {
        transfer::dtype(self.args.dtype(key)?)
    }

    pub fn axis(&self, key: &str, of: &Tensor) -> Result<usize> {
        axis(self.int(key)?, of)
    }

    /// An axis of the tensor that has one more than `of`.
    pub fn new_axis(&self, key: &str, of: &Tensor) -> Result<usize> {
        let dim = self.int(key)?;
        Ok(match usize::try_from(dim) {
            Ok(dim) => dim.to_index_plus_one(of.shape(), "axis")?,
            Err(_) => {
                D::Minus(dim.unsigned_abs() as usize).to_index_plus_one(of.shape(), "axis")?
            }
        })
    }

    pub fn axes(&self, key: &str, of: &Tensor) -> Result<Vec<usize>> {
        self.ints(key)?.into_iter().map(|dim| axis(dim, of)).collect()
    }

    /// The axes that a reduction's `dim` names: all, if it names none.
    pub fn reduced(&self, of: &Tensor) -> Result<Vec<usize>> {
        let named = if self.has("dim") { self.axes("dim", of)? } else { Vec::new() };
        let axes = if named.is_empty() { (0..of.rank()).collect() } else { named };
        Ok(axes.to_indexes(of.shape(), "reduce")?)
    }

    /// Declines unless an argument that candle does not have is `None`.
    pub fn without(&self, key: &str) -> Result<()> {
        self.heeds(key, !self.has(key))
    }

    /// Declines unless a number that candle does not take has the value that it assumes.
    pub fn fixed(&self, key: &str, assumed: f64) -> Result<()> {
        self.heeds(key, !self.has(key) || self.number(key)? == assumed)
    }

    /// Declines for the sake of this argument, unless `holds`.
    pub fn heeds(&self, key: &str, holds: bool) -> Result<()> {
        needs(holds, &format!("this value of the argument `{key}` of {}", self.op))
    }
}

fn numbers(Value { tensor, is_mask, .. }: &Value) -> Result<Tensor> {
    needs(!is_mask, "the dtype bool")?;
    Ok(tensor.clone())
}

pub fn size(value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| lacks("negative sizes"))
}

fn axis(dim: i64, of: &Tensor) -> Result<usize> {
    needs(of.rank() > 0 || !matches!(dim, 0 | -1), "an axis for 0-d tensors")?;
    Ok(of.normalize_axis(dim)?)
}
