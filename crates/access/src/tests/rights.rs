//! What each permission allows.

use skidway_model::metadata::{Permission, ResourceType, Right};

use crate::rights::allow;
use crate::{Action, Resource};

/// The initials of the actions that one permission allows on the cluster, on topic `a`, on topic `b` and on group `a`.
fn allowed(resource: ResourceType, right: Right) -> [String; 4] {
    let name = if resource == ResourceType::Cluster { "" } else { "a" }.to_owned();
    let permissions = vec![Permission { resource, right, prefix: false, name }].into();
    [Resource::Cluster, Resource::Topic("a"), Resource::Topic("b"), Resource::Group("a")].map(|resource| {
        let actions = [(Action::Describe, 'd'), (Action::Read, 'r'), (Action::Write, 'w'), (Action::Admin, 'a')];
        actions.into_iter().filter(|(action, _)| allow(&permissions, *action, resource)).map(|it| it.1).collect()
    })
}

#[test]
fn each_permission_allows_what_is_documented_and_no_more() {
    use ResourceType::{Cluster, Group, Topic};
    assert_eq!(allowed(Topic, Right::Read), ["", "dr", "", ""]);
    assert_eq!(allowed(Topic, Right::Write), ["", "dw", "", ""]);
    assert_eq!(allowed(Topic, Right::Admin), ["", "drwa", "", ""]);
    assert_eq!(allowed(Group, Right::Read), ["", "", "", "dr"]);
    assert_eq!(allowed(Group, Right::Write), ["", "", "", "dw"]);
    assert_eq!(allowed(Group, Right::Admin), ["", "", "", "drwa"]);
    assert_eq!(allowed(Cluster, Right::Read), ["dr", "d", "d", "d"]);
    assert_eq!(allowed(Cluster, Right::Write), ["dw", "d", "d", "d"]);
    assert_eq!(allowed(Cluster, Right::Admin), ["drwa"; 4]);
}
