//! Logins and permissions, through plain gRPC and HTTP.

mod everyday;
mod operator;
mod streams;
mod table;

use base64::prelude::{BASE64_STANDARD, Engine};
use skidway_model::{ErrorCode, Result};
use skidway_proto::v1::group_service_client::GroupServiceClient;
use skidway_proto::v1::{self, ResourceType, Right};
use tonic::Request;
use tonic::transport::Channel;

use crate::harness::{Fixture, Rpc, eventually};

const PASSWORD: &str = "correct hörse: battery";

/// Calls a method of a service as a [`Caller`].
macro_rules! call {
    ($caller:expr, $service:ident.$method:ident($message:expr)) => {{
        let caller: &$crate::access::Caller = &$caller;
        caller.rpc.call(caller.rpc.$service().$method(caller.signed($message)))
    }};
}
use call;

/// Somebody at one broker, with a login or without.
#[derive(Clone)]
struct Caller {
    rpc: Rpc,
    authorization: Option<String>,
}

impl Rpc {
    fn as_nobody(&self) -> Caller {
        Caller { rpc: self.clone(), authorization: None }
    }

    fn as_user(&self, name: &str, password: &str) -> Caller {
        let credentials = BASE64_STANDARD.encode(format!("{name}:{password}"));
        Caller { rpc: self.clone(), authorization: Some(format!("Basic {credentials}")) }
    }

    fn group_service(&self) -> GroupServiceClient<Channel> {
        GroupServiceClient::new(self.channel.clone())
    }
}

impl Caller {
    fn signed<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.parse().unwrap());
        }
        request
    }

    fn who_am_i(&self) -> Result<v1::WhoAmIResponse> {
        call!(self, admin.who_am_i(v1::WhoAmIRequest {}))
    }

    /// Returns the user at the same broker.
    fn add_user(&self, name: &str, permissions: &[v1::Permission]) -> Self {
        let (name, password) = (name.to_owned(), Some(PASSWORD.to_owned()));
        let user = self.rpc.as_user(&name, PASSWORD);
        call!(self, admin.create_user(v1::CreateUserRequest { name: name.clone(), password, if_not_exists: false }))
            .unwrap();
        if !permissions.is_empty() {
            let grant = v1::GrantPermissionsRequest { user: name, permissions: permissions.to_vec() };
            call!(self, admin.grant_permissions(grant)).unwrap();
        }
        user
    }

    fn set_password(&self, name: &str, password: &str) -> Result<v1::AlterUserResponse> {
        let change = Some(v1::alter_user_request::Change::Password(password.to_owned()));
        call!(self, admin.alter_user(v1::AlterUserRequest { name: name.to_owned(), change }))
    }

    fn require_logins(&self, required: bool) -> Result<v1::SetLoginsResponse> {
        call!(self, admin.set_logins(v1::SetLoginsRequest { required: Some(required) }))
    }

    /// With one partition, on one broker, which is returned.
    fn create_topic(&self, name: &str) -> u32 {
        let request = v1::CreateTopicRequest { name: name.to_owned(), replicas: Some(1), ..Default::default() };
        call!(self, admin.create_topic(request)).unwrap();
        let routes = v1::GetRoutesRequest { topics: vec![name.to_owned()], for_writing: false };
        call!(self, admin.get_routes(routes)).unwrap().topics[0].partitions[0].leader.unwrap()
    }

    fn audit(&self, topic: &str) -> Result<Vec<v1::AuditEntry>> {
        let request = v1::ListAuditRequest { topic: topic.to_owned(), ..Default::default() };
        call!(self, admin.list_audit(request)).map(|page| page.entries)
    }
}

/// Gives a running cluster the administrator `root`, and turns logins on.
fn secure(fixture: &Fixture) -> Caller {
    let root = fixture.rpc(1).as_nobody().add_user("root", &[on_cluster(Right::Admin)]);
    root.require_logins(true).unwrap();
    root
}

fn on_cluster(right: Right) -> v1::Permission {
    v1::Permission { right: right.into(), resource: ResourceType::Cluster.into(), ..Default::default() }
}

/// A name that ends in `*` is a prefix.
fn on(right: Right, resource: ResourceType, name: &str) -> v1::Permission {
    let (name, prefix) = (name.trim_end_matches('*').to_owned(), name.ends_with('*'));
    v1::Permission { right: right.into(), resource: resource.into(), name, prefix }
}

fn refusal<T>(result: Result<T>) -> Option<ErrorCode> {
    result.err().map(|error| error.code)
}

/// Waits until a broker knows the user, and all of its permissions.
fn await_user(user: &Caller, permissions: usize) {
    let is_whole = |me: &v1::WhoAmIResponse| me.logins_required && me.permissions.len() == permissions;
    eventually("the user", || user.who_am_i(), |me| me.as_ref().is_ok_and(is_whole)).unwrap();
}

fn offset_in(topic: &str) -> v1::GroupOffset {
    v1::GroupOffset { topic: topic.to_owned(), partition: Some(0), offset: Some(0), ..Default::default() }
}

fn joining(group: &str, topic: &str) -> v1::SubscribeRequest {
    let join = v1::Join { group: group.to_owned(), topics: vec![topic.to_owned()], ..Default::default() };
    v1::SubscribeRequest { request: Some(v1::subscribe_request::Request::Join(join)) }
}
