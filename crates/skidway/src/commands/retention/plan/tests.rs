//! The plans that `retention plan` makes, and its warnings.

use super::*;
use crate::commands::topic::file;

const INPUT: &str = "\
disk: 2804GB
safety_margin: 20%
brokers: 3
topics:
  - name: orders
    share: 0.5
    partitions: 12
    replicas: 3
    write_rate: 5MB/s
";

fn planned(text: &str) -> Result<Plan> {
    plan(&Source::new("plan.yaml", text.as_bytes())?)
}

/// The first topic's row, with single spaces.
fn row(plan: &Plan) -> String {
    show::figures(plan).lines().nth(3).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn half_of_a_three_terabyte_disk_is_held_by_size_at_one_rate_and_by_time_at_a_tenth_of_it() {
    let fast = planned(INPUT).unwrap();
    assert!(show::figures(&fast).contains("leaves 2243GB\n"));
    assert_eq!(row(&fast), "orders 50% 12 replicas 93.5GB 92.4GB 93.6GB 2.6d size 0%");
    assert_eq!(show::warnings(&fast), ["orders holds 2.6d of the 7d that retention.ms allows"]);

    let slow = planned(&INPUT.replace("5MB/s", "0.5 MB/s")).unwrap();
    assert_eq!(row(&slow), "orders 50% 12 replicas 93.5GB 92.4GB 93.6GB 7.0d time 72%");
    assert_eq!(show::warnings(&slow), [""; 0]);
}

#[test]
fn the_output_is_a_file_of_topics_that_keep_to_their_shares() {
    for disk in ["2804GB", "100GiB", "1GB", "200MB"] {
        let plan = planned(&INPUT.replace("2804GB", disk).replace("brokers: 3", "brokers: 5")).unwrap();
        let entries = file::read(&Source::new("out", show::to_file(&plan).as_bytes()).unwrap()).unwrap();
        assert_eq!(entries[0].topic, plan.topics[0].topic);
        let settings = resolve(&entries[0].topic.config);
        // Thirty-six replicas on five brokers put eight on some.
        let (held, share) = (8 * (settings.retention_bytes.unwrap() + settings.segment_bytes), plan.usable_bytes / 2);
        assert!(held <= share && held > share / 10 * 9, "{disk}: {held} of {share}");
    }
}

#[test]
fn a_tiered_topic_gets_a_local_limit_and_keeps_its_window() {
    let plan = planned(&format!("{INPUT}    retention: 90d\n    tiered: true\n")).unwrap();
    let config = &plan.topics[0].topic.config;
    assert_eq!((&*config["local.retention.bytes"], &*config["retention.bytes"]), ("92392000000", "-1"));
    assert!(row(&plan).contains("92.4GB 93.6GB 90.0d time"), "{}", row(&plan));
}

#[test]
fn what_can_outgrow_its_share_is_warned_of() {
    for (setting, warning) in [
        ("cleanup.policy: compact", "no worst case"),
        ("retention.min.ms: 5d", "can come to hold 181.1GB"),
        ("retention.bytes: 1TB", "can need"),
    ] {
        let warnings = show::warnings(&planned(&format!("{INPUT}    config: {{{setting}}}\n")).unwrap());
        assert!(warnings.iter().any(|text| text.contains(warning)), "{setting}: {warnings:?}");
    }
}

#[test]
fn a_fault_is_given_with_its_line() {
    let another = "5MB/s\n  - {name: b, share: 51%, partitions: 1, replicas: 1, write_rate: 0}";
    for (from, to, fault) in [
        ("2804GB", "2.7T", "line 1: disk: \"2.7T\" counts in 1000s"),
        ("2804GB", "2804", "line 5: each replica of orders gets 93B"),
        ("20%", "20", "line 2: safety_margin: \"20\" is not a part"),
        ("safety_margin", "safety-margin", "line 2: unknown key \"safety-margin\"; did you mean safety_margin?"),
        ("0.5", "NaN", "line 6: share"),
        ("brokers: 3", "brokers: 2", "line 8: 3 replicas need as many brokers"),
        ("5MB/s", "40Mb/s", "line 9: write_rate: \"40Mb/s\" may mean bits"),
        ("5MB/s", "5MB/week", "line 9: write_rate"),
        ("5MB/s", another, "line 10: with this one the shares add up to 101%"),
        ("5MB/s", "0\n    retention: 1d\n    config: {retention.ms: 2d}", "line 10: `retention` sets retention.ms"),
        (
            "5MB/s",
            "0\n    tiered: true\n    config: {cleanup.policy: compact}",
            "line 11: cleanup.policy of topic orders",
        ),
        ("5MB/s", "0\n    config: {min.insync.replicas: 4}", "line 10: min.insync.replicas is 4"),
        ("disk: ", "disk:\u{a0}", "line 1: expected `key: value` pairs here; it has a no-break space"),
        ("    share: 0.5\n", "", "line 5: `share` is missing"),
    ] {
        let error = planned(&INPUT.replace(from, to)).err().unwrap_or_else(|| panic!("{to} was accepted"));
        assert!(error.to_string().contains(fault), "{to}: {error}");
    }
}
