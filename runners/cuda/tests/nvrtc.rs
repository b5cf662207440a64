//! Needs NVRTC, which `just test` finds in PyTorch's wheels. No GPU is used.

use twinsor_cuda::{KERNELS, nvrtc};

#[test]
fn every_kernel_compiles_for_sm_75_and_sm_90() {
    assert!(KERNELS.len() >= 3);
    for (name, source) in KERNELS {
        for architecture in [75, 90] {
            let cubin =
                nvrtc::compile(name, source, architecture).unwrap_or_else(|e| panic!("{e}"));
            assert!(cubin.starts_with(b"\x7fELF"), "{name} is not a cubin");
            let entry = format!(".text.{name}\0");
            assert!(
                cubin.windows(entry.len()).any(|bytes| bytes == entry.as_bytes()),
                "no {entry}"
            );
        }
    }
}

#[test]
fn a_compile_error_names_the_file_and_line() {
    let error = nvrtc::compile("broken", "\nKERNEL(broken) { missing(); }", 75).unwrap_err();
    assert!(error.contains("broken.cu(2)") && error.contains("missing"), "{error}");
}
