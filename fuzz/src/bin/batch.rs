#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tracedock_fuzz::requests::batch(input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    tracedock_fuzz::requests::mutate_batch(buffer, size, max_size, seed)
});
