//! `bugs NAME` runs the program ../bugs/NAME.rs. Each stands alone, but this links candle only once.

use std::process::ExitCode;

macro_rules! programs {
    ($($name:ident)*) => {
        $(mod $name {
            include!(concat!("../bugs/", stringify!($name), ".rs"));

            pub const MAIN: fn() -> Result<()> = main;
        })*

        const PROGRAMS: &[(&str, fn() -> candle_core::Result<()>)] =
            &[$((stringify!($name), $name::MAIN)),*];
    };
}

programs! {
    arange_drift attention_causal batch_norm_of_nothing bce_overflow bf16_subnormal
    bilinear_same_size conv1d_kernel conv2d_gradient_shape cumsum_not_finite divisor_gradient
    elu_cancellation empty_panic gather_smaller_index gelu_gradient half_gelu_gradient half_matmul
    half_sum integer_unary layer_norm_gradient layer_norm_variance logsumexp_infinite
    masked_gradient matmul_batches max_pool_gradient max_tie_gradient mish_cancellation
    negative_length number_operand pool_gradient_remainder pow_by_logarithm scatter_gradient
    shift_gradient sort_nan upsample_gradient var_of_nothing zero_panic zeroth_power_gradient
}

fn main() -> ExitCode {
    let name = std::env::args().nth(1).unwrap_or_default();
    match PROGRAMS.iter().find(|(own, _)| *own == name).map(|(_, program)| program()) {
        Some(Ok(())) => return ExitCode::SUCCESS,
        Some(Err(error)) => eprintln!("{error}"),
        None => eprintln!("src/bugs.rs lists no program `{name}`"),
    }
    ExitCode::FAILURE
}
