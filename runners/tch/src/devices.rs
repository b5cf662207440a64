//! libtorch's devices, as the protocol lists them: the CPU first, then each CUDA device.

use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use tch::{Cuda, Device};
use twinsor_protocol::{DeviceInfo, Identity};

static CHOSEN: OnceLock<Device> = OnceLock::new();

pub fn chosen() -> Device {
    CHOSEN.get().copied().unwrap_or(Device::Cpu)
}

/// Must come before any other call of libtorch, which looks for its CUDA half only once.
pub fn open(asked: Option<usize>) -> Result<Identity, String> {
    let index = asked.unwrap_or(0);
    // Loading takes a second or so, which a machine without the driver is spared.
    let loaded = load("libcuda.so.1".as_ref(), "NVIDIA's driver").and_then(|()| load_cuda_half());
    let cards = if loaded.is_ok() { Cuda::device_count() } else { 0 };
    if let (1.., Err(cause)) = (index, loaded) {
        return Err(format!("there is no cuda:{}: {cause}", index - 1));
    }
    let names = ["cpu".into()].into_iter().chain((0..cards).map(|card| format!("cuda:{card}")));
    let devices = names.map(|name| DeviceInfo { name, ..DeviceInfo::default() }).collect();
    CHOSEN.get_or_init(|| index.checked_sub(1).map_or(Device::Cpu, Device::Cuda));
    Ok(Identity::among(devices, index))
}

/// Waits for the device to finish its work.
pub fn synchronize() {
    if let Device::Cuda(card) = chosen() {
        Cuda::synchronize(card as i64);
    }
}

/// The linker drops this library, since no symbol of it is used: it registers its kernels itself.
fn load_cuda_half() -> Result<(), String> {
    let folder = Path::new(option_env!("LIBTORCH_LIB_FOLDER").unwrap_or_default());
    load(&folder.join("libtorch_cuda.so"), "libtorch's CUDA half")
}

fn load(path: &Path, name: &str) -> Result<(), String> {
    // SAFETY: only NVIDIA's and PyTorch's libraries are opened, whose initialisers have no
    // preconditions. They are never closed.
    let library = unsafe { Library::new(path) };
    library.map(std::mem::forget).map_err(|cause| {
        let detail = std::error::Error::source(&cause).unwrap_or(&cause);
        format!("cannot load {name}: {detail}")
    })
}

#[cfg(test)]
mod tests {
    /// This needs no GPU, but a PyTorch that was built for CUDA, as the pinned one is.
    #[test]
    fn the_cuda_half_registers_itself() {
        let folder = std::path::Path::new(env!("LIBTORCH_LIB_FOLDER"));
        let is_there = folder.join("libtorch_cuda.so").exists();
        assert_eq!(super::load_cuda_half().is_ok(), is_there);
        assert_eq!(tch::utils::has_cudart(), is_there);
    }
}
