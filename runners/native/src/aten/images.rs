//! Convolutions, pooling, resampling and grid sampling.

use twinsor_protocol::{Failure, Step};
use twinsor_tensor::{Convolving, DType, Interpolation, Outside, Sampling, Tensor, Window};

use super::{Args, Found, Read, one, reject, two};

/// The op without its number of spatial axes, and that number, which is 0 if its name has none.
fn spatial(op: &str) -> (String, usize) {
    let axes = (1..=3).find(|axes| op.contains(&format!("{axes}d"))).unwrap_or(0);
    (op.replace(&format!("{axes}d"), "").trim_matches('_').into(), axes)
}

pub(super) fn call(op: &str, args: &Args) -> Found {
    let (family, axes) = spatial(op);
    let (kernel, sizes) =
        (|| sized(args, "kernel_size", axes), || sized(args, "output_size", axes));
    let grad = || args.get("grad_output");
    one(match (family.as_str(), axes) {
        ("conv" | "conv_transpose", 1..) | ("convolution", 0) if !op.starts_with('_') => {
            let (input, weight) = (args.get("input")?, args.get("weight")?);
            let rank = if axes == 0 { input.rank() } else { axes + 2 };
            if weight.rank() != rank {
                return reject(format!("the weight needs {rank} axes"));
            }
            convolving(op, args)?.apply(input, weight, args.get_optional("bias")?)
        }
        ("convolution_backward", 0) => {
            let (how, grad) = (convolving(op, args)?, grad()?);
            let operands = [args.get("input")?, args.get("weight")?];
            let [input, weight] = [0, 1].map(|position| how.backward(grad, operands, position));
            let others: Vec<_> = (0..grad.rank() as i64).filter(|&dim| dim != 1).collect();
            return Ok(Some(vec![input?, weight?, grad.sum(&others, false)?]));
        }
        ("im2col", 0) => args.this()?.im2col(&args.list("kernel_size")?, &window(args)?),
        ("col2im", 0) => {
            let (sizes, kernel) = (sized(args, "output_size", 2)?, args.list("kernel_size")?);
            args.this()?.col2im(&sizes, &kernel, &window(args)?)
        }

        ("max_pool", 1..) => args.this()?.max_pool(&kernel()?, &window(args)?).map(|both| both.0),
        ("max_pool_with_indices", 1..) => {
            return two(args.this()?.max_pool(&kernel()?, &window(args)?));
        }
        ("max_pool_with_indices_backward", 1..) => args.this()?.max_pool_backward(
            grad()?,
            &kernel()?,
            &window(args)?,
            args.get("indices")?,
        ),
        ("adaptive_max_pool", 1..) => return two(args.this()?.adaptive_max_pool(&sizes()?)),
        ("avg_pool" | "avg_pool_backward", 1..) => {
            let (kernel, window, counts) =
                (kernel()?, window(args)?, args.flag("count_include_pad")?);
            let divisor = args.optional("divisor_override", Step::int)?;
            let pool = move |x: &Tensor| x.avg_pool(&kernel, &window, counts, divisor);
            match args.has("grad_output") {
                true => args.this()?.linear_backward("avg_pool_backward", grad()?, pool),
                false => pool(args.this()?),
            }
        }
        ("adaptive_avg_pool", 1..) => args.this()?.adaptive_avg_pool(&sizes()?),
        ("adaptive_avg_pool_backward", 1..) => {
            let (grad, op) = (grad()?, "adaptive_avg_pool_backward");
            let plane = grad.shape().iter().skip(grad.rank().saturating_sub(axes));
            let sizes: Vec<_> = plane.map(|&length| length as i64).collect();
            args.this()?.linear_backward(op, grad, move |x| x.adaptive_avg_pool(&sizes))
        }

        ("grid_sampler", _) => {
            let input = args.get("input")?;
            if !matches!((axes, input.rank()), (0 | 2, 4) | (0 | 3, 5)) {
                return reject(format!("cannot sample a tensor of {} axes", input.rank()));
            }
            input.grid_sample(args.get("grid")?, sampling(args)?)
        }
        (family, 1..) => return resample(family, axes, args),
        _ => return Ok(None),
    })
}

/// From the operand, its new sizes, and the factors that those came from.
type Resample<'a> = dyn Fn(&Tensor, &[i64], &[Option<f64>]) -> twinsor_tensor::Result<Tensor> + 'a;

fn resample(family: &str, axes: usize, args: &Args) -> Found {
    let Some(mode) = family.strip_prefix("upsample_") else { return Ok(None) };
    let operands = || {
        let x = if args.has("input") { args.get("input")? } else { args.this()? };
        if axes == 2 && args.has("align_corners") && x.dtype() == DType::U8 {
            return Err(Failure::Unsupported("no fixed-point blending of u8".into()));
        }
        resampling(args, x, axes).map(|(sizes, scales)| (x, sizes, scales))
    };
    let corners = args.flag("align_corners")?;
    let method: &Resample = match mode {
        "nearest" => &Tensor::upsample_nearest,
        "nearest_exact" => &Tensor::upsample_nearest_exact,
        "linear" | "bilinear" | "trilinear" => &|x, to, by| x.upsample_linear(to, by, corners),
        "bicubic" => &|x, to, by| x.upsample_bicubic(to, by, corners),
        "bilinear_aa" => &|x, to, by| x.upsample_antialiased(to, by, corners, false),
        "bicubic_aa" => &|x, to, by| x.upsample_antialiased(to, by, corners, true),
        _ => return Ok(None),
    };
    let (x, sizes, scales) = operands()?;
    one(method(x, &sizes, &scales))
}

fn convolving(op: &str, args: &Args) -> Read<Convolving> {
    let is_transposed = op.contains("transpose") || args.flag("transposed")?;
    let output_padding = is_transposed.then(|| args.list("output_padding")).transpose()?;
    Ok(Convolving { window: window(args)?, groups: args.int("groups")?, output_padding })
}

fn sampling(args: &Args) -> Read<Sampling> {
    let interpolation = match args.int("interpolation_mode")? {
        0 => Interpolation::Linear,
        1 => Interpolation::Nearest,
        2 => Interpolation::Cubic,
        mode => return reject(format!("there is no interpolation mode {mode}")),
    };
    let outside = match args.int("padding_mode")? {
        0 => Outside::Zeros,
        1 => Outside::Border,
        2 => Outside::Reflection,
        mode => return reject(format!("there is no padding mode {mode}")),
    };
    Ok(Sampling { interpolation, outside, align_corners: args.flag("align_corners")? })
}

fn window(args: &Args) -> Read<Window> {
    let (padding, same) = match args.text("padding") {
        Ok(mode @ ("valid" | "same")) => (Vec::new(), mode == "same"),
        Ok(mode) => return reject(format!("there is no padding `{mode}`")),
        Err(_) => (args.list("padding")?, false),
    };
    let (stride, dilation) = (args.list("stride")?, args.list("dilation")?);
    Ok(Window { stride, padding, dilation, same, ceil_mode: args.flag("ceil_mode")? })
}

/// A list with an entry for each spatial axis.
fn sized(args: &Args, key: &str, axes: usize) -> Read<Vec<i64>> {
    match args.list(key)? {
        sizes if sizes.len() == axes => Ok(sizes),
        sizes if sizes.len() == 1 && key == "kernel_size" => Ok(sizes.repeat(axes)),
        sizes => reject(format!("{key} needs {axes} entries, not {sizes:?}")),
    }
}

/// The new sizes, and the factors that they came from.
fn resampling(args: &Args, x: &Tensor, axes: usize) -> Read<(Vec<i64>, Vec<Option<f64>>)> {
    if !args.has("scale_factors") {
        let keys =
            if axes == 1 { &["scales"] } else { &["scales_d", "scales_h", "scales_w"][3 - axes..] };
        let scales = keys.iter().map(|key| args.optional(key, Step::number));
        return Ok((sized(args, "output_size", axes)?, scales.collect::<Read<_>>()?));
    }
    let factors = args.numbers("scale_factors")?;
    if args.has("output_size") || factors.len() != axes {
        return reject(format!("needs either sizes or {axes} factors"));
    }
    let sizes =
        x.shape().iter().skip(2).zip(&factors).map(|(&n, factor)| (n as f64 * factor) as i64);
    Ok((sizes.collect(), factors.into_iter().map(Some).collect()))
}
