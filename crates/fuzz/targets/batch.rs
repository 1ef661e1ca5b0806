//! Hands libFuzzer's inputs to [`skidway_fuzz::batch`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    skidway_fuzz::batch(data);
});
