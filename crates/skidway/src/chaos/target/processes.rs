//! Three controllers and three brokers as child processes, with the default settings.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use skidway_model::NodeId;

use super::{Harm, LOGS_DIR, Member, Target};
use crate::local::{Cluster, Node, Plan, Ports, State};

pub struct Processes(Cluster);

impl Processes {
    pub fn start(dir: &Path) -> Result<Self> {
        let mut cluster = Cluster::new(Plan {
            program: env::current_exe().context("cannot find this program's own file")?,
            data_dir: dir.to_owned(),
            controllers: 3,
            brokers: 3,
            ports: Ports::free()?,
            settings: Vec::new(),
        })?;
        cluster.start_all()?;
        Ok(Self(cluster))
    }

    fn each(&mut self, members: &[Member], act: impl Fn(&mut Node) -> Result<()>) -> Result<()> {
        members.iter().try_for_each(|member| act(self.0.node(NodeId(member.id))?))
    }
}

impl Target for Processes {
    fn members(&self) -> Vec<Member> {
        self.0.nodes().iter().map(|node| Member { id: node.id().0, role: node.role() }).collect()
    }

    fn bootstrap(&self) -> Vec<String> {
        self.0.bootstrap()
    }

    fn harm(&mut self, harm: Harm, victims: &[Member]) -> Result<()> {
        match harm {
            // A kill waits for the process to end, and meanwhile the next victim could react to that.
            Harm::Kill => self.each(victims, Node::freeze).and_then(|()| self.each(victims, Node::kill)),
            Harm::Stop => self.each(victims, Node::terminate).and_then(|()| self.each(victims, Node::wait_stopped)),
            Harm::Freeze => self.each(victims, Node::freeze),
            Harm::Wipe => self.each(victims, |node| {
                node.kill()?;
                fs::remove_dir_all(node.data_dir()).with_context(|| format!("cannot wipe {node}"))
            }),
            Harm::Cut | Harm::Isolate => bail!("the network can be cut only with --compose"),
        }
    }

    fn mend(&mut self, members: &[Member]) -> Result<()> {
        self.each(members, |node| match node.state() {
            State::Down => node.start(),
            State::Frozen => node.resume(),
            State::Running => Ok(()),
        })
    }

    fn check_alive(&mut self) -> Result<()> {
        self.0.nodes_mut().iter_mut().try_for_each(Node::check_alive)
    }

    fn log_files(&self, broker: Member, name: &Path) -> Result<PathBuf> {
        let node = self.0.nodes().iter().find(|node| node.id().0 == broker.id);
        Ok(node.with_context(|| format!("there is no {broker}"))?.data_dir().join(LOGS_DIR).join(name))
    }

    fn close(&mut self) -> Result<()> {
        self.0.stop_all()
    }
}
