//! What the case suite cannot see through the protocol.

use std::ops::Range;

use twinsor_tensor::backend::{Backend, Buffer, MapOp, ReduceOp, View, downcast};
use twinsor_tensor::{Device, Result, Tensor};

#[test]
fn errors_name_the_op_and_the_shapes() {
    let x = Tensor::from_f32(&Device::cpu(), &[2, 3], &[0.0; 6]).unwrap();
    let message = |result: Result<Tensor>| result.unwrap_err().to_string();
    assert_eq!(message(x.matmul(&x)), "matmul: cannot multiply [2, 3] by [2, 3]");
    assert_eq!(message(x.reshape(&[4, -1])), "reshape: shape [2, 3] cannot become [4, -1]");
    assert_eq!(message(x.softmax(2)), "softmax: dim 2 is out of range for shape [2, 3]");
    assert!(x.backward().unwrap_err().to_string().contains("needs a seed"));

    let elsewhere = Tensor::from_f32(&Device::cpu().checked(), &[], &[1.0]).unwrap();
    assert_eq!(message(x.add(&elsewhere)), "add: the operands are on different devices");
}

#[test]
fn a_deep_graph_is_walked_and_freed_without_recursion() {
    let x = Tensor::from_f32(&Device::cpu(), &[], &[1.0]).unwrap().requiring_grad();
    let total = (0..100_000).fold(x.clone(), |total, _| total.add(&x).unwrap());
    assert_eq!(total.backward().unwrap().get(&x).unwrap().to_f32().unwrap(), [100_001.0]);
}

/// Its map writes zeros from the start of the output, `extra` elements too many.
struct Sloppy {
    extra: isize,
}

type Bytes = std::sync::Mutex<Vec<u8>>;

impl Backend for Sloppy {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>> {
        Ok(Box::new(Bytes::new(bytes.to_vec())))
    }
    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>> {
        self.upload(&vec![0; bytes])
    }
    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>> {
        (ranges.iter())
            .map(|(buffer, range)| {
                Ok(downcast::<Bytes>(*buffer)?.lock().unwrap()[range.clone()].into())
            })
            .collect()
    }
    fn map(&self, _: MapOp, _: &[View], out: View) -> Result<()> {
        let count = out.layout.count().saturating_add_signed(self.extra);
        downcast::<Bytes>(out.buffer)?.lock().unwrap()[out.layout.offset * 4..][..count * 4]
            .fill(0);
        Ok(())
    }
    fn reduce(&self, _: ReduceOp, _: View, _: View) -> Result<()> {
        unreachable!()
    }
    fn matmul(&self, _: View, _: View, _: View) -> Result<()> {
        unreachable!()
    }
}

#[test]
fn checked_mode_shows_unwritten_elements_and_stray_writes() {
    let run = |extra| {
        let device = Device::new(Sloppy { extra }).checked();
        let y = Tensor::from_f32(&device, &[2], &[-1.0, -2.0]).unwrap().relu().unwrap();
        (y.to_f32().unwrap(), device.check_guards())
    };
    assert_eq!(run(0), (vec![0.0, 0.0], Ok(())));
    assert!(run(-1).0[1].is_nan());
    assert_eq!(run(1).1.unwrap_err().to_string(), "a kernel wrote past the buffer of relu");
}
