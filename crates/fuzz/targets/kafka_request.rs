//! Hands libFuzzer's inputs to [`skidway_fuzz::kafka_request`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    skidway_fuzz::kafka_request(data);
});
