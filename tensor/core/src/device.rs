//! A handle on a backend: where its buffers come from, and what is checked when they are read.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use crate::backend::{Backend, Buffer};
use crate::cpu::Cpu;
use crate::pool::Pool;
use crate::{Error, Result, Tensor};

/// Bytes of guard values on each side of a checked buffer.
const GUARD_BYTES: usize = 256;

/// Fills checked buffers until they are written. All ones is a NaN in every float dtype.
const POISON: u8 = 0xFF;

/// Conditions that may wait for a read-back before they force one.
const MOST_CONDITIONS: usize = 1024;

/// Where tensors live. Clones are the same device.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    backend: Arc<dyn Backend>,
    memory: Memory,
    conditions: Mutex<Vec<Condition>>,
}

enum Memory {
    Pooled(Arc<Mutex<Pool>>),
    Exact,
    /// With the buffers made since the last check.
    Fenced(Mutex<Vec<Arc<Storage>>>),
}

/// A test of one `i64` that the device has yet to compute.
struct Condition {
    storage: Arc<Storage>,
    test: Box<dyn FnOnce(i64) -> Result<()> + Send>,
}

/// A buffer whose usable bytes are `start..start + bytes`.
pub(crate) struct Storage {
    pub buffer: Box<Buffer>,
    pub start: usize,
    pub bytes: usize,
    /// The op that the buffer was made for.
    owner: &'static str,
    /// When it was last changed in place, on the autograd graph's clock.
    pub changed: AtomicU64,
    pool: Weak<Mutex<Pool>>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool).give(self.bytes, std::mem::replace(&mut self.buffer, Box::new(())));
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Device {
    pub fn cpu() -> Self {
        static CPU: LazyLock<Device> = LazyLock::new(|| Device::new(Cpu));
        CPU.clone()
    }

    pub fn new(backend: impl Backend + 'static) -> Self {
        Self::with(Arc::new(backend), Memory::Pooled(Arc::default()))
    }

    fn with(backend: Arc<dyn Backend>, memory: Memory) -> Self {
        Self(Arc::new(Shared { backend, memory, conditions: Mutex::default() }))
    }

    /// The same backend with every new buffer poisoned and fenced by guard values, so that an
    /// element left unwritten reads as NaN and a stray write is found by [`Self::check_guards`].
    /// Buffers are kept until that call.
    pub fn checked(&self) -> Self {
        Self::with(self.0.backend.clone(), Memory::Fenced(Mutex::default()))
    }

    /// The same backend with no guards and no reuse of buffers, which would blind a sanitizer.
    pub fn unpooled(&self) -> Self {
        Self::with(self.0.backend.clone(), Memory::Exact)
    }

    /// Fails if a kernel wrote just outside a buffer that was made since the last call.
    pub fn check_guards(&self) -> Result<()> {
        let Memory::Fenced(fenced) = &self.0.memory else { return Ok(()) };
        let storages = std::mem::take(&mut *lock(fenced));
        let ranges = storages.iter().flat_map(|storage| {
            let end = storage.start + storage.bytes;
            [(&*storage.buffer, 0..storage.start), (&*storage.buffer, end..end + GUARD_BYTES)]
        });
        let guards = self.backend().download(&ranges.collect::<Vec<_>>())?;
        match guards.iter().enumerate().position(|(at, found)| *found != guard(at / 2)) {
            None => Ok(()),
            Some(at) => Err(Error::Device(format!(
                "a kernel wrote {} the buffer of {}",
                if at % 2 == 0 { "before" } else { "past" },
                storages[at / 2].owner
            ))),
        }
    }

    /// Waits for all queued work. On a GPU, an index out of range or an integer division by zero
    /// is reported here or by the next read of any tensor, not by the op itself.
    pub fn synchronize(&self) -> Result<()> {
        self.download(Vec::new()).map(drop)
    }

    /// Compiles, launches and checks one kernel. A driver may open a device on which none can run.
    pub fn try_kernel(&self) -> Result<()> {
        let x = Tensor::from_f32(&self.unpooled(), &[3], &[1.0, 2.0, 3.0])?;
        match x.add(&x)?.to_f32()? {
            sums if sums == [2.0, 4.0, 6.0] => Ok(()),
            sums => Err(Error::Device(format!("[1, 2, 3] added to itself came out as {sums:?}"))),
        }
    }

    /// Frees the buffers that are kept for later results.
    pub fn release_cache(&self) {
        if let Memory::Pooled(pool) = &self.0.memory {
            *lock(pool) = Pool::default();
        }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    /// Copies byte ranges to the host, and tests the waiting conditions in the same trip.
    pub(crate) fn download(&self, ranges: Vec<(&Buffer, Range<usize>)>) -> Result<Vec<Vec<u8>>> {
        let conditions = std::mem::take(&mut *lock(&self.0.conditions));
        let values = conditions.iter().map(|condition| {
            let Storage { buffer, start, bytes, .. } = &*condition.storage;
            (&**buffer, *start..start + bytes)
        });
        let wanted = ranges.len();
        let mut parts = self.backend().download(&[ranges, values.collect()].concat())?;
        for (condition, bytes) in conditions.into_iter().zip(parts.split_off(wanted)) {
            (condition.test)(bytemuck::pod_read_unaligned(&bytes))?;
        }
        Ok(parts)
    }

    /// Puts `value`, a new tensor of one `i64`, to `test` as soon as that costs no waiting.
    pub(crate) fn require(
        &self,
        value: Tensor,
        test: impl FnOnce(i64) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut conditions = lock(&self.0.conditions);
        conditions.push(Condition { storage: value.storage, test: Box::new(test) });
        let can_wait = self.backend().is_queued() && conditions.len() < MOST_CONDITIONS;
        drop(conditions);
        if can_wait { Ok(()) } else { self.synchronize() }
    }

    /// New storage of `bytes` bytes, holding `contents` if given.
    pub(crate) fn storage(
        &self,
        owner: &'static str,
        bytes: usize,
        contents: Option<&[u8]>,
    ) -> Result<Arc<Storage>> {
        let backend = self.backend();
        let wrap = |buffer, start, pool| {
            Arc::new(Storage { buffer, start, bytes, owner, changed: AtomicU64::new(0), pool })
        };
        match (&self.0.memory, contents) {
            (Memory::Fenced(fenced), _) => {
                let mut fenced = lock(fenced);
                let image = fenced_image(fenced.len(), bytes, contents).ok_or_else(|| {
                    Error::Device(format!("{owner}: out of host memory for {bytes} bytes"))
                })?;
                let storage = wrap(backend.upload(&image)?, GUARD_BYTES, Weak::new());
                fenced.push(storage.clone());
                Ok(storage)
            }
            // An upload need not wait for queued kernels, so it never goes to a reused buffer.
            (_, Some(contents)) => {
                let buffer = backend.upload(contents).or_else(|_| {
                    self.release_cache();
                    backend.upload(contents)
                })?;
                Ok(wrap(buffer, 0, Weak::new()))
            }
            (Memory::Exact, None) => Ok(wrap(backend.allocate(bytes)?, 0, Weak::new())),
            (Memory::Pooled(pool), None) => {
                let reused = lock(pool).take(bytes);
                let buffer = reused.map_or_else(|| backend.allocate(bytes), Ok).or_else(|_| {
                    self.release_cache();
                    backend.allocate(bytes)
                })?;
                Ok(wrap(buffer, 0, Arc::downgrade(pool)))
            }
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// NaNs that differ from buffer to buffer, so that copying one guard onto another is seen too.
fn guard(serial: usize) -> Vec<u8> {
    (0xFFFF_0000_u32 | (serial % 0xFFFF) as u32).to_le_bytes().repeat(GUARD_BYTES / 4)
}

fn fenced_image(serial: usize, bytes: usize, contents: Option<&[u8]>) -> Option<Vec<u8>> {
    let (guard, mut image) = (guard(serial), Vec::new());
    image.try_reserve_exact(bytes.saturating_add(2 * GUARD_BYTES)).ok()?;
    image.extend(&guard);
    image.extend(contents.unwrap_or_default());
    image.resize(GUARD_BYTES + bytes, POISON);
    image.extend(&guard);
    Some(image)
}
