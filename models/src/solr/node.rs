//! The router for a data node: it hands each message, reply and timer to the part that awaits it.

use super::core::ReplicaDisk;
use super::env::Env;
use super::operator::Operator;
use super::overseer::Overseer;
use super::placement::{Holdings, Replicas};
use super::replica::Replica;
use super::rules::Rules;
use super::wait::Wake;
use crate::Ctx;
use crate::discovery::gossip::{Gossip, GossipRules};
use crate::discovery::{LiveNode, NodeSet};
use crate::link::{LinkDisk, LinkRules, Shipper};
use crate::recovery::{SyncReply, SyncRequest};
use crate::replication::{Errands, ForwardReply};
use crate::storage::FileReply;
use crate::wire::{Continuation, Message, Reply, Tag, Timer};
use crate::zookeeper::Session;
use riftsim_sim::{CallError, Caller, LinkId, Loss, NodeId, ShardId, Topology};
use std::sync::Arc;

#[derive(Clone)]
pub struct DataDisk {
    replicas: Vec<ReplicaDisk>,
    links: Vec<LinkDisk>,
}

impl DataDisk {
    pub fn lose(&mut self, loss: Loss, ctx: &mut Ctx) {
        self.replicas.iter_mut().for_each(|replica| replica.store.lose(loss, ctx));
        self.links.iter_mut().for_each(|link| link.lose(loss));
    }
}

/// The addresses of a site's services.
#[derive(Clone, Copy)]
pub struct Services {
    pub zookeeper: NodeId,
    pub file_system: Option<NodeId>,
}

#[derive(Clone)]
pub struct DataNode {
    pub(super) env: Env,
    pub(super) replicas: Replicas,
    pub(super) errands: Errands,
    pub(super) operator: Operator,
    pub(super) shippers: Vec<Shipper>,
    pub(super) gossip: Option<Gossip>,
    pub(super) overseer: Overseer,
    pub(super) live_node: LiveNode,
    /// Kept while this node is out of the cluster, to tell who has gone when it returns.
    pub(super) last_live: NodeSet,
}

impl DataNode {
    pub fn boot(
        topology: &Arc<Topology>,
        rules: Arc<Rules>,
        links: &[LinkRules],
        services: Services,
        disk: Option<DataDisk>,
        ctx: &mut Ctx,
    ) -> DataNode {
        let site_id = topology.node(ctx.node()).site;
        let gossip = rules.gossip.as_ref().map(|rules| Gossip::start(rules, ctx.incarnation() == 0, ctx));
        let mut env = Env {
            session: Session::open(services.zookeeper, rules.zookeeper.session_timeout, ctx),
            state: rules.initial_state.clone(),
            rules,
            topology: topology.clone(),
            site_id,
            file_system: services.file_system,
            is_registered: false,
            live: None,
            events: Vec::new(),
            replicas_loaded: 0,
        };
        let (replica_disks, link_disks) = disk.map(|disk| (disk.replicas, disk.links)).unzip();
        let mut link_disks = link_disks.into_iter().flatten();
        let shippers = topology
            .links_from(site_id)
            .map(|(link, _)| Shipper::start(link, links[link.index()], topology, link_disks.next(), ctx));
        DataNode {
            shippers: shippers.collect(),
            replicas: Replicas::load(replica_disks, &mut env, ctx),
            env,
            errands: Errands::default(),
            operator: Operator::default(),
            gossip,
            overseer: Overseer::new(),
            live_node: LiveNode::default(),
            last_live: NodeSet::default(),
        }
    }

    pub fn stop(&mut self, ctx: &mut Ctx) {
        self.replicas.0.iter_mut().for_each(|replica| replica.close(&mut self.env, ctx));
        self.shippers.iter_mut().for_each(Shipper::stop);
        self.env.session.close(ctx);
    }

    pub fn into_disk(self) -> DataDisk {
        DataDisk {
            replicas: self.replicas.into_disks(&self.env),
            links: self.shippers.into_iter().map(Shipper::into_disk).collect(),
        }
    }

    #[inline]
    pub fn on_call(&mut self, caller: Caller, message: Message, ctx: &mut Ctx) {
        let env = &mut self.env;
        match message {
            Message::Request(request) => self.on_request(caller, request, ctx),
            Message::Relayed(request) => self.serve(caller, request, ctx),
            Message::Command(shard, command) => self.on_command(caller, shard, command, ctx),
            Message::Forward(forward) => {
                match self.replicas.get_mut(forward.shard).filter(|replica| replica.is_loaded()) {
                    Some(replica) => {
                        forward.receive(caller, replica.election.is_claiming(), &mut replica.core, env, ctx)
                    }
                    None => ctx.reply(caller, ForwardReply::Declined),
                }
            }
            Message::Sync(shard, request) => {
                match self.replicas.get_mut(shard).filter(|replica| replica.is_loaded()) {
                    Some(replica) => replica.on_sync_request(caller, *request, env, ctx),
                    None => ctx.reply(caller, Box::new(SyncReply::NoSuchCore)),
                }
            }
            Message::Gossip(message) => {
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_call(caller, message, rules, ctx))
            }
            Message::Link(..) => Shipper::answer_probe(caller, ctx),
            Message::ZooKeeper(_) | Message::Files(..) => unreachable!("those are for services"),
        }
        self.tell_links(ctx);
    }

    pub fn on_message(&mut self, from: NodeId, message: Message, ctx: &mut Ctx) {
        match message {
            Message::Gossip(message) => {
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_message(message, rules, ctx))
            }
            Message::Link(link, message) => {
                self.with_shipper(link, |shipper, source| shipper.on_message(from, message, source, ctx))
            }
            Message::Sync(shard, request) if matches!(*request, SyncRequest::PrepareToLead) => {
                self.with_replica(shard, ctx, |replica, env, ctx| replica.prepare_to_lead(env, ctx));
            }
            other => unreachable!("{other:?} is sent as a call"),
        }
        self.tell_links(ctx);
    }

    #[inline]
    pub fn on_reply(&mut self, tag: Tag, reply: Result<Reply, CallError>, ctx: &mut Ctx) {
        match tag {
            Tag::Relay(errand, _) => self.errands.on_reply(errand, reply, &self.env, ctx),
            Tag::Forward(sent) => {
                self.with_replica(sent.shard, ctx, |replica, env, ctx| {
                    replica.writes.on_reply(sent, reply, &mut replica.core, env, ctx)
                });
            }
            Tag::Appended(synced) => {
                let has_succeeded = matches!(reply, Ok(Reply::Files(FileReply::Appended)));
                self.with_replica(synced.shard, ctx, |replica, env, ctx| {
                    replica.on_synced(synced, has_succeeded, env, ctx)
                });
            }
            Tag::Replica(continuation) => self.resume(continuation, Wake::of(reply), ctx),
            Tag::Gossip(tag) => {
                let reply = if let Ok(Reply::Gossip(reply)) = reply { Some(reply) } else { None };
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_reply(tag, reply, rules, ctx));
            }
            Tag::Link(link, tag) => {
                self.with_shipper(link, |shipper, source| shipper.on_reply(tag, reply, source, ctx))
            }
            Tag::Client(..) => unreachable!("a data node is no client"),
        }
        self.tell_links(ctx);
    }

    #[inline]
    pub fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx) {
        let env = &mut self.env;
        match timer {
            Timer::Session(ticket) => env.session.on_timer(ticket, ctx),
            Timer::LiveNodeWait(ticket) => {
                if self.live_node.on_response(ticket, None, &mut env.session, ctx) {
                    self.register(ctx);
                }
            }
            Timer::OverseerFlush(ticket) => self.overseer.flush_if_due(ticket, &mut env.session, ctx),
            Timer::FailoverScan(ticket) => self.overseer.scan(ticket, env, ctx),
            Timer::Gossip(alarm) => {
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_timer(alarm, rules, ctx))
            }
            Timer::AutoCommit(shard) => self.with_replica(shard, ctx, |Replica { core, .. }, _, ctx| {
                core.disk.store.end_commit_wait();
                if core.builds_own_index() {
                    core.commit(ctx);
                }
            }),
            Timer::Replica(continuation) => self.resume(continuation, Wake::Timer, ctx),
            Timer::Synced(synced) => self.with_replica(synced.shard, ctx, |replica, env, ctx| {
                replica.on_synced(synced, true, env, ctx)
            }),
            Timer::Indexed(shard, taken) => {
                self.with_replica(shard, ctx, |replica, env, ctx| {
                    replica.writes.apply(*taken, &mut replica.core, env, ctx)
                });
            }
            Timer::ForwardRetry(sent) => {
                self.with_replica(sent.shard, ctx, |replica, env, ctx| replica.writes.retry(sent, env, ctx))
            }
            Timer::Errand(errand, ticket) => self.errands.on_timer(errand, ticket, env, ctx),
            Timer::Link(link, timer) => {
                self.with_shipper(link, |shipper, source| shipper.on_timer(timer, source, ctx))
            }
            Timer::SessionCheck(_) => unreachable!("only ZooKeeper checks sessions"),
        }
        self.tell_links(ctx);
    }

    pub(super) fn resume(&mut self, continuation: Continuation, wake: Wake, ctx: &mut Ctx) {
        self.with_replica(continuation.shard, ctx, |replica, env, ctx| {
            replica.resume(continuation, wake, env, ctx)
        });
    }

    /// Does nothing if the replica has been unloaded. Most writes need nothing of its other parts;
    /// those that change terms or fail do.
    #[inline]
    pub(super) fn with_replica(
        &mut self,
        shard: ShardId,
        ctx: &mut Ctx,
        act: impl FnOnce(&mut Replica, &mut Env, &mut Ctx),
    ) {
        if let Some(replica) = self.replicas.get_mut(shard) {
            act(replica, &mut self.env, ctx);
            if replica.core.terms.has_work() || replica.writes.has_news() {
                replica.reconcile(&mut self.env, ctx);
            }
        }
    }

    #[inline]
    fn with_gossip(&mut self, ctx: &mut Ctx, act: impl FnOnce(&mut Gossip, &GossipRules, &mut Ctx)) {
        let (Some(gossip), Some(rules)) = (&mut self.gossip, &self.env.rules.gossip) else { return };
        act(gossip, rules, ctx);
        if gossip.take_change() {
            let live = gossip.live();
            self.set_live(live, ctx);
        }
    }

    #[inline]
    fn with_shipper(&mut self, link: LinkId, act: impl FnOnce(&mut Shipper, &Holdings)) {
        let shipper = self.shippers.iter_mut().find(|shipper| shipper.link() == link);
        act(
            shipper.expect("the link starts at this site"),
            &Holdings { replicas: &self.replicas, env: &self.env },
        );
    }

    #[inline]
    pub(super) fn tell_links(&mut self, ctx: &mut Ctx) {
        if !self.env.events.is_empty() {
            let source = Holdings { replicas: &self.replicas, env: &self.env };
            for shipper in &mut self.shippers {
                source.env.events.iter().for_each(|event| shipper.on_event(event, &source, ctx));
            }
            self.env.events.clear();
        }
    }
}
