//! What is open when a right is lost, at a broker that forwards it all to another.

use std::future::poll_fn;
use std::task::Poll;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, stream};
use skidway_model::ErrorCode::{self, PermissionDenied, Unauthenticated};
use skidway_proto::from_status;
use skidway_proto::v1::ResourceType::{Group, Topic};
use skidway_proto::v1::Right::{Admin, Read, Write};
use skidway_proto::v1::{self, produce_stream_response};
use tonic::{Status, Streaming};

use super::{Caller, PASSWORD, await_user, call, joining, on, on_cluster, refusal};
use crate::harness::{Fixture, eventually, fetch_request, produce_request};

/// A `ProduceStream`, a `Consume`, a `Subscribe` and a waiting `Fetch`, each as the wait for what ends it.
struct Open(Vec<BoxFuture<'static, Status>>);

fn staying<T: Send>(first: T) -> impl Stream<Item = T> + Send {
    stream::iter([first]).chain(stream::pending())
}

fn writing(topic: &str) -> v1::ProduceStreamRequest {
    v1::ProduceStreamRequest { id: 0, request: Some(produce_request(topic, &["a"])) }
}

/// Waits for the stream's first answer, which shows that it is open.
fn end_of<T: Send + 'static>(caller: &Caller, mut answers: Streaming<T>) -> BoxFuture<'static, Status> {
    assert!(caller.rpc.wait(answers.message()).unwrap().is_some());
    async move {
        loop {
            match answers.message().await {
                Ok(answer) => assert!(answer.is_some(), "the stream ended as if all were well"),
                Err(status) => return status,
            }
        }
    }
    .boxed()
}

impl Open {
    fn by(caller: &Caller) -> Self {
        let wait = caller.signed(v1::FetchRequest { max_wait_ms: 300_000, ..fetch_request("quiet", 0) });
        let mut records = caller.rpc.records();
        let mut fetch = async move { records.fetch(wait).await.unwrap_err() }.boxed();
        // Polling sends it, ahead of the streams below.
        assert!(caller.rpc.wait(poll_fn(|context| Poll::Ready(fetch.poll_unpin(context)))).is_pending());
        let consume = v1::ConsumeRequest { topic: "t".to_owned(), ..Default::default() };
        Self(vec![
            end_of(caller, call!(caller, records.produce_stream(staying(writing("t")))).unwrap()),
            end_of(caller, call!(caller, records.consume(consume)).unwrap()),
            end_of(caller, call!(caller, group_service.subscribe(staying(joining("g", "t")))).unwrap()),
            fetch,
        ])
    }

    #[track_caller]
    fn all_end_with(self, caller: &Caller, code: ErrorCode) {
        let codes: Vec<_> = self.0.into_iter().map(|end| from_status(&caller.rpc.wait(end)).code).collect();
        assert_eq!(codes, [code; 4]);
    }
}

#[test]
fn forwarded_requests_are_checked_and_open_streams_end_with_their_rights() {
    let fixture = Fixture::with(1, 2, &["default.replication.factor=1", "offsets.topic.num.partitions=1"]);
    let root = fixture.rpc(1).as_nobody().add_user("root", &[on_cluster(Admin)]);
    let leader = root.create_topic("t");
    let rpc = fixture.rpc(3 - leader);
    let root = rpc.as_user("root", PASSWORD);
    eventually("the administrator", || root.who_am_i(), Result::is_ok).unwrap();
    root.create_topic("quiet");
    let on_topics = [on(Read, Topic, "*"), on(Write, Topic, "t")];
    let rights = [&on_topics[..], &[on(Read, Group, "g")]].concat();

    // A client that already had its login outlasts the switch.
    let ada = root.add_user("ada", &rights);
    let (anonymous, adas) = (Open::by(&rpc.as_nobody()), Open::by(&ada));
    assert_eq!(refusal(rpc.as_nobody().require_logins(true)), Some(Unauthenticated));
    assert_eq!(refusal(ada.require_logins(true)), Some(PermissionDenied));
    root.require_logins(true).unwrap();
    anonymous.all_end_with(&root, Unauthenticated);
    await_user(&ada, rights.len());

    call!(ada, records.produce(produce_request("t", &["through"]))).unwrap();
    let elsewhere = call!(ada, records.produce_stream(staying(writing("quiet"))));
    let answer = rpc.wait(elsewhere.unwrap().message()).unwrap().unwrap().result.unwrap();
    let is_denied = |error: &v1::Error| error.code() == v1::ErrorCode::PermissionDenied && !error.outcome_unknown;
    assert!(matches!(&answer, produce_stream_response::Result::Error(error) if is_denied(error)), "{answer:?}");

    let revoke = v1::RevokePermissionsRequest { user: "ada".to_owned(), permissions: on_topics.to_vec() };
    call!(root, admin.revoke_permissions(revoke)).unwrap();
    adas.all_end_with(&root, PermissionDenied);
    assert_eq!(refusal(call!(ada, records.produce(produce_request("t", &["denied"])))), Some(PermissionDenied));
    assert_eq!(refusal(call!(ada, records.fetch(fetch_request("t", 0)))), Some(PermissionDenied));
    let bob = root.add_user("bob", &rights);
    let read = call!(bob, records.fetch(fetch_request("t", 0))).unwrap().record_set.unwrap().records;
    assert_eq!(Vec::from_iter(read.iter().map(v1::StoredRecord::value).filter(|value| *value != b"a")), [b"through"]);

    let bobs = Open::by(&bob);
    bob.set_password("bob", "a new password").unwrap();
    bobs.all_end_with(&root, Unauthenticated);
    assert_eq!(refusal(bob.who_am_i()), Some(Unauthenticated));

    let bobs = Open::by(&rpc.as_user("bob", "a new password"));
    call!(root, admin.delete_user(v1::DeleteUserRequest { name: "bob".to_owned() })).unwrap();
    bobs.all_end_with(&root, Unauthenticated);

    let members = || {
        call!(root, admin.list_groups(v1::ListGroupsRequest {}))
            .map(|all| all.groups.iter().map(|it| it.members).sum::<u32>())
    };
    eventually("an empty group", members, |members| *members == Ok(0)).unwrap();
}
