//! Runs the kernels on an NVIDIA GPU.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig,
    PushKernelArg, result, sys,
};
use cudarc::nvrtc::Ptx;
use twinsor_protocol::{DeviceInfo, Identity};
use twinsor_tensor::backend::{Buffer, downcast};
use twinsor_tensor::gpu::{GROUP_SIZE, Gpu, Launch, Launcher, Params};
use twinsor_tensor::{Device, Error, Result};

use crate::{KERNELS, nvrtc};

/// Opens the GPU with this index, by default the first, or says why that cannot be done.
pub fn open(index: Option<usize>) -> std::result::Result<(Identity, Device), String> {
    // SAFETY: this only opens NVIDIA's library, whose initialisers have no preconditions. It must
    // come first: every other call panics without the library.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver found (libcuda.so is missing)".into());
    }
    let unusable = |error: DriverError| format!("the NVIDIA driver is not usable: {:?}", error.0);
    let devices = list().map_err(unusable)?;
    let index = index.unwrap_or(0);
    if index >= devices.len() {
        return Err(format!("there is no device {index}: found {}", devices.len()));
    }
    nvrtc::load()?;
    let cuda = Cuda::new(index).map_err(unusable)?;
    Ok((Identity::among(devices, index), Device::new(Gpu(cuda))))
}

fn list() -> std::result::Result<Vec<DeviceInfo>, DriverError> {
    let count = CudaContext::device_count()?;
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let describe = |index| {
        let device = result::device::get(index)?;
        Ok(DeviceInfo {
            name: result::device::get_name(device)?,
            driver: Some(format!("CUDA {}.{}", version / 1000, version % 1000 / 10)),
            // SAFETY: the driver has just returned `device`.
            memory: Some(unsafe { result::device::total_mem(device) }? as u64),
        })
    };
    (0..count).map(describe).collect()
}

struct Cuda {
    stream: Arc<CudaStream>,
    architecture: u32,
    functions: Mutex<HashMap<&'static str, CudaFunction>>,
}

impl Cuda {
    fn new(index: usize) -> std::result::Result<Self, DriverError> {
        let context = CudaContext::new(index)?;
        // SAFETY: all work goes to one stream, which orders it without events.
        unsafe { context.disable_event_tracking() };
        let (major, minor) = context.compute_capability()?;
        let architecture = (major * 10 + minor).unsigned_abs();
        Ok(Self { stream: context.default_stream(), architecture, functions: Mutex::default() })
    }

    /// The kernel, compiled on first use.
    fn function(&self, name: &'static str) -> Result<CudaFunction> {
        let mut functions = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = functions.get(name) {
            return Ok(function.clone());
        }
        let (_, source) = (KERNELS.iter().find(|(known, _)| *known == name))
            .ok_or_else(|| Error::Device(format!("there is no {name}.cu")))?;
        let cubin = nvrtc::compile(name, source, self.architecture).map_err(Error::Device)?;
        let module = self.stream.context().load_module(Ptx::from_binary(cubin)).map_err(failed)?;
        let function = module.load_function(name).map_err(failed)?;
        Ok(functions.entry(name).or_insert(function).clone())
    }
}

#[repr(transparent)]
struct ByValue(Params);

// SAFETY: `Params` is plain `repr(C)` data, laid out as the kernels declare it.
unsafe impl DeviceRepr for ByValue {}

impl Launcher for Cuda {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>> {
        if bytes.is_empty() {
            return self.allocate(0);
        }
        Ok(Box::new(self.stream.clone_htod(bytes).map_err(failed)?))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>> {
        // SAFETY: any bits are valid bytes. The driver refuses to allocate nothing, hence `max`.
        Ok(Box::new(unsafe { self.stream.alloc::<u8>(bytes.max(1)) }.map_err(failed)?))
    }

    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>> {
        let mut copies = Vec::new();
        for (buffer, range) in ranges {
            let source = downcast::<CudaSlice<u8>>(*buffer)?.slice(range.clone());
            let copy =
                if range.is_empty() { Ok(Vec::new()) } else { self.stream.clone_dtoh(&source) };
            copies.push(copy.map_err(failed)?);
        }
        self.stream.synchronize().map_err(failed)?;
        Ok(copies)
    }

    fn launch(&self, launch: &Launch) -> Result<()> {
        let function = self.function(launch.kernel.name())?;
        let params = ByValue(launch.params);
        let mut call = self.stream.launch_builder(&function);
        call.arg(&params);
        for buffer in launch.buffers {
            call.arg(downcast::<CudaSlice<u8>>(buffer)?);
        }
        let (grid_dim, block_dim) = ((launch.groups, 1, 1), (GROUP_SIZE, 1, 1));
        // SAFETY: the arguments are those of `KERNEL` in common.cuh, and the tensor library made
        // `params` from views that lie inside these buffers.
        unsafe { call.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }) }
            .map(drop)
            .map_err(failed)
    }
}

fn failed(error: DriverError) -> Error {
    Error::Device(format!("CUDA: {:?}", error.0))
}
