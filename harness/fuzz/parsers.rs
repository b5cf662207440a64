#![no_main]

libfuzzer_sys::fuzz_target!(|sample: &[u8]| {
    twinsor::fuzzing::parse(sample);
});
