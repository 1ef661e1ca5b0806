//! No Kafka request panics a broker or has it allocate beyond the frame limit. To check the second, run this with
//! `-malloc_limit_mb=65`.

use skidway_kafka::check_request;

/// Returns whether a request was decoded.
pub fn kafka_request(data: &[u8]) -> bool {
    let as_frame = check_request(data.to_vec().into());
    // A sound header is rare by chance, so the first two bytes also pick an API and a version for the rest.
    let [key, version, body @ ..] = data else { return as_frame };
    let header = [0, key % 64, 0, version % 16, 0, 0, 0, 1, 0, 0];
    check_request([&header[..], body].concat().into()) || as_frame
}
