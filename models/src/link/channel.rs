//! The way to the target site: whether it is up, and the shipments on their way.

use super::{LinkRules, Message, ShipmentId, TICK, Tag, Timer};
use crate::Ctx;
use crate::catalog::LINK_DOWN;
use crate::replication::{Merge, Request};
use crate::storage::Doc;
use crate::wire::{self, LINK};
use riftsim_sim::{LinkId, NodeId, Site, SiteId, Span, Time, Topology};
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Channel {
    pub link: LinkId,
    pub rules: LinkRules,
    topology: Arc<Topology>,
    from: SiteId,
    to: SiteId,
    /// Each node of the target, and when it last answered a probe.
    targets: Vec<(NodeId, Time)>,
    /// Those that answered lately, or else all.
    responsive: Vec<NodeId>,
    is_down: bool,
    in_flight: u64,
}

impl Channel {
    pub fn new(link: LinkId, rules: LinkRules, topology: &Arc<Topology>, ctx: &Ctx) -> Channel {
        let (from, to) = (topology.links[link.index()].from, topology.links[link.index()].to);
        let responsive = topology.site(to).data_nodes.clone();
        let targets = responsive.iter().map(|&node| (node, ctx.now())).collect();
        Channel {
            link,
            rules,
            topology: topology.clone(),
            from,
            to,
            targets,
            responsive,
            is_down: false,
            in_flight: 0,
        }
    }

    #[inline]
    pub fn home(&self) -> &Site {
        self.topology.site(self.from)
    }

    pub fn target_name(&self) -> &str {
        &self.topology.site(self.to).name
    }

    #[inline]
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        !self.is_down && self.in_flight < self.rules.max_in_flight
    }

    #[inline]
    pub fn carries(&self, doc: &Doc) -> bool {
        self.rules.forward || doc.origin == self.from
    }

    #[inline]
    pub fn ship(&mut self, doc: Doc, id: ShipmentId, ctx: &mut Ctx) {
        let request = match self.rules.is_stamped() {
            true => Request::Shipped(doc, Merge::ByStamp),
            // Real entries carry no origin; the target only knows that this came over a link.
            false => Request::Shipped(Doc { origin: self.from, ..doc }, Merge::Overwrite),
        };
        let target = ctx.random().pick(&self.responsive).expect("a site has a data node");
        self.in_flight += 1;
        ctx.call(target, request, self.rules.write_timeout, (self.link, Tag::Shipment(id, doc.operation)));
    }

    #[inline]
    pub fn landed(&mut self) {
        self.in_flight -= 1;
    }

    pub fn tell(&self, peer: NodeId, message: Message, ctx: &mut Ctx) {
        if peer != ctx.node() {
            ctx.send(peer, (self.link, message));
        }
    }

    pub fn set_timer(&self, delay: Span, timer: Timer, ctx: &mut Ctx) {
        ctx.after(delay, wire::Timer::Link(self.link, timer));
    }

    /// Probes every target. Returns whether the link has just gone down.
    pub fn probe(&mut self, ctx: &mut Ctx) -> bool {
        let last_heard = self.targets.iter().map(|target| target.1).max().unwrap_or_default();
        self.responsive.clear();
        for &(node, heard) in &self.targets {
            ctx.call(
                node,
                (self.link, Message::Probe),
                self.rules.write_timeout,
                (self.link, Tag::Probe(node)),
            );
            self.responsive.extend((last_heard - heard < TICK * 2).then_some(node));
        }
        let has_gone_down = !self.is_down && ctx.now() - last_heard >= self.rules.link_down_after;
        if has_gone_down {
            self.is_down = true;
            ctx.announce(LINK, LINK_DOWN, || format!("no node of {} answers", self.target_name()));
        }
        has_gone_down
    }

    /// Returns whether the link has just come back.
    #[inline]
    pub fn heard(&mut self, node: NodeId, ctx: &Ctx) -> bool {
        if let Some(target) = self.targets.iter_mut().find(|target| target.0 == node) {
            target.1 = ctx.now();
        }
        std::mem::take(&mut self.is_down)
    }
}
