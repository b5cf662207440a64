//! Lists the Vulkan devices and opens one.

use twinsor_protocol::{DeviceInfo, Identity};
use twinsor_tensor::Device;
use twinsor_tensor::gpu::Gpu;
use wgpu::{Adapter, Backends, DeviceType, Features};

use crate::context::Context;
use crate::launcher::Vulkan;
use crate::validation;

/// Opens the device with this index, by default the first, or says why that cannot be done.
/// Discrete GPUs come first and software devices last.
pub fn open(index: Option<usize>) -> Result<(Identity, Device), String> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    descriptor.backends = Backends::VULKAN;
    if validation::is_requested() {
        validation::listen(&mut descriptor.flags)?;
    }
    let instance = wgpu::Instance::new(descriptor);
    let mut adapters = pollster::block_on(instance.enumerate_adapters(Backends::VULKAN));
    if adapters.is_empty() && validation::is_requested() {
        return Err("no Vulkan driver found, or the validation layer failed to load: \
                    VK_LOADER_DEBUG=error says which"
            .into());
    }
    if adapters.is_empty() {
        return Err("no Vulkan driver found (Debian's software one: \
                    apt-get install mesa-vulkan-drivers libvulkan1)"
            .into());
    }
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::Cpu => 2,
        _ => 1,
    });
    let index = index.unwrap_or(0);
    let adapter = (adapters.get(index))
        .ok_or_else(|| format!("there is no device {index}: found {}", adapters.len()))?;
    let backend = start(adapter)
        .map_err(|reason| format!("cannot open {}: {reason}", adapter.get_info().name))?;
    Ok((Identity::among(adapters.iter().map(describe).collect(), index), Device::new(backend)))
}

fn start(adapter: &Adapter) -> Result<Gpu<Vulkan>, String> {
    if validation::is_requested() {
        validation::require_layer(adapter)?;
    }
    if !adapter.features().contains(Features::SHADER_INT64) {
        return Err(
            "it lacks 64-bit integers in shaders (shaderInt64), which the kernels need".into()
        );
    }
    let wanted = wgpu::DeviceDescriptor {
        required_features: Features::SHADER_INT64,
        required_limits: adapter.limits(),
        ..Default::default()
    };
    let (device, queue) =
        pollster::block_on(adapter.request_device(&wanted)).map_err(|error| error.to_string())?;
    Vulkan::new(Context::new(device, queue)).map(Gpu).map_err(|error| error.to_string())
}

fn describe(adapter: &Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    let software = if info.device_type == DeviceType::Cpu { ", software" } else { "" };
    DeviceInfo {
        name: format!("{}{software}", info.name),
        driver: Some(format!("{} {}", info.driver, info.driver_info)),
        memory: local_memory(adapter),
    }
}

/// The size of the largest device-local heap, which wgpu does not report.
fn local_memory(adapter: &Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handles are only queried, while `adapter` keeps them alive.
    let properties = unsafe {
        let raw = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = raw.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(raw.raw_physical_device())
    };
    let heaps = properties.memory_heaps_as_slice().iter();
    heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}
