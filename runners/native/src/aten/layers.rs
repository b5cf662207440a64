//! Attention and losses.

use twinsor_protocol::Step;
use twinsor_tensor::{Attention, Classes, Reduction};

use super::{Args, Found, Read, one, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let (target, weight) = (|| args.get("target"), || args.get_optional("weight"));
    one(match op {
        "scaled_dot_product_attention" => {
            if args.number("dropout_p")? != 0.0 {
                return args.decline("dropout_p");
            }
            let options = Attention {
                mask: args.get_optional("attn_mask")?,
                causal: args.flag("is_causal")?,
                scale: args.optional("scale", Step::number)?,
                grouped: args.flag("enable_gqa")?,
            };
            args.get("query")?.scaled_dot_product_attention(
                args.get("key")?,
                args.get("value")?,
                options,
            )
        }

        "mse_loss" => args.this()?.mse_loss(target()?, reduction(args)?),
        "l1_loss" => args.this()?.l1_loss(target()?, reduction(args)?),
        "smooth_l1_loss" => {
            args.this()?.smooth_l1_loss(target()?, reduction(args)?, args.number("beta")?)
        }
        "binary_cross_entropy_with_logits" => {
            let (boost, reduction) = (args.get_optional("pos_weight")?, reduction(args)?);
            args.this()?.binary_cross_entropy_with_logits(target()?, weight()?, boost, reduction)
        }
        "nll_loss" if args.this()?.rank() > 2 => return reject("takes one or two axes".into()),
        "nll_loss" | "nll_loss_nd" => args.this()?.nll_loss(target()?, classes(args)?),
        "cross_entropy_loss" => {
            args.this()?.cross_entropy(target()?, classes(args)?, args.number("label_smoothing")?)
        }
        _ => return Ok(None),
    })
}

fn reduction(args: &Args) -> Read<Reduction> {
    match args.int("reduction")? {
        0 => Ok(Reduction::None),
        1 => Ok(Reduction::Mean),
        2 => Ok(Reduction::Sum),
        _ => args.decline("reduction"),
    }
}

fn classes<'a>(args: &Args<'a>) -> Read<Classes<'a>> {
    let (weight, ignore_index) = (args.get_optional("weight")?, args.int("ignore_index")?);
    Ok(Classes { weight, reduction: reduction(args)?, ignore_index })
}
