//! Gives freed memory back to the system.
//!
//! glibc keeps what a burst of large batches has freed, so a node that has gone quiet would look twice its size.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn release_regularly() {
    const INTERVAL: std::time::Duration = std::time::Duration::from_secs(3);

    #[allow(unsafe_code)]
    unsafe extern "C" {
        /// Takes no pointer, and locks each arena itself, so any call is sound.
        safe fn malloc_trim(keep_bytes: usize) -> std::ffi::c_int;
    }

    std::thread::spawn(|| {
        loop {
            std::thread::sleep(INTERVAL);
            malloc_trim(0);
        }
    });
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release_regularly() {}
