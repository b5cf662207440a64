//! A handle on a backend, and the checked mode that fences its buffers.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::backend::{Backend, Buffer};
use crate::cpu::Cpu;
use crate::{Error, Result};

/// Bytes of guard values on each side of a checked buffer.
const GUARD_BYTES: usize = 256;

/// Fills checked buffers until they are written. All ones is a NaN in every float dtype.
const POISON: u8 = 0xFF;

/// Where tensors live. Clones are the same device.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    backend: Arc<dyn Backend>,
    /// In checked mode, the buffers made since the last check.
    fenced: Option<Mutex<Vec<Arc<Storage>>>>,
}

/// A buffer whose usable bytes are `start..start + bytes`.
pub(crate) struct Storage {
    pub buffer: Box<Buffer>,
    pub start: usize,
    bytes: usize,
    /// The op that the buffer was made for.
    owner: &'static str,
}

impl Device {
    pub fn cpu() -> Self {
        static CPU: LazyLock<Device> = LazyLock::new(|| Device::new(Cpu));
        CPU.clone()
    }

    pub fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(Shared { backend: Arc::new(backend), fenced: None }))
    }

    /// The same backend with every new buffer poisoned and fenced by guard values, so that an
    /// element left unwritten reads as NaN and a stray write is found by [`Self::check_guards`].
    /// Buffers are kept until that call.
    pub fn checked(&self) -> Self {
        Self(Arc::new(Shared { backend: self.0.backend.clone(), fenced: Some(Mutex::default()) }))
    }

    /// Fails if a kernel wrote just outside a buffer that was made since the last call.
    pub fn check_guards(&self) -> Result<()> {
        let storages = self.fenced().map(|mut list| std::mem::take(&mut *list)).unwrap_or_default();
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

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    /// New storage of `bytes` bytes, holding `contents` if given.
    pub(crate) fn storage(
        &self,
        owner: &'static str,
        bytes: usize,
        contents: Option<&[u8]>,
    ) -> Result<Arc<Storage>> {
        let Some(mut fenced) = self.fenced() else {
            let buffer = match contents {
                Some(contents) => self.backend().upload(contents)?,
                None => self.backend().allocate(bytes)?,
            };
            return Ok(Arc::new(Storage { buffer, start: 0, bytes, owner }));
        };
        let guard = guard(fenced.len());
        let mut image = Vec::new();
        image
            .try_reserve_exact(bytes.saturating_add(2 * GUARD_BYTES))
            .map_err(|_| Error::Device(format!("{owner}: out of host memory for {bytes} bytes")))?;
        image.extend(&guard);
        image.extend(contents.unwrap_or_default());
        image.resize(GUARD_BYTES + bytes, POISON);
        image.extend(&guard);
        let buffer = self.backend().upload(&image)?;
        let storage = Arc::new(Storage { buffer, start: GUARD_BYTES, bytes, owner });
        fenced.push(storage.clone());
        Ok(storage)
    }

    fn fenced(&self) -> Option<MutexGuard<'_, Vec<Arc<Storage>>>> {
        Some(self.0.fenced.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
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
