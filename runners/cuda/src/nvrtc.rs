//! Finds NVRTC and compiles kernels with it. This needs no GPU.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;
use libloading::Library;

const PRELUDE: &str = include_str!("../kernels/common.cuh");

/// Makes NVRTC callable, or says why it is not.
pub fn load() -> Result<(), String> {
    static LOADED: OnceLock<Result<Vec<Library>, String>> = OnceLock::new();
    let loaded = LOADED.get_or_init(|| {
        // cudarc asks the loader for the library by name, and gets one that is loaded already.
        let found = folders().iter().find_map(|folder| load_from(folder)).unwrap_or_default();
        // SAFETY: this only opens NVIDIA's library, whose initialisers have no preconditions.
        if unsafe { sys::is_culib_present() } {
            return Ok(found);
        }
        Err("no NVRTC found beside PyTorch, under $CUDA_HOME or on the library path".into())
    });
    loaded.as_ref().map(drop).map_err(String::clone)
}

/// Where PyTorch's wheels and the CUDA toolkit keep NVRTC.
fn folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let wheels = ["TWINSOR_TORCH", "LIBTORCH"].into_iter().filter_map(variable).flat_map(|torch| {
        ["../nvidia/cu13/lib", "../nvidia/cuda_nvrtc/lib", "lib", "../../.."]
            .map(|lib| torch.join(lib))
    });
    let toolkits = variable("CUDA_HOME").into_iter().chain(["/usr/local/cuda".into()]);
    wheels.chain(toolkits.map(|toolkit| toolkit.join("lib64"))).collect()
}

/// Opens NVRTC and its built-ins, which it would otherwise look for on the library path.
fn load_from(folder: &Path) -> Option<Vec<Library>> {
    let files: Vec<_> = fs::read_dir(folder).ok()?.flatten().collect();
    let open = |prefix: &str| {
        let file =
            files.iter().find(|file| file.file_name().to_string_lossy().starts_with(prefix))?;
        // SAFETY: as in `load`.
        unsafe { Library::new(file.path()) }.ok()
    };
    ["libnvrtc-builtins.so.", "libnvrtc.so."].into_iter().map(open).collect()
}

/// Compiles a kernel file to a cubin for `sm_{architecture}`. A cubin rather than PTX, because a
/// driver that is older than NVRTC may refuse its PTX.
pub fn compile(name: &str, source: &str, architecture: u32) -> Result<Vec<u8>, String> {
    load()?;
    let text = format!("{PRELUDE}\n#line 1 \"{name}.cu\"\n{source}");
    let text = CString::new(text).map_err(|error| error.to_string())?;
    let program = Program(result::create_program(&text, None).map_err(|error| error.to_string())?);
    program.cubin(architecture).map_err(|error| {
        format!("NVRTC cannot compile {name}.cu for sm_{architecture}: {error}\n{}", program.log())
    })
}

/// A live NVRTC program. The source text must outlive it.
struct Program(sys::nvrtcProgram);

impl Program {
    fn cubin(&self, architecture: u32) -> Result<Vec<u8>, NvrtcError> {
        let options = [format!("--gpu-architecture=sm_{architecture}"), "--std=c++17".into()];
        // SAFETY: the program is live, and the buffer has the size that NVRTC asked for.
        unsafe {
            result::compile_program(self.0, &options)?;
            let mut size = 0;
            sys::nvrtcGetCUBINSize(self.0, &mut size).result()?;
            let mut cubin = vec![0u8; size];
            sys::nvrtcGetCUBIN(self.0, cubin.as_mut_ptr().cast()).result()?;
            Ok(cubin)
        }
    }

    fn log(&self) -> String {
        // SAFETY: the program is live.
        let log = unsafe { result::get_program_log(self.0) }.unwrap_or_default();
        let log = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default();
        log.to_string_lossy().into_owned()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
