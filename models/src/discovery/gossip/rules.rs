//! The `discovery` settings of gossip.

use super::phi::DetectorRules;
use riftsim_sim::{NodeId, Problem, SiteId, Span, Table, Topology};

const DEFAULT_SEEDS: usize = 5;

#[derive(Clone)]
pub struct GossipRules {
    /// Where joiners knock, and who votes on downing.
    pub seed_nodes: Vec<NodeId>,
    /// Whether voters down the unreachable, and a member without a quorum abdicates.
    pub downing: bool,
    pub detector: DetectorRules,
    pub eval_delay: Span,
    pub ping_timeout: Span,
    /// Whether a suspect that survived a vote is put to another.
    pub reevaluate: bool,
    /// Whether heartbeats from removed members go unanswered.
    pub quarantine: bool,
}

impl GossipRules {
    pub fn read(table: &Table, topology: &Topology, site: SiteId) -> Result<GossipRules, Problem> {
        let data_nodes = &topology.site(site).data_nodes;
        let mut seed_nodes = Vec::new();
        table.read("seed_nodes", |seeds| {
            seeds.each(|seed| match seed.node(topology, data_nodes)? {
                node if seed_nodes.contains(&node) => Err(seed.problem("this seed node is listed twice")),
                node => {
                    seed_nodes.push(node);
                    Ok(())
                }
            })
        })?;
        if seed_nodes.is_empty() {
            seed_nodes.extend(data_nodes.iter().take(DEFAULT_SEEDS));
        }
        Ok(GossipRules {
            seed_nodes,
            downing: table.require("downing")?.choice("downing", &[("quorum", true), ("off", false)])?,
            detector: DetectorRules {
                threshold: table.require("threshold")?.number(1.0..=100.0)?,
                acceptable_pause: table.require("acceptable_heartbeat_pause")?.duration()?,
            },
            eval_delay: table.require("eval_delay")?.period()?,
            ping_timeout: table.require("ping_timeout")?.period()?,
            reevaluate: table.require("reevaluate")?.flag()?,
            quarantine: table.require("quarantine")?.flag()?,
        })
    }

    pub fn quorum(&self) -> usize {
        self.seed_nodes.len() / 2 + 1
    }

    pub fn is_voter(&self, node: NodeId) -> bool {
        self.seed_nodes.contains(&node)
    }
}
