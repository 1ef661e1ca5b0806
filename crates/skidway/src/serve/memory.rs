//! Gives freed memory back to the system.
//!
//! glibc keeps what a burst of large batches has freed, in an arena for each thread, so a node that has gone quiet would
//! look several times its size.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn keep_small() {
    use std::ffi::c_int;
    use std::thread;

    const INTERVAL: std::time::Duration = std::time::Duration::from_secs(3);
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const M_ARENA_MAX: c_int = -8;

    // Neither takes a pointer, and both lock the arenas themselves, so any call is sound.
    #[allow(unsafe_code)]
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(keep_bytes: usize) -> c_int;
    }

    // Most threads only wait for the disk. Buffers for batches are reused, rather than mapped and faulted in each time.
    let cores = thread::available_parallelism().map_or(1, usize::from).min(super::MAX_WORKERS);
    mallopt(M_ARENA_MAX, cores as c_int);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    thread::spawn(|| {
        loop {
            thread::sleep(INTERVAL);
            malloc_trim(0);
        }
    });
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_small() {}
