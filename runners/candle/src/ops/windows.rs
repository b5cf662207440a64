//! Convolutions, pooling and upsampling.

use candle_core::{Module, Tensor};
use candle_nn::{
    Conv1d, Conv1dConfig, Conv2d, Conv2dConfig, ConvTranspose1d, ConvTranspose1dConfig,
    ConvTranspose2d, ConvTranspose2dConfig,
};
use twinsor_protocol::Arg;

use super::{DEFAULT, Op, one};
use crate::call::Call;
use crate::error::{Result, invalid, lacks, needs};
use crate::transfer::Value;

const RESIZES: &[&str] = &["default", "vec"];

pub const OPS: &[Op] = &[
    ("conv1d", DEFAULT, |c| {
        let Convolution { weight, bias, padding, stride, dilation, groups } =
            convolution(c, false)?;
        let config = Conv1dConfig { padding, stride, dilation, groups, cudnn_fwd_algo: None };
        batched(&c.float("input")?, 3, Conv1d::new(weight, bias, config))
    }),
    ("conv2d", DEFAULT, |c| {
        let Convolution { weight, bias, padding, stride, dilation, groups } =
            convolution(c, false)?;
        let config = Conv2dConfig { padding, stride, dilation, groups, cudnn_fwd_algo: None };
        batched(&c.float("input")?, 4, Conv2d::new(weight, bias, config))
    }),
    ("conv_transpose1d", DEFAULT, |c| {
        let Convolution { weight, bias, padding, stride, dilation, groups } = convolution(c, true)?;
        let output_padding = uniform(c, "output_padding")?;
        let config = ConvTranspose1dConfig { padding, output_padding, stride, dilation, groups };
        batched(&c.float("input")?, 3, ConvTranspose1d::new(weight, bias, config))
    }),
    ("conv_transpose2d", &["input"], |c| {
        let Convolution { weight, bias, padding, stride, dilation, groups } = convolution(c, true)?;
        c.heeds("groups", groups == 1)?;
        let output_padding = uniform(c, "output_padding")?;
        let config = ConvTranspose2dConfig { padding, output_padding, stride, dilation };
        batched(&c.float("input")?, 4, ConvTranspose2d::new(weight, bias, config))
    }),
    ("max_pool2d", DEFAULT, |c| {
        c.heeds("dilation", uniform(c, "dilation")? == 1)?;
        let (kernel, stride) = window(c)?;
        batched(&c.tensor("self")?, 4, |x: &Tensor| x.max_pool2d_with_stride(kernel, stride))
    }),
    ("avg_pool2d", DEFAULT, |c| {
        c.without("divisor_override")?;
        let (kernel, stride) = window(c)?;
        batched(&c.float("self")?, 4, |x: &Tensor| x.avg_pool2d_with_stride(kernel, stride))
    }),
    ("upsample_nearest1d", RESIZES, |c| {
        let (x, [length]) = resize(c)?;
        one(x.upsample_nearest1d(length))
    }),
    ("upsample_nearest2d", RESIZES, |c| {
        let (x, [height, width]) = resize(c)?;
        one(x.upsample_nearest2d(height, width))
    }),
    ("upsample_bilinear2d", RESIZES, |c| {
        let (x, [height, width]) = resize(c)?;
        needs(x.dtype().is_float(), "type promotion")?;
        one(x.upsample_bilinear2d(height, width, c.flag("align_corners")?))
    }),
];

struct Convolution {
    weight: Tensor,
    bias: Option<Tensor>,
    padding: usize,
    stride: usize,
    dilation: usize,
    groups: usize,
}

fn convolution(c: &Call, is_transposed: bool) -> Result<Convolution> {
    let layer = Convolution {
        weight: c.tensor("weight")?,
        bias: c.optional("bias", Call::tensor)?,
        padding: uniform(c, "padding")?,
        stride: uniform(c, "stride")?,
        dilation: uniform(c, "dilation")?,
        groups: c.size("groups")?,
    };
    // A negative length wraps around in candle, which then writes outside its buffer. That would
    // spoil later cases, so it is the one fault that the runner keeps candle from.
    let Convolution { padding, stride, dilation, .. } = layer;
    let extra = c.optional("output_padding", uniform)?.unwrap_or(0);
    let is_sound = |(&length, &kernel): (&usize, &usize)| {
        let reach = dilation * kernel.saturating_sub(1);
        match is_transposed {
            true => length * stride + reach + extra + 1 >= stride + 2 * padding,
            false => length + 2 * padding >= reach,
        }
    };
    let x = c.tensor("input")?;
    let mut axes = x.dims().iter().rev().zip(layer.weight.dims().iter().skip(2).rev());
    needs(x.elem_count() == 0 || axes.all(is_sound), "a check for outputs of negative length")?;
    Ok(layer)
}

/// candle takes one number for all axes.
fn uniform(c: &Call, key: &str) -> Result<usize> {
    let sizes = c.sizes(key)?;
    c.heeds(key, !sizes.is_empty() && sizes.iter().all(|&size| size == sizes[0]))?;
    Ok(sizes[0])
}

/// candle's layers always want the axis of batches.
fn batched(x: &Tensor, rank: usize, layer: impl Module) -> Result<Vec<Value>> {
    match x.rank() + 1 == rank {
        true => one(layer.forward(&x.unsqueeze(0)?)?.squeeze(0)),
        false => one(layer.forward(x)),
    }
}

/// A pool's kernel and stride.
fn window(c: &Call) -> Result<((usize, usize), (usize, usize))> {
    c.heeds("padding", uniform(c, "padding")? == 0)?;
    c.fixed("ceil_mode", 0.0)?;
    let pair = |key: &str| match c.sizes(key)?[..] {
        [both] => Ok((both, both)),
        [height, width] => Ok((height, width)),
        _ => Err(invalid("a window has two axes")),
    };
    let kernel = pair("kernel_size")?;
    Ok((kernel, if c.ints("stride")?.is_empty() { kernel } else { pair("stride")? }))
}

/// The input, and the size that it is to get. Only a whole factor says no more than a size does.
fn resize<const N: usize>(c: &Call) -> Result<(Tensor, [usize; N])> {
    for key in ["scales", "scales_h", "scales_w"] {
        c.without(key)?;
    }
    let x = c.tensor(if c.has("input") { "input" } else { "self" })?;
    let size = match (c.optional("output_size", Call::sizes)?, c.args.arg("scale_factors")) {
        (Some(size), None | Some(Arg::None)) => size,
        (None, Some(Arg::List(factors))) => {
            let scaled = |(length, factor): (&usize, &Arg)| match *factor {
                Arg::Float(factor) if factor.fract() == 0.0 => Ok(length * factor as usize),
                _ => Err(lacks("factors that are not whole")),
            };
            x.dims().iter().skip(2).zip(factors).map(scaled).collect::<Result<_>>()?
        }
        _ => return Err(invalid("it takes either a size or factors")),
    };
    Ok((x, size.try_into().map_err(|_| invalid("the size is for another rank"))?))
}
