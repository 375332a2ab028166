//! Reads a scenario's settings, and boots each kind of node from them.

use crate::catalog;
use crate::client::{Client, Instruction};
use crate::link::LinkRules;
use crate::process::{Disk, Process};
use crate::solr::{DataNode, Linkage, Rules, Services};
use crate::zookeeper::Server;
use riftsim_sim::fact::FactSpec;
use riftsim_sim::{
    ActionSpec, Context, Model, NodeId, NodeKind, Preset, Problem, Settings, Table, Topology, Verb,
};
use std::collections::BTreeMap;
use std::sync::Arc;

/// SolrCloud-style sites, each with its ZooKeeper, joined by XDR links.
pub struct Clusters {
    sites: Vec<SiteRules>,
    links: Vec<LinkRules>,
    instructions: Arc<Vec<Instruction>>,
}

struct SiteRules {
    services: Services,
    usual: Arc<Rules>,
    exceptions: BTreeMap<NodeId, Arc<Rules>>,
}

impl Model for Clusters {
    type Node = Process;

    const PRESETS: &'static [Preset] = catalog::PRESETS;
    const FACTS: &'static [FactSpec] = catalog::FACTS;
    const MOMENTS: &'static [&'static str] = catalog::MOMENTS;
    const ACTIONS: &'static [ActionSpec] = catalog::ACTIONS;

    fn build(topology: &mut Topology, settings: &Settings) -> Result<Self, Problem> {
        let links = settings.links.iter().map(LinkRules::read).collect::<Result<Vec<_>, _>>()?;
        for (link, rules) in topology.links.iter_mut().zip(&links) {
            link.forwards = rules.forward;
        }
        let mut sites = Vec::new();
        for (id, site) in topology.site_ids().zip(&settings.sites) {
            let mut touching =
                topology.links.iter().zip(&links).filter(|(link, _)| link.from == id || link.to == id);
            let is_stamped = touching.any(|(_, rules)| rules.is_stamped());
            let read = |table| {
                Rules::read(
                    table,
                    topology,
                    id,
                    Linkage { is_stamped, is_source: topology.links_from(id).next().is_some() },
                )
            };
            let usual = read(&site.table)?;
            let mut exceptions = BTreeMap::new();
            for (node, table) in &site.nodes {
                let own = read(table)?;
                if let Some(setting) = own.site_wide_difference(&usual) {
                    return Err(
                        table.problem(format!("`{setting}` must be the same on every node of a site"))
                    );
                }
                exceptions.insert(*node, Arc::new(own));
            }
            sites.push(SiteRules {
                services: Services {
                    zookeeper: topology.add_service(id, "zk"),
                    file_system: usual.storage.is_shared.then(|| topology.add_service(id, "fs")),
                },
                usual: Arc::new(usual),
                exceptions,
            });
        }
        Ok(Clusters { sites, links, instructions: Arc::default() })
    }

    fn read_operation(
        &mut self,
        verb: Verb,
        action: Option<&str>,
        table: &Table,
    ) -> Result<Option<usize>, Problem> {
        let instructions = Arc::make_mut(&mut self.instructions);
        Ok(Instruction::read(verb, action, table)?.map(|instruction| {
            instructions.push(instruction);
            instructions.len() - 1
        }))
    }

    fn boot(&self, topology: &Arc<Topology>, disk: Option<Disk>, ctx: &mut Context<Process>) -> Process {
        let info = topology.node(ctx.node());
        let site = &self.sites[info.site.index()];
        let (mut data, mut ensemble, mut files) = (None, None, None);
        match disk {
            Some(Disk::Data(disk)) => data = Some(disk),
            Some(Disk::ZooKeeper(disk)) => ensemble = Some(disk),
            Some(Disk::Files(disk)) => files = Some(disk),
            Some(Disk::None) | None => {}
        }
        match info.kind {
            NodeKind::Client => Process::Client(Box::new(Client::new(
                &topology.site(info.site).data_nodes,
                self.instructions.clone(),
            ))),
            NodeKind::Service if ctx.node() == site.services.zookeeper => Process::ZooKeeper(Box::new(
                Server::boot(ensemble.unwrap_or_default(), site.usual.zookeeper, ctx),
            )),
            NodeKind::Service => Process::Files(Box::new((files.unwrap_or_default(), site.usual.storage))),
            NodeKind::Data => {
                let rules = site.exceptions.get(&ctx.node()).unwrap_or(&site.usual).clone();
                Process::Data(Box::new(DataNode::boot(
                    topology,
                    rules,
                    &self.links,
                    site.services,
                    data,
                    ctx,
                )))
            }
        }
    }
}
