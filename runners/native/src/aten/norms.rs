//! Normalisation layers, with the statistics and the backward ops of their native forms.

use twinsor_protocol::Step;
use twinsor_tensor::{BatchNorm, Tensor, resolve_shape};

use super::{Args, Found, Read, one, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let (input, eps) = (|| args.get("input"), || args.number("eps"));
    let (weight, bias) = (|| args.get_optional("weight"), || args.get_optional("bias"));
    let sizes = || args.ints("normalized_shape");
    let results = match op {
        "layer_norm" => return one(input()?.layer_norm(&sizes()?, weight()?, bias()?, eps()?)),
        "rms_norm" => {
            return one(input()?.rms_norm(
                &sizes()?,
                weight()?,
                args.optional("eps", Step::number)?,
            ));
        }
        "group_norm" => {
            return one(input()?.group_norm(args.int("num_groups")?, weight()?, bias()?, eps()?));
        }
        "batch_norm" => return one(input()?.batch_norm(batch_norm(args)?)),

        "native_layer_norm" => {
            let (x, sizes) = (input()?, sizes()?);
            let y = x.layer_norm(&sizes, weight()?, bias()?, eps()?)?;
            let lead = x.shape()[..x.rank() - sizes.len()].iter().map(|&length| length as i64);
            let shape: Vec<_> = lead.chain(sizes.iter().map(|_| 1)).collect();
            with_moments(args, y, &x.detach(), &shape, sizes.iter().product())?
        }
        "native_group_norm" => {
            let (x, groups) = (grouped(args, "input")?, args.int("group")?);
            let y = x.group_norm(groups, weight()?, bias()?, eps()?)?;
            let length = args.int("C")? / groups * args.int("HxW")?;
            with_moments(args, like(&y, input()?)?, &x, &[args.int("N")?, groups], length)?
        }
        "native_batch_norm"
        | "_native_batch_norm_legit"
        | "_native_batch_norm_legit_no_training" => {
            let (x, options) = (input()?, batch_norm(args)?);
            if options.training && x.count() == 0 {
                return reject("cannot train on no elements".into());
            }
            let (y, by_channel) = (x.batch_norm(options)?, x.detach().transpose(0, 1)?);
            // As on PyTorch's CPU, only training saves statistics.
            let channels = if options.training { by_channel.shape()[0] as i64 } else { 0 };
            let length = x.count() as i64 / channels.max(1);
            with_moments(args, y, &by_channel.narrow(0, 0, channels)?, &[channels], length)?
        }

        "native_layer_norm_backward" => {
            let (x, shape) = (input()?, resolve_shape("layer_norm", &sizes()?)?);
            let rows = args.get("mean")?.count();
            if !x.shape().ends_with(&shape) || rows * shape.iter().product::<usize>() != x.count() {
                return reject(format!("the input is not {rows} rows of shape {shape:?}"));
            }
            gradients(args, [x, args.get("grad_out")?], &shape, &sizes()?)?
        }
        "native_group_norm_backward" => {
            let (x, grad) = (grouped(args, "input")?, grouped(args, "grad_out")?);
            let (groups, channels) = (args.int("group")?, args.int("C")?);
            let rows =
                args.int("N")?.checked_mul(groups).filter(|_| groups > 0 && channels % groups == 0);
            if rows != Some(args.get("mean")?.count() as i64) {
                return reject(format!(
                    "needs a mean for each of {groups} equal groups in each sample"
                ));
            }
            gradients(args, [&x, &grad], &[channels as usize, 1], &[channels])?
        }
        _ => return Ok(None),
    };
    Ok(Some(results))
}

fn batch_norm<'a>(args: &Args<'a>) -> Read<BatchNorm<'a>> {
    Ok(BatchNorm {
        weight: args.get_optional("weight")?,
        bias: args.get_optional("bias")?,
        running: match (args.get_optional("running_mean")?, args.get_optional("running_var")?) {
            (Some(mean), Some(variance)) => Some([mean, variance]),
            (None, None) => None,
            _ => return reject("a running mean and a running variance go together".into()),
        },
        training: args.flag("training")?,
        momentum: args.number("momentum")?,
        eps: args.number("eps")?,
    })
}

/// An operand as `[N, C, HxW]`.
fn grouped(args: &Args, key: &str) -> Read<Tensor> {
    let sizes = [args.int("N")?, args.int("C")?, args.int("HxW")?];
    if resolve_shape("group_norm", &sizes)?[2] == 0 {
        return reject("a channel has no elements".into());
    }
    Ok(args.get(key)?.reshape(&sizes)?)
}

fn like(x: &Tensor, other: &Tensor) -> Read<Tensor> {
    Ok(x.reshape(&super::shapes::sizes_of(other))?)
}

/// `x` in the dtype of the parameters, which beside halves may be f32.
fn as_parameter(args: &Args, x: &Tensor, sizes: &[i64]) -> Read<Tensor> {
    let key = ["weight", "bias", "running_mean"].into_iter().find(|key| args.has(key));
    Ok(x.to(args.get(key.unwrap_or("input"))?.dtype())?.reshape(sizes)?)
}

/// `y`, and the statistics of each run of `length` elements of `x`, with `sizes`.
fn with_moments(
    args: &Args,
    y: Tensor,
    x: &Tensor,
    sizes: &[i64],
    length: i64,
) -> Read<Vec<Tensor>> {
    let [mean, rstd] =
        x.reshape(&[sizes.iter().product(), length])?.row_moments(args.number("eps")?)?;
    Ok(vec![y, as_parameter(args, &mean, sizes)?, as_parameter(args, &rstd, sizes)?])
}

/// All three, whatever the mask asks for. The parameters have `sizes`, and broadcast as `shape`.
fn gradients(
    args: &Args,
    [x, grad]: [&Tensor; 2],
    shape: &[usize],
    sizes: &[i64],
) -> Read<Vec<Tensor>> {
    let moments = [args.get("mean")?, args.get("rstd")?];
    let [input, weight, bias] =
        x.norm_backward(grad, moments, args.get_optional("weight")?, shape)?;
    let input = like(&input.to(x.dtype())?, args.get("input")?)?;
    Ok(vec![input, as_parameter(args, &weight, sizes)?, as_parameter(args, &bias, sizes)?])
}
