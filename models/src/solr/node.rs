//! The router for a data node: it hands each event to the part that awaits it.

use super::core::{Rank, ReplicaDisk};
use super::env::Env;
use super::overseer::Overseer;
use super::replica::Replica;
use super::rules::Rules;
use super::state::ReplicaState;
use super::wait::Wake;
use crate::Ctx;
use crate::discovery::gossip::{Gossip, GossipRules};
use crate::discovery::{LiveNode, NodeSet};
use crate::link::{LinkDisk, LinkRules, Shipper, Source};
use crate::replication::{Errands, Forward};
use crate::storage::{Epoch, Store, Version};
use crate::wire::{Message, Reply, Tag, Timer};
use crate::zookeeper::{Awaiter, Data, Folder, Packet, Path, Response, Session, SessionEvent, Watch, Znode};
use riftsim_sim::{CallError, Caller, Connection, LinkId, Loss, NodeId, ShardId, Topology};
use std::sync::Arc;

#[derive(Clone, Default)]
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

/// The replicas on one node.
#[derive(Clone)]
pub(super) struct Replicas(pub Vec<Replica>);

impl Replicas {
    #[inline]
    pub fn get(&self, shard: ShardId) -> Option<&Replica> {
        self.0.iter().find(|replica| replica.core.shard == shard)
    }

    #[inline]
    pub fn get_mut(&mut self, shard: ShardId) -> Option<&mut Replica> {
        self.0.iter_mut().find(|replica| replica.core.shard == shard)
    }

    /// Shards do not move, so whatever names a shard to this node names one that it holds.
    #[inline]
    pub fn hosted(&mut self, shard: ShardId) -> &mut Replica {
        self.get_mut(shard).expect("the node holds this shard")
    }
}

#[derive(Clone)]
pub struct DataNode {
    pub(super) env: Env,
    pub(super) replicas: Replicas,
    pub(super) errands: Errands,
    pub(super) shippers: Vec<Shipper>,
    pub(super) gossip: Option<Gossip>,
    pub(super) overseer: Overseer,
    live_node: LiveNode,
    /// Kept while this node is out of the cluster, to tell who has gone when it returns.
    last_live: NodeSet,
}

impl DataNode {
    pub fn boot(
        topology: &Arc<Topology>,
        rules: Arc<Rules>,
        links: &[LinkRules],
        zookeeper: NodeId,
        disk: DataDisk,
        ctx: &mut Ctx,
    ) -> DataNode {
        let site_id = topology.node(ctx.node()).site;
        let gossip = rules.gossip.as_ref().map(|rules| Gossip::start(rules, ctx.incarnation() == 0, ctx));
        let session = Session::open(zookeeper, rules.zookeeper.session_timeout, ctx);
        let env = Env {
            rules,
            topology: topology.clone(),
            site_id,
            session,
            is_registered: false,
            live: None,
            state: Arc::default(),
            events: Vec::new(),
        };

        let site = env.site();
        let (mut replica_disks, mut link_disks) = (disk.replicas.into_iter(), disk.links.into_iter());
        let replicas = site.shard_ids().filter_map(|shard| {
            let rank = site.replicas(shard).iter().position(|&node| node == ctx.node())?;
            let disk = replica_disks.next().unwrap_or_else(|| {
                let share = (site.preload + (site.shards.len() - 1 - shard.index()) as u64)
                    / site.shards.len() as u64;
                let store =
                    Store::new(shard, env.rules.storage, if ctx.incarnation() == 0 { share } else { 0 });
                ReplicaDisk { store, is_known_to_terms: false, has_buffer_file: false }
            });
            Some(Replica::load(shard, Rank(rank as u8), disk, &env, ctx))
        });
        let replicas = Replicas(replicas.collect());
        let shippers = topology
            .links_from(site_id)
            .map(|(link, _)| Shipper::start(link, links[link.index()], topology, link_disks.next(), ctx));
        DataNode {
            shippers: shippers.collect(),
            env,
            replicas,
            errands: Errands::default(),
            gossip,
            overseer: Overseer::new(),
            live_node: LiveNode::default(),
            last_live: NodeSet::default(),
        }
    }

    pub fn stop(&mut self, ctx: &mut Ctx) {
        for replica in &mut self.replicas.0 {
            replica.core.publish(ReplicaState::Down, &mut self.env, ctx);
            replica.core.disk.store.commit();
        }
        self.shippers.iter_mut().for_each(Shipper::stop);
        self.env.session.close(ctx);
    }

    pub fn into_disk(self) -> DataDisk {
        DataDisk {
            replicas: self.replicas.0.into_iter().map(|replica| replica.core.disk).collect(),
            links: self.shippers.into_iter().map(Shipper::into_disk).collect(),
        }
    }

    #[inline]
    pub fn on_call(&mut self, caller: Caller, message: Message, ctx: &mut Ctx) {
        let env = &mut self.env;
        match message {
            Message::Request(request) => self.on_request(caller, request, ctx),
            Message::Relayed(request) => self.serve(caller, request, ctx),
            Message::Forward(forward) => {
                let replica = self.replicas.hosted(forward.shard);
                forward.receive(caller, replica.election.is_claiming(), &mut replica.core, env, ctx);
            }
            Message::Sync(shard, request) => {
                self.replicas.hosted(shard).on_sync_request(caller, *request, env, ctx)
            }
            Message::Gossip(message) => {
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_call(caller, message, rules, ctx))
            }
            Message::Link(..) => Shipper::answer_probe(caller, ctx),
            Message::ZooKeeper(_) => unreachable!("ZooKeeper uses connections"),
        }
        self.tell_links(ctx);
    }

    pub fn on_message(&mut self, from: NodeId, message: Message, ctx: &mut Ctx) {
        match message {
            Message::Gossip(message) => {
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_message(message, rules, ctx))
            }
            Message::Link(link, message) => {
                self.with_shipper(link, |shipper, _| shipper.on_message(from, message, ctx))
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
                self.with_writes(sent.shard, ctx, |writes, core, env, ctx| {
                    writes.on_reply(sent, reply, core, env, ctx)
                });
            }
            Tag::Replica(continuation) => {
                let reply = reply.map(|reply| {
                    if let Reply::Sync(reply) = reply { *reply } else { unreachable!("got {reply:?}") }
                });
                self.replicas.hosted(continuation.shard).resume(
                    continuation,
                    Wake::Reply(reply),
                    &mut self.env,
                    ctx,
                );
            }
            Tag::Gossip(tag) => {
                let reply = if let Ok(Reply::Gossip(reply)) = reply { Some(reply) } else { None };
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_reply(tag, reply, rules, ctx));
            }
            Tag::Link(link, tag) => {
                self.with_shipper(link, |shipper, source| shipper.on_reply(tag, reply, source, ctx))
            }
            Tag::Client(_) => unreachable!("a data node is no client"),
        }
        self.tell_links(ctx);
    }

    #[inline]
    pub fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx) {
        let env = &mut self.env;
        match timer {
            Timer::Session(ticket) => env.session.on_timer(ticket, ctx),
            Timer::LiveNodeWait(ticket) => {
                if self.live_node.on_response(ticket, None, ctx) {
                    self.register(ctx);
                }
            }
            Timer::OverseerFlush(ticket) => self.overseer.flush_if_due(ticket, &mut env.session, ctx),
            Timer::Gossip(alarm) => {
                self.with_gossip(ctx, |gossip, rules, ctx| gossip.on_timer(alarm, rules, ctx))
            }
            Timer::Loaded(shard) => self.replicas.hosted(shard).on_loaded(env, ctx),
            Timer::AutoCommit(shard) => self.replicas.hosted(shard).core.disk.store.auto_commit(),
            Timer::Replica(continuation) => {
                self.replicas.hosted(continuation.shard).resume(continuation, Wake::Timer, env, ctx)
            }
            Timer::LeaderSynced { shard, write, position } => {
                self.with_writes(shard, ctx, |writes, core, env, ctx| {
                    writes.on_synced(write, position, core, env, ctx)
                });
            }
            Timer::FollowerSynced { shard, leader, position } => {
                Forward::confirm(leader, position, &mut self.replicas.hosted(shard).core, ctx);
            }
            Timer::ForwardRetry(sent) => {
                self.with_writes(sent.shard, ctx, |writes, core, env, ctx| {
                    writes.retry(sent, core, env, ctx)
                });
            }
            Timer::Errand(errand, ticket) => self.errands.on_timer(errand, ticket, env, ctx),
            Timer::Link(link, timer) => {
                self.with_shipper(link, |shipper, source| shipper.on_timer(timer, source, ctx))
            }
            Timer::SessionCheck(_) => unreachable!("only ZooKeeper checks sessions"),
        }
        self.tell_links(ctx);
    }

    pub fn on_packet(&mut self, connection: Connection, packet: Option<Packet>, ctx: &mut Ctx) {
        let env = &mut self.env;
        match env.session.on_packet(connection, packet, ctx) {
            None => {}
            Some(SessionEvent::Opened) => {
                self.refresh(Folder::ClusterState, ctx);
                self.overseer.queue.join(&mut self.env.session, ctx);
                if self.gossip.is_some() {
                    self.register(ctx);
                } else {
                    self.refresh(Folder::LiveNodes, ctx);
                    self.live_node.begin(
                        &mut self.env.session,
                        self.env.rules.zookeeper.session_timeout,
                        ctx,
                    );
                }
            }
            Some(SessionEvent::Expired) => {
                env.is_registered = false;
                self.live_node.abandon();
                self.overseer.leave_office(&mut env.session, ctx);
                self.replicas.0.iter_mut().for_each(|replica| replica.core.terms.close());
                self.reconcile(ctx);
            }
            Some(SessionEvent::Fired(watch)) => self.on_watch(watch, ctx),
            Some(SessionEvent::Response(awaiter, response)) => self.on_response(awaiter, response, ctx),
        }
        self.tell_links(ctx);
    }

    fn on_watch(&mut self, watch: Watch, ctx: &mut Ctx) {
        let session = &mut self.env.session;
        match (watch, watch.folder()) {
            (Watch::Znode(_), Folder::LiveNodes) => self.live_node.on_watch(session, ctx),
            (_, Folder::OverseerElection) => self.overseer.queue.on_watch(session, ctx),
            (_, Folder::OverseerQueue) => self.overseer.on_watch(session, ctx),
            (_, Folder::Election(shard)) => self.replicas.hosted(shard).election.queue.on_watch(session, ctx),
            (_, folder) => self.refresh(folder, ctx),
        }
    }

    fn on_response(&mut self, awaiter: Awaiter, response: Response, ctx: &mut Ctx) {
        let env = &mut self.env;
        match (awaiter, response) {
            (Awaiter::Cache(Folder::Terms(shard)), response) => {
                let replica = self.replicas.hosted(shard);
                replica.core.terms.on_response(response, env, ctx);
                replica.reconcile(env, ctx);
            }
            (Awaiter::Cache(_), Response::Children(names)) => {
                self.set_live(Some(names.iter().map(|name| name.node).collect()), ctx)
            }
            (Awaiter::Cache(_), Response::Found(Some(Znode { data, .. }))) => {
                env.state = if let Data::ClusterState(state) = data { state } else { Arc::default() };
                self.reconcile(ctx);
            }
            (Awaiter::Queue(Folder::Election(shard), ticket), response) => {
                let replica = self.replicas.hosted(shard);
                if let Some(head) =
                    replica.election.queue.on_response(ticket, response, &mut env.session, ctx)
                {
                    replica.election.on_head(head, ctx);
                }
            }
            (Awaiter::Queue(_, ticket), response) => {
                if self.overseer.queue.on_response(ticket, response, &mut env.session, ctx).is_some() {
                    self.overseer.take_office(&mut env.session, ctx);
                }
            }
            (Awaiter::LiveNode(ticket), response) => {
                if self.live_node.on_response(ticket, Some(response), ctx) {
                    self.register(ctx);
                }
            }
            (Awaiter::Overseer(ticket, message), response) => {
                self.overseer.on_response(ticket, message, response, &mut env.session, ctx)
            }
            (Awaiter::Replica(continuation), response) => {
                self.replicas.hosted(continuation.shard).resume(
                    continuation,
                    Wake::ZooKeeper(response),
                    env,
                    ctx,
                );
            }
            (Awaiter::Cache(_) | Awaiter::Nobody, _) => {}
        }
    }

    /// Reads something that the node caches, and watches for its next change.
    fn refresh(&mut self, folder: Folder, ctx: &mut Ctx) {
        match folder {
            Folder::LiveNodes => self.env.session.list(folder, true, Awaiter::Cache(folder), ctx),
            _ => self.env.session.get(Path::Folder(folder), true, Awaiter::Cache(folder), ctx),
        }
    }

    fn register(&mut self, ctx: &mut Ctx) {
        self.env.is_registered = true;
        self.replicas.0.iter_mut().for_each(|replica| replica.register(&mut self.env, ctx));
        if self.gossip.is_none() {
            LiveNode::create(&mut self.env.session, ctx);
        }
    }

    fn set_live(&mut self, live: Option<NodeSet>, ctx: &mut Ctx) {
        self.env.live = live;
        if let Some(live) = &self.env.live {
            let source = Holdings { replicas: &self.replicas, env: &self.env };
            for gone in std::mem::replace(&mut self.last_live, live.clone())
                .iter()
                .filter(|&node| !live.contains(node))
            {
                self.shippers.iter_mut().for_each(|shipper| shipper.on_node_gone(gone, &source, ctx));
            }
        }
        self.reconcile(ctx);
    }

    fn reconcile(&mut self, ctx: &mut Ctx) {
        self.replicas.0.iter_mut().for_each(|replica| replica.reconcile(&mut self.env, ctx));
        self.errands.on_view_change(&self.env, ctx);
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
        let shipper = self
            .shippers
            .iter_mut()
            .find(|shipper| shipper.link() == link)
            .expect("the link starts at this site");
        act(shipper, &Holdings { replicas: &self.replicas, env: &self.env });
    }

    #[inline]
    fn tell_links(&mut self, ctx: &mut Ctx) {
        if !self.env.events.is_empty() {
            let source = Holdings { replicas: &self.replicas, env: &self.env };
            for shipper in &mut self.shippers {
                source.env.events.iter().for_each(|event| shipper.on_event(event, &source, ctx));
            }
            self.env.events.clear();
        }
    }
}

/// The node's replicas as its links see them.
struct Holdings<'a> {
    replicas: &'a Replicas,
    env: &'a Env,
}

impl Source for Holdings<'_> {
    #[inline]
    fn store(&self, shard: ShardId) -> Option<&Store> {
        self.replicas.get(shard).map(|replica| &replica.core.disk.store)
    }

    #[inline]
    fn stable(&self, shard: ShardId) -> Option<Version> {
        let replica = self.replicas.get(shard).filter(|replica| replica.core.leadership.is_some())?;
        Some(replica.writes.stable(&replica.core))
    }

    fn leader(&self, shard: ShardId) -> Option<NodeId> {
        self.env.leader(shard)
    }

    fn in_step_since(&self, shard: ShardId) -> Option<Epoch> {
        let core = &self.replicas.get(shard)?.core;
        core.terms
            .current()
            .filter(|terms| core.state == ReplicaState::Active && terms.can_lead(core.rank))
            .map(|terms| terms.epoch)
    }
}
