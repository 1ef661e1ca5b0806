//! Reading and writing files of topics.

use super::*;

const FILE: &str = "\
topics:
  - name: orders
    partitions: 12
    replicas: '3'
    config: &shared
      cleanup.policy: [compact, delete]
      log.retention.hours: 48
      retention.bytes: 1GiB
      retention.max.ms: off
      max.compaction.lag.ms: -1
      min.cleanable.dirty.ratio: 0.25
      write.caching: true
  - name: no
    config:
      <<: *shared
      write.caching: \"false\"
";

fn parse(bytes: impl AsRef<[u8]>) -> Result<Vec<Wanted>> {
    Ok(read(&Source::new("t.yaml", bytes.as_ref())?)?.into_iter().map(|entry| entry.topic).collect())
}

#[test]
fn values_are_read_as_people_write_them() {
    let topics = parse(FILE).unwrap();
    assert_eq!((topics[0].partitions, topics[0].replicas, topics[1].partitions), (Some(12), Some(3), None));
    let values: Vec<_> = topics[0].config.values().collect();
    assert_eq!(values, ["compact,delete", "-1", "0.25", "1073741824", "-1", "172800000", "true"]);
    assert_eq!((&*topics[1].name, &*topics[1].config["write.caching"]), ("no", "false"));
    assert_eq!(topics[1].config["retention.ms"], "172800000");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (form, bytes) in [
        ("CRLF", FILE.replace('\n', "\r\n").into_bytes()),
        ("BOM", format!("\u{feff}{FILE}").into_bytes()),
        ("UTF-16", utf16(&format!("\u{feff}{FILE}"))),
        ("blank lines and spaces", FILE.replace('\n', " \t\n\n").into_bytes()),
        ("markers", format!("# ours\n---\n{FILE}---\n").into_bytes()),
    ] {
        assert_eq!(parse(bytes).expect(form), parse(FILE).unwrap(), "{form}");
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    let mut config = parse(FILE).unwrap().remove(0).config;
    config.extend([("segment.bytes", "92400000"), ("retention.min.ms", "forever")].map(|(a, b)| (a.into(), b.into())));
    config.insert("delete.retention.ms".into(), "0".into());
    let names = ["orders", "123", "no", "null", "Null", "1e3", "0x10", "007", "-", ".inf", "2026-01-01", "a.b_c"];
    let topic = |name: &str| Wanted { name: name.into(), partitions: Some(2), replicas: None, config: config.clone() };
    let topics = names.map(topic);
    let yaml = to_yaml(&topics);
    assert_eq!(parse(&yaml).unwrap(), topics);
    assert_eq!(parse(serde_json::to_vec(&to_json(&topics)).unwrap()).unwrap(), topics);
    assert!(yaml.contains("retention.ms: 2d\n") && yaml.contains("name: \"null\"\n"), "{yaml}");
    assert_eq!(parse(to_yaml(&[])).unwrap(), []);

    for name in ["123", "no", "null", "1e3", "0x10", "007"] {
        assert_eq!(parse(format!("topics:\n- name: {name}")).unwrap()[0].name, name);
    }
}

#[test]
fn a_fault_is_given_with_its_line() {
    for (from, to, fault) in [
        ("partitions: 12", "partitons: 12", "line 3: unknown key \"partitons\"; did you mean partitions?"),
        ("partitions: 12", "retention.ms: 1", "line 3: unknown key \"retention.ms\"; a topic's settings go under"),
        ("partitions: 12", "partitions: 0", "line 3: partitions: \"0\" is not a whole number"),
        ("partitions: 12", "partitions: [1]", "line 3: expected a single value"),
        ("replicas: '3'", "partitions: 3", "line 4: duplicate"),
        ("retention.bytes:", "retention.byte:", "line 8: unknown setting \"retention.byte\"; did you mean"),
        ("1GiB", "lots", "line 8: retention.bytes: \"lots\" is not a size"),
        (" 1GiB", "", "line 8: retention.bytes: the value is missing"),
        ("retention.bytes: 1GiB", "retention.ms: 1d", "line 8: line 7 sets retention.ms already"),
        ("name: no", "name: orders", "line 13: the topic orders is on line 2 already"),
        ("name: no", "name: a/b", "line 13: "),
        ("name: no", "replicas: 1", "line 13: `name` is missing"),
        ("    partitions", "\tpartitions", "line 3: it is indented with a tab"),
        ("topics:", "version: 2\nnews: 1\ntopics:", "line 1: the file has version \"2\""),
        ("  - name: no", "---\ntopics:\n  - name: x\n#", "line 14: a second document"),
        (FILE, "# nothing\n", "t.yaml is empty"),
    ] {
        let text = FILE.replace(from, to).replace("#\n    config:\n      <<: *shared", "    config:");
        let error = parse(text).expect_err(to).to_string();
        assert!(error.contains(fault), "{to}: {error}");
    }
}

#[test]
fn size_and_aliases_are_bounded() {
    let endless = Source::new("t.yaml", std::io::repeat(b' ')).err().unwrap();
    assert!(endless.to_string().contains("over 16 MiB"), "{endless}");

    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(10));
    let error =
        parse(format!("a0: &a0 {}\n{}", "x".repeat(10_000), (0..12).map(level).collect::<String>())).unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}
