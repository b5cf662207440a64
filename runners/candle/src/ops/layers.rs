//! Products, candle-nn's layers, and losses.

use candle_core::{D, DType, Device, Module, ModuleT, Tensor};
use candle_nn::{BatchNorm, Embedding, GroupNorm, LayerNorm, Linear, RmsNorm, loss, ops};

use super::moves::index;
use super::{DEFAULT, Op, one};
use crate::call::Call;
use crate::error::{Result, invalid, needs};
use crate::transfer::Value;

/// ATen's number for the only reduction that candle's losses have.
const MEAN: f64 = 1.0;

pub const OPS: &[Op] = &[
    ("matmul", DEFAULT, |c| {
        let (a, b) = (c.tensor("self")?, c.tensor("other")?);
        match (a.rank(), b.rank()) {
            (1, 1) => one(a.dot(&b)),
            (2, 1) => one(a.mv(&b)),
            (1, 2..) => one(a.unsqueeze(0)?.broadcast_matmul(&b)?.squeeze(D::Minus2)),
            (3.., 1) => one(a.broadcast_matmul(&b.unsqueeze(1)?)?.squeeze(D::Minus1)),
            _ => one(a.broadcast_matmul(&b)),
        }
    }),
    ("mm", DEFAULT, |c| product(c, 2)),
    ("bmm", DEFAULT, |c| product(c, 3)),
    ("mv", DEFAULT, |c| one(c.tensor("self")?.mv(&c.tensor("vec")?))),
    ("dot", DEFAULT, |c| one(c.tensor("self")?.dot(&c.tensor("tensor")?))),
    ("linear", DEFAULT, |c| {
        let (x, weight) = (c.tensor("input")?, c.tensor("weight")?);
        needs((2..=4).contains(&x.rank()) && weight.rank() == 2, "a linear layer for such ranks")?;
        one(Linear::new(weight, c.optional("bias", Call::tensor)?).forward(&x))
    }),
    ("embedding", DEFAULT, |c| {
        c.fixed("padding_idx", -1.0)?;
        c.fixed("scale_grad_by_freq", 0.0)?;
        let (weight, indices) = (c.tensor("weight")?, index(c, "indices")?);
        let (_, width) = weight.dims2()?;
        one(Embedding::new(weight, width).forward(&indices))
    }),
    ("softmax", &["int"], |c| {
        let (x, axis) = logits(c)?;
        // Models call the fused kernel where they can, but it has no gradient.
        let is_fused = axis + 1 == x.rank() && x.is_contiguous() && !x.track_op();
        one(if is_fused { ops::softmax_last_dim(&x) } else { ops::softmax(&x, axis) })
    }),
    ("log_softmax", &["int"], |c| {
        let (x, axis) = logits(c)?;
        one(ops::log_softmax(&x, axis))
    }),
    ("layer_norm", DEFAULT, |c| {
        let ((x, weight), eps) = (normalized(c)?, c.number("eps")?);
        one(match c.optional("bias", Call::tensor)? {
            Some(bias) => LayerNorm::new(weight, bias, eps).forward(&x),
            None => LayerNorm::new_no_bias(weight, eps).forward(&x),
        })
    }),
    ("rms_norm", DEFAULT, |c| {
        let (x, weight) = normalized(c)?;
        let usual = if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let is_trained = x.track_op() || weight.track_op();
        let layer = RmsNorm::new(weight, c.optional("eps", Call::number)?.unwrap_or(usual));
        one(if is_trained { layer.forward_diff(&x) } else { layer.forward(&x) })
    }),
    ("group_norm", DEFAULT, |c| {
        let (x, groups, eps) = (c.float("input")?, c.size("num_groups")?, c.number("eps")?);
        needs(x.rank() != 2, "a group norm for such ranks")?;
        let (weight, bias) = (per_channel(c, "weight", &x, 1.0)?, per_channel(c, "bias", &x, 0.0)?);
        let layer = GroupNorm::new(weight, bias, x.dim(1)?, groups, eps);
        one(layer?.forward(&x))
    }),
    ("batch_norm", DEFAULT, batch_norm),
    ("mse_loss", DEFAULT, |c| {
        let (x, target) = pair(c)?;
        one(loss::mse(&x, &target))
    }),
    ("binary_cross_entropy_with_logits", DEFAULT, |c| {
        c.without("weight")?;
        c.without("pos_weight")?;
        let (x, target) = pair(c)?;
        one(loss::binary_cross_entropy_with_logit(&x, &target))
    }),
    ("nll_loss", DEFAULT, |c| classify(c, loss::nll)),
    ("nll_loss_nd", DEFAULT, |c| classify(c, loss::nll)),
    ("cross_entropy_loss", DEFAULT, |c| classify(c, loss::cross_entropy)),
];

fn product(c: &Call, rank: usize) -> Result<Vec<Value>> {
    let (a, b) = (c.tensor("self")?, c.tensor("mat2")?);
    if a.rank() != rank {
        return Err(invalid("the op is for another rank"));
    }
    one(a.matmul(&b))
}

fn logits(c: &Call) -> Result<(Tensor, usize)> {
    let x = c.tensor("self")?;
    let x = x.to_dtype(c.optional("dtype", Call::dtype)?.unwrap_or(x.dtype()))?;
    needs(x.dtype().is_float(), "type promotion")?;
    let axis = c.axis("dim", &x)?;
    Ok((x, axis))
}

/// The input and the weight of a norm over the last axis.
fn normalized(c: &Call) -> Result<(Tensor, Tensor)> {
    let (x, shape) = (c.float("input")?, c.sizes("normalized_shape")?);
    c.heeds("normalized_shape", shape.len() == 1)?;
    if !x.dims().ends_with(&shape) {
        return Err(invalid("normalized_shape is not the end of the input's"));
    }
    let weight = match c.optional("weight", Call::tensor)? {
        Some(weight) => weight,
        None => Tensor::ones(shape, x.dtype(), &Device::Cpu)?,
    };
    Ok((x, weight))
}

/// The argument, or the value that a new layer would have in its place.
fn per_channel(c: &Call, key: &str, x: &Tensor, initial: f64) -> Result<Tensor> {
    match c.has(key) {
        true => c.tensor(key),
        false => Ok(Tensor::full(initial, x.dim(1)?, &Device::Cpu)?.to_dtype(x.dtype())?),
    }
}

fn batch_norm(c: &Call) -> Result<Vec<Value>> {
    let (x, is_training) = (c.float("input")?, c.flag("training")?);
    needs(x.dims() != [0], "a batch norm for such ranks")?;
    let layer = BatchNorm::new_with_momentum(
        x.dim(1)?,
        per_channel(c, "running_mean", &x, 0.0)?,
        per_channel(c, "running_var", &x, 1.0)?,
        per_channel(c, "weight", &x, 1.0)?,
        per_channel(c, "bias", &x, 0.0)?,
        c.number("eps")?,
        c.number("momentum")?,
    )?;
    let has_statistics = c.has("running_mean") && c.has("running_var");
    if !is_training && !has_statistics {
        return Err(invalid("evaluation needs running statistics"));
    }
    let results = one(layer.forward_t(&x, is_training))?;
    for (key, now) in [("running_mean", layer.running_mean()), ("running_var", layer.running_var())]
    {
        if is_training && c.has(key) {
            c.args.update(key, now.detach().into())?;
        }
    }
    Ok(results)
}

/// The operands of a loss that compares element with element.
fn pair(c: &Call) -> Result<(Tensor, Tensor)> {
    c.fixed("reduction", MEAN)?;
    let x = c.float("self")?;
    let target = c.operand("target", x.dtype())?;
    needs(x.shape() == target.shape(), "broadcasting in losses")?;
    Ok((x, target))
}

type Loss = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

fn classify(c: &Call, loss: Loss) -> Result<Vec<Value>> {
    c.fixed("reduction", MEAN)?;
    c.fixed("label_smoothing", 0.0)?;
    c.without("weight")?;
    let (x, target) = (c.float("self")?, index(c, "target")?);
    needs(x.rank() == 2, "a loss over classes for such ranks")?;
    let classes = target.flatten_all()?.to_vec1::<i64>()?;
    c.heeds("ignore_index", !classes.contains(&c.int("ignore_index")?))?;
    one(loss(&x, &target))
}
