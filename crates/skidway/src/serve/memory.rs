//! Gives freed memory back to the system.
//!
//! glibc keeps what a burst of large batches has freed, in an arena for each thread, so a node that has gone quiet would
//! look several times its size.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn keep_small() {
    use std::ffi::c_int;
    use std::thread;

    const INTERVAL: std::time::Duration = std::time::Duration::from_secs(3);
    /// A process that has worked this much in an interval would only fault the memory in again.
    const BUSY_SECONDS: f64 = 0.1;
    const MOST_SKIPPED: u32 = 20;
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
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    thread::spawn(|| {
        let (mut used, mut skipped) = (0.0, 0);
        loop {
            thread::sleep(INTERVAL);
            let before = std::mem::replace(&mut used, super::process_metrics::used_cpu_seconds().unwrap_or(0.0));
            skipped += 1;
            if used - before < BUSY_SECONDS || skipped == MOST_SKIPPED {
                skipped = 0;
                malloc_trim(0);
            }
        }
    });
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_small() {}
