//! Runs the kernels on the host, through `sim/sim.cpp`. It tests their logic, not a GPU.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use twinsor_protocol::{DeviceInfo, Identity};
use twinsor_tensor::backend::{Buffer, downcast};
use twinsor_tensor::gpu::{Gpu, Launch, Launcher, Params};
use twinsor_tensor::{Device, Error, Result};

unsafe extern "C" {
    fn twinsor_sim_launch(
        name: *const c_char,
        groups: u32,
        reverse: bool,
        params: *const Params,
        params_bytes: usize,
        a: *const c_void,
        b: *const c_void,
        out: *mut c_void,
    ) -> *const c_char;
}

/// Device 0 runs threads and groups in ascending order, device 1 in descending order.
pub fn open(index: Option<usize>) -> (Identity, Device) {
    let describe = |order| DeviceInfo {
        name: format!("host simulation, {order} thread order"),
        ..DeviceInfo::default()
    };
    let index = index.unwrap_or(0);
    let identity = Identity::among(["forward", "reverse"].map(describe).into(), index);
    (identity, Device::new(Gpu(Simulator { reverse: index == 1 })))
}

struct Simulator {
    reverse: bool,
}

/// Atomics, because a kernel writes through a shared reference.
struct Memory(Box<[AtomicU32]>);

impl Launcher for Simulator {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>> {
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(bytes);
        Ok(Box::new(Memory(words.into_iter().map(AtomicU32::new).collect())))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>> {
        self.upload(&vec![0xFF; bytes])
    }

    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>> {
        let copy = |(buffer, range): &(&Buffer, Range<usize>)| {
            let words = &downcast::<Memory>(*buffer)?.0[range.start / 4..range.end.div_ceil(4)];
            let words: Vec<u32> = words.iter().map(|word| word.load(Ordering::Relaxed)).collect();
            Ok(bytemuck::cast_slice(&words)[range.start % 4..][..range.len()].to_vec())
        };
        ranges.iter().map(copy).collect()
    }

    fn launch(&self, launch: &Launch) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let name = CString::new(launch.kernel.name()).expect("kernel names hold no NUL");
        let [a, b, out] = launch.buffers.map(|buffer| {
            downcast::<Memory>(buffer).map(|memory| memory.0.as_ptr().cast::<c_void>())
        });
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps the simulator's globals to this call. The tensor library made
        // `params` from views that lie inside these buffers, and nothing else uses the new `out`.
        // What comes back is null or a string literal.
        let failure = unsafe {
            let Launch { groups, params, .. } = launch;
            let (size, out) = (size_of::<Params>(), out?.cast_mut());
            let text =
                twinsor_sim_launch(name.as_ptr(), *groups, self.reverse, params, size, a?, b?, out);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        };
        failure.map_or(Ok(()), |text| {
            Err(Error::Device(format!("{}.cu: {text}", launch.kernel.name())))
        })
    }
}
