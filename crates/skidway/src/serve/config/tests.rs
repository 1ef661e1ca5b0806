//! Putting a node's configuration together from flags, the environment and a file.

use clap::Parser;

use super::*;
use crate::serve::environment;
use crate::{Cli, Command};

fn load(flags: &str, variables: &[(&str, &str)], file: &str) -> Result<Config> {
    let path = tempfile::NamedTempFile::new()?;
    std::fs::write(&path, file)?;
    let cli = Cli::try_parse_from(["skidway", "serve"].into_iter().chain(flags.split_whitespace()))?;
    let Command::Serve(mut flags) = cli.command else { bail!("parsed as another command") };
    flags.config = Some(path.path().to_owned());
    Config::load(&flags, environment::entries(variables.iter().map(|(name, value)| (name.into(), value.into())))?)
}

#[test]
fn a_node_needs_only_an_id_and_a_directory() {
    let config = load("--node-id 1 --data-dir d", &[], "").unwrap();
    assert_eq!(config.roles, Roles { broker: true, controller: true });
    assert_eq!(config.controllers, None);
    let listeners = [config.listen, config.cluster_listen, config.http_listen];
    assert_eq!(listeners, ["127.0.0.1:7400", "127.0.0.1:7401", "127.0.0.1:7402"]);
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let file = "\u{feff}node.id = 1\r\ndata.dir = file\r\n\r\nlisten = file:1\r\n\
                log.retention.ms = 1\r\nnum.partitions = 1\r\nlog.roll.ms = 1\r\n";
    let variables = [
        ("SKIDWAY_NODE_ID", "2"),
        ("SKIDWAY_DATA_DIR", "environment"),
        ("SKIDWAY_LISTEN", ""),
        ("SKIDWAY_LOG_RETENTION_HOURS", "2"),
        ("SKIDWAY_NUM_PARTITIONS", "2"),
    ];
    let config = load("--node-id 3 --set num.partitions=3", &variables, file).unwrap();
    assert_eq!((config.node_id, config.data_dir, &*config.listen), (NodeId(3), "environment".into(), "file:1"));
    let values = ["num.partitions", "log.retention.ms", "log.roll.ms"].map(|name| &*config.settings.cluster[name]);
    assert_eq!(values, ["3", "7200000", "1"]);
}

#[test]
fn a_controller_is_advertised_as_it_is_listed() {
    let file = "controllers = 1@a:1, 2@b:2, 3@[::1]:3,";
    let config = load("--node-id 2 --data-dir d --cluster-listen 0.0.0.0:0", &[], file).unwrap();
    assert_eq!(config.cluster_advertise.as_deref(), Some("b:2"));
}

#[test]
fn kafka_listeners_go_by_name_and_only_the_default_one_is_optional() {
    let listeners = |flags: &str, file| load(&format!("--node-id 1 --data-dir d {flags}"), &[], file).unwrap().kafka;
    let listener = |name: &str, listen: &str, advertise: Option<&str>, is_optional| KafkaListener {
        name: name.into(),
        listen: listen.into(),
        advertise: advertise.map(Into::into),
        is_optional,
    };
    assert_eq!(listeners("", ""), [listener("default", "127.0.0.1:9092", None, true)]);
    assert_eq!(listeners("--kafka-advertise a:1", ""), [listener("default", "127.0.0.1:9092", Some("a:1"), false)]);
    assert_eq!(listeners("--kafka-listen off", "kafka.advertise = a:1"), []);
    assert_eq!(
        listeners("--kafka-advertise docker=b:2", "kafka.listen = host = a:1, DOCKER=0.0.0.0:2"),
        [listener("docker", "0.0.0.0:2", Some("b:2"), false), listener("host", "a:1", None, false)]
    );
}

#[test]
fn a_wrong_flag_is_named_with_its_cause() {
    for (flags, cause) in [
        ("--roles worker", "--roles: \"worker\" is no role"),
        ("--roles ,", "no role is given"),
        ("--roles broker", "needs --controllers"),
        ("--controllers 1@a:1 --roles broker", "which is only a broker"),
        ("--controllers ,", "no controller is given"),
        ("--controllers 1@a:1,1@b:1,3@c:1", "node 1 is listed twice"),
        ("--controllers 1@a:1,2@a:1,3@c:1", "a:1 is listed twice"),
        ("--controllers a:1", "has no node id"),
        ("--controllers 2147483648@a:1", "is no node id"),
        ("--listen 7400", "--listen: the address \"7400\" has no port"),
        ("--http-listen a:65536", "outside 1 to 65535"),
        ("--advertise 0.0.0.0:7400", "wildcard"),
        ("--cluster-advertise a:0", "--cluster-advertise"),
        ("--kafka-listen PLAINTEXT://a:1", "--kafka-listen: \"PLAINTEXT://a:1\" is in Kafka's form"),
        ("--kafka-listen a:1,b:1", "two listeners are named default"),
        ("--kafka-listen =a:1", "is no name for a listener"),
        ("--kafka-listen ,", "no address is given"),
        ("--kafka-listen host=a:1 --kafka-advertise b:1", "has only host"),
        ("--kafka-advertise 0.0.0.0:9092", "wildcard"),
        ("--set retention", "write NAME=VALUE"),
        ("--set log.retention.hour=1", "did you mean log.retention.hours?"),
        ("--set http-listen=a:1", "did you mean http.listen?"),
    ] {
        let error = format!("{:#}", load(&format!("--node-id 1 --data-dir d {flags}"), &[], "").unwrap_err());
        assert!(error.contains(cause), "{flags}: {error}");
    }
}

#[test]
fn an_error_says_where_the_value_came_from() {
    let error = |variables, file| format!("{:#}", load("--data-dir d", variables, file).unwrap_err());
    assert!(error(&[], "").starts_with("--node-id is required"));
    assert!(error(&[("SKIDWAY_NODE_ID", "one")], "").starts_with("SKIDWAY_NODE_ID: \"one\""));
    assert!(error(&[], "\nnode.id = -1").contains("line 2: node.id: \"-1\""));
}

#[test]
fn a_first_password_implies_logins_and_is_never_shown() {
    let (node, variable) = ("--node-id 1 --data-dir d", [("SKIDWAY_LOGINS_ADMIN_PASSWORD", "open sesame")]);
    let config = load(node, &variable, "").unwrap();
    assert!(config.settings.logins_required && config.first_administrator.is_some());
    assert!(!format!("{config:?}").contains("sesame"));
    for (refused, cause) in [
        (load(node, &[], "logins.admin.password = open-sesame"), "did you mean logins.admin.password.file"),
        (load(&format!("{node} --set logins.admin.password=open-sesame"), &[], ""), "takes no password"),
        (load(node, &variable, "logins.admin.password.file = f"), "keep one"),
        (load(node, &variable, "logins.admin.user = a:b"), "the user name contains"),
        (load(node, &[], "logins.admin.password.file = /dev/null"), "is empty"),
    ] {
        let message = format!("{:#}", refused.unwrap_err());
        assert!(message.contains(cause) && !message.contains("sesame"), "{message}");
    }
}
