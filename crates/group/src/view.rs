//! Groups as they are shown: to operators, to metrics and to Kafka's tools.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::classic::{self, Description, MemberDescription, Phase};
use crate::coordinator::Coordinator;
use crate::membership::Membership;
use crate::messages::GroupOffset;
use crate::roster::Member;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupView {
    pub name: String,
    /// `None` without members.
    pub protocol: Option<Protocol>,
    pub rebalancing: bool,
    pub members: Vec<MemberView>,
    /// Those that the members subscribe to.
    pub topics: BTreeSet<String>,
    pub offsets: Vec<GroupOffset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Native,
    Classic,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberView {
    pub id: String,
    pub client_name: String,
    pub address: String,
    pub partitions: Vec<(String, u32)>,
}

impl Coordinator {
    /// The groups that have members or offsets.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str).filter(|name| self.membership(name).is_some())
    }

    pub fn view(&self, group: &str) -> Option<GroupView> {
        let membership = self.membership(group)?;
        let (protocol, members) = match membership {
            Membership::Nobody => (None, Vec::new()),
            Membership::Native(roster) => {
                (Some(Protocol::Native), roster.members.iter().map(|(id, member)| self.show(id, member)).collect())
            }
            Membership::Classic(assembly) => {
                (Some(Protocol::Classic), assembly.classic.describe().members.into_iter().map(show_classic).collect())
            }
        };
        Some(GroupView {
            name: group.to_owned(),
            protocol: protocol.filter(|_| !membership.is_empty()),
            rebalancing: matches!(phase(membership), Phase::Joining | Phase::Syncing),
            members,
            topics: membership.topics().unwrap_or_default(),
            offsets: self.committed(group),
        })
    }

    /// A group's protocol type and phase, in Kafka's terms.
    pub fn summarize_classic(&self, group: &str) -> Option<(&str, Phase)> {
        self.membership(group).map(|membership| match membership {
            Membership::Classic(assembly) => (assembly.classic.protocol_type(), assembly.classic.phase()),
            _ => (classic::CONSUMER, phase(membership)),
        })
    }

    /// A group of either protocol, in Kafka's terms.
    pub fn describe_classic(&self, group: &str) -> Option<Description> {
        let membership = self.membership(group)?;
        if let Membership::Classic(assembly) = membership {
            return Some(assembly.classic.describe());
        }
        let describe = |member: MemberView| MemberDescription {
            assignment: classic::encode_assignment(&member.partitions),
            id: member.id,
            client_id: member.client_name,
            host: member.address,
            ..MemberDescription::default()
        };
        Some(Description {
            phase: phase(membership),
            protocol_type: classic::CONSUMER.to_owned(),
            members: self.view(group)?.members.into_iter().map(describe).collect(),
            ..Description::default()
        })
    }

    fn membership(&self, group: &str) -> Option<&Membership> {
        let membership = &self.groups.get(group)?.membership;
        let has_offsets = || self.ledger.offsets(group).any(|(id, _)| self.catalog.name(id.topic).is_some());
        (!membership.is_empty() || has_offsets()).then_some(membership)
    }

    fn show(&self, id: &str, member: &Member) -> MemberView {
        let named = member.owned.iter().filter_map(|id| Some((self.catalog.name(id.topic)?.to_owned(), id.index)));
        let mut partitions: Vec<_> = named.collect();
        partitions.sort();
        let (client_name, address) = (member.profile.client_name.clone(), member.profile.address.clone());
        MemberView { id: id.to_owned(), client_name, address, partitions }
    }
}

fn show_classic(member: MemberDescription) -> MemberView {
    MemberView { partitions: member.partitions(), id: member.id, client_name: member.client_id, address: member.host }
}

fn phase(membership: &Membership) -> Phase {
    match membership {
        Membership::Nobody => Phase::Empty,
        Membership::Native(roster) if roster.is_stable() => Phase::Stable,
        Membership::Native(_) => Phase::Joining,
        Membership::Classic(assembly) => assembly.classic.phase(),
    }
}
