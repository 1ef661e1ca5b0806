//! What each HTTP route needs, and a request for it.

use skidway_proto::v1;
use skidway_proto::v1::ResourceType::{Cluster, Group, Topic};
use skidway_proto::v1::Right::{Read, Unspecified as See};

use super::Need;
use crate::access::{Caller, call, offset_in};

pub struct Route {
    /// As the router lists it.
    pub path: &'static str,
    pub target: String,
    /// `None` if it is open to all.
    pub needs: Option<&'static [Need]>,
    /// What a caller with enough rights gets.
    pub status: u16,
    /// A node that is only a controller refuses it.
    pub is_for_brokers: bool,
}

fn route(path: &'static str, needs: &'static [Need]) -> Route {
    Route { path, target: path.to_owned(), needs: Some(needs), status: 200, is_for_brokers: false }
}

fn api(path: &'static str, query: &str, needs: &'static [Need]) -> Route {
    Route { target: format!("{path}?{query}"), is_for_brokers: true, ..route(path, needs) }
}

pub fn all(root: &Caller) -> Vec<Route> {
    let commit = v1::CommitOffsetsRequest { group: "g3".to_owned(), offsets: vec![offset_in("t")] };
    call!(root, group_service.commit_offsets(commit)).unwrap();
    vec![
        Route { needs: None, ..route("/healthz", &[]) },
        Route { needs: None, ..route("/readyz", &[]) },
        route("/metrics", &[(See, Cluster)]),
        Route { status: 307, ..route("/", &[]) },
        Route { status: 307, ..route("/console", &[]) },
        route("/console/", &[]),
        Route { target: "/console/assets/icon.svg".to_owned(), ..route("/console/assets/{*file}", &[]) },
        route("/console/api/session", &[]),
        api("/console/api/cluster", "", &[(See, Cluster)]),
        api("/console/api/health", "", &[(See, Cluster)]),
        api("/console/api/traffic", "", &[(See, Cluster)]),
        api("/console/api/disks", "", &[(See, Cluster)]),
        api("/console/api/audit", "", &[(See, Cluster)]),
        api("/console/api/topics", "", &[]),
        api("/console/api/topics", "name=t", &[(See, Topic)]),
        api("/console/api/topic", "name=t", &[(See, Topic)]),
        api("/console/api/timeline", "name=t&partitions=0", &[(See, Topic)]),
        api("/console/api/records", "topic=t", &[(Read, Topic)]),
        api("/console/api/groups", "", &[]),
        api("/console/api/group", "name=g3", &[(See, Group)]),
    ]
}
