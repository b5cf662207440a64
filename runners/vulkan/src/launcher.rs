//! Buffers and dispatches. Work is recorded until something is read back.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use twinsor_tensor::backend::{Buffer, downcast};
use twinsor_tensor::gpu::{Launch, Launcher};
use twinsor_tensor::{Error, Result};
use wgpu::BufferUsages;

use crate::pipelines::Pipelines;

/// wgpu copies whole words.
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

pub(crate) struct Vulkan {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Mutex<Pipelines>,
    encoder: Mutex<wgpu::CommandEncoder>,
    /// The first error that wgpu reported. By default it would panic instead.
    failure: Arc<Mutex<Option<String>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Device(format!("Vulkan: {error}"))
}

impl Vulkan {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let failure = Arc::<Mutex<Option<String>>>::default();
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            lock(&on_error).get_or_insert(error.to_string());
        }));
        device.set_device_lost_callback(move |_, reason| {
            lock(&on_loss).get_or_insert(format!("the device was lost: {reason}"));
        });
        let pipelines = Mutex::new(Pipelines::new(&device));
        let encoder = Mutex::new(device.create_command_encoder(&Default::default()));
        Self { device, queue, pipelines, encoder, failure }
    }

    fn check(&self) -> Result<()> {
        lock(&self.failure).as_ref().map_or(Ok(()), |message| Err(failed(message)))
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let size = bytes.max(1).next_multiple_of(WORD) as u64;
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&descriptor);
        self.check().map(|()| buffer)
    }

    fn storage(&self, bytes: usize) -> Result<wgpu::Buffer> {
        let limits = self.device.limits();
        let limit = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        if bytes as u64 > limit {
            return Err(Error::Unsupported(format!(
                "a buffer of {bytes} bytes is past this device's limit of {limit}"
            )));
        }
        self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    fn filled(&self, bytes: &[u8]) -> Result<wgpu::Buffer> {
        let buffer = self.storage(bytes.len())?;
        let (words, rest) = bytes.split_at(bytes.len() / WORD * WORD);
        self.queue.write_buffer(&buffer, 0, words);
        if !rest.is_empty() {
            self.queue.write_buffer(
                &buffer,
                words.len() as u64,
                &[rest, &[0; WORD]].concat()[..WORD],
            );
        }
        Ok(buffer)
    }

    /// Submits the recorded work, and waits until it is done and `staging` can be read.
    fn finish(&self, staging: &wgpu::Buffer) -> Result<wgpu::BufferView> {
        let next = self.device.create_command_encoder(&Default::default());
        self.queue.submit([std::mem::replace(&mut *lock(&self.encoder), next).finish()]);
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(failed)?;
        self.check()?;
        mapped.recv().map_err(failed)?.map_err(failed)?;
        staging.get_mapped_range(..).map_err(failed)
    }
}

impl Launcher for Vulkan {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>> {
        Ok(Box::new(self.filled(bytes)?))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>> {
        Ok(Box::new(self.storage(bytes)?))
    }

    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>> {
        let words =
            |range: &Range<usize>| range.start / WORD * WORD..range.end.next_multiple_of(WORD);
        let total = ranges.iter().map(|(_, range)| words(range).len()).sum();
        let staging = self.buffer(total, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let mut parts = Vec::new();
        let mut at = 0;
        for (buffer, range) in ranges {
            let (source, copied) = (downcast(*buffer)?, words(range));
            let (from, size) = (copied.start as u64, copied.len() as u64);
            lock(&self.encoder).copy_buffer_to_buffer(source, from, &staging, at as u64, size);
            parts.push((at + range.start % WORD, range.len()));
            at += copied.len();
        }
        let bytes = self.finish(&staging)?;
        Ok(parts.into_iter().map(|(start, length)| bytes[start..][..length].to_vec()).collect())
    }

    fn launch(&self, launch: &Launch) -> Result<()> {
        let params = self.filled(bytemuck::bytes_of(&launch.params))?;
        let [a, b, out] = launch.buffers.map(downcast::<wgpu::Buffer>);
        let entries: Vec<_> = (0..)
            .zip([&params, a?, b?, out?])
            .map(|(binding, buffer)| wgpu::BindGroupEntry {
                binding,
                resource: buffer.as_entire_binding(),
            })
            .collect();
        let mut pipelines = lock(&self.pipelines);
        let layout = &pipelines.bindings;
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        });
        let mut encoder = lock(&self.encoder);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipelines.get(&self.device, launch.kernel));
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(launch.groups, 1, 1);
        self.check()
    }
}
