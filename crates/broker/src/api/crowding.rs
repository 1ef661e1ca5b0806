//! Makes responses smaller as the streams that read get more.
//!
//! A stream's transport keeps buffers of about twice its largest response, even once it has gone quiet.

use std::sync::Arc;

/// What one response for each stream may add up to.
const SHARED_BYTES: usize = 32 << 20;

/// Below this, a response would cost more than the copying of its records.
const LEAST_BYTES: usize = 64 << 10;

/// The broker has one, and each reading stream holds a clone.
#[derive(Clone, Default)]
pub struct Crowding(Arc<()>);

impl Crowding {
    pub fn response_bytes(&self) -> usize {
        (SHARED_BYTES / Arc::strong_count(&self.0)).max(LEAST_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_shrink_to_a_floor_and_grow_again_as_streams_end() {
        let broker = Crowding::default();
        let mut streams = vec![broker.clone(); 5000];
        assert_eq!(broker.response_bytes(), LEAST_BYTES);
        streams.truncate(31);
        assert_eq!(broker.response_bytes(), 1 << 20);
    }
}
