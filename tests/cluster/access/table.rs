//! Every gRPC method and HTTP route, with no login, a wrong one, too few rights and enough.
//!
//! "Too few" is every permission there is on the test's resources, but for those that meet one of the method's needs.

mod routes;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use prost::Message;
use skidway_model::ErrorCode::{self, PermissionDenied, Unauthenticated};
use skidway_proto::v1::{self, ResourceType, Right};
use skidway_proto::{PUBLIC_DESCRIPTORS, from_status};
use tonic::client::Grpc;
use tonic_prost::ProstCodec;

use super::{Caller, PASSWORD, on, on_cluster, refusal, secure};
use crate::harness::{Fixture, eventually};

/// A right on the cluster, on the topics that begin with `t` or on the groups that begin with `g`. `Right::Unspecified`
/// stands for any right that shows the resource.
type Need = (Right, ResourceType);

/// Sends a request as the only message of a call, and reads the first answer.
type Call = Box<dyn Fn(&Caller, &str) -> Option<ErrorCode>>;

struct Row {
    /// The service's name without its package, a slash, and the method's.
    method: &'static str,
    /// `None` if it is open to all.
    needs: Option<&'static [Need]>,
    call: Call,
    /// What a caller with enough rights gets, where the cluster cannot do what is asked.
    outcome: Option<ErrorCode>,
}

fn row<M: Message + Clone + 'static>(method: &'static str, needs: &'static [Need], request: M) -> Row {
    let call = move |caller: &Caller, path: &str| {
        let mut grpc = Grpc::new(caller.rpc.channel.clone());
        let requests = caller.signed(futures::stream::iter([request.clone()]));
        let first = caller.rpc.wait(async {
            grpc.ready().await.unwrap();
            let answers = grpc.streaming(requests, path.parse().unwrap(), ProstCodec::<M, ()>::default()).await?;
            answers.into_inner().message().await
        });
        refusal(first.map_err(|status| from_status(&status)))
    };
    Row { method, needs: Some(needs), call: Box::new(call), outcome: None }
}

/// The paths of all methods that the client listener serves.
fn served_paths() -> BTreeSet<String> {
    use tonic_reflection::pb::{v1, v1alpha};
    let mut paths = BTreeSet::new();
    for set in [
        PUBLIC_DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        v1::FILE_DESCRIPTOR_SET,
        v1alpha::FILE_DESCRIPTOR_SET,
    ] {
        for file in prost_types::FileDescriptorSet::decode(set).unwrap().file {
            for service in &file.service {
                let prefix = format!("/{}.{}", file.package(), service.name());
                paths.extend(service.method.iter().map(|method| format!("{prefix}/{}", method.name())));
            }
        }
    }
    paths
}

fn meets((right, resource): Need, (needed, of): Need) -> bool {
    let shows = needed == Right::Unspecified && (resource == of || resource == ResourceType::Cluster);
    shows
        || (right, resource) == (needed, of)
        || (right == Right::Admin && [of, ResourceType::Cluster].contains(&resource))
}

/// One user for each set of permissions. Each also has rights on other names, which must not count.
struct Users {
    root: Caller,
    made: BTreeMap<Vec<Need>, Caller>,
}

impl Users {
    fn with(&mut self, rights: Vec<Need>) -> &Caller {
        let name = format!("user-{}", self.made.len());
        self.made.entry(rights).or_insert_with_key(|rights| {
            let own = rights.iter().map(|&(right, resource)| match resource {
                ResourceType::Topic => on(right, resource, "t*"),
                ResourceType::Group => on(right, resource, "g*"),
                _ => on_cluster(right),
            });
            let others =
                [on(Right::Read, ResourceType::Topic, "other*"), on(Right::Admin, ResourceType::Group, "other*")];
            self.root.add_user(&name, &own.chain(others).collect::<Vec<v1::Permission>>())
        })
    }

    fn with_all_but(&mut self, need: Need) -> &Caller {
        let resources = [ResourceType::Cluster, ResourceType::Topic, ResourceType::Group];
        let all =
            [Right::Read, Right::Write, Right::Admin].into_iter().flat_map(|right| resources.map(|it| (right, it)));
        self.with(all.filter(|right| !meets(*right, need)).collect())
    }

    fn with_just(&mut self, needs: &[Need]) -> &Caller {
        let least =
            |&(right, resource): &Need| (if right == Right::Unspecified { Right::Read } else { right }, resource);
        self.with(needs.iter().map(least).collect())
    }
}

fn http_get(address: SocketAddr, path: &str, caller: &Caller) -> (u16, String) {
    let header = caller.authorization.as_ref().map(|value| format!("Authorization: {value}\r\n")).unwrap_or_default();
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n{header}\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply.split(' ').nth(1).unwrap().parse().unwrap(), reply)
}

#[test]
fn every_method_and_route_needs_its_login_and_its_rights() {
    let mut fixture = Fixture::with(1, 1, &["default.replication.factor=1", "offsets.topic.num.partitions=1"]);
    let root = secure(&fixture);
    let strangers =
        [root.rpc.as_nobody(), root.rpc.as_user("root", "not the password"), root.rpc.as_user("x", PASSWORD)];
    let rows = rows::all(&root);
    let mut users = Users { root, made: BTreeMap::new() };

    let served = served_paths();
    let mut unchecked = served.clone();
    for Row { method, needs, call, outcome } in rows {
        let path = served.iter().find(|path| path.ends_with(&format!(".{method}"))).expect(method).clone();
        unchecked.remove(&path);
        for stranger in &strangers {
            assert_eq!(call(stranger, &path), needs.map(|_| Unauthenticated), "{method} for a stranger");
        }
        let needs = needs.unwrap_or_default();
        for need in needs {
            assert_eq!(call(users.with_all_but(*need), &path), Some(PermissionDenied), "{method} without {need:?}");
        }
        assert_eq!(call(users.with_just(needs), &path), outcome, "{method} with {needs:?}");
    }
    assert!(unchecked.is_empty(), "these methods need a row in table/rows.rs: {unchecked:?}");

    let routes = routes::all(&users.root);
    for node in [1, 101] {
        let address = fixture.node(node).http_address();
        // The page for an unknown path is made from the router's own list.
        let (_, listing) = http_get(address, "/nowhere", &users.root);
        let served: BTreeSet<_> = listing.split([' ', ',', '\n']).filter(|word| word.starts_with('/')).collect();
        assert_eq!(served, routes.iter().map(|route| route.path).collect(), "every route needs a row");
        for route in &routes {
            let (target, needs) = (&route.target, route.needs);
            for stranger in &strangers {
                let (status, reply) = http_get(address, target, stranger);
                assert_eq!(status, needs.map_or(200, |_| 401), "{target} for a stranger");
                assert_eq!(reply.contains("www-authenticate: Basic"), needs.is_some(), "{reply}");
            }
            let needs = needs.unwrap_or_default();
            if node == 101 && route.is_for_brokers {
                let (status, reply) = http_get(address, target, &users.root);
                assert!(status == 503 && reply.contains("only a controller"), "{reply}");
                continue;
            }
            for need in needs {
                assert_eq!(http_get(address, target, users.with_all_but(*need)).0, 403, "{target} without {need:?}");
            }
            let (status, reply) = http_get(address, target, users.with_just(needs));
            assert_eq!(status, route.status, "{target} with {needs:?}: {reply}");
        }
        let has_counted = |page: &String| {
            let counts = ["login_failures_total", "permission_denials_total", "logins_required"];
            counts
                .iter()
                .all(|name| page.contains(&format!("\nskidway_{name} ")) && !page.contains(&format!("{name} 0\n")))
        };
        eventually("the counts", || http_get(address, "/metrics", &users.root).1, has_counted);
    }
}
