#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tracedock_fuzz::uploads::forced("tracy-file", input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    tracedock_fuzz::tracy_container::mutate(buffer, size, max_size, seed)
});
