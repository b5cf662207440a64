//! Programs that one side refuses and the other does not, or on which candle panics.

use candle_core::DType::{F32, I64};
use candle_core::{Module, Result, Tensor};
use candle_nn::{BatchNorm, LayerNorm, Linear, RmsNorm};

use crate::{CPU, NAN, Program, row, shaped, typed, vector};

fn shape_of(x: Result<Tensor>) -> Result<Tensor> {
    Tensor::from_iter(x?.dims().iter().map(|&length| length as f64), CPU)
}

fn pixel() -> Result<Tensor> {
    row(&[1.])
}

pub const ALL: &[Program] = &[
    ("sort_nan/panic", || {
        let values: Vec<_> =
            (0..21).map(|at| if at % 3 == 1 { NAN } else { f64::from(21 - at) }).collect();
        vector(&values)?.sort_last_dim(true)?.0.get(0)
    }),
    ("integer_unary/neg", || typed(&[1.], I64)?.neg()),
    ("integer_unary/square", || typed(&[1.], I64)?.sqr()),
    ("empty_panic/roll", || vector(&[])?.roll(1, 0)),
    ("empty_panic/sort", || Ok(vector(&[])?.sort_last_dim(true)?.0)),
    ("empty_panic/layer_norm", || {
        LayerNorm::new(vector(&[])?, vector(&[])?, 1e-5).forward(&vector(&[])?)
    }),
    ("empty_panic/rms_norm", || RmsNorm::new(vector(&[])?, 1e-5).forward(&vector(&[])?)),
    ("empty_panic/read", || {
        Tensor::new(shaped(&[], (0, 2))?.get_on_dim(1, 1)?.to_vec1::<f32>()?, CPU)
    }),
    ("batch_norm_of_nothing/channels", || {
        let layer = BatchNorm::new_no_bias(0, vector(&[])?, vector(&[])?, 1e-5)?;
        layer.forward_train(&shaped(&[], (2, 0))?)
    }),
    ("zero_panic/stride", || pixel()?.conv2d(&pixel()?, 0, 0, 1, 1)),
    ("zero_panic/pool_stride", || pixel()?.avg_pool2d_with_stride(1, 0)),
    ("zero_panic/pool_kernel", || pixel()?.max_pool2d_with_stride(0, 1)),
    ("zero_panic/chunk", || Tensor::cat(&vector(&[1.])?.chunk(0, 0)?, 0)),
    ("zero_panic/divide", || typed(&[0.], I64)? / typed(&[0.], I64)?),
    ("negative_length", || {
        shape_of(shaped(&[], (0, 1, 1, 1))?.conv_transpose2d(&pixel()?, 1, 0, 1, 1))
    }),
    ("lenient/flip", || shape_of(vector(&[1.])?.flip(&[0, 0]))),
    ("lenient/flatten", || shape_of(shaped(&[1.], (1, 1))?.flatten(1, 0))),
    ("lenient/t", || shape_of(shaped(&[1.], (1, 1, 1))?.t())),
    ("lenient/repeat", || shape_of(shaped(&[1.], (1, 1))?.repeat(2))),
    ("lenient/arange", || shape_of(Tensor::arange(1i64, 0, CPU))),
    ("lenient/bias", || {
        let x = shaped(&[1.], (1, 1))?;
        shape_of(Linear::new(x.clone(), Some(shaped(&[1., 2.], (2, 1, 1))?)).forward(&x))
    }),
    ("lenient/upsample", || shape_of(pixel()?.upsample_nearest2d(0, 1))),
    ("lenient/kernel", || {
        shape_of(shaped(&[1.], (1, 1, 1))?.conv1d(&shaped(&[1., 1.], (1, 1, 2))?, 0, 1, 1, 1))
    }),
    ("lenient/dilation", || shape_of(pixel()?.conv2d(&pixel()?, 0, 1, 0, 1))),
    ("lenient/groups", || {
        let kernel = Tensor::ones((3, 1, 1, 1), F32, CPU)?;
        shape_of(Tensor::ones((1, 2, 1, 1), F32, CPU)?.conv2d(&kernel, 0, 1, 1, 2))
    }),
    ("lenient/output_padding", || shape_of(pixel()?.conv_transpose2d(&pixel()?, 0, 1, 1, 1))),
    ("lenient/pool_kernel", || shape_of(pixel()?.avg_pool2d_with_stride(0, 1))),
];
