#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tracedock_fuzz::uploads::forced("pstats", input));
