//! Recurrent layers and their cells.

use twinsor_tensor::{Cell, CellWeights, DType, Recurrent};

use super::{Args, Found, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let cell = match op.trim_end_matches("_cell") {
        "rnn_tanh" => Cell::Tanh,
        "rnn_relu" => Cell::Relu,
        "gru" => Cell::Gru,
        "lstm" => Cell::Lstm,
        _ => return Ok(None),
    };
    let state =
        if cell == Cell::Lstm { args.tensors("hx")? } else { vec![args.get("hx")?.clone()] };
    if op.ends_with("_cell") {
        let weights = CellWeights {
            weights: [args.get("w_ih")?, args.get("w_hh")?],
            biases: [args.get_optional("b_ih")?, args.get_optional("b_hh")?],
            projection: None,
        };
        return Ok(Some(cell.step(args.get("input")?, &state, weights)?));
    }
    let layers = usize::try_from(args.int("num_layers")?).unwrap_or(0);
    if layers > 1 && args.flag("train")? && args.number("dropout")? != 0.0 {
        return args.decline("dropout");
    }
    let stack = Recurrent {
        cell,
        parameters: &args.tensors("params")?,
        has_biases: args.flag("has_biases")?,
        layers,
        bidirectional: args.flag("bidirectional")?,
    };
    if let Some(steps) = args.get_optional("batch_sizes")? {
        if steps.rank() != 1 || steps.dtype() != DType::I64 {
            return reject("the batch sizes must be a vector of i64".into());
        }
        let steps = bytemuck::pod_collect_to_vec(&steps.to_bytes()?);
        return Ok(Some(stack.run_packed(args.get("data")?, &steps, &state)?));
    }
    let step_axis = args.flag("batch_first")?.into();
    let mut results = stack.run(&args.get("input")?.transpose(0, step_axis)?, &state)?;
    results[0] = results[0].transpose(0, step_axis)?;
    Ok(Some(results))
}
