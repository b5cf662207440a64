//! Products of matrices through cuBLAS, at full precision.

use std::ffi::{c_int, c_longlong, c_void};
use std::sync::Arc;
use std::{fmt, ptr};

use cudarc::cublas::result::CublasError;
use cudarc::cublas::sys::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t as Algorithm, cublasHandle_t as Handle,
    cublasMath_t as Math, cublasOperation_t as Operation, cublasStatus_t as Status,
    cudaDataType as Data, libraryPropertyType as Property,
};
use cudarc::driver::CudaStream;
use twinsor_tensor::backend::Class;
use twinsor_tensor::{DType, Error, Result};

use crate::Driver;
use crate::gemm::{Factor, Gemm};
use crate::libraries::{Wanted, api, path_of};

const CUBLAS: Wanted =
    Wanted { title: "cuBLAS", file: "libcublas.so", companion: "libcublasLt.so", wheel: "cublas" };

api! {
    Status;
    cublasGetProperty(Property, *mut c_int);
    cublasCreate_v2(*mut Handle);
    cublasSetStream_v2(Handle, *mut c_void);
    cublasSetMathMode(Handle, Math);
    cublasGemmStridedBatchedEx(
        Handle, Operation, Operation, c_int, c_int, c_int,
        *const c_void,
        *const c_void, Data, c_int, c_longlong,
        *const c_void, Data, c_int, c_longlong,
        *const c_void,
        *mut c_void, Data, c_int, c_longlong,
        c_int, Compute, Algorithm
    );
    cublasDestroy_v2(Handle);
}

/// It displays as its version and path.
pub(crate) struct Cublas {
    api: Api,
    pub version: String,
    /// Null until it has started.
    handle: Handle,
    /// Keeps the context alive for as long as the handle.
    stream: Arc<CudaStream>,
}

// SAFETY: cuBLAS lets threads share a handle whose settings do not change, and `start` sets them all.
unsafe impl Send for Cublas {}
// SAFETY: as above.
unsafe impl Sync for Cublas {}

impl Cublas {
    /// Starts the first copy that the driver can run. The stream's context must be current.
    pub fn open(driver: &Driver, stream: &Arc<CudaStream>) -> std::result::Result<Self, String> {
        let mut cublas = CUBLAS.find(|library| {
            let api = Api::of(library)?;
            let properties =
                [Property::MAJOR_VERSION, Property::MINOR_VERSION, Property::PATCH_LEVEL];
            let [major, minor, patch] = properties.map(|property| {
                let mut value = 0;
                // SAFETY: the pointer is to a live integer.
                unsafe { (api.cublasGetProperty)(property, &mut value) };
                value
            });
            let version = format!("{major}.{minor}.{patch}");
            let cublas = Self { api, version, handle: ptr::null_mut(), stream: stream.clone() };
            driver.admit(&cublas, major).map(|()| cublas)
        })?;
        match cublas.start() {
            Ok(()) => Ok(cublas),
            Err(CublasError(status)) => Err(format!("{cublas} does not start: {status:?}")),
        }
    }

    fn start(&mut self) -> std::result::Result<(), CublasError> {
        // This flag is added to the default mode, which is zero and leaves TF32 off.
        let mode = Math::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        let mut handle = ptr::null_mut();
        // SAFETY: the stream is live, and so is the handle once it is made.
        unsafe {
            (self.api.cublasCreate_v2)(&mut handle).result()?;
            self.handle = handle;
            (self.api.cublasSetStream_v2)(handle, self.stream.cu_stream().cast()).result()?;
            (self.api.cublasSetMathMode)(handle, mode).result()
        }
    }

    /// Queues `gemm` on the buffers at these addresses. False if cuBLAS has no kernel for it.
    ///
    /// # Safety
    ///
    /// The stream's context is current. The buffers hold every element that `gemm` names: `left`
    /// and `right` of `dtype`, and `out` of the dtype of its class.
    pub unsafe fn multiply(
        &self,
        gemm: &Gemm,
        dtype: DType,
        left: u64,
        right: u64,
        out: u64,
    ) -> Result<bool> {
        let single = (Data::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F);
        let (input, (output, compute)) = match dtype {
            DType::F64 => (Data::CUDA_R_64F, (Data::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F)),
            DType::F32 => (Data::CUDA_R_32F, single),
            DType::F16 => (Data::CUDA_R_16F, single),
            DType::BF16 => (Data::CUDA_R_16BF, single),
            _ => return Ok(false),
        };
        // Alpha and beta have the type that is computed in. With beta zero, `out` is not read.
        let [one, zero]: [*const c_void; 2] = match compute == Compute::CUBLAS_COMPUTE_64F {
            true => [&1f64, &0f64].map(|value| ptr::from_ref(value).cast()),
            false => [&1f32, &0f32].map(|value| ptr::from_ref(value).cast()),
        };
        let element = |buffer: u64, offset: usize, dtype: DType| {
            (buffer + (offset * dtype.size()) as u64) as *mut c_void
        };
        let operation = |factor: &Factor| match factor.transposed {
            true => Operation::CUBLAS_OP_T,
            false => Operation::CUBLAS_OP_N,
        };
        // SAFETY: the handle is live, alpha and beta are constants, and the caller vouches for the
        // buffers.
        let queued = unsafe {
            (self.api.cublasGemmStridedBatchedEx)(
                self.handle,
                operation(&gemm.left),
                operation(&gemm.right),
                gemm.m,
                gemm.n,
                gemm.k,
                one,
                element(left, gemm.left.offset, dtype),
                input,
                gemm.left.leading,
                gemm.left.batch_stride,
                element(right, gemm.right.offset, dtype),
                input,
                gemm.right.leading,
                gemm.right.batch_stride,
                zero,
                element(out, gemm.out.offset, Class::of(dtype).dtype()),
                output,
                gemm.out.leading,
                gemm.out.batch_stride,
                gemm.batches,
                compute,
                Algorithm::CUBLAS_GEMM_DEFAULT,
            )
        };
        match queued {
            Status::CUBLAS_STATUS_SUCCESS => Ok(true),
            // Older GPUs have no bf16, for one.
            Status::CUBLAS_STATUS_NOT_SUPPORTED | Status::CUBLAS_STATUS_ARCH_MISMATCH => Ok(false),
            status => Err(Error::Device(format!("cuBLAS: {status:?}"))),
        }
    }
}

impl fmt::Display for Cublas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuBLAS {} ({})", self.version, path_of(self.api.cublasCreate_v2 as _))
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        if !self.handle.is_null() && self.stream.context().bind_to_thread().is_ok() {
            // SAFETY: the handle is live, and is not used again.
            unsafe { (self.api.cublasDestroy_v2)(self.handle) };
        }
    }
}
