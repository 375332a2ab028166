//! Reads a scenario's settings, and boots each kind of node from them.

use crate::catalog;
use crate::client::Client;
use crate::link::LinkRules;
use crate::process::{Disk, Process};
use crate::solr::{DataNode, Rules};
use crate::zookeeper::Server;
use riftsim_sim::fact::FactSpec;
use riftsim_sim::{Context, Model, NodeId, NodeKind, Preset, Problem, Settings, Topology};
use std::collections::BTreeMap;
use std::sync::Arc;

/// SolrCloud-style sites, each with its ZooKeeper, joined by XDR links.
pub struct Clusters {
    sites: Vec<SiteRules>,
    links: Vec<LinkRules>,
}

struct SiteRules {
    zookeeper: NodeId,
    usual: Arc<Rules>,
    exceptions: BTreeMap<NodeId, Arc<Rules>>,
}

impl Model for Clusters {
    type Node = Process;

    const PRESETS: &'static [Preset] = catalog::PRESETS;
    const FACTS: &'static [FactSpec] = catalog::FACTS;
    const MOMENTS: &'static [&'static str] = catalog::MOMENTS;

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
            let read = |table| Rules::read(table, topology, id, is_stamped);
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
                zookeeper: topology.add_service(id, "zk"),
                usual: Arc::new(usual),
                exceptions,
            });
        }
        Ok(Clusters { sites, links })
    }

    fn boot(&self, topology: &Arc<Topology>, disk: Option<Disk>, ctx: &mut Context<Process>) -> Process {
        let info = topology.node(ctx.node());
        let site = &self.sites[info.site.index()];
        let (data, ensemble) = match disk {
            Some(Disk::Data(data)) => (Some(data), None),
            Some(Disk::ZooKeeper(ensemble)) => (None, Some(ensemble)),
            Some(Disk::None) | None => (None, None),
        };
        match info.kind {
            NodeKind::Client => Process::Client(Client::new(&topology.site(info.site).data_nodes)),
            NodeKind::Service => Process::ZooKeeper(Box::new(Server::boot(
                ensemble.unwrap_or_default(),
                site.usual.zookeeper,
                ctx,
            ))),
            NodeKind::Data => {
                let rules = site.exceptions.get(&ctx.node()).unwrap_or(&site.usual).clone();
                Process::Data(Box::new(DataNode::boot(
                    topology,
                    rules,
                    &self.links,
                    site.zookeeper,
                    data.unwrap_or_default(),
                    ctx,
                )))
            }
        }
    }
}
