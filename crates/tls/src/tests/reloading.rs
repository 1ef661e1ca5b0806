//! Reading certificates at the start, and again while running.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use skidway_model::settings::ClientCertificates::Required;
use tempfile::TempDir;

use super::*;
use crate::Source;

/// The files of node 1, laid out as Kubernetes mounts a secret: behind a link that is swapped.
struct Mount(TempDir);

impl Mount {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        for name in ["crt", "key", "ca"] {
            symlink(Path::new("data").join(name), dir.path().join(name)).unwrap();
        }
        Self(dir)
    }

    fn publish(&self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>, authorities: impl AsRef<[u8]>) -> &Self {
        let version = TempDir::new_in(&self.0).unwrap().keep();
        for (name, bytes) in [("crt", certificate.as_ref()), ("key", key.as_ref()), ("ca", authorities.as_ref())] {
            fs::write(version.join(name), bytes).unwrap();
        }
        symlink(&version, self.0.path().join("next")).unwrap();
        fs::rename(self.0.path().join("next"), self.0.path().join("data")).unwrap();
        self
    }

    fn load(&self) -> Result<Credentials> {
        let file = |name| Source::File(self.0.path().join(name));
        let identity = Some((file("crt"), file("key")));
        Credentials::load(Sources { identity, authorities: Some(file("ca")), node: Some(NodeId(1)) })
    }
}

#[test]
fn unusable_files_are_named_at_the_start_and_change_nothing_later() {
    let (ca, foreign, mount) = (authority(), authority(), Mount::new());
    assert_fails(mount.load(), "cannot read");
    let (own, trusted) = (node(&ca, 1), &ca.own().certificate);
    let in_use = mount.publish(&own.certificate, &own.key, trusted).load().unwrap();
    let serial = || in_use.certificates()[0].1.serial.clone();
    let first = serial();

    let with = |certificate: &str, key: &str| Issued { certificate: certificate.to_owned(), key: key.to_owned() };
    for (bad, cause) in [
        (with(&node(&ca, 1).certificate, &own.key), "key does not belong to the first certificate"),
        (with(&own.certificate[..200], &own.key), "crt is cut short"),
        (with("", &own.key), "crt holds no certificate"),
        (with(&own.certificate, &own.certificate), "key holds no private key"),
        (with(&own.certificate, &own.key.replace("PRIVATE", "ENCRYPTED PRIVATE")), "has a passphrase"),
        (expired_node(&ca, 1), "crt expired at 2"),
        (node(&ca, 2), "is that of node 2, and this is node 1"),
        (user(&ca, "alice"), "needs the alternative name URI:skidway://node/1"),
        (node(&foreign, 1), "ca: it is not signed by a trusted authority"),
    ] {
        assert_fails(mount.publish(&bad.certificate, &bad.key, trusted).load(), cause);
        in_use.reload();
        assert_eq!((serial(), in_use.is_stale()), (first.clone(), true), "{cause}");
    }

    let renewed = node(&ca, 1);
    mount.publish(&renewed.certificate, &renewed.key, trusted);
    in_use.reload();
    assert!(serial() != first && !in_use.is_stale());
}

#[tokio::test]
async fn an_authority_is_rotated_through_a_bundle() {
    let (old, new, mount) = (authority(), authority(), Mount::new());
    let (before, after) = (node(&old, 1), node(&new, 1));
    let both = format!("{}{}", old.own().certificate.trim_end(), new.own().certificate);
    let server = mount.publish(&before.certificate, &before.key, &old.own().certificate).load().unwrap();
    let authorities = Some(Source::Memory(both.as_bytes().into()));
    let clients = [&old, &new].map(|ca| {
        let identity = Some(node(ca, 2).sources());
        Credentials::load(Sources { identity, authorities: authorities.clone(), node: None }).unwrap()
    });
    for (own, trusted, admitted) in [
        (&before, &old.own().certificate, [true, false]),
        (&before, &both, [true, true]),
        (&after, &both, [true, true]),
        (&after, &new.own().certificate, [false, true]),
    ] {
        mount.publish(&own.certificate, &own.key, trusted);
        server.reload();
        for (client, is_admitted) in clients.iter().zip(admitted) {
            assert_eq!(meet(&server, Required, client, Expected::Node(NodeId(1))).await.0.is_ok(), is_admitted);
        }
    }
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let (ca, mount) = (authority(), Mount::new());
    let own = node(&ca, 1);
    let variants: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', " \n\n  ").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("Bag Attributes\n{}", text.trim_end()).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in variants {
        mount.publish(save(&own.certificate), save(&own.key), save(&ca.own().certificate)).load().unwrap();
    }
    let together = own.key.clone() + &own.certificate;
    let loaded = mount.publish(&together, &together, &ca.own().certificate).load().unwrap();
    assert!(!format!("{loaded:?}").contains(own.key.lines().nth(1).unwrap()));
}
