//! What each kind of request needs. `docs/security.md` has the same table for users.
//!
//! A rule looks at names only, before anything is looked up. A listing needs only a login, and its handler leaves out
//! what the caller does not see.

use skidway_access::Action::{self, Admin, Describe, Read, Write};
use skidway_access::Resource::{Cluster, Group, SomeGroup, SomeTopic, Topic};
use skidway_access::{Method, Principal};
use skidway_model::Result;
use skidway_proto::v1::{self, alter_user_request};
use tonic::Streaming;

pub trait Rule {
    fn check(&self, caller: &Principal) -> Result<()>;
}

macro_rules! rules {
    ($($request:ident => |$it:pat_param, $caller:ident| $check:expr,)*) => {$(
        impl Rule for v1::$request {
            fn check(&self, $caller: &Principal) -> Result<()> {
                let $it = self;
                $check
            }
        }
    )*};
}

rules! {
    ProduceRequest => |it, caller| caller.may(Write, Topic(&it.topic)),
    InitProducerRequest => |_, caller| may_produce(caller),
    FetchRequest => |it, caller| caller.may(Read, Topic(&it.topic)),
    ConsumeRequest => |it, caller| caller.may(Read, Topic(&it.topic)),
    ListOffsetsRequest => |it, caller| caller.may(Describe, Topic(&it.topic)),

    Join => |it, caller| caller.may(Read, Group(&it.group)).and_then(|()| topics(caller, Read, &it.topics)),
    CommitOffsetsRequest => |it, caller| {
        caller.may(Read, Group(&it.group))?;
        topics(caller, Read, it.offsets.iter().map(|offset| &offset.topic))
    },
    GetCommittedOffsetsRequest => |it, caller| {
        caller.may(Describe, Group(&it.group)).and_then(|()| topics(caller, Describe, &it.topics))
    },
    ListGroupsRequest => |_, caller| caller.check_login(),
    DescribeGroupRequest => |it, caller| caller.may(Describe, Group(&it.name)),
    SeekGroupRequest => |it, caller| {
        caller.may(Write, Group(&it.name)).and_then(|()| topics(caller, Describe, &it.topics))
    },
    DeleteGroupRequest => |it, caller| caller.may(Admin, Group(&it.name)),

    ListTopicsRequest => |_, caller| caller.check_login(),
    GetRoutesRequest => |it, caller| topics(caller, Describe, &it.topics),
    ExportTopicsRequest => |it, caller| topics(caller, Describe, &it.topics),
    ReportRetentionRequest => |it, caller| topics(caller, Describe, &it.topics),
    DescribeTopicRequest => |it, caller| caller.may(Describe, Topic(&it.name)),
    ExplainRetentionRequest => |it, caller| caller.may(Describe, Topic(&it.topic)),
    CreateTopicRequest => |it, caller| caller.may(Admin, Topic(&it.name)),
    AlterTopicRequest => |it, caller| caller.may(Admin, Topic(&it.name)),
    AddPartitionsRequest => |it, caller| caller.may(Admin, Topic(&it.name)),
    DeleteTopicRequest => |it, caller| caller.may(Admin, Topic(&it.name)),
    TrimPartitionRequest => |it, caller| caller.may(Admin, Topic(&it.topic)),
    ElectLeaderRequest => |it, caller| caller.may(Admin, Topic(&it.topic)),
    ApplyTopicsRequest => |it, caller| topics(caller, Admin, it.topics.iter().map(|topic| &topic.name)),
    EraseKeyRequest => |it, caller| caller.may(Admin, Topic(&it.topic)),
    GetErasureRequest => |it, caller| {
        let metadata = caller.metadata();
        history(caller, metadata.audit.get(it.number).and_then(|entry| entry.topic.as_ref()).map(|it| &it.name))
    },
    ListAuditRequest => |it, caller| history(caller, Some(&it.topic).filter(|name| !name.is_empty())),

    DescribeClusterRequest => |_, caller| caller.may(Describe, Cluster),
    CheckHealthRequest => |_, caller| caller.may(Describe, Cluster),
    GetClusterConfigRequest => |_, caller| caller.may(Describe, Cluster),
    AlterClusterConfigRequest => |_, caller| caller.may(Admin, Cluster),
    ChangeControllersRequest => |_, caller| caller.may(Admin, Cluster),
    CancelControllerChangeRequest => |_, caller| caller.may(Admin, Cluster),
    FinalizeUpgradeRequest => |_, caller| caller.may(Admin, Cluster),

    CheckStopRequest => |_, caller| caller.may(Describe, Cluster),
    PlanRebalanceRequest => |_, caller| caller.may(Describe, Cluster),
    ListMovesRequest => |it, caller| caller.may(Describe, if it.topic.is_empty() { Cluster } else { Topic(&it.topic) }),
    MovePartitionsRequest => |_, caller| caller.may(Write, Cluster),
    CancelMovesRequest => |_, caller| caller.may(Write, Cluster),
    TransferLeaderRequest => |_, caller| caller.may(Write, Cluster),
    SetReplicasRequest => |it, caller| caller.may(Admin, Topic(&it.topic)),
    // Writing a disk off can lose records.
    DecommissionBrokerRequest => |it, caller| caller.may(if it.dead { Admin } else { Write }, Cluster),
    CancelDecommissionRequest => |_, caller| caller.may(Write, Cluster),

    WhoAmIRequest => |_, caller| caller.check_login(),
    CreateUserRequest => |_, caller| caller.may(Admin, Cluster),
    AlterUserRequest => |it, caller| {
        // Whoever has only a certificate must not make a credential that outlives it.
        let has_password = caller.login().is_some_and(|login| login.method() == Method::Password);
        let renews = has_password && matches!(it.change, Some(alter_user_request::Change::Password(_)));
        if renews { own_or_administrator(caller, &it.name) } else { caller.may(Admin, Cluster) }
    },
    DeleteUserRequest => |_, caller| caller.may(Admin, Cluster),
    ListUsersRequest => |_, caller| caller.may(Admin, Cluster),
    GrantPermissionsRequest => |_, caller| caller.may(Admin, Cluster),
    RevokePermissionsRequest => |_, caller| caller.may(Admin, Cluster),
    ListPermissionsRequest => |it, caller| own_or_administrator(caller, &it.user),
    // Turning logins on must not lock everybody out.
    SetLoginsRequest => |_, caller| caller.prove_administrator(),
}

/// Each write is checked as a `ProduceRequest`.
impl Rule for Streaming<v1::ProduceStreamRequest> {
    fn check(&self, caller: &Principal) -> Result<()> {
        may_produce(caller)
    }
}

/// The rest is checked with its `Join`.
impl Rule for Streaming<v1::SubscribeRequest> {
    fn check(&self, caller: &Principal) -> Result<()> {
        caller.may(Read, SomeGroup)
    }
}

pub fn may_produce(caller: &Principal) -> Result<()> {
    caller.may(Write, SomeTopic)
}

fn topics<'a>(caller: &Principal, action: Action, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    caller.check_login()?;
    names.into_iter().try_for_each(|name| caller.may(action, Topic(name)))
}

/// A topic's administrators see what was done to it. The refusal names no topic, since the request may not have.
fn history(caller: &Principal, topic: Option<&String>) -> Result<()> {
    if topic.is_some_and(|name| caller.can(Admin, Topic(name))) { Ok(()) } else { caller.may(Describe, Cluster) }
}

fn own_or_administrator(caller: &Principal, user: &str) -> Result<()> {
    let is_own = caller.login().is_some_and(|login| login.user() == user);
    if is_own { caller.check_login() } else { caller.may(Admin, Cluster) }
}
