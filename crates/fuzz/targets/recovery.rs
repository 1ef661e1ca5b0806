//! Hands libFuzzer's inputs to [`skidway_fuzz::recovery`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    skidway_fuzz::recovery(data);
});
