//! Compiles each kernel on first use.

use std::collections::HashMap;

use twinsor_tensor::gpu::Kernel;

const PRELUDE: &str =
    concat!(include_str!("../shaders/common.wgsl"), include_str!("../shaders/float.wgsl"));

fn source(kernel: Kernel) -> &'static str {
    match kernel {
        Kernel::Map(_) => include_str!("../shaders/map.wgsl"),
        Kernel::Reduce(_) => include_str!("../shaders/reduce.wgsl"),
        Kernel::Matmul => include_str!("../shaders/matmul.wgsl"),
    }
}

pub(crate) struct Pipelines {
    /// The four buffers of `common.wgsl`.
    pub bindings: wgpu::BindGroupLayout,
    compiled: HashMap<Kernel, wgpu::ComputePipeline>,
}

impl Pipelines {
    pub fn new(device: &wgpu::Device) -> Self {
        let entries = [0, 1, 2, 3].map(|binding| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: binding != 3 },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        });
        let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
        Self { bindings: device.create_bind_group_layout(&descriptor), compiled: HashMap::new() }
    }

    pub fn get(&mut self, device: &wgpu::Device, kernel: Kernel) -> &wgpu::ComputePipeline {
        self.compiled.entry(kernel).or_insert_with(|| {
            let label = Some(kernel.name());
            let source = wgpu::ShaderSource::Wgsl([PRELUDE, source(kernel)].concat().into());
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&self.bindings)],
                immediate_size: 0,
            });
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&layout),
                module: &device
                    .create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
                entry_point: label,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[("OP", kernel.op().into())],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            })
        })
    }
}
