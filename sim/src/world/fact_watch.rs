//! Turns changes in a node's facts into trace records.

use super::World;
use super::trace::{Record, RecordKind, Topic};
use crate::fact::{self, Fact, FactSpec, Query, Subject};
use crate::model::{Model, Node};
use crate::topology::{LinkId, NodeId, ShardId};

/// A node's facts, each with its index in [`Model::FACTS`] and what it is about.
type Facts = Vec<(usize, Option<ShardId>, Option<LinkId>, Fact)>;

#[derive(Clone, Default)]
pub(super) struct FactWatch {
    /// For each subject, the indices of the facts that are traced or make up a posture.
    watched: [Vec<usize>; 3],
    known: Vec<Facts>,
    spare: Facts,
}

impl FactWatch {
    pub fn new(specs: &[FactSpec], nodes: usize) -> FactWatch {
        let mut watch = FactWatch { known: vec![Facts::new(); nodes], ..FactWatch::default() };
        for (index, spec) in specs.iter().enumerate() {
            if spec.traced || [fact::LEADS, fact::STATE, fact::MASTER].contains(&spec.name) {
                watch.watched[spec.subject as usize].push(index);
            }
        }
        watch
    }
}

impl<M: Model> World<M> {
    /// Returns whether any has changed. It follows every event, and they seldom have, so it compares
    /// them all at once.
    pub(super) fn trace_facts(&mut self, node: NodeId) -> bool {
        let mut facts = std::mem::take(&mut self.fact_watch.spare);
        facts.clear();
        self.gather_facts(node, &mut facts);
        let (topology, known) = (&self.topology, &mut self.fact_watch.known[node.index()]);
        let has_changed = facts != *known;
        if has_changed {
            let news = facts.iter().filter(|fact| M::FACTS[fact.0].traced && !known.contains(fact));
            for (index, shard, link, value) in news {
                let about = match (shard, link) {
                    (Some(shard), _) => format!("{shard}: "),
                    (_, Some(link)) => {
                        format!("link to {}: ", topology.site(topology.links[link.index()].to).name)
                    }
                    _ => String::new(),
                };
                let text = format!("{about}{} = {value}", M::FACTS[*index].name);
                let topic = link.map_or(Topic::Other, |_| Topic::LinkFact);
                self.kernel.record(|| Record::new(RecordKind::Fact, Some(node), "fact", text).about(topic));
            }
            std::mem::swap(known, &mut facts);
        }
        self.fact_watch.spare = facts;
        has_changed
    }

    fn gather_facts(&self, node: NodeId, facts: &mut Facts) {
        let Some(process) = self.process(node) else { return };
        let (site, now) =
            (self.topology.node(node).site, self.kernel.hosts[node.index()].clock.read(self.now()));
        let mut ask = |subject: Subject, shard, link| {
            for &index in &self.fact_watch.watched[subject as usize] {
                if let Some(value) = process.fact(Query { name: M::FACTS[index].name, shard, link, now }) {
                    facts.push((index, shard, link, value));
                }
            }
        };
        for shard in self.topology.site(site).shard_ids().filter(|&shard| self.holds(node, shard)) {
            ask(Subject::Shard, Some(shard), None);
        }
        self.topology.links_from(site).for_each(|(link, _)| ask(Subject::Link, None, Some(link)));
        ask(Subject::Node, None, None);
    }
}
