//! The containers of a compose file. They may be somebody's cluster, so they are left as they were found.
//!
//! A node is cut off by disconnecting it from its networks, and gets its names back when it is reconnected. For clients
//! to go on reaching it, it is first connected to an *island*, a network to which Docker moves its published ports.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::docker::{Container, Project, docker, inspect};
use super::{Harm, LOGS_DIR, Member, Target};
use crate::chaos::timeline::Timeline;
use crate::commands::terminal::warn;
use crate::local::Role;

const NODE_ID: &str = "SKIDWAY_NODE_ID";
/// Well above a node's own bound on a graceful stop.
const STOP_SECONDS: &str = "60";
/// How the versions of `docker cp` say that the source is missing; the exit status is that of any failure.
const NO_SUCH_FILE: [&str; 2] = ["Could not find the file", "No such container:path"];

pub struct Compose {
    project: Project,
    dir: PathBuf,
    nodes: Vec<Node>,
    bootstrap: Vec<String>,
    island: String,
    has_island: bool,
    /// The arguments of the compose command that takes down what this run started, if it started anything.
    undo: Option<Vec<String>>,
    is_restored: bool,
}

struct Node {
    member: Member,
    /// As it was before the first fault, but for its count of restarts.
    container: Container,
    should_run: bool,
}

impl Compose {
    pub fn start(file: &Path, dir: &Path, timeline: &Timeline) -> Result<Self> {
        let project = Project::new(file)?;
        let config = project.config()?;
        let is_node = |service: &&String| config.services[*service].environment.contains_key(NODE_ID);
        let services: Vec<_> = config.services.keys().filter(is_node).map(String::as_str).collect();
        ensure!(!services.is_empty(), "no service of {} sets {NODE_ID}, so it has no Skidway nodes", file.display());

        let before = project.containers()?;
        let runs = |service: &str| before.iter().any(|found| found.service() == service && found.state.running);
        let stopped: Vec<_> = services.iter().copied().filter(|service| !runs(service)).collect();
        let label = format!("label=com.docker.compose.project={}", config.name);
        let has_volumes = !docker(["volume", "ls", "--quiet", "--filter", &label])?.trim().is_empty();
        let undo = undo_of(&stopped, !before.is_empty(), has_volumes);

        // The name sorts after the default network's, which keeps the published ports until the node is cut off.
        let island = format!("{}_island-{}", config.name, std::process::id());
        let (nodes, bootstrap, dir) = (Vec::new(), Vec::new(), dir.to_owned());
        let mut compose = Self { project, dir, nodes, bootstrap, island, has_island: false, undo, is_restored: false };
        if stopped.is_empty() {
            timeline.note("setup", format_args!("attacking the running compose project {}", config.name));
        } else {
            timeline.note("setup", format_args!("bringing up {} of {}", stopped.join(", "), config.name));
            compose.project.compose(["up", "--detach", "--no-recreate"].into_iter().chain(stopped))?;
        }
        let containers = compose.project.containers()?.into_iter();
        containers.filter(|found| services.contains(&found.service())).try_for_each(|found| compose.adopt(found))?;

        let count = |role| compose.nodes.iter().filter(|node| node.member.role == role).count();
        let (controllers, brokers) = (count(Role::Controller), count(Role::Broker));
        ensure!(
            (controllers, brokers) == (3, 3),
            "chaos needs 3 controllers and 3 brokers, and {} has {controllers} and {brokers}",
            file.display()
        );
        Ok(compose)
    }

    fn adopt(&mut self, container: Container) -> Result<()> {
        let service = container.service();
        let id = container.variable(NODE_ID)?.parse().with_context(|| format!("{service} has a wrong {NODE_ID}"))?;
        let role = match container.variable("SKIDWAY_ROLES")? {
            "broker" => Role::Broker,
            "controller" => Role::Controller,
            roles => bail!("{service} has the roles {roles}; chaos needs separate brokers and controllers"),
        };
        if role == Role::Broker {
            self.bootstrap.push(container.variable("SKIDWAY_ADVERTISE")?.to_owned());
        }
        self.nodes.push(Node { member: Member { id, role }, container, should_run: true });
        self.nodes.sort_by_key(|node| (node.member.role == Role::Broker, node.member.id));
        Ok(())
    }

    fn chosen(&self, members: &[Member]) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| members.contains(&node.member))
    }

    fn ids(&self, members: &[Member]) -> impl Iterator<Item = &str> {
        self.chosen(members).map(|node| node.container.id.as_str())
    }

    /// One `docker` command for all of them, which it carries out side by side.
    fn apply(&self, command: &[&str], members: &[Member]) -> Result<()> {
        if !members.is_empty() {
            docker(command.iter().copied().chain(self.ids(members)))?;
        }
        Ok(())
    }

    /// The containers as they are now.
    fn look_at(&self, members: &[Member]) -> Result<Vec<(&Node, Container)>> {
        Ok(self.chosen(members).zip(inspect(self.ids(members))?).collect())
    }

    fn expect_running(&mut self, members: &[Member], should_run: bool) {
        for node in self.nodes.iter_mut().filter(|node| members.contains(&node.member)) {
            node.should_run = should_run;
        }
    }

    fn cut(&mut self, victims: &[Member], keep_clients: bool) -> Result<()> {
        if keep_clients && !self.has_island {
            docker(["network", "create", &self.island])?;
            self.has_island = true;
        }
        for Node { container, .. } in self.chosen(victims) {
            if keep_clients {
                docker(["network", "connect", &self.island, &container.id])?;
            }
            for network in container.networks().keys() {
                docker(["network", "disconnect", network, &container.id])?;
            }
        }
        Ok(())
    }

    fn reconnect(&self, before: &Container, now: &Container) -> Result<()> {
        for (network, endpoint) in before.networks().iter().filter(|(name, _)| !now.networks().contains_key(*name)) {
            let aliases = endpoint.aliases.iter().flatten().flat_map(|alias| ["--alias", alias]);
            docker(["network", "connect"].into_iter().chain(aliases).chain([network.as_str(), &now.id]))?;
        }
        if now.networks().contains_key(&self.island) {
            docker(["network", "disconnect", &self.island, &now.id])?;
        }
        Ok(())
    }

    /// Tries every step, whichever fail.
    fn restore(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_restored, true) {
            return Ok(());
        }
        let mut outcome = Ok(());
        for member in self.members() {
            outcome = outcome.and(self.mend(&[member]));
        }
        if self.has_island {
            outcome = outcome.and(docker(["network", "rm", &self.island]).map(drop));
        }
        outcome.and(self.undo.as_ref().map_or(Ok(()), |undo| self.project.compose(undo).map(drop)))
    }
}

/// What takes down the services that were not running, and nothing that was there before.
fn undo_of(started: &[&str], had_containers: bool, had_volumes: bool) -> Option<Vec<String>> {
    let words = match (had_containers, had_volumes) {
        _ if started.is_empty() => return None,
        (true, _) => [&["stop"], started].concat(),
        (false, true) => vec!["down"],
        (false, false) => vec!["down", "--volumes"],
    };
    Some(words.into_iter().map(str::to_owned).collect())
}

impl Target for Compose {
    fn members(&self) -> Vec<Member> {
        self.nodes.iter().map(|node| node.member).collect()
    }

    fn bootstrap(&self) -> Vec<String> {
        self.bootstrap.clone()
    }

    fn harm(&mut self, harm: Harm, victims: &[Member]) -> Result<()> {
        match harm {
            Harm::Kill => {
                self.expect_running(victims, false);
                self.apply(&["kill"], victims)?;
                self.apply(&["wait"], victims)
            }
            Harm::Stop => {
                self.expect_running(victims, false);
                self.apply(&["stop", "-t", STOP_SECONDS], victims)?;
                for (node, now) in self.look_at(victims)? {
                    let code = now.state.exit_code;
                    ensure!(code == 0, "{} did not stop cleanly (exit status {code})", node.member);
                }
                Ok(())
            }
            Harm::Freeze => self.apply(&["pause"], victims),
            Harm::Cut | Harm::Isolate => self.cut(victims, harm == Harm::Cut),
            Harm::Wipe => bail!("a container's volume is never wiped"),
        }
    }

    fn mend(&mut self, members: &[Member]) -> Result<()> {
        let found = self.look_at(members)?;
        let those = |test: fn(&Container) -> bool| -> Vec<_> {
            found.iter().filter(|(_, now)| test(now)).map(|(node, _)| node.member).collect()
        };
        self.apply(&["unpause"], &those(|now| now.state.paused))?;
        found.iter().try_for_each(|(node, now)| self.reconnect(&node.container, now))?;
        self.apply(&["start"], &those(|now| !now.state.running))?;
        self.expect_running(members, true);
        Ok(())
    }

    fn check_alive(&mut self) -> Result<()> {
        let containers = inspect(self.ids(&self.members()))?;
        for (node, now) in self.nodes.iter_mut().zip(containers) {
            let restarts = std::mem::replace(&mut node.container.restart_count, now.restart_count);
            let has_ended = now.restart_count > restarts || (node.should_run && !now.state.running);
            ensure!(!has_ended, "{} ended by itself; see the log of {}", node.member, now.service());
        }
        Ok(())
    }

    fn log_files(&self, broker: Member, name: &Path) -> Result<PathBuf> {
        let container = &self.chosen(&[broker]).next().with_context(|| format!("there is no {broker}"))?.container;
        let source = Path::new(container.variable("SKIDWAY_DATA_DIR")?).join(LOGS_DIR).join(name);
        let copies = self.dir.join(container.service()).join(LOGS_DIR);
        fs::create_dir_all(&copies).with_context(|| format!("cannot create {}", copies.display()))?;
        match docker(["cp".as_ref(), format!("{}:{}", container.id, source.display()).as_ref(), copies.as_os_str()]) {
            Err(error) if !NO_SUCH_FILE.iter().any(|words| error.to_string().contains(words)) => Err(error),
            _ => Ok(copies.join(name)),
        }
    }

    fn close(&mut self) -> Result<()> {
        let saved = self.nodes.iter().map(|node| node.container.service()).try_for_each(|service| {
            let log = self.project.compose(["logs", "--no-color", "--no-log-prefix", service])?;
            let path = self.dir.join(format!("{service}.log"));
            fs::write(&path, log).with_context(|| format!("cannot write {}", path.display()))
        });
        self.restore().and(saved)
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            warn(format_args!("the compose project is not as it was found: {error:#}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_started_is_taken_down() {
        let undo = |started: &[&str], containers, volumes| undo_of(started, containers, volumes).map(|w| w.join(" "));
        assert_eq!(undo(&[], true, true), None);
        assert_eq!(undo(&["broker-2"], true, true).unwrap(), "stop broker-2");
        assert_eq!(undo(&["broker-1", "broker-2"], false, true).unwrap(), "down");
        assert_eq!(undo(&["broker-1", "broker-2"], false, false).unwrap(), "down --volumes");
    }
}
