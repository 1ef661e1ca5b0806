//! How failed logins are counted and forgiven.

use std::time::Instant;

use crate::throttle::{PER_ADDRESS, PER_NAME, Throttle};

async fn fail(throttle: &Throttle, address: &str, name: &str, now: Instant) -> bool {
    throttle.turn(address.parse().unwrap(), name).await.charge(now)
}

#[tokio::test]
async fn failures_count_against_a_name_at_one_address_and_are_paid_off_in_time() {
    let (throttle, now) = (Throttle::new(), Instant::now());
    for _ in 0..PER_NAME.burst {
        assert!(fail(&throttle, "127.0.0.1", "ada", now).await);
    }
    assert!(!fail(&throttle, "::ffff:127.0.0.1", "ada", now).await);
    assert!(fail(&throttle, "127.0.0.1", "bob", now).await && fail(&throttle, "127.0.0.2", "ada", now).await);
    let later = now + PER_NAME.interval;
    assert!(fail(&throttle, "127.0.0.1", "ada", later).await && !fail(&throttle, "127.0.0.1", "ada", later).await);
}

#[tokio::test]
async fn one_network_is_bounded_over_all_names_and_successes_cost_nothing() {
    let (throttle, now) = (Throttle::new(), Instant::now());
    for number in 0..PER_ADDRESS.burst {
        let mut turn = throttle.turn("2001:db8::1".parse().unwrap(), "ada").await;
        assert!(turn.charge(now));
        turn.refund();
        assert!(fail(&throttle, &format!("2001:db8::{number}"), &number.to_string(), now).await);
    }
    assert!(!fail(&throttle, "2001:db8::ffff", "bob", now).await);
    assert!(fail(&throttle, "2001:db8:0:1::1", "bob", now).await);
}
