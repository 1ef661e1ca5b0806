//! The console's routes without a browser: its guards, bad parameters, and records through any broker.
//!
//! `tests/console.sh` has the pages, and `access/table` what each route asks of a login.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::harness::{Fixture, eventually};

/// The status, and the whole reply.
fn ask(address: SocketAddr, request: &str, headers: &[&str]) -> (u16, String) {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    let headers: String = headers.iter().flat_map(|header| [*header, "\r\n"]).collect();
    stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply.split(' ').nth(1).unwrap().parse().unwrap(), reply)
}

fn json(address: SocketAddr, target: &str) -> Value {
    let (status, reply) = ask(address, &format!("GET /console/api/{target}"), &[]);
    assert_eq!(status, 200, "{reply}");
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn other_sites_and_names_are_refused_and_records_need_their_setting() {
    let mut fixture = Fixture::with(1, 1, &["default.replication.factor=1", "console.hosts=console.test"]);
    fixture.run("topic create t").ok();
    let address = fixture.node(1).http_address();

    let topics = "GET /console/api/topics";
    for (request, headers, expected) in [
        (topics, &["Host: console.test:80", "Sec-Fetch-Site: same-origin"][..], 200),
        (topics, &["Host: other.test", "Sec-Fetch-Site: same-origin"], 403),
        (topics, &["Host: localhost", "Sec-Fetch-Site: same-site"], 403),
        (topics, &["Host: localhost", "Origin: http://other.test"], 403),
        ("GET /console/", &["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"], 200),
        ("GET /console/assets/../Cargo.toml", &[], 404),
        ("POST /console/api/topics", &[], 405),
        ("OPTIONS /console/api/topics", &["Host: localhost", "Origin: http://other.test"], 403),
    ] {
        let (status, reply) = ask(address, request, headers);
        assert_eq!(status, expected, "{request} with {headers:?}: {reply}");
        let promised = ["frame-ancestors 'none'", "nosniff", "no-store", "cross-origin-resource-policy: same-origin"];
        assert!(promised.iter().all(|it| reply.contains(it)) && !reply.contains("access-control-"), "{reply}");
    }
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(ask(address, &format!("GET {path}"), &["Host: other.test"]).0, 200, "{path}");
    }

    let (status, reply) = ask(address, "GET /console/api/records?topic=t", &[]);
    assert!(status == 403 && reply.contains("console.records.without.login"), "{reply}");
    let named = json(fixture.node(101).http_address(), "session");
    assert!(named["broker"].is_null() && named["consoles"][0]["url"] == format!("http://{address}"), "{named}");
}

#[test]
fn any_broker_scans_records_in_steps_and_refuses_bad_parameters() {
    let mut fixture = Fixture::with(1, 2, &["default.replication.factor=1", "console.records.without.login=true"]);
    fixture.run("topic create t").ok();
    let lines: String = (0..300).map(|n| ["even", "odd"][n % 2].to_owned() + ":value\n").collect();
    fixture.run_with_input("produce t -K :", lines.as_bytes()).ok();
    let (leader, _) = fixture.leader_and_followers("t");
    let address = fixture.node(3 - leader).http_address();

    let span = |query: &str| {
        let page = json(address, &format!("records?topic=t&{query}"));
        let text = |name: &str| page[name].as_str().unwrap().to_owned();
        format!("{} in {}..{}", page["records"].as_array().unwrap().len(), text("from"), text("next"))
    };
    assert_eq!(span(""), "50 in 250..300");
    assert_eq!(span("offset=18446744073709551615"), "0 in 300..300");
    assert_eq!(span("time=0"), "50 in 0..50");
    assert_eq!(span("time=9223372036854775807"), "0 in 300..300");
    assert_eq!(span("offset=0&key=od"), "50 in 0..101");
    assert_eq!(span("offset=101&key=od"), "50 in 101..201");
    assert_eq!(span("offset=0&key=neither"), "0 in 0..300");
    fixture.run("topic trim t -p 0 --before 280 --yes").ok();
    eventually("the trim", || span("offset=7"), |span| span == "20 in 280..300");

    // Compaction leaves offset 0 and the last few, and a step back from those crosses the gap.
    fixture.run("topic create c -c cleanup.policy=compact -c max.compaction.lag.ms=1s").ok();
    let lines = format!("first:value\n{}", "same:value\n".repeat(2000));
    fixture.run_with_input("produce c -K :", lines.as_bytes()).ok();
    let older = || json(address, "records?topic=c&offset=1950&before=2000")["records"][0]["offset"].to_string();
    eventually("the gap", older, |offset| offset == r#""0""#);

    let produced = |broker: &Value| broker["produced_records"].as_str().unwrap().parse::<u64>().unwrap();
    assert!(json(address, "traffic").as_array().unwrap().iter().map(produced).sum::<u64>() >= 300);

    for (target, expected, cause) in [
        ("records", 400, "`topic` is missing"),
        ("records?topic=t&offset=-1", 400, "`offset`"),
        ("records?topic=t&time=soon", 400, "`time`"),
        ("records?topic=t&partition=1", 404, "no partition 1"),
        ("records?topic=nowhere", 404, "does not exist"),
        ("topic?name=%00%ff", 400, "name"),
        ("topic?name=t&skip=x", 400, "`skip`"),
        ("timeline?name=t&partitions=0,,1", 400, "`partitions`"),
        ("group?name=nobody", 404, "nobody"),
        ("audit?from=x", 400, "page_token"),
    ] {
        let (status, reply) = ask(address, &format!("GET /console/api/{target}"), &[]);
        assert!(status == expected && reply.contains(cause), "{target}: {reply}");
    }
}
